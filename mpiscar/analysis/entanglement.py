"""Entanglement of any set of sites within a sector, with no d^n array.

A state is a matrix M[pattern on the sites, pattern on the rest], whose squared singular values are the Schmidt
weights p. Rows that the sector pairs with the same columns form a class, and likewise the columns, so M is a sparse
pattern of dense tiles. Two facts shrink it:

- Tiles that share no class are independent parts: a fixed particle number splits M this way.
- A class with more rows than columns can be rotated onto as many rows as it has columns, by a QR factorisation,
  which keeps the singular values. For 40 sites with 4 domain walls, 5,036 rows become 212.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mpiscar.analysis.lane_eigenvalues import density_eigenvalues
from mpiscar.analysis.windows import Configurations, Window, partner_classes, split
from mpiscar.errors import InputError

MAX_ENTRIES = 1 << 28
"""The most entries of one part that is made dense: 4 GB of complex numbers, and an hour's decomposition."""

_MAX_TILES = 200  # beyond this, Python's loop over the tiles costs more than their zeros would
_ROUNDING = 1e-28  # a Schmidt weight below this is the square of a rounding error


@dataclass(frozen=True, eq=False)
class _TiledPart:
    """For each (class of rows, class of columns), the positions of its entries among the configurations."""

    positions: dict[tuple[int, int], np.ndarray]

    def matrices(self, states: np.ndarray) -> np.ndarray:
        tiles = {classes: states.take(positions, axis=1) for classes, positions in self.positions.items()}
        if len(tiles) == 1:
            return next(iter(tiles.values()))
        tiles = _fewer_rows(tiles)
        tiles = _fewer_rows({(column, row): tile.mT for (row, column), tile in tiles.items()})
        return _joined(tiles)


@dataclass(frozen=True, eq=False)
class _ScatteredPart:
    """A part with no large tiles, as where the sites interleave with the rest under a blockade."""

    positions: np.ndarray
    layout: Window

    def matrices(self, states: np.ndarray) -> np.ndarray:
        return self.layout.matrices(states.take(self.positions, axis=1))


@dataclass(frozen=True, eq=False)
class Bipartition:
    """The independent parts of M. States are rows of amplitudes over the sector's configurations."""

    parts: list[_TiledPart | _ScatteredPart]

    def spectrum(self, states: np.ndarray) -> np.ndarray:
        """The Schmidt weights of each state, descending. They come from an SVD, so they are good down to 1e-30."""
        singular_values = [np.linalg.svd(matrix, compute_uv=False) for matrix in self._matrices(states)]
        return np.sort(np.concatenate(singular_values, axis=1) ** 2, axis=1)[:, ::-1]

    def entropy(self, states: np.ndarray, alpha: float = 1) -> np.ndarray:
        """The Renyi entropy of order `alpha` of each state, in nats. Order 1 is von Neumann's."""
        if alpha < 1:  # the smallest weights count, and those of a Gram matrix drown at 1e-16
            return renyi_entropy(self.spectrum(states), alpha)
        weights = [density_eigenvalues(matrix @ matrix.conj().mT) for matrix in self._matrices(states)]
        return renyi_entropy(np.concatenate(weights, axis=1), alpha)

    def _matrices(self, states: np.ndarray) -> Iterator[np.ndarray]:
        """Each part, with no more rows than columns."""
        for part in self.parts:
            matrix = part.matrices(states)
            yield matrix.mT if matrix.shape[1] > matrix.shape[2] else matrix


def renyi_entropy(weights: np.ndarray, alpha: float = 1) -> np.ndarray:
    """S_alpha = ln(sum p^alpha) / (1 - alpha), and its limit S_1 = -sum p ln p, along the last axis.

    >>> renyi_entropy(np.array([0.5, 0.5, 0.0]), alpha=2).round(4).item()
    0.6931
    """
    present = weights > _ROUNDING
    weights = np.where(present, weights, 0)
    weights /= weights.sum(axis=-1, keepdims=True)
    logarithms = np.log(weights, out=np.zeros_like(weights), where=present)
    largest = weights.max(axis=-1)
    if alpha == 1:
        entropy = -np.vecdot(weights, logarithms)
    elif alpha == np.inf:
        entropy = -np.log(largest)
    elif abs(alpha - 1) < 0.5:  # the sum is close to 1, and its logarithm would lose the digits that matter
        entropy = np.log1p(np.vecdot(weights, np.expm1((alpha - 1) * logarithms))) / (1 - alpha)
    else:  # relative to the largest weight, so that a high order cannot underflow
        relative = np.sum((weights / largest[..., None]) ** alpha, axis=-1, where=present)
        entropy = (np.log(relative) + alpha * np.log(largest)) / (1 - alpha)
    return np.abs(entropy)  # a product state has 0, not -0


def bipartition(sector: Configurations, sites: int | Sequence[int]) -> Bipartition:
    """Between `sites`, which count from 1, and the rest. A single number is a cut: sites 1 to that one."""
    chosen = range(1, sites + 1) if isinstance(sites, int | np.integer) else sorted(sites)
    return _bipartition(sector, tuple(chosen))


@lru_cache(maxsize=8)
def _bipartition(sector: Configurations, sites: tuple[int, ...]) -> Bipartition:
    layout = split(sector, sites)
    row_classes = partner_classes(layout.rows, layout.columns)
    column_classes = partner_classes(layout.columns, layout.rows)
    heights = np.bincount(row_classes)
    widths = np.bincount(column_classes)

    # Configurations ascend, so within one row of a tile they already stand in the order of the columns.
    tile_of = row_classes[layout.rows] * len(widths) + column_classes[layout.columns]
    order = np.lexsort((layout.rows, tile_of))
    numbers, starts = np.unique(tile_of[order], return_index=True)
    tile_rows, tile_columns = np.divmod(numbers, len(widths))
    entries = np.split(order, starts[1:])

    parts: list[_TiledPart | _ScatteredPart] = []
    for tiles in _connected_tiles(tile_rows, tile_columns):
        if len(tiles) > _MAX_TILES:
            parts.append(_scattered(layout, np.concatenate([entries[tile] for tile in tiles])))
        else:
            classes = zip(tiles, tile_rows[tiles], tile_columns[tiles], strict=True)
            parts.append(_TiledPart({(a, b): entries[tile].reshape(heights[a], widths[b]) for tile, a, b in classes}))
    return Bipartition(parts)


def _connected_tiles(rows: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
    """The tiles of each part. Classes are the vertices of a graph, and tiles its edges."""
    column_vertices = columns + rows.max() + 1
    size = column_vertices.max() + 1
    graph = sparse.csr_matrix((np.ones(len(rows)), (rows, column_vertices)), shape=(size, size))
    part_of = connected_components(graph, directed=False)[1][rows]
    return np.split(np.argsort(part_of, kind="stable"), np.cumsum(np.bincount(part_of))[:-1])


def _scattered(layout: Window, positions: np.ndarray) -> _ScatteredPart:
    used_rows, rows = np.unique(layout.rows[positions], return_inverse=True)
    columns = np.unique(layout.columns[positions], return_inverse=True)[1]
    own = Window(layout.patterns[used_rows], rows, columns)
    height, width = own.shape
    if height * width > MAX_ENTRIES:
        raise InputError(
            f"The entanglement of these sites needs a {height:,} x {width:,} matrix, and the limit is "
            f"{MAX_ENTRIES:,} entries. Choose fewer sites, or ones with a shorter boundary."
        )
    return _ScatteredPart(positions, own)


Tiles = dict[tuple[int, int], np.ndarray]
"""For each (class of rows, class of columns), an array over states, rows and columns."""


def _fewer_rows(tiles: Tiles) -> Tiles:
    """Replace each strip of tiles that is taller than wide by the triangle of its QR factorisation."""
    shrunk = dict(tiles)
    for row_class in {row for row, _ in tiles}:
        strip = {classes: tile for classes, tile in tiles.items() if classes[0] == row_class}
        height = next(iter(strip.values())).shape[1]
        ends = np.cumsum([tile.shape[2] for tile in strip.values()])
        if height > ends[-1]:
            triangle = np.linalg.qr(np.concatenate(list(strip.values()), axis=2), mode="r")
            shrunk.update(zip(strip, np.split(triangle, ends[:-1], axis=2), strict=True))
    return shrunk


def _joined(tiles: Tiles) -> np.ndarray:
    rows, height = _ranges({row: tile.shape[1] for (row, _), tile in tiles.items()})
    columns, width = _ranges({column: tile.shape[2] for (_, column), tile in tiles.items()})
    first = next(iter(tiles.values()))
    matrix = np.zeros((len(first), height, width), first.dtype)
    for (row, column), tile in tiles.items():
        matrix[:, rows[row], columns[column]] = tile
    return matrix


def _ranges(lengths: dict[int, int]) -> tuple[dict[int, slice], int]:
    """Lay the classes end to end: each one's range, and the total length."""
    ends = np.cumsum(list(lengths.values()))
    return {key: slice(end - lengths[key], end) for key, end in zip(lengths, ends, strict=True)}, ends[-1]
