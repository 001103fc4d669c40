"""The columns measured on each eigenstate. States are rows of real amplitudes over a sector's configurations."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np
from scipy import sparse

from mpiscar.analysis.entanglement import bipartition
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.operator import expand
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Term
from mpiscar.models.effective import subspaces

Measure = Callable[[Model, Sector, np.ndarray], dict[str, np.ndarray]]

_AMPLITUDES_AT_ONCE = 1 << 18  # stays in cache, and still spreads Python's overhead over many small states


def measure_block(measure: Measure, model: Model, block: Block, amplitudes: np.ndarray) -> dict[str, np.ndarray]:
    """Measure columns in a block's basis, expanding only a few to the site basis at a time."""
    step = max(1, _AMPLITUDES_AT_ONCE // block.sector.dimension)
    parts = [
        measure(model, block.sector, np.ascontiguousarray(block.to_sites(amplitudes[:, first : first + step]).T))
        for first in range(0, amplitudes.shape[1], step)
    ]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def standard_columns(model: Model, sector: Sector, states: np.ndarray) -> dict[str, np.ndarray]:
    """Half-chain entropy, sum |psi_x|^4, |<reference|psi>|^2, moments of Z_2 + ... + Z_{n-1}, subspace weights."""
    probabilities, sz = states**2, _magnetisation(sector)
    mean = probabilities @ sz
    overlap = np.full(len(states), np.nan if model.reference is None else 0.0)
    if model.reference is not None and model.reference in sector:
        overlap = probabilities[:, np.searchsorted(sector.configurations(), model.reference)].copy()
    return {
        "entropy": bipartition(sector, model.n // 2).entropy(states),
        "participation_ratio": np.vecdot(probabilities, probabilities),
        "reference_overlap": overlap,
        "sz_mean": mean,
        "sz_variance": np.vecdot(probabilities, (sz - mean[:, None]) ** 2),
        **{f"{name}_weight": ((basis @ states.T) ** 2).sum(axis=0) for name, basis in subspaces(model, sector).items()},
    }


def extra_columns(
    cuts: Sequence[int], operators: Mapping[str, Term], model: Model, sector: Sector, states: np.ndarray
) -> dict[str, np.ndarray]:
    """The entropy of sites 1..cut for each cut, and Re <psi|O|psi> for each operator."""
    entropies = {f"entropy_{cut}": bipartition(sector, cut).entropy(states) for cut in cuts}
    matrices = _matrices(sector, tuple(operators.values())) if operators else []
    return entropies | {name: np.vecdot(states, (m @ states.T).T) for name, m in zip(operators, matrices, strict=True)}


@lru_cache(maxsize=1)
def _magnetisation(sector: Sector) -> np.ndarray:
    n = sector.lattice.n
    return 2.0 * np.bitwise_count(sector.configurations() & (1 << n - 1) - 2) - (n - 2)


@lru_cache(maxsize=1)
def _matrices(sector: Sector, terms: tuple[Term, ...]) -> list[sparse.csr_array]:
    """In the site basis, since an operator need not share the Hamiltonian's symmetries."""
    sites = Block.build(sector)
    return [build_matrix(expand([term], sector.lattice), sites) for term in terms]
