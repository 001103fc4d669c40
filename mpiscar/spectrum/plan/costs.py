"""Rough time and memory of each method. The rates are those of one core; docs/solver.md says how well they predict."""

from dataclasses import dataclass

from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry
from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.mumps import FactorSize, spread_overhead
from mpiscar.spectrum.methods.filter import filter_degree, uses_sublattices, widened

PROCESS_BYTES = 210e6  # Python, numba, Zarr and MPI before any data

_DENSE_SECONDS = 1.1e-10  # per dimension^3
_FACTOR_SECONDS = 4.2e-11  # per flop
_SOLVE_SECONDS = 2.8e-10  # per entry of the factor and vector
_PRODUCT_SECONDS = 1.5e-10  # per non-zero and vector
_BASIS_SECONDS = 2.0e-10  # per row and vectors^2
_START_SECONDS = 0.4  # loading PETSc, and ordering


@dataclass(frozen=True)
class BlockSize:
    """What the cost of solving a block depends on. `factor` is None where MUMPS was not asked."""

    sector: Sector
    symmetry: Symmetry
    dimension: int
    nonzeros: int
    chiral: bool
    factor: FactorSize | None = None


@dataclass(frozen=True)
class Cost:
    """Seconds on one core; bytes that a group's ranks share, and bytes that each of them needs."""

    seconds: float
    shared_bytes: float
    own_bytes: float
    factor_bytes: float = 0

    def bytes_per_rank(self, ranks: int) -> float:
        return PROCESS_BYTES + self.own_bytes + (self.shared_bytes + self.factor_bytes * spread_overhead(ranks)) / ranks


def _own_bytes(size: BlockSize) -> float:
    """The sector's configurations, the block's basis, its map to sites, and the scars."""
    return 70 * size.sector.dimension + 40 * size.dimension


def dense_cost(size: BlockSize) -> Cost:
    """For all of the block's slices together."""
    seconds, copies = (0.4, 2.0) if size.chiral else (1.0, 3.0)
    return Cost(seconds * _DENSE_SECONDS * size.dimension**3, 8 * copies * size.dimension**2, _own_bytes(size))


def shift_invert_cost(size: BlockSize, levels: int, *, factorizations: float) -> Cost:
    factor = size.factor or FactorSize(0, 0, 0)
    vectors = min(2 * levels + 240, size.dimension)
    seconds = (
        _START_SECONDS
        + factorizations * factor.flops * _FACTOR_SECONDS
        + vectors * factor.entries * _SOLVE_SECONDS
        + vectors**2 * size.dimension * _BASIS_SECONDS
    )
    shared = 8 * (vectors + 3 * levels + 60) * size.dimension + 70 * size.nonzeros
    return Cost(
        seconds, shared, _own_bytes(size) + 15e6 + 32 * vectors**2, 0.92 * factor.bytes
    )  # not all of it is touched


def filter_cost(size: BlockSize, low: float, high: float, levels: int, bounds: SpectralBounds) -> Cost:
    low, high, levels = widened(low, high, levels)
    share = 0.55 if size.chiral and uses_sublattices(low, high, bounds) else 1.0
    vectors = min(3.2 * levels + 180, size.dimension)
    beyond_cache = 1.0 if size.dimension < 100_000 else 1.7
    products = vectors * filter_degree(low, high, bounds) * (share * size.nonzeros * beyond_cache + 5000)
    seconds = products * _PRODUCT_SECONDS + vectors**2 * share * size.dimension * _BASIS_SECONDS
    shared = 8 * (share * vectors + 3.5 * levels + 60) * size.dimension + 36 * size.nonzeros
    return Cost(seconds, shared, _own_bytes(size) + 32 * vectors**2)
