"""The processes that work on one thing together: an MPI communicator, or this process alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from mpiscar.errors import MpiscarError

T = TypeVar("T")


class Team:
    """Collective operations that cost nothing, and need no MPI, on a team of one."""

    def __init__(self, comm: Any = None) -> None:
        self.comm = comm
        self.rank: int = 0 if comm is None else comm.rank
        self.size: int = 1 if comm is None else comm.size

    def row_starts(self, dimension: int) -> np.ndarray:
        return np.arange(self.size + 1) * dimension // self.size

    def rows(self, dimension: int) -> range:
        """This rank's share of a matrix's rows."""
        return range(*self.row_starts(dimension)[self.rank : self.rank + 2])

    def sum(self, local: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return local
        total = np.empty(np.shape(local))
        self.comm.Reduce(np.ascontiguousarray(local, float), total)
        self.comm.Bcast(total)  # unlike Allreduce, this promises the same bits on every rank
        return total

    def inner(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """left^T right, for columns whose rows are spread over the team."""
        return self.sum(left.T @ right)

    def norms(self, columns: np.ndarray) -> np.ndarray:
        return np.sqrt(self.sum(np.einsum("ij,ij->j", columns, columns)))

    def gather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value] if self.size == 1 else self.comm.allgather(value)

    def gather_to(self, rank: int, value: T) -> list[T] | None:
        return [value] if self.size == 1 else self.comm.gather(value, root=rank)

    def share(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        return value if self.size == 1 else self.comm.bcast(value)

    def barrier(self) -> None:
        if self.size > 1:
            self.comm.Barrier()

    @contextmanager
    def led(self) -> Iterator[None]:
        """A step that rank 0 leads while the others wait. If it fails there, it fails on every rank."""
        try:
            yield
        except (MpiscarError, OSError) as error:
            if self.rank == 0:
                self.share(error)
            raise
        if failure := self.share(None):
            raise failure

    @contextmanager
    def split(self, groups: int) -> Iterator[tuple[int, "Team"]]:
        """Divide into runs of neighbouring ranks. Yields this rank's group number and its group."""
        if self.size == 1:
            yield 0, self
            return
        group = self.rank * groups // self.size
        comm = self.comm.Split(group)
        yield group, Team(comm)
        comm.Free()  # skipped after an error, when the others may never get here


ALONE = Team()
