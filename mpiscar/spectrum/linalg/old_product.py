"""A sparse matrix times eight vectors at once, with its rows spread over a communicator."""

import numpy as np
from scipy import sparse

from mpiscar.communicator import Communicator
from mpiscar.jit import kernel, load, splat, store

LANES = 8  # one cache line per row, so a scattered read wastes nothing


def local_places(matrix: sparse.csr_array, comm: Communicator) -> np.ndarray:
    """Places for this rank's rows that keep linked ones near each other in cache (reverse Cuthill-McKee)."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    rows = comm.rows(matrix.shape[1])
    return np.argsort(reverse_cuthill_mckee(matrix[:, rows.start : rows.stop], symmetric_mode=True))


class Product:
    """This rank's rows, or only `rows` of them, laid out for `step`.

    A vector array holds this rank's entries, in order or at `places`, and then a halo: the entries of other
    ranks that these rows read.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        comm: Communicator,
        rows: np.ndarray | None = None,
        places: np.ndarray | None = None,
    ) -> None:
        self.comm, self.owned, self.halo = comm, matrix.shape[0], 0
        places = np.arange(self.owned) if places is None else places
        if rows is not None:
            rows = rows[np.argsort(places[rows])]
            matrix = matrix[rows]
        starts = comm.row_starts(matrix.shape[1])
        columns = matrix.indices - np.int32(starts[comm.rank])
        foreign = (columns < 0) | (columns >= self.owned)
        columns = places.astype(np.int32).take(columns, mode="clip")
        if comm.size > 1:
            needed, in_halo = np.unique(matrix.indices[foreign], return_inverse=True)
            columns[foreign] = self.owned + in_halo
            requests = np.split(needed, np.searchsorted(needed, starts[1:-1]))
            asked = comm.mpi.alltoall(requests)
            self.halo, self._sent = len(needed), places[np.concatenate(asked) - starts[comm.rank]]
            self._outbox = np.empty((len(self._sent), LANES))
            self._send_counts, self._receive_counts = ([LANES * len(r) for r in rs] for rs in (asked, requests))
        indices = (places if rows is None else places[rows], matrix.indptr, columns)
        rows, starts, columns = (np.asarray(part, np.int32).view(np.uint32) for part in indices)
        self._matrix = (rows, starts, columns, matrix.data)

    def vectors(self, halo: int = 0) -> np.ndarray:
        """Zeros, aligned to cache lines, with room for this product's halo or a larger one."""
        size = (self.owned + max(self.halo, halo)) * LANES
        raw = np.zeros(size + LANES)
        offset = -raw.ctypes.data % 64 // 8
        return raw[offset : offset + size].reshape(-1, LANES)

    def step(
        self, source: np.ndarray, target: np.ndarray, scale: float, shift: float, extra: np.ndarray, weight: float
    ) -> None:
        """target <- scale (H - shift) source + weight extra - target, on these rows: one Chebyshev step."""
        if self.comm.size > 1:
            np.take(source, self._sent, axis=0, out=self._outbox, mode="clip")
            inbox = source[self.owned : self.owned + self.halo]
            self.comm.mpi.Alltoallv((self._outbox, self._send_counts), (inbox, self._receive_counts))
        _step(*self._matrix, source, target, scale, shift, extra, weight)

    def __matmul__(self, columns: np.ndarray) -> np.ndarray:
        result = np.empty_like(columns)
        source, target = self.vectors(), self.vectors()
        for first in range(0, columns.shape[1], LANES):
            part = columns[:, first : first + LANES]
            source[: self.owned, : part.shape[1]], target[:] = part, 0
            self.step(source, target, 1.0, 0.0, source, 0.0)
            result[:, first : first + LANES] = target[: self.owned, : part.shape[1]]
        return result


@kernel
def _step(
    rows: np.ndarray, starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
    source: np.ndarray, target: np.ndarray, scale: float, shift: float, extra: np.ndarray, weight: float,
) -> None:  # fmt: skip
    for i in range(len(rows)):
        row = rows[i] * LANES
        total = splat(-shift, LANES) * load(source, row, LANES)
        for entry in range(starts[i], starts[i + 1]):
            total = total + splat(values[entry], LANES) * load(source, columns[entry] * LANES, LANES)
        rest = splat(weight, LANES) * load(extra, row, LANES) - load(target, row, LANES)
        store(target, row, splat(scale, LANES) * total + rest)
