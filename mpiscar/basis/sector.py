"""Sectors: the configurations that a model's constraints allow, counted and listed directly."""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from mpiscar.basis.constraints import Blockade, Constraint
from mpiscar.basis.diagram import Diagram, constrained_layers
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator
from mpiscar.basis.terms import Term
from mpiscar.errors import InputError

MAX_FRAGMENT = 20_000_000
"""A fragment is found by walking through it, which takes about a minute at this size."""


@dataclass(frozen=True)
class Fragment:
    """The configurations that the sum of `terms`, which is `operator`, connects to one `configuration`."""

    configuration: int
    terms: tuple[Term, ...]
    operator: Operator = field(compare=False)

    def words(self) -> np.ndarray:
        """By breadth-first search. H is Hermitian, so a shell's neighbours lie no further back than one shell."""
        shells = [np.zeros(0, np.int64), self.operator.lattice.words([self.configuration])]
        while len(shells[-1]):
            parts = np.array_split(shells[-1], 1 + len(shells[-1]) // 2**16)  # to bound the memory
            reached = _distinct(np.concatenate([_distinct(self.operator.transitions.rows(part)[1]) for part in parts]))
            shells.append(reached[~np.isin(reached, np.concatenate(shells[-2:]), assume_unique=True, kind="sort")])
            if sum(map(len, shells)) > MAX_FRAGMENT:
                raise InputError(
                    f"The fragment holds more than {MAX_FRAGMENT:,} configurations, which is the limit. "
                    "Lower n, or choose the sector by particles, walls or a blockade in place of fragment."
                )
        return np.sort(np.concatenate(shells))


def _distinct(words: np.ndarray) -> np.ndarray:
    """np.unique hashes integers, which is many times slower than sorting them."""
    words = np.sort(words)
    return words[np.diff(words, prepend=-1) != 0]


@dataclass(frozen=True)
class Sector:
    """The configurations of `lattice` that meet all `constraints`, or only those of one `fragment` of them.

    `label` is the number that tables show, such as the number of particles.

    >>> Sector(Lattice(3), constraints=(Blockade(),)).configurations().tolist()
    [0, 1, 2, 4, 5]
    """

    lattice: Lattice
    label: int = 0
    constraints: tuple[Constraint, ...] = ()
    fragment: Fragment | None = None

    @property
    def diagram(self) -> Diagram:
        return _diagram(self)

    @property
    def dimension(self) -> int:
        return self.diagram.dimension

    @property
    def excluded(self) -> tuple[int, ...]:
        """The sector's blockade, for `Operator.within`."""
        reach = max((rule.reach for rule in self.constraints if isinstance(rule, Blockade)), default=0)
        return _excluded(self.lattice, reach) if reach else ()

    def configurations(self) -> np.ndarray:
        """All of them, as ascending int64. The array is shared: do not change it."""
        return _configurations(self)

    def between(self, start: int, stop: int) -> np.ndarray:
        """`configurations()[start:stop]`, without listing the rest."""
        return self.lattice.configurations(self.diagram.between(start, stop))

    def index(self, configurations: ArrayLike) -> np.ndarray:
        """The place of each in `configurations()`, or -1."""
        return self.diagram.index(self.lattice.words(configurations))

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """About `count` distinct configurations, drawn uniformly and ascending, or all where there are no more."""
        return self.lattice.configurations(self.diagram.sample(count, seed))

    def __contains__(self, configuration: int) -> bool:
        lattice = self.lattice
        return 0 <= configuration < lattice.levels**lattice.n and int(lattice.words(configuration)) in self.diagram


@lru_cache(maxsize=256)
def _diagram(sector: Sector) -> Diagram:
    if sector.fragment:
        return Diagram.of_words(sector.lattice, sector.fragment.words())
    layers, sums = constrained_layers(sector.lattice, sector.constraints)
    return Diagram.of_layers(sector.lattice, layers, meets(sector.constraints, sums))


def meets(constraints: tuple[Constraint, ...], sums: np.ndarray) -> np.ndarray:
    """Which rows of `sums` start with the values of these constraints."""
    values = [(rule.value or 0) % rule.modulus if rule.modulus else rule.value for rule in constraints]
    return (sums[:, : len(values)] == values).all(axis=1)


@lru_cache(maxsize=4)
def _configurations(sector: Sector) -> np.ndarray:
    return sector.between(0, sector.dimension)


@lru_cache(maxsize=16)
def _excluded(lattice: Lattice, reach: int) -> tuple[int, ...]:
    return tuple(lattice.mask(lattice.neighbours_of(site, reach)) for site in range(1, lattice.n + 1))
