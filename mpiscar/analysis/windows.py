"""A state as a matrix M[pattern on some sites, pattern on the rest], and its reduced density matrix M M^dagger.

Only the patterns that occur in the sector are numbered, so nothing of size d^n is made. States are rows of
amplitudes, real or complex, over the sector's configurations.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Protocol

import numpy as np

from mpiscar.basis.lattice import Lattice
from mpiscar.basis.sector import Sector


class Configurations(Protocol):
    """A sector, or anything hashable that lists ascending configurations as a sector does."""

    @property
    def lattice(self) -> Lattice: ...

    def configurations(self) -> np.ndarray: ...

    def __hash__(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Window:
    """Configuration i of the sector is the entry (`rows[i]`, `columns[i]`) of M.

    `patterns` are the rows' configurations of the window, as ascending integers with its first site on top.
    """

    patterns: np.ndarray
    rows: np.ndarray
    columns: np.ndarray

    @cached_property
    def shape(self) -> tuple[int, int]:
        return len(self.patterns), int(self.columns.max()) + 1

    def matrices(self, states: np.ndarray) -> np.ndarray:
        """M for each state, with zeros where the sector has no configuration."""
        matrices = np.zeros((len(states), *self.shape), states.dtype)
        matrices[:, self.rows, self.columns] = states
        return matrices

    def from_matrices(self, matrices: np.ndarray) -> np.ndarray:
        """The inverse of `matrices`. Entries outside the sector are dropped."""
        return matrices[:, self.rows, self.columns]

    def density_matrices(self, states: np.ndarray) -> np.ndarray:
        """rho = M M^dagger for each state, over `patterns`. The zeros of M are never stored or multiplied."""
        size = len(self.patterns)
        densities = np.zeros((len(states), size, size), states.dtype)
        for rows, positions in self._strips:
            strip = states.take(positions, axis=1)
            densities[:, rows[:, None], rows] += strip @ strip.conj().mT
        return densities

    @cached_property
    def _strips(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each class of columns, the rows in which they are filled, and the positions of those entries."""
        classes = partner_classes(self.columns, self.rows)
        strip_of = classes[self.columns]
        order = np.lexsort((self.rows, strip_of))
        ends = np.cumsum(np.bincount(strip_of))
        strips = []
        for entries, width in zip(np.split(order, ends[:-1]), np.bincount(classes), strict=True):
            positions = entries.reshape(-1, width)
            strips.append((self.rows[positions[:, 0]], positions))
        return strips


def window(sector: Sector, sites: Sequence[int]) -> Window:
    """The split of a sector into `sites`, which count from 1, and the rest. Recent ones are kept."""
    kept = _small_windows if sector.dimension <= _SMALL_SECTOR else _large_windows
    return kept(sector, tuple(sites))


def split(sector: Configurations, sites: tuple[int, ...]) -> Window:
    """As `window`, for a caller that keeps what it derives from the split."""
    lattice = sector.lattice
    levels = lattice.levels
    configurations = sector.configurations()
    if sites == tuple(range(1, len(sites) + 1)):
        inside, outside = np.divmod(configurations, levels ** (lattice.n - len(sites)))
    else:
        inside = np.zeros_like(configurations)
        outside = configurations.copy()
        for site in sites:
            place = levels ** (lattice.n - site)
            digits = configurations // place % levels
            inside = inside * levels + digits
            outside -= digits * place
    patterns, rows = np.unique(inside, return_inverse=True)
    columns = np.unique(outside, return_inverse=True)[1]
    return Window(patterns, rows.astype(np.int32), columns.astype(np.int32))


# A search visits every window of a chain for each batch of states. A window takes 16 bytes a configuration.
_SMALL_SECTOR = 500_000
_small_windows = lru_cache(maxsize=64)(split)
_large_windows = lru_cache(maxsize=2)(split)


def partner_classes(patterns: np.ndarray, partners: np.ndarray) -> np.ndarray:
    """Number the patterns by their sets of partners, which a sum of random 64-bit tags tells apart."""
    tags = np.random.default_rng(0).integers(1 << 64, size=partners.max() + 1, dtype=np.uint64)
    sums = np.zeros(patterns.max() + 1, np.uint64)
    np.add.at(sums, patterns, tags[partners])
    return np.unique(sums, return_inverse=True)[1]
