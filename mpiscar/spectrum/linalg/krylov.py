"""An orthonormal block Krylov basis, with thick restarts and locking. Its columns may live on a GPU."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mpiscar.communicator import Communicator, to_host
from mpiscar.spectrum.linalg.tall_products import combined, project_out
from mpiscar.spectrum.setbacks import NotConverged

_MOST_PASSES = 12  # of orthogonalisation. Two are the rule, and each further one gains seven digits
_ROUNDING = 1e-15
_SETTLED_LENGTH = 0.5  # unit vectors that keep this much of their length in a pass are orthogonal ("twice is enough")
_LOST_LENGTH = 1e-7  # the Gram matrix squares lengths, so it cannot tell less than this from nothing
_ROWS_AT_ONCE = 16_384  # to rotate the basis in place


class KrylovBasis:
    """Columns Q with S Q[:, :done] = Q[:, :size] T[:size, :done], for a Hermitian operator S.

    The columns from `done` to `size` are the frontier, which `extend` puts through S next. All are orthogonal to the
    `locked` columns, so S is in effect deflated by those. `start` holds the coordinates of the random block that the
    basis grew from, or None once a restart has dropped part of it.

    `random(width)` gives this rank's rows of a fresh random block.
    """

    def __init__(
        self,
        rows: int,
        capacity: int,
        dtype: Any,
        comm: Communicator,
        random: Callable[[int], np.ndarray],
        xp: Any = np,
    ) -> None:
        self.comm = comm
        self.xp = xp
        self._random = random
        self.dimension = sum(comm.allgather(rows))
        self.capacity = min(capacity, self.dimension)
        self.columns = xp.empty((rows, self.capacity), dtype, order="F")
        self.locked = xp.empty((rows, 0), dtype, order="F")
        self._projection = np.zeros((self.capacity, self.capacity), dtype, order="F")
        self.start: np.ndarray | None = None
        self.done = 0
        self.size = 0
        self._recurrence_from = 0  # the first column that S of the frontier overlaps, but for rounding

    @property
    def projection(self) -> np.ndarray:
        return self._projection[: self.size, : self.done]

    @property
    def width(self) -> int:
        return self.size - self.done

    @property
    def can_extend(self) -> bool:
        return self.width > 0 and self.size + min(self.width, self._directions_left) <= self.capacity

    @property
    def _directions_left(self) -> int:
        return self.dimension - self.locked.shape[1] - self.size

    def start_afresh(self, width: int) -> None:
        """Drop all but the locked columns, and take a random block as the frontier."""
        self._reset(0, 0)
        self.start = self._append(self.xp.asarray(self._random(width)))

    def extend(self, operator: Callable[[Any], Any]) -> None:
        frontier = slice(self.done, self.size)
        coordinates = self._append(operator(self.columns[:, frontier]))
        self._projection[: self.size, frontier] = coordinates
        self._recurrence_from = frontier.start
        self.done = frontier.stop

    def combine(self, coordinates: np.ndarray) -> Any:
        return combined(self.columns[:, : len(coordinates)], coordinates, self.xp)

    def restart(self, frame: np.ndarray) -> None:
        """Shrink to the span of orthonormal coordinates, of which the last `width` are the new frontier.

        S must map the others into that span (Wu and Simon, SIAM J. Matrix Anal. Appl. 22, 602 (2000)).
        """
        size = frame.shape[1]
        done = size - self.width
        projection = frame.conj().T @ self.projection @ frame[: self.done, :done]
        for first in range(0, len(self.columns), _ROWS_AT_ONCE):
            band = self.columns[first : first + _ROWS_AT_ONCE]
            band[:, :size] = combined(band[:, : self.size], frame, self.xp)
        self._reset(done, size)
        self._projection[:size, :done] = projection

    def lock(self, coordinates: np.ndarray) -> None:
        """Set converged vectors aside. `start_afresh` must follow."""
        orthonormal = self.comm.bcast(np.linalg.qr(coordinates).Q)
        self.locked = self.xp.asfortranarray(self.xp.hstack([self.locked, self.combine(orthonormal)]))

    def saved(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The arrays that are spread by rows, and those that every rank has, for `restore`."""
        spread = {"columns": to_host(self.columns[:, : self.size]), "locked": to_host(self.locked)}
        return spread, {"projection": self.projection} | ({} if self.start is None else {"start": self.start})

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        size, done = arrays["projection"].shape
        self._reset(done, size)
        self.columns[:, :size] = self.xp.asarray(arrays["columns"])
        self.locked = self.xp.asarray(arrays["locked"], order="F")
        self._projection[:size, :done] = arrays["projection"]
        self.start = arrays.get("start")

    def _reset(self, done: int, size: int) -> None:
        self._projection[: self.size, : self.done] = 0
        self.done = done
        self.size = size
        self.start = None
        self._recurrence_from = 0

    def _append(self, block: Any) -> np.ndarray:
        """Add what is new in `block` to the basis, and return its coordinates there.

        This is block Gram-Schmidt, repeated until it changes little, with the block itself made orthonormal through
        its Gram matrix (SVQB: Stathopoulos and Wu, SIAM J. Sci. Comput. 23, 2165 (2002)). Throughout,
        the original block = basis @ old + block @ new.
        """
        width = min(block.shape[1], self._directions_left)
        if width == 0:
            return self.comm.inner(self.columns[:, : self.size], block)
        negligible = _ROUNDING * self.comm.norms(block).max()
        block = self.xp.asfortranarray(block)
        old = self._project_out(block, first=self._recurrence_from)
        block, new, _ = self._orthonormalised(block, block.shape[1])
        for _ in range(_MOST_PASSES):
            old += self._project_out(block, first=0) @ new
            block, factor, lengths = self._orthonormalised(block, width)
            new = factor @ new
            if lengths.min() > _SETTLED_LENGTH:
                self.columns[:, self.size : self.size + width] = block
                self.size += width
                return np.vstack([old, new])
            # Where S brought nothing new, a random direction lets an exhausted space carry on.
            empty = (np.linalg.norm(new, axis=1) <= negligible) & (lengths < _LOST_LENGTH)
            if empty.any():
                directions = self._random(int(empty.sum()))
                block[:, np.flatnonzero(empty)] = self.xp.asarray(directions / self.comm.norms(directions))
                new[empty] = 0
        raise NotConverged("The Krylov basis lost its orthogonality.")

    def _project_out(self, block: Any, *, first: int) -> np.ndarray:
        """Remove from the block its parts along the locked columns, and along the others from `first` on."""
        if self.locked.shape[1]:
            project_out(self.locked, block, self.comm, self.xp)
        overlaps = np.zeros((self.size, block.shape[1]), self._projection.dtype)
        if first < self.size:
            overlaps[first:] = project_out(self.columns[:, first : self.size], block, self.comm, self.xp)
        return overlaps

    def _orthonormalised(self, block: Any, width: int) -> tuple[Any, np.ndarray, np.ndarray]:
        """The block's `width` longest axes as unit vectors, the block's coordinates on them, and their lengths."""
        squares, axes = self.comm.bcast(np.linalg.eigh(self.comm.inner(block, block)))  # the same bits on all ranks
        floor = _ROUNDING * squares[-1] + np.finfo(float).tiny
        lengths = np.sqrt(np.maximum(squares, floor))[-width:]
        axes = axes[:, -width:]
        return combined(block, axes / lengths, self.xp), (axes * lengths).conj().T, lengths
