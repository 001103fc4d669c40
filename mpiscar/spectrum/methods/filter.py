"""A Chebyshev filter: the solver for blocks whose factor would not fit, or would take longer."""

import numpy as np
from scipy import sparse

from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.lanczos import block_lanczos
from mpiscar.spectrum.linalg.old_product import LANES, Product, local_places
from mpiscar.spectrum.problem import Eigenpairs, Problem

# The degree times the slice's half-width in arccos(x). Higher needs fewer vectors but more products;
# the total time is flat from 0.6 to 1.2.
_SHARPNESS = 1.0
_FEWEST_LEVELS = 24
COPIED_NONZEROS = 2_000_000  # 24 MB: a larger matrix is never held whole by a rank that shares its block
_MOST_COPIES = 8


def filter_degree(low: float, high: float, bounds: SpectralBounds) -> int:
    angles = _angles(low, high, bounds)
    return max(2, int(2 * _SHARPNESS / max(angles[0] - angles[1], 1e-9)))


def widened(low: float, high: float, expected: int) -> tuple[float, float, int]:
    """A slice of few levels would need a very high degree, so the filter covers a wider one."""
    levels = max(expected, _FEWEST_LEVELS)
    margin = (high - low) / 2 * (levels / max(expected, 1) - 1)
    return low - margin, high + margin, levels


def uses_sublattices(low: float, high: float, bounds: SpectralBounds) -> bool:
    """Whether a slice of a chiral block is far enough from E = 0 to be filtered by an even polynomial."""
    return low * high > 0 and min(abs(low), abs(high)) > max(2 * (high - low), 0.005 * bounds.width)


def _angles(low: float, high: float, bounds: SpectralBounds) -> np.ndarray:
    bottom, top = bounds.enclosure
    return np.arccos(np.clip((2 * np.array([low, high]) - bottom - top) / (top - bottom), -1, 1))


class ChebyshevFilter:
    """p(H) = sum_k c_k T_k(x), a truncated delta function on the slice, with x the spectrum scaled to [-1, 1].

    Where H only links two sublattices, an even p keeps vectors on one of them. That halves both the work of
    each product and the length of the Krylov vectors.
    """

    block_width = LANES

    def __init__(self, problem: Problem, low: float, high: float, bounds: SpectralBounds) -> None:
        self.problem, self._sign = problem, np.sign(low)
        self._halved = problem.signs is not None and uses_sublattices(low, high, bounds)
        parts = [np.arange(len(problem.rows))]
        if problem.signs is not None and self._halved:
            bounds = SpectralBounds(-bounds.radius, bounds.radius)
            parts = [np.flatnonzero(problem.signs > 0), np.flatnonzero(problem.signs < 0)]
        places = local_places(problem.matrix, problem.comm)
        products = [Product(problem.matrix, problem.comm, rows, places) for rows in parts]
        self.rows, self._places, self._products = parts[0], places[parts[0]], (products[0], products[-1])
        bottom, top = bounds.enclosure
        self._centre, self._scale = (bottom + top) / 2, 2 / (top - bottom)
        self._leverage = bounds.width / 4 * (bounds.width / 8 / min(abs(low), abs(high)) if self._halved else 1)

        angles, degree = _angles(low, high, bounds), filter_degree(low, high, bounds)
        orders = np.arange(degree + 1)
        coefficients = np.cos(orders * angles.mean())
        coefficients[0] /= 2
        if self._halved:
            coefficients[1::2] = 0
        on_slice = np.cos(np.outer(np.linspace(angles[0], angles[1], 33), orders)) @ coefficients
        if on_slice.min() < 0.2 * on_slice.max():  # a slice so wide that no peak covers it: take all levels
            coefficients, on_slice = np.array([2.0, 1.0]), np.ones(1)
        self._coefficients = coefficients / (0.999 * on_slice.min())

        halo = max(product.halo for product in self._products)
        self._input, even = (self._products[0].vectors(halo) for _ in range(2))
        self._work = (even, even if self._halved else self._products[0].vectors(halo))

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """Clenshaw's recurrence, b_k = 2 x b_(k+1) - b_(k+2) + c_k v, in two arrays that take turns."""
        result, work = np.empty_like(columns), self._work
        for first in range(0, columns.shape[1], LANES):
            part = columns[:, first : first + LANES]
            self._input[self._places, : part.shape[1]] = part
            work[0][:], work[1][:] = 0, 0
            for k in range(len(self._coefficients) - 1, -1, -1):
                source, target, weight = work[1 - k % 2], work[k % 2], self._coefficients[k]
                scale, extra = self._scale * (2 if k else 1), self._input if weight else target
                self._products[k % 2].step(source, target, scale, self._centre, extra, weight)
            result[:, first : first + LANES] = work[0][self._places, : part.shape[1]]
        return result

    def prominence(self, values: np.ndarray) -> np.ndarray:
        return values

    def error(self, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        return residuals / values * self._leverage

    def lift(self, columns: np.ndarray) -> np.ndarray:
        """On sublattices, an eigenvector u of H^2 gives the eigenvector u +- H u / |E| of H."""
        if not self._halved:
            return columns
        whole = np.zeros((len(self.problem.rows), columns.shape[1]))
        whole[self.rows] = columns
        images, comm = self.problem.product @ whole, self.problem.comm
        squares, axes = comm.bcast(np.linalg.eigh(comm.inner(images, images)))
        whole += images @ (self._sign * axes / np.sqrt(squares) @ axes.T)
        return whole


class ColumnsApart:
    """The filter with a copy of the matrix on each rank, and eight columns for each. The basis stays spread.

    These matrices have no small cut, so exchanging halos at every step takes longer than the arithmetic.
    """

    def __init__(self, problem: Problem, low: float, high: float, bounds: SpectralBounds) -> None:
        comm = self._comm = problem.comm
        signs = None if problem.signs is None else np.concatenate(comm.allgather(problem.signs))
        whole = Problem(sparse.vstack(comm.allgather(problem.matrix), format="csr"), signs=signs)
        self._whole = ChebyshevFilter(whole, low, high, bounds)
        spread = ChebyshevFilter(problem, low, high, bounds)
        self.rows, self.block_width = spread.rows, LANES * comm.size
        self.prominence, self.error, self.lift = spread.prominence, spread.error, spread.lift

    def apply(self, columns: np.ndarray) -> np.ndarray:
        mpi = self._comm.mpi
        pieces = mpi.alltoall(np.array_split(columns, mpi.size, axis=1))
        filtered = self._whole.apply(np.vstack(pieces))
        return np.hstack(mpi.alltoall(np.split(filtered, np.cumsum([len(piece) for piece in pieces])[:-1])))


class FilterSolver:
    proves_count = False

    def __init__(self, problem: Problem, bounds: SpectralBounds) -> None:
        self.problem, self.bounds = problem, bounds

    def solve(self, low: float, high: float, expected: int) -> Eigenpairs:
        wide_low, wide_high, levels = widened(low, high, expected)
        comm = self.problem.comm
        apart = 1 < comm.size <= _MOST_COPIES and sum(comm.allgather(self.problem.matrix.nnz)) <= COPIED_NONZEROS
        transform = (ColumnsApart if apart else ChebyshevFilter)(self.problem, wide_low, wide_high, self.bounds)
        return block_lanczos(self.problem, transform, low, high, self.bounds, levels=levels, proved=False)

    def close(self) -> None:
        """Nothing outlives a slice."""
