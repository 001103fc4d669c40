"""Groups of ranks that each hold a whole operator, and apply it to their own columns.

These matrices have no small cut. Spread by rows, a series sends most of every vector across the network at every step,
and a solve with a spread factor is slower than on one rank. Here the vectors travel twice in all.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
from scipy import sparse

from mpiscar.communicator import Communicator
from mpiscar.spectrum.devices import make_product
from mpiscar.spectrum.linalg.product import Series

WIDTH_OVER_NODES = 16
"""The columns that nodes share out. Each further one adds some 35 vectors to the Krylov basis."""


class ColumnsApart:
    """Between rows spread over all of `comm`, and rows spread over each group. `starts` bound the groups' ranks."""

    def __init__(self, comm: Communicator, starts: Sequence[int], dimension: int) -> None:
        self._comm = comm
        self.groups = len(starts) - 1
        self.sent_bytes = 0  # from this rank to other groups
        self._group_of_rank = np.repeat(np.arange(self.groups), np.diff(starts))

        # For each rank, which of this one's rows it holds in its group's copy.
        own = comm.rows(dimension)
        self._pieces: list[slice] = []
        for size in np.diff(starts):
            bounds = np.clip(np.arange(size + 1) * dimension // size, own.start, own.stop) - own.start
            self._pieces += [slice(first, last) for first, last in pairwise(bounds)]

    def copy_of(self, matrix: sparse.csr_array) -> sparse.csr_array:
        """This rank's rows of its group's copy."""
        return sparse.vstack(self._comm.alltoall([matrix[piece] for piece in self._pieces]), format="csr")

    def copy_of_vector(self, vector: np.ndarray) -> np.ndarray:
        return np.concatenate(self._comm.alltoall([vector[piece] for piece in self._pieces]))

    def apply(self, operator: Callable[[np.ndarray], np.ndarray], columns: np.ndarray) -> np.ndarray:
        shares = np.arange(self.groups + 1) * columns.shape[1] // self.groups
        of_group = [slice(first, last) for first, last in pairwise(shares)]
        places = [(piece, of_group[group]) for piece, group in zip(self._pieces, self._group_of_rank, strict=True)]
        received = self._exchange([columns[place] for place in places])
        own = np.vstack(received)
        images = operator(own) if own.shape[1] else own
        ends = np.cumsum([len(part) for part in received])
        returned = self._exchange(np.split(images, ends[:-1]))
        result = np.empty(columns.shape, np.result_type(*returned), order="F")
        for place, part in zip(places, returned, strict=True):
            result[place] = part
        return result

    def _exchange(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        elsewhere = self._group_of_rank != self._group_of_rank[self._comm.rank]
        self.sent_bytes += sum(part.nbytes for part, far in zip(parts, elsewhere, strict=True) if far)
        return self._comm.alltoall(parts)


class ColumnProduct(ColumnsApart):
    """A Chebyshev series with a copy of the matrix on each node. `matrix` and `signs` are spread over all ranks."""

    xp = np

    def __init__(self, matrix: sparse.csr_array, comm: Communicator, *, signs: np.ndarray | None) -> None:
        super().__init__(comm, comm.node_starts(), matrix.shape[1])
        signs = None if signs is None else self.copy_of_vector(signs)
        lanes = next((lanes for lanes in (8, 4, 2) if lanes * self.groups <= WIDTH_OVER_NODES), 1)
        self._product = make_product(self.copy_of(matrix), comm.node(), signs=signs, lanes=lanes)
        self.block_width = self._product.lanes * self.groups

    def series(self, series: Series, columns: np.ndarray) -> np.ndarray:
        return self.apply(partial(self._product.series, series), columns)
