"""What defines a sector. There is one kind of constraint: a sum of integer costs on sites and pairs has a set value."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator

Cost = tuple[tuple[int, ...], np.ndarray]
"""One site or two, and an integer for each of their levels."""


@dataclass(frozen=True, kw_only=True)
class Constraint:
    """A frozen subclass gives `costs`. Counting, listing and the search for symmetries all follow from those.

    The costs add up to `value`, modulo `modulus` unless that is 0. A `value` of None leaves the sum free.

    >>> @dataclass(frozen=True)
    ... class Pairs(Constraint):
    ...     def costs(self, lattice):
    ...         return ((bond, np.array([[0, 0], [0, 1]])) for bond in lattice.bonds)
    >>> from mpiscar.basis.sector import Sector
    >>> Sector(Lattice(3), constraints=(Pairs(value=1),)).configurations().tolist()
    [3, 6]
    """

    value: int | None = 0
    modulus: int = 0

    def costs(self, lattice: Lattice) -> Iterator[Cost]:
        raise NotImplementedError

    def operator(self, lattice: Lattice) -> Operator:
        """The sum of the costs."""
        return _operator(self, lattice)

    def change(self, operator: Operator) -> Operator:
        """The part of an operator that alters the sum, weighted by how much it does."""
        commutator = self.operator(operator.lattice).commutator(operator)
        if not self.modulus:
            return commutator
        total = self.operator(operator.lattice)
        after = total.diagonal(operator.lattice.configurations(operator.after))
        before = total.diagonal(operator.lattice.configurations(operator.before))
        return operator[(after - before) % self.modulus != 0]


@lru_cache(maxsize=64)
def _operator(constraint: Constraint, lattice: Lattice) -> Operator:
    entries = [
        (lattice.mask(sites), sum(level << lattice.shift(s) for s, level in zip(sites, levels, strict=True)), cost)
        for sites, table in constraint.costs(lattice)
        for levels, cost in np.ndenumerate(table)
        if cost
    ]
    support, words, costs = np.array(entries, np.int64).reshape(-1, 3).T
    return Operator.of(lattice, support, words, words, costs)


@dataclass(frozen=True)
class Particles(Constraint):
    """The sum of the levels: the number of 1s, or S^z + n S."""

    def costs(self, lattice: Lattice) -> Iterator[Cost]:
        return (((site,), np.arange(lattice.levels)) for site in lattice.free_sites)


@dataclass(frozen=True)
class Charge(Constraint):
    """Any sum over single sites. `weights` has a row for each site, with a cost for each level."""

    weights: tuple[tuple[int, ...], ...]

    def costs(self, lattice: Lattice) -> Iterator[Cost]:
        return (((site,), np.array(row)) for site, row in enumerate(self.weights, 1))


@dataclass(frozen=True)
class Walls(Constraint):
    """The number of bonds whose two sites differ."""

    def costs(self, lattice: Lattice) -> Iterator[Cost]:
        return ((bond, 1 - np.eye(lattice.levels, dtype=int)) for bond in lattice.bonds)


@dataclass(frozen=True)
class Blockade(Constraint):
    """No two sites within `reach` bonds of each other are both above level 0."""

    reach: int = 1

    def costs(self, lattice: Lattice) -> Iterator[Cost]:
        excited = np.arange(lattice.levels) > 0
        for site in lattice.free_sites:
            for other in lattice.neighbours_of(site, self.reach):
                if site < other:
                    yield (site, other), np.outer(excited, excited).astype(int)
