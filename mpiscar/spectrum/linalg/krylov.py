"""An orthonormal block Krylov basis, with thick restarts."""

from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.linalg.blas import dgemm

from mpiscar.communicator import Communicator
from mpiscar.errors import MpiscarError


class NotConverged(MpiscarError):
    """The iteration stalled short of the residual limit or of the count."""


class KrylovBasis:
    """Columns Q with S Q[:, :done] = Q[:, :size] T[:size, :done], for a symmetric operator S.

    The columns from `done` to `size` are the frontier, which `extend` puts through S next.
    """

    def __init__(self, rows: int, capacity: int, comm: Communicator, random: Callable[[int], np.ndarray]) -> None:
        self.comm, self.random = comm, random
        self.dimension = sum(comm.allgather(rows))
        self.columns = np.empty((rows, min(capacity, self.dimension)), order="F")
        self.projection = np.zeros((self.capacity, self.capacity))
        self.done = self.size = self._coupled = 0

    @property
    def capacity(self) -> int:
        return self.columns.shape[1]

    @property
    def has_room(self) -> bool:
        return min(2 * self.size - self.done, self.dimension) <= self.capacity

    def reserve(self, capacity: int) -> None:
        extra = min(capacity, self.dimension) - self.capacity
        if extra > 0:
            old, self.columns = self.columns, np.empty((len(self.columns), self.capacity + extra), order="F")
            self.columns[:, : self.size] = old[:, : self.size]
            self.projection = np.pad(self.projection, (0, extra))

    def start_afresh(self, width: int) -> None:
        """Give a new or locked basis a frontier of random directions."""
        self._append(self.random(width))

    def extend(self, operator: Callable[[np.ndarray], np.ndarray]) -> None:
        frontier = slice(self.done, self.size)
        coefficients = self._append(operator(self.columns[:, frontier]))
        self.projection[: self.size, frontier] = coefficients
        self._coupled, self.done = frontier.start, frontier.stop

    def ritz(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Ritz values, their coordinates in the basis, and the norms of their residuals."""
        values, coordinates = linalg.eigh(self.projection[: self.done, : self.done], lower=False, driver="evd")
        values, coordinates = self.comm.bcast((values, coordinates))  # ranks on unlike CPUs must not drift apart
        residuals = self.projection[self.done : self.size, : self.done] @ coordinates
        return values, coordinates, np.linalg.norm(residuals, axis=0)

    def improved(self, values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """S y / theta for Ritz vectors y: one more step of the iteration, at no cost."""
        return (self._images(values, coordinates).T @ self.columns[:, : self.size].T).T

    def restart(self, values: np.ndarray, coordinates: np.ndarray) -> None:
        """Shrink to these Ritz vectors and the frontier."""
        frontier = slice(self.done, self.size)
        coupling = self.projection[frontier, : self.done] @ coordinates
        self._shrink(values, coordinates)
        self.size += len(coupling)
        self.columns[:, self.done : self.size] = self.columns[:, frontier]
        self.projection[self.done : self.size, : self.done] = coupling

    def lock(self, values: np.ndarray, coordinates: np.ndarray) -> None:
        """Shrink to these converged Ritz vectors, improved, with no frontier."""
        left, _, right = np.linalg.svd(self._images(values, coordinates), full_matrices=False)
        self._shrink(values, self.comm.bcast(left @ right))  # the nearest orthonormal columns

    def _images(self, values: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        return self.projection[: self.size, : self.done] @ coordinates / values

    def _shrink(self, values: np.ndarray, coordinates: np.ndarray) -> None:
        kept = len(values)
        for first in range(0, len(self.columns), 4096):  # in place, a band of rows at a time
            band = self.columns[first : first + 4096]
            band[:, :kept] = band[:, : len(coordinates)] @ coordinates
        self.done, self.size, self._coupled = kept, kept, 0
        self.projection[:] = 0
        self.projection[:kept, :kept] = np.diag(values)

    def _append(self, block: np.ndarray) -> np.ndarray:
        """Add what is new in `block` to the basis, and return its coordinates there.

        The first pass removes the recurrence's terms, and later ones the rounding against all columns.
        Directions that hold nothing new are replaced by random ones, so an exhausted space carries on.
        """
        block, width = np.asfortranarray(block), min(block.shape[1], self.dimension - self.size)
        old, new = np.zeros((self.size, block.shape[1])), np.eye(block.shape[1])
        negligible = 1e-15 * self.comm.norms(block).max()
        for sweep in range(12):
            first = self._coupled if sweep == 0 and width else 0
            basis = self.columns[:, first : self.size]
            overlaps = self.comm.inner(basis, block)
            old[first:] += overlaps @ new
            if not width:
                return old
            if basis.size:
                block = dgemm(-1.0, basis, overlaps, 1.0, block, overwrite_c=True)
            squares, axes = self.comm.bcast(np.linalg.eigh(self.comm.inner(block, block)))
            if sweep == 0:
                width = len(squares)  # cut to the room left only once rounding is out of the way
            lengths = np.sqrt(np.maximum(squares, 1e-15 * squares[-1] + 1e-300))[-width:]
            block, new = ((axes[:, -width:] / lengths).T @ block.T).T, (axes[:, -width:] * lengths).T @ new
            if sweep and lengths[0] > 0.5:
                break
            width = min(width, self.dimension - self.size)
            empty = (np.linalg.norm(new, axis=1) <= negligible) & (lengths < 1e-7) & (sweep > 0)
            if empty.any():
                block[:, empty], new[empty] = self.random(int(empty.sum())), 0
        else:
            raise NotConverged("The Krylov basis lost its orthogonality. Try another spectrum.method.")
        self.columns[:, self.size : self.size + width] = block
        self.size += width
        return np.vstack([old, new])
