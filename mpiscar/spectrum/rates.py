"""How long the solver's operations take, and how that falls with more cores.

Times are seconds on a reference core: one of an AMD Zen 5, with AVX-512. The planner chooses by those, so that a job
takes the same path on a busy machine as on an idle one. `measure_speeds` scales them for the times that it prints.
"""

import operator
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

PROCESS_BYTES = 250e6  # Python, numba, Zarr, MPI and PETSc before any data

# A product slows down as its matrix and vectors outgrow the caches: (their bytes, seconds per entry and vector).
_PRODUCT_SECONDS = ((8e6, 5.0e-11), (26e6, 8.0e-11), (120e6, 1.7e-10), (1e9, 3.0e-10))
_STEP_SECONDS = 5e-8  # per vector, for a step on no rows
_ENTRIES_PER_ROW = 2  # a row's own reading and writing costs as much as this many non-zeros
_ORTHOGONALISATION_SECONDS = 0.9e-10  # per row, column of the basis and new vector
_RITZ_SECONDS = 4.5e-10  # per basis size cubed, over all checks of a run
DENSE_SECONDS = 6.5e-11  # per dimension cubed
FLOP_SECONDS = 1.4e-11  # in MUMPS's factorisation
SOLVE_SECONDS = 2.8e-10  # per entry of the factor and vector

# On an NVIDIA H100.
GPU_START_SECONDS = 3.0
_GPU_PRODUCT_SECONDS = 1.8e-12
_GPU_STEP_SECONDS = 4e-7
GPU_ORTHOGONALISATION_GAIN = 100
GPU_DENSE_SECONDS = 1.0e-12

# The gain from c cores is c to these powers, of which the first two are fitted to docs/benchmarks.md's 16 cores.
_PRODUCT_POWER = 0.75
_BASIS_POWER = 0.7
_FACTOR_POWER = 0.6
_LAPACK_POWER = 0.6
_SOLVE_POWER = 0.4
MOST_FACTOR_COPIES = 4  # each widens the block, which then needs more vectors

_REFERENCE_GEMM_FLOPS = 1.1e11


@dataclass(frozen=True)
class Speeds:
    """Of a core of this machine, relative to the reference core."""

    products: float = 1.0
    arithmetic: float = 1.0


@dataclass(frozen=True)
class Work:
    """Seconds on the reference core, by what can share them."""

    products: float = 0  # all ranks and threads
    basis: float = 0  # likewise, but bound by memory
    factor: float = 0  # MUMPS
    edges: float = 0  # MUMPS too, for two counts that ranks with copies of the matrix can make side by side
    solves: float = 0  # a few ranks, if each has a copy of the factor
    lapack: float = 0  # only the threads of one rank
    serial: float = 0

    def __add__(self, other: "Work") -> "Work":
        return Work(*map(operator.add, vars(self).values(), vars(other).values()))

    def __mul__(self, times: float) -> "Work":
        return Work(*(times * seconds for seconds in vars(self).values()))

    def seconds(self, ranks: int = 1, threads: int = 1, speeds: Speeds | None = None) -> float:
        speeds = speeds or Speeds()
        cores = ranks * threads
        streaming = self.products / cores**_PRODUCT_POWER + self.basis / cores**_BASIS_POWER + self.serial
        streaming += self.solves / min(ranks, MOST_FACTOR_COPIES) ** _SOLVE_POWER
        arithmetic = (self.factor + self.edges) / cores**_FACTOR_POWER + self.lapack / threads**_LAPACK_POWER
        return streaming / speeds.products + arithmetic / speeds.arithmetic


def product_bytes(rows: float, nonzeros: float) -> float:
    """A real matrix, and the three arrays of vectors that a product keeps."""
    return 12 * nonzeros + 200 * rows


def product_seconds(rows: float, nonzeros: float, *, gpu: bool = False) -> float:
    """For each vector."""
    entries = nonzeros + _ENTRIES_PER_ROW * rows
    if gpu:
        return _GPU_STEP_SECONDS + entries * _GPU_PRODUCT_SECONDS
    sizes, seconds = np.transpose(_PRODUCT_SECONDS)
    return _STEP_SECONDS + entries * float(np.interp(np.log(product_bytes(rows, nonzeros)), np.log(sizes), seconds))


def orthogonalisation_seconds(rows: float, columns: float) -> float:
    """For each new vector."""
    return rows * columns * _ORTHOGONALISATION_SECONDS


def ritz_seconds(vectors: float) -> float:
    return vectors**3 * _RITZ_SECONDS


@cache
def measure_speeds() -> Speeds:
    """A sparse product and a dense one on one core, in some tens of milliseconds."""
    from scipy import sparse
    from threadpoolctl import threadpool_limits

    from mpiscar.spectrum.linalg.cpu_product import CpuProduct
    from mpiscar.spectrum.linalg.product import Series

    rows, bands, steps, side = 10_000, range(-500, 500, 100), 100, 500
    matrix = sparse.diags_array(np.ones(len(bands)), offsets=bands, shape=(rows, rows), format="csr")
    product = CpuProduct(matrix, reorder=False, threads=1)
    series = Series(np.ones(steps), 0.0, len(bands))
    columns = np.ones((rows, product.lanes))
    expected = steps * product.lanes * product_seconds(rows, matrix.nnz)
    square = np.ones((side, side))
    with threadpool_limits(1):
        flops = 2 * side**3 / _best_time(lambda: square @ square)
    return Speeds(expected / _best_time(lambda: product.series(series, columns)), flops / _REFERENCE_GEMM_FLOPS)


def _best_time(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)
