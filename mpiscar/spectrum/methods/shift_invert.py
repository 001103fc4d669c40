"""The tuned path: block Lanczos on (H - shift)^-1, with the count of levels proved by inertia."""

from collections.abc import Iterator

import numpy as np

from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.krylov import NotConverged
from mpiscar.spectrum.linalg.lanczos import block_lanczos
from mpiscar.spectrum.linalg.mumps import DEFAULT_PIVOTING, Factorization, SingularShift
from mpiscar.spectrum.problem import Eigenpairs, Problem

# Shifts to try, in half-widths from the centre. Irregular, because targets and centres often are levels.
_OFFSETS = (0.0731, -0.1373, 0.2291, -0.3517, 0.5113)
_CLOSEST_LEVEL = 3e-5  # in half-widths; a nearer level drowns the others in its rounding


class InverseTransform:
    """S = (H - shift)^-1, whose eigenvalues are 1 / (E - shift)."""

    def __init__(self, problem: Problem, factorization: Factorization, below: float, above: float, levels: int) -> None:
        # A wider block makes each vector's solve cheaper, above all under MPI, but needs more vectors.
        self.block_width = 8 if levels < 150 and problem.comm.size == 1 else 16
        self.rows = np.arange(len(problem.rows))
        self.apply, self._below, self._above = factorization.solve, below, above

    def prominence(self, values: np.ndarray) -> np.ndarray:
        return np.maximum(values * self._above, values * self._below)

    def error(self, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        if np.abs(values).max(initial=0) * (self._above - self._below) * _CLOSEST_LEVEL > 2:
            raise SingularShift("Every shift that was tried lies too near a level. Move the window slightly.")
        return residuals / values**2

    def lift(self, columns: np.ndarray) -> np.ndarray:
        return columns


class ShiftInvertSolver:
    """Solves slices of one block. `counts` maps an edge to the levels below it, so neighbours share them."""

    def __init__(self, problem: Problem, bounds: SpectralBounds, *, prove: bool) -> None:
        self.problem, self.bounds, self.proves_count = problem, bounds, prove
        self.factorization = Factorization(problem)
        self.counts: dict[float, int] = {}
        diagonal, largest = problem.matrix.diagonal(problem.rows.start), np.abs(problem.matrix.data).max(initial=0)
        self._zero_diagonal = not any(problem.comm.allgather(diagonal.any()))
        self._largest_entry = max(problem.comm.allgather(largest)) or 1.0

    def solve(self, low: float, high: float, expected: int) -> Eigenpairs:
        levels = self._levels_below(high) - self._levels_below(low) if self.proves_count else max(expected, 1)
        if not levels:
            return Eigenpairs(np.empty(0), np.empty((len(self.problem.rows), 0)))
        for shift, pivoting in self._attempts(low, high):
            try:
                return self._solve_at(shift, pivoting, low, high, levels)
            except (SingularShift, NotConverged) as error:
                failure = error.with_traceback(None)  # its frames hold the Krylov basis
        raise failure

    def close(self) -> None:
        self.factorization.close()

    def _solve_at(self, shift: float, pivoting: float, low: float, high: float, levels: int) -> Eigenpairs:
        self.factorization.factor(shift, pivoting=pivoting)
        transform = InverseTransform(self.problem, self.factorization, low - shift, high - shift, levels)
        return block_lanczos(self.problem, transform, low, high, self.bounds, levels=levels, proved=self.proves_count)

    def _attempts(self, low: float, high: float) -> Iterator[tuple[float, float]]:
        for attempt, offset in enumerate(_OFFSETS):
            shift = (low + high) / 2 + offset * (high - low) / 2
            yield shift, self._pivoting(shift) if attempt == 0 else DEFAULT_PIVOTING * attempt**2

    def _pivoting(self, shift: float) -> float:
        """Near E = 0 a zero diagonal fails the usual threshold, and delayed pivots double the factor."""
        if not self._zero_diagonal:
            return DEFAULT_PIVOTING
        return float(np.clip(abs(shift) / self._largest_entry / 10, 1e-4, DEFAULT_PIVOTING))

    def _levels_below(self, edge: float) -> int:
        if edge not in self.counts:
            if self.problem.signs is not None and -edge in self.counts:
                return self.problem.dimension - self.counts[-edge]
            self.problem.check_stop()
            self.counts[edge] = self.factorization.factor(edge, pivoting=self._pivoting(edge))
        return self.counts[edge]
