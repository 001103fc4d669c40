"""The processes that work on one thing together: an MPI communicator, or this process alone."""

import mmap
import os
import shutil
import socket
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from mpiscar.errors import InputError, MpiscarError

T = TypeVar("T")

NODE_SIZE_VARIABLE = "MPISCAR_RANKS_PER_NODE"
"""Treats each so many ranks of a host as a node of their own: one for each socket, or to try out several nodes."""

_SHARED_MEMORY = Path("/dev/shm")


def to_host(array: Any) -> np.ndarray:
    """A NumPy array as it is, or a copy of one on the GPU."""
    return array.get() if hasattr(array, "get") else array


def thread_count() -> int:
    """How many threads this process may keep busy. Under a launcher OMP_NUM_THREADS is 1 unless the user set it."""
    cores = len(os.sched_getaffinity(0))
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(wanted), cores)) if wanted.isdecimal() else cores


class Communicator:
    """Collective operations that cost nothing, and need no MPI, where there is one rank."""

    def __init__(self, mpi: Any = None) -> None:
        self.mpi = mpi
        self.rank: int = 0 if mpi is None else mpi.rank
        self.size: int = 1 if mpi is None else mpi.size
        self._node: Communicator | None = None
        self._node_starts = [0, self.size]

    def row_starts(self, dimension: int) -> np.ndarray:
        return np.arange(self.size + 1) * dimension // self.size

    def rows(self, dimension: int) -> range:
        """This rank's share of a matrix's rows."""
        return range(*self.row_starts(dimension)[self.rank : self.rank + 2])

    def sum(self, local: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return local
        total = np.empty(np.shape(local), complex if np.iscomplexobj(local) else float)
        self.mpi.Reduce(np.ascontiguousarray(local, total.dtype), total)
        self.mpi.Bcast(total)  # unlike Allreduce, this promises the same bits on every rank
        return total

    def inner(self, left: Any, right: Any) -> np.ndarray:
        """left^+ right, for columns whose rows are spread over the ranks."""
        if left.shape[1] > right.shape[1]:  # conjugating makes a copy, so do it to the narrower
            return self.sum(to_host(left.T @ right.conj()).conj())
        return self.sum(to_host(left.conj().T @ right))

    def dots(self, left: Any, right: Any) -> np.ndarray:
        """The diagonal of `inner`."""
        return self.sum(to_host(np.einsum("ij,ij->j", left.conj(), right)))

    def norms(self, columns: Any) -> np.ndarray:
        return np.sqrt(self.dots(columns, columns).real)

    def allgather(self, value: T) -> list[T]:
        """Every rank's value, on every rank."""
        return [value] if self.size == 1 else self.mpi.allgather(value)

    def gather(self, rank: int, value: T) -> list[T] | None:
        return [value] if self.size == 1 else self.mpi.gather(value, root=rank)

    def alltoall(self, values: Sequence[T]) -> list[T]:
        """Send one of `values` to each rank, and get one from each."""
        return list(values) if self.size == 1 else self.mpi.alltoall(values)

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
        number = self.rank * groups // self.size
        group = Communicator(self.mpi.Split(number))
        yield number, group
        group._free()  # skipped after an error, when the others may never get here

    def node(self) -> "Communicator":
        """Collective. The run of neighbouring ranks that share this one's memory."""
        if self._node is None:
            hosts = self.allgather((socket.gethostname(), self.rank // _node_size(self.size)))
            self._node_starts = np.cumsum([0, *(len(list(ranks)) for _, ranks in groupby(hosts))]).tolist()
            number = int(np.searchsorted(self._node_starts, self.rank, side="right"))
            self._node = self if len(self._node_starts) == 2 else Communicator(self.mpi.Split(number))
        return self._node

    def node_starts(self) -> list[int]:
        """Collective. The first rank of each node, and then the number of ranks."""
        self.node()
        return self._node_starts

    def shared_zeros(self, shape: int | Sequence[int], dtype: DTypeLike) -> np.ndarray:
        """Collective over the ranks of one node: a single array that they all read and write.

        It starts on a page's edge, and lives until the last rank drops it. Put a barrier between one rank's
        writing and another's reading.
        """
        count = int(np.prod(shape))
        length = max(1, count * np.dtype(dtype).itemsize)
        if self.size == 1:
            memory = mmap.mmap(-1, length, flags=mmap.MAP_PRIVATE)
            if length > 2**21 and Path("/sys/kernel/mm/transparent_hugepage").exists():
                memory.madvise(mmap.MADV_HUGEPAGE)  # scattered reads would otherwise miss the TLB
        else:
            memory = self._shared_mapping(length)
        return np.frombuffer(memory, dtype, count).reshape(shape)

    def _shared_mapping(self, length: int) -> mmap.mmap:
        """A file that is deleted once all have mapped it. Unlike an MPI window, it needs no collective freeing."""
        with ExitStack() as stack:
            name = ""
            with self.led_by_root():
                if self.rank == 0:
                    roomy = _SHARED_MEMORY.is_dir() and shutil.disk_usage(_SHARED_MEMORY).free > 2 * length
                    folder = _SHARED_MEMORY if roomy else None  # containers often keep it tiny
                    file = stack.enter_context(tempfile.NamedTemporaryFile(prefix="mpiscar-", dir=folder))
                    os.posix_fallocate(file.fileno(), 0, length)  # or a full disk would show as a bus error later
                    name = file.name
            with Path(self.bcast(name)).open("r+b") as opened:
                memory = mmap.mmap(opened.fileno(), length)
            self.barrier()
        return memory

    def _free(self) -> None:
        if self._node is not None and self._node is not self:
            self._node._free()
        self.mpi.Free()


def _node_size(ranks: int) -> int:
    text = os.environ.get(NODE_SIZE_VARIABLE) or str(ranks)
    if not text.isdecimal() or int(text) == 0:
        raise InputError(f"{NODE_SIZE_VARIABLE} is {text!r}. Set it to a number of ranks, or leave it unset.")
    return int(text)


SERIAL = Communicator()
