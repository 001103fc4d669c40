"""The processes that work on one thing together: an MPI communicator, or this process alone."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from mpiscar.errors import MpiscarError

T = TypeVar("T")


class Communicator:
    """Collective operations that cost nothing, and need no MPI, on a communicator of one."""

    def __init__(self, mpi: Any = None) -> None:
        self.mpi = mpi
        self.rank: int = 0 if mpi is None else mpi.rank
        self.size: int = 1 if mpi is None else mpi.size

    def row_starts(self, dimension: int) -> np.ndarray:
        return np.arange(self.size + 1) * dimension // self.size

    def rows(self, dimension: int) -> range:
        """This rank's share of a matrix's rows."""
        return range(*self.row_starts(dimension)[self.rank : self.rank + 2])

    def sum(self, local: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return local
        total = np.empty(np.shape(local))
        self.mpi.Reduce(np.ascontiguousarray(local, float), total)
        self.mpi.Bcast(total)  # unlike Allreduce, this promises the same bits on every rank
        return total

    def inner(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """left^T right, for columns whose rows are spread over the communicator."""
        return self.sum(left.T @ right)

    def norms(self, columns: np.ndarray) -> np.ndarray:
        return np.sqrt(self.sum(np.einsum("ij,ij->j", columns, columns)))

    def allgather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value] if self.size == 1 else self.mpi.allgather(value)

    def gather(self, rank: int, value: T) -> list[T] | None:
        return [value] if self.size == 1 else self.mpi.gather(value, root=rank)

    def bcast(self, value: T) -> T:
        """Rank 0's value, on every rank."""
        return value if self.size == 1 else self.mpi.bcast(value)

    def barrier(self) -> None:
        if self.size > 1:
            self.mpi.Barrier()

    @contextmanager
    def led_by_root(self) -> Iterator[None]:
        """A step that rank 0 leads while the others wait. If it fails there, it fails on every rank."""
        try:
            yield
        except (MpiscarError, OSError) as error:
            if self.rank == 0:
                self.bcast(error)
            raise
        if failure := self.bcast(None):
            raise failure

    @contextmanager
    def split(self, groups: int) -> Iterator[tuple[int, "Communicator"]]:
        """Divide into runs of neighbouring ranks. Yields this rank's group number and its group."""
        if self.size == 1:
            yield 0, self
            return
        group = self.rank * groups // self.size
        mpi = self.mpi.Split(group)
        yield group, Communicator(mpi)
        mpi.Free()  # skipped after an error, when the others may never get here


SERIAL = Communicator()
