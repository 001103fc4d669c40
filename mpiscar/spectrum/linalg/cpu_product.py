"""The product on cores. The ranks and threads of a node are workers on one copy of the matrix and the vectors.

They run a whole series inside one kernel, and meet after each step at a counter in shared memory. Nothing is copied
within a node. Where a block's rows span several nodes, their first ranks exchange halos before each step.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import ThreadpoolController

from mpiscar.communicator import SERIAL, Communicator, thread_count
from mpiscar.jit import (
    CACHE_LINE,
    atomic_advance,
    atomic_increment,
    atomic_read,
    inline,
    kernel,
    load,
    splat,
    store,
    yield_core,
)
from mpiscar.spectrum.linalg.node_matrix import NodeMatrix
from mpiscar.spectrum.linalg.product import BOTH_SUBLATTICES, INPUT, Product, real_form

LANES = CACHE_LINE // 8  # a row of vectors fills one cache line, so a scattered read wastes nothing

_NONZEROS_PER_THREAD = 20_000  # some 20 us a step; with less, meeting takes as long as the work
_WORK_TO_WAKE_THREADS = 400_000  # non-zeros times steps, against the 100 us that waking a thread takes
_PATIENCE = 50_000  # looks at the counter, some 20 us, before a worker takes over the rows of one that is absent
_FINISHED = 0  # the counter of finished chunks. That of chunk c follows at (c + 1) LANES, on a line of its own


class CpuProduct(Product):
    """`matrix` holds this rank's rows, and `signs` says which sublattice each lies on.

    `lanes` may be 1, 2, 4 or 8. Reordering the rows pays for itself after some tens of products.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        comm: Communicator = SERIAL,
        *,
        signs: np.ndarray | None = None,
        lanes: int = LANES,
        reorder: bool = True,
        threads: int | None = None,
    ) -> None:
        super().__init__(comm, lanes, is_complex=matrix.dtype.kind == "c")
        if self.is_complex:
            matrix = real_form(matrix)
            signs = None if signs is None else np.repeat(signs, 2)
        self._node = node = comm.node()
        self._matrix = NodeMatrix.of(matrix, comm, signs=signs, reorder=reorder)
        useful_threads = len(self._matrix.values) // (_NONZEROS_PER_THREAD * node.size)
        self._threads = max(1, min(*node.allgather(threads or thread_count()), useful_threads))
        self._chunks = self._matrix.chunks(node.size * self._threads)
        self._counters = node.shared_zeros(self._chunks.shape[1] * LANES, np.int64)
        self._steps_done = 0

        length = self._matrix.rows + len(self._matrix.halo_rows)
        self._arrays = node.shared_zeros((INPUT + 1, length, lanes), float)
        self._share = slice(*node.row_starts(self._matrix.rows)[node.rank : node.rank + 2])
        self._halo = Halo(self._matrix, comm) if node.size < comm.size else None

    def load(self, columns: np.ndarray) -> None:
        self._node.barrier()  # the others may still be reading the last result
        self._arrays[:INPUT, self._share] = 0
        if columns.shape[1] < self.lanes:
            columns = np.pad(columns, ((0, 0), (0, self.lanes - columns.shape[1])))
        self._arrays[INPUT][self._matrix.places] = columns

    def run(self, steps: np.ndarray, shift: float) -> None:
        if self._halo is None:
            self._run_on_node(steps, shift)
            return
        for step in np.split(steps, len(steps)):
            self._node.barrier()
            self.sent_bytes += self._halo.exchange(self._arrays[step["source"][0]])
            self._run_on_node(step, shift)

    def read(self, array: int = 0) -> np.ndarray:
        return self._arrays[array][self._matrix.places]

    def overlap(self, left: int, right: int) -> float:
        return float(np.vdot(self._arrays[left, self._share], self._arrays[right, self._share]))

    def _run_on_node(self, steps: np.ndarray, shift: float) -> None:
        matrix = (self._matrix.starts, self._matrix.columns, self._matrix.values)
        arrays = self._arrays.reshape(INPUT + 1, -1)
        work = (self._counters, self._steps_done, self._chunks, matrix, arrays, steps, float(shift), (0,) * self.lanes)
        threads = self._threads if len(steps) * len(self._matrix.values) > _WORK_TO_WAKE_THREADS else 1
        own_chunks = np.array_split(self._node.rank * self._threads + np.arange(self._threads), threads)
        self._node.barrier()
        helpers = [_thread_pool().submit(_run_steps, chunks, *work) for chunks in own_chunks[1:]]
        _run_steps(own_chunks[0], *work)
        for helper in helpers:
            if not helper.cancel():  # one that never got a core has had its work done for it
                helper.result()
        self._steps_done += len(steps)


class Halo:
    """Who sends which rows to whom. Only the first rank of each node has any to send or receive."""

    def __init__(self, matrix: NodeMatrix, comm: Communicator) -> None:
        assert matrix.node_places is not None
        self._mpi = comm.mpi
        self._rows = matrix.rows
        leads = comm.node().rank == 0
        first_rows = np.array(comm.allgather(matrix.first_row))
        leaders = comm.node_starts()[:-1]
        requests = [matrix.halo_rows[:0]] * comm.size
        if leads:
            parts = np.split(matrix.halo_rows, np.searchsorted(matrix.halo_rows, first_rows[leaders[1:]]))
            for leader, part in zip(leaders, parts, strict=True):
                requests[leader] = part
        asked = comm.alltoall(requests)
        self._sent = matrix.node_places[np.concatenate(asked) - matrix.first_row]
        self._send_counts = np.array([len(rows) for rows in asked])
        self._receive_counts = np.array([len(rows) for rows in requests])

    def exchange(self, array: np.ndarray) -> int:
        """Fill the array's halo, and return the bytes that this rank sent."""
        lanes = array.shape[1]
        outbox = array.take(self._sent, axis=0)
        inbox = array[self._rows : self._rows + self._receive_counts.sum()]
        self._mpi.Alltoallv((outbox, lanes * self._send_counts), (inbox, lanes * self._receive_counts))
        return outbox.nbytes


@cache
def _thread_pool() -> ThreadPoolExecutor:
    """LLVM's OpenMP keeps BLAS's threads spinning for 200 ms after each call, on the cores that these need."""
    for library in ThreadpoolController().select(user_api="openmp").lib_controllers:
        if hasattr(library.dynlib, "kmp_set_blocktime"):
            library.dynlib.kmp_set_blocktime(1)
    return ThreadPoolExecutor(thread_count(), thread_name_prefix="product")


@kernel
def _run_steps(
    own_chunks: np.ndarray, counters: np.ndarray, steps_before: int, chunks: np.ndarray, matrix: tuple,
    arrays: np.ndarray, steps: np.ndarray, shift: float, lanes: tuple,
) -> None:  # fmt: skip
    """One worker's part of all steps.

    A step is over when all chunks are done, not when all workers have arrived. So where workers outnumber the free
    cores, those that run do the work of those that do not.
    """
    count = chunks.shape[1] - 1
    all_chunks = np.arange(count)
    number = steps_before
    while number < steps_before + len(steps):
        step = steps[number - steps_before]
        offered = own_chunks
        finished = 0
        while finished < (number + 1) * count:
            for chunk in offered:
                claim = (chunk + 1) * LANES
                if atomic_read(counters, claim) == number and atomic_advance(counters, claim, number):
                    _step_chunk(chunks, chunk, matrix, arrays, step, shift, lanes)
                    atomic_increment(counters, _FINISHED)
            if len(offered) > len(own_chunks) and atomic_read(counters, _FINISHED) < (number + 1) * count:
                yield_core()
            finished = _wait_briefly(counters, (number + 1) * count)
            offered = all_chunks
        number = finished // count


@inline
def _wait_briefly(counters: np.ndarray, wanted: int) -> int:
    finished = 0
    for _ in range(_PATIENCE):
        finished = atomic_read(counters, _FINISHED)
        if finished >= wanted:
            break
    return finished


@inline
def _step_chunk(
    chunks: np.ndarray, chunk: int, matrix: tuple, arrays: np.ndarray, step: Any, shift: float, lanes: tuple
) -> None:
    starts, columns, values = matrix
    source, target = arrays[step.source], arrays[step.target]
    extra = arrays[INPUT] if step.weight else target  # which spares the memory a third stream
    scale, weight = splat(step.scale, lanes), splat(step.weight, lanes)
    diagonal = splat(-shift, lanes)
    for sublattice in range(2):
        if step.sublattice != sublattice and step.sublattice != BOTH_SUBLATTICES:
            continue
        for row in range(chunks[sublattice, chunk], chunks[sublattice, chunk + 1]):
            at = row * len(lanes)
            total = diagonal * load(source, at, lanes)
            for entry in range(starts[np.uint64(row)], starts[np.uint64(row + 1)]):
                total = total + splat(values[entry], lanes) * load(source, columns[entry] * len(lanes), lanes)
            store(target, at, scale * total + (weight * load(extra, at, lanes) - load(target, at, lanes)))
