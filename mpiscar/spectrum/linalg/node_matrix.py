"""The rows of a matrix that one node holds: once, in memory that its ranks share, and in an order that suits caches."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from mpiscar.communicator import Communicator
from mpiscar.jit import kernel


@dataclass(frozen=True, eq=False)
class NodeMatrix:
    """CSR arrays over places. This rank's row i is at `places[i]`.

    The first `split` places are the first sublattice. Places past the node's own rows are its halo: the rows
    `halo_rows` of other nodes, which its own rows read. `node_places` gives the places of all the node's rows.
    """

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    places: np.ndarray | slice
    node_places: np.ndarray | None
    split: int
    first_row: int
    halo_rows: np.ndarray

    @property
    def rows(self) -> int:
        return len(self.starts) - 1

    @classmethod
    def of(
        cls, matrix: sparse.csr_array, comm: Communicator, *, signs: np.ndarray | None, reorder: bool
    ) -> "NodeMatrix":
        """Collective. `matrix` holds this rank's rows, which are real."""
        if comm.size == 1 and signs is None and not reorder:  # the matrix as it is, since it may be huge
            columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
            rows = matrix.shape[0]
            return cls(
                matrix.indptr.astype(np.uint64), columns, matrix.data, slice(0, rows), None, rows, 0, columns[:0]
            )

        node = comm.node()
        rank_starts = np.cumsum([0, *comm.allgather(matrix.shape[0])])
        first_row = int(rank_starts[comm.rank - node.rank])
        rows = int(rank_starts[comm.rank - node.rank + node.size]) - first_row
        own = slice(*(rank_starts[comm.rank : comm.rank + 2] - first_row).tolist())

        local = matrix.indices - matrix.indices.dtype.type(first_row)
        foreign = (local < 0) | (local >= rows)
        halo_rows = np.unique(np.concatenate(node.allgather(np.unique(matrix.indices[foreign]))))
        local[foreign] = rows + np.searchsorted(halo_rows, matrix.indices[foreign])

        lengths = _joined(node, np.diff(matrix.indptr))
        second = _joined(node, np.zeros(matrix.shape[0], bool) if signs is None else signs < 0)
        pattern = _joined(node, np.where(foreign, 0, local)) if reorder else None
        places = node.shared_zeros(rows + len(halo_rows), np.uint32)
        starts = node.shared_zeros(rows + 1, np.uint64)
        if node.rank == 0:
            order = _cache_order(lengths, pattern, second)
            places[order] = np.arange(rows)
            places[rows:] = np.arange(rows, len(places))
            starts[1:] = np.cumsum(lengths[order])
        del pattern
        node.barrier()

        columns = node.shared_zeros(int(starts[-1]), np.uint32)
        values = node.shared_zeros(int(starts[-1]), float)
        _place_rows(matrix.indptr.astype(np.int64), local, matrix.data, starts[places[own]], places, columns, values)
        node.barrier()
        split = rows - int(np.count_nonzero(second))
        own_places = own if signs is None and not reorder else places[own]
        return cls(starts, columns, values, own_places, places, split, first_row, halo_rows)

    def chunks(self, count: int) -> np.ndarray:
        """For each sublattice, the bounds of so many runs of rows with equal work."""
        bounds = []
        for first, last in ((0, self.split), (self.split, self.rows)):
            shares = np.linspace(self.starts[first], self.starts[last], count + 1)[1:-1].astype(np.uint64)
            bounds.append([first, *np.searchsorted(self.starts, shares).clip(first, last), last])
        return np.array(bounds, np.int64)


def _joined(node: Communicator, part: np.ndarray) -> np.ndarray:
    """All ranks' parts, end to end."""
    if node.size == 1:
        return part
    lengths, dtypes = zip(*node.allgather((len(part), part.dtype)), strict=True)
    whole = node.shared_zeros(sum(lengths), np.result_type(*dtypes))
    first = sum(lengths[: node.rank])
    whole[first : first + len(part)] = part
    node.barrier()
    return whole


def _cache_order(lengths: np.ndarray, pattern: np.ndarray | None, second: np.ndarray) -> np.ndarray:
    """Linked rows near each other (reverse Cuthill-McKee), and one sublattice after the other."""
    if pattern is None:
        return np.argsort(second, kind="stable")
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    graph = sparse.csr_array((np.ones(len(pattern), bool), pattern, np.r_[0, np.cumsum(lengths)]), (len(lengths),) * 2)
    order = reverse_cuthill_mckee(graph, symmetric_mode=True)
    return order[np.argsort(second[order], kind="stable")]


@kernel
def _place_rows(
    starts: np.ndarray, columns: np.ndarray, values: np.ndarray, new_starts: np.ndarray, places: np.ndarray,
    new_columns: np.ndarray, new_values: np.ndarray,
) -> None:  # fmt: skip
    for row in range(len(new_starts)):
        offset = np.int64(new_starts[row]) - starts[row]
        for entry in range(starts[row], starts[row + 1]):
            new_columns[entry + offset] = places[columns[entry]]
            new_values[entry + offset] = values[entry]
