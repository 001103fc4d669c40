"""Entanglement entropy within a sector, with no 2^n array.

Across a cut a state is a matrix M[left string, right string]. Left strings that the sector pairs with the same
right strings form a class, and likewise on the right, so M is a sparse pattern of dense tiles. Two facts shrink it:

- Tiles that share no class are independent parts: a fixed particle number splits M this way.
- A class with more strings than partners can be rotated onto as many rows as it has partners, by a QR
  factorisation, which keeps the singular values. For xorX with n = 40 and n_dw = 2, 5,036 rows become 212.

What is left goes through the eigenvalues of its smaller Gram matrix.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from mpiscar.basis.sector import Sector

Tiles = dict[tuple[int, int], np.ndarray]
"""For each (left class, right class), an array whose last two axes run over their strings."""


@dataclass(frozen=True, eq=False)
class Bipartition:
    """The independent parts of M, as tiles of positions in the sector's configurations."""

    parts: list[Tiles]

    def entropy(self, states: np.ndarray) -> np.ndarray:
        """-sum p ln p over the squared singular values of M, for each row of real amplitudes."""
        total = np.zeros(len(states))
        for part in self.parts:
            tiles = {classes: states.take(positions, axis=1) for classes, positions in part.items()}
            if len(tiles) > 1:
                tiles = _fewer_rows(_transposed(_fewer_rows(tiles)))
            matrix = _joined(tiles)
            matrix = matrix.mT if matrix.shape[1] > matrix.shape[2] else matrix
            total += special.entr(np.linalg.eigvalsh(matrix @ matrix.mT).clip(0, 1)).sum(axis=1)
        return total


@lru_cache(maxsize=8)
def bipartition(sector: Sector, cut: int) -> Bipartition:
    """Between sites 1..cut and the rest."""
    configurations, right_sites = sector.configurations(), sector.lattice.n - cut
    left = np.unique(configurations >> right_sites, return_inverse=True)[1]
    right = np.unique(configurations & (1 << right_sites) - 1, return_inverse=True)[1]
    left_class, right_class = _classes(left, right), _classes(right, left)
    heights, widths = np.bincount(left_class), np.bincount(right_class)

    # Configurations ascend, so those of one tile already stand in row-major order.
    tile_of = left_class[left] * len(widths) + right_class[right]
    order = np.argsort(tile_of, kind="stable")
    numbers, starts = np.unique(tile_of[order], return_index=True)
    rows, columns = np.divmod(numbers, len(widths))
    size = len(heights) + len(widths)
    links = sparse.csr_matrix((np.ones(len(rows)), (rows, columns + len(heights))), shape=(size, size))
    count, part_of = connected_components(links, directed=False)
    parts: list[Tiles] = [{} for _ in range(count)]
    for a, b, positions in zip(rows, columns, np.split(order, starts[1:]), strict=True):
        parts[part_of[a]][a, b] = positions.reshape(heights[a], widths[b])
    return Bipartition(parts)


def _classes(strings: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Number the strings by their sets of partners, which a sum of random 64-bit tags tells apart."""
    tags = np.random.default_rng(0).integers(1 << 64, size=partners.max() + 1, dtype=np.uint64)
    sums = np.zeros(strings.max() + 1, np.uint64)
    np.add.at(sums, strings, tags[partners])
    return np.unique(sums, return_inverse=True)[1]


def _transposed(tiles: Tiles) -> Tiles:
    return {(b, a): tile.mT for (a, b), tile in tiles.items()}


def _fewer_rows(tiles: Tiles) -> Tiles:
    shrunk = dict(tiles)
    for row in {a for a, _ in tiles}:
        strip = {classes: tile for classes, tile in tiles.items() if classes[0] == row}
        ends = np.cumsum([tile.shape[2] for tile in strip.values()])
        if next(iter(strip.values())).shape[1] > ends[-1]:
            triangle = np.linalg.qr(np.concatenate(list(strip.values()), axis=2), mode="r")
            shrunk.update(zip(strip, np.split(triangle, ends[:-1], axis=2), strict=True))
    return shrunk


def _joined(tiles: Tiles) -> np.ndarray:
    first = next(iter(tiles.values()))
    if len(tiles) == 1:
        return first
    rows, height = _ranges({a: tile.shape[1] for (a, _), tile in tiles.items()})
    columns, width = _ranges({b: tile.shape[2] for (_, b), tile in tiles.items()})
    matrix = np.zeros((len(first), height, width))
    for (a, b), tile in tiles.items():
        matrix[:, rows[a], columns[b]] = tile
    return matrix


def _ranges(lengths: dict[int, int]) -> tuple[dict[int, slice], int]:
    ends = np.cumsum(list(lengths.values()))
    return {key: slice(end - lengths[key], end) for key, end in zip(lengths, ends, strict=True)}, ends[-1]
