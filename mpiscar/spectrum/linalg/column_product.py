"""A Chebyshev series on several nodes that each hold the whole matrix, and take their own columns.

These matrices have no small cut, so halos would carry most of every vector at every step. Here the vectors cross the
network twice for a whole series.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from mpiscar.communicator import Communicator
from mpiscar.spectrum.linalg.cpu_product import CpuProduct
from mpiscar.spectrum.linalg.product import Series


class ColumnProduct:
    """Columns come and go spread by rows over all ranks, like `matrix` and `signs`."""

    xp = np

    def __init__(self, matrix: sparse.csr_array, comm: Communicator, *, signs: np.ndarray | None) -> None:
        self._comm = comm
        self.sent_bytes = 0
        dimension = matrix.shape[1]
        own = comm.rows(dimension)
        node_starts = comm.node_starts()
        self._node_numbers = np.repeat(np.arange(len(node_starts) - 1), np.diff(node_starts))

        # For each rank, which of this one's rows it holds in its node's copy.
        self._pieces: list[slice] = []
        for size in np.diff(node_starts):
            bounds = np.clip(np.arange(size + 1) * dimension // size, own.start, own.stop) - own.start
            self._pieces += [slice(first, last) for first, last in pairwise(bounds)]

        rows = sparse.vstack(comm.alltoall([matrix[piece] for piece in self._pieces]), format="csr")
        if signs is not None:
            signs = np.concatenate(comm.alltoall([signs[piece] for piece in self._pieces]))
        self._product = CpuProduct(rows, comm.node(), signs=signs)
        self.block_width = self._product.lanes * (len(node_starts) - 1)

    def series(self, series: Series, columns: np.ndarray) -> np.ndarray:
        of_node = np.array_split(np.arange(columns.shape[1]), self._node_numbers[-1] + 1)
        places = [(piece, of_node[node]) for piece, node in zip(self._pieces, self._node_numbers, strict=True)]
        received = self._exchange([columns[place] for place in places])
        images = self._product.series(series, np.vstack(received))
        ends = np.cumsum([len(part) for part in received])
        result = np.empty(columns.shape, images.dtype)
        for place, part in zip(places, self._exchange(np.split(images, ends[:-1])), strict=True):
            result[place] = part
        return result

    def _exchange(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        elsewhere = self._node_numbers != self._node_numbers[self._comm.rank]
        self.sent_bytes += sum(part.nbytes for part, far in zip(parts, elsewhere, strict=True) if far)
        return self._comm.alltoall(parts)
