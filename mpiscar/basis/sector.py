"""Sectors: the configurations that a model's constraints allow, counted and listed directly."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mpiscar.basis.terms import Lattice

# All that the rest of a string needs to know of its start: first bit, latest bit, particles, walls.
_Prefix = tuple[int, int, int, int]
_EMPTY: _Prefix = (0, 0, 0, 0)


@dataclass(frozen=True)
class Sector:
    """Strings on `chain` with a fixed number of 1s or of walls, or with no adjacent 1s, or all of them.

    `label` is the number that tables show: n_dw for xorX, else the particle or wall number, else 0.
    """

    lattice: Lattice
    label: int = 0
    particles: int | None = None
    walls: int | None = None
    blockade: bool = False

    @property
    def dimension(self) -> int:
        return _dimension(self)

    def configurations(self) -> np.ndarray:
        """Ascending int64, with site 1 as the top bit. The array is shared: do not change it."""
        return _configurations(self)

    def __contains__(self, configuration: int) -> bool:
        lattice = self.lattice
        return (
            not configuration & (lattice.frozen_mask | ~lattice.all_sites)
            and not (self.blockade and configuration & lattice.shifted(configuration))
            and self.particles in (None, configuration.bit_count())
            and self.walls in (None, lattice.walls(configuration))
        )

    def _extended(self, prefix: _Prefix, site: int, bit: int) -> _Prefix | None:
        """The prefix after `site` takes the value `bit`, or None where that leaves the sector."""
        first, latest, particles, walls = prefix
        neighbours = [latest] if site > 1 else []
        if self.lattice.ring and site == self.lattice.n:
            neighbours.append(first)
        if bit and (site in self.lattice.frozen or (self.blockade and any(neighbours))):
            return None
        particles += bit if self.particles is not None else 0
        walls += sum(bit != other for other in neighbours) if self.walls is not None else 0
        wanted = (self.particles or 0, self.walls or 0)
        if particles > wanted[0] or walls > wanted[1] or (site == self.lattice.n and (particles, walls) != wanted):
            return None
        return (bit if site == 1 and self.lattice.ring else first, bit, particles, walls)

    def _prefix_counts(self) -> list[Counter[_Prefix]]:
        """For each length from 0 to n, how many strings lead to each prefix."""
        levels = [Counter([_EMPTY])]
        for site in range(1, self.lattice.n + 1):
            level: Counter[_Prefix] = Counter()
            for prefix, count in levels[-1].items():
                for bit in (0, 1):
                    if longer := self._extended(prefix, site, bit):
                        level[longer] += count
            levels.append(level)
        return levels


@lru_cache(maxsize=256)
def _dimension(sector: Sector) -> int:
    return sector._prefix_counts()[-1].total()


@lru_cache(maxsize=4)
def _configurations(sector: Sector) -> np.ndarray:
    """Build every prefix's endings from the last site back, so the cost follows the dimension, not 2^n."""
    n, levels = sector.lattice.n, sector._prefix_counts()
    endings = {prefix: np.zeros(1, np.int64) for prefix in levels[n]}
    for site in range(n, 0, -1):
        endings = {
            prefix: np.concatenate(
                [np.empty(0, np.int64)]
                + [
                    endings[longer] | bit << n - site
                    for bit in (0, 1)
                    if (longer := sector._extended(prefix, site, bit))
                ]
            )
            for prefix in levels[site - 1]
        }
    return endings[_EMPTY]
