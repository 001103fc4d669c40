"""Operators that send each product state to one other, and the groups that they generate.

    U |x> = prod_i phase(i, x_i) |g x>,     followed for an antiunitary U by conjugating the amplitudes

g permutes the points (site, level) and keeps each site's points together. So it covers permutations of sites,
flips of any sites, and with the phases products of Pauli matrices and changes of gauge.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpiscar.basis.graphs import Permutation
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator


def conjugate_where(flags: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(flags, values.conj(), values)


def real_if_possible(values: np.ndarray) -> np.ndarray:
    return values if values.imag.any() else np.ascontiguousarray(values.real)


def snapped(phases: np.ndarray) -> np.ndarray:
    """Phases, with those that are 1, i, -1 or -i to rounding made exact, so that real ones stay real."""
    return np.where(np.abs(phases - phases.round()) < 1e-12, phases.round() + 0.0, phases)


@dataclass(frozen=True, eq=False)
class Elements:
    """A row for each operator. Point (site - 1) * levels + level goes to `points`, and picks up `phases`."""

    lattice: Lattice
    points: np.ndarray
    phases: np.ndarray
    antiunitary: np.ndarray

    @classmethod
    def plain(cls, lattice: Lattice, points: Any, antiunitary: Any = False) -> "Elements":
        points = np.array(points, np.int64).reshape(-1, lattice.n * lattice.levels)
        return cls(lattice, points, np.ones(points.shape), np.zeros(len(points), bool) | antiunitary)

    @classmethod
    def identity(cls, lattice: Lattice) -> "Elements":
        return cls.plain(lattice, np.arange(lattice.n * lattice.levels))

    @classmethod
    def of_sites(cls, lattice: Lattice, permutation: Permutation, *, flip: bool = False) -> "Elements | None":
        """A permutation, after which `flip` reverses each site's levels. None if it would free a frozen site."""
        if {permutation[site - 1] for site in lattice.frozen} != set(lattice.frozen) or (flip and lattice.frozen):
            return None
        sites = [site if site in lattice.frozen else target for site, target in enumerate(permutation, 1)]
        levels = np.arange(lattice.levels)[:: -1 if flip else 1]
        return cls.plain(lattice, (np.array(sites)[:, None] - 1) * lattice.levels + levels)

    @classmethod
    def joined(cls, parts: Sequence["Elements"]) -> "Elements":
        points = np.vstack([part.points for part in parts])
        phases = np.vstack([part.phases for part in parts])
        return cls(parts[0].lattice, points, phases, np.concatenate([part.antiunitary for part in parts]))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Any) -> "Elements":
        rows = np.atleast_1d(np.arange(len(self))[rows])
        return Elements(self.lattice, self.points[rows], self.phases[rows], self.antiunitary[rows])

    def __matmul__(self, first: "Elements") -> "Elements":
        """Each of these after each of `first`, with those of `first` running fastest."""
        phases = self.phases[:, first.points] * conjugate_where(self.antiunitary[:, None, None], first.phases)
        antiunitary = self.antiunitary[:, None] ^ first.antiunitary
        shape = (antiunitary.size, self.points.shape[1])
        points = self.points[:, first.points].reshape(shape)
        return Elements(self.lattice, points, phases.reshape(shape), antiunitary.ravel())

    def inverse(self) -> "Elements":
        points = np.argsort(self.points, axis=1)
        phases = conjugate_where(~self.antiunitary[:, None], np.take_along_axis(self.phases, points, axis=1))
        return Elements(self.lattice, points, phases, self.antiunitary)

    def keys(self) -> list[bytes]:
        """Equal for operators that differ only in their phases."""
        return [row.tobytes() for row in np.column_stack([self.points, self.antiunitary]).astype(np.int16)]

    @cached_property
    def has_phases(self) -> np.ndarray:
        return (self.phases != 1).any(axis=1)

    @cached_property
    def point_images(self) -> np.ndarray:
        """For each site, level and operator, the bits that they give to the image of a word."""
        sites, levels = np.divmod(self.points.T, self.lattice.levels)
        bits = np.ascontiguousarray(levels << self.lattice.shifts[sites])
        return bits.reshape(self.lattice.n, self.lattice.levels, len(self))

    def images(self, words: np.ndarray) -> np.ndarray:
        """g x, with a row for each word and a column for each operator."""
        images = np.zeros((len(words), len(self)), np.int64)
        for site, bits in enumerate(self.point_images, 1):
            images |= bits[self.lattice.level_of(words, site)]
        return images

    def phases_on(self, words: np.ndarray) -> np.ndarray:
        """The phase of U |x>, laid out like `images`."""
        phases = np.ones((len(words), len(self)), self.phases.dtype)
        by_site = self.phases.T.reshape(self.point_images.shape)
        for site, factors in enumerate(by_site if self.has_phases.any() else (), 1):
            phases *= factors[self.lattice.level_of(words, site)]
        return phases

    def transformed(self, operator: Operator) -> Operator:
        """The sum of U O U^-1 over these operators, which must keep O's blockade."""
        lattice = self.lattice
        targets = self.points[:, :: lattice.levels] // lattice.levels
        support = np.zeros((len(operator), len(self)), np.int64)
        for site, masks in enumerate(((1 << lattice.bits) - 1 << lattice.shifts[targets]).T, 1):
            support |= np.where(lattice.level_of(operator.support, site)[:, None], masks, 0)
        after = self.images(operator.after) & support
        before = self.images(operator.before) & support
        coefficients = conjugate_where(self.antiunitary, operator.coefficients[:, None])
        coefficients = coefficients * snapped(self.phases_on(operator.after) * self.phases_on(operator.before).conj())
        total = Operator.of(lattice, support.ravel(), after.ravel(), before.ravel(), coefficients.ravel())
        return replace(total, excluded=operator.excluded)

    def record(self) -> dict[str, Any]:
        phases = complex_record(self.phases) if self.has_phases.any() else None
        return {"points": self.points.tolist(), "phases": phases, "antiunitary": self.antiunitary.tolist()}

    @classmethod
    def from_record(cls, lattice: Lattice, record: dict[str, Any]) -> "Elements":
        elements = cls.plain(lattice, record["points"], np.array(record["antiunitary"], bool))
        return replace(elements, phases=from_complex_record(record["phases"])) if record["phases"] else elements


def complex_record(values: np.ndarray) -> list:
    return [values.real.tolist(), values.imag.tolist()]


def from_complex_record(record: list) -> np.ndarray:
    return real_if_possible(np.array(record[0]) + 1j * np.array(record[1]))


@dataclass(frozen=True, eq=False)
class Group:
    """All products of some generators, from the identity on. Products that differ only in phases count as one.

    Element i is generator `steps[i][0]` after the earlier element `steps[i][1]`. `moves[s, i]` is s after i.
    """

    elements: Elements
    steps: list[tuple[int, int]]
    moves: np.ndarray

    @classmethod
    def generated_by(cls, generators: Elements) -> "Group":
        shells = [Elements.identity(generators.lattice)]
        numbers = {shells[0].keys()[0]: 0}
        steps = [(0, 0)]
        moves = []
        while size := len(shells[-1]):
            first = len(steps) - size
            products = generators @ shells[-1]
            keys = products.keys()
            new = []
            for place, key in enumerate(keys):
                if key not in numbers:
                    numbers[key] = len(steps)
                    steps.append((place // size, first + place % size))
                    new.append(place)
            moves.append(np.array([numbers[key] for key in keys], np.int16).reshape(len(generators), size))
            shells.append(products[new])
        return cls(Elements.joined(shells), steps, np.hstack(moves))

    def __len__(self) -> int:
        return len(self.elements)

    @cached_property
    def table(self) -> np.ndarray:
        """`table[g, h]` is g after h."""
        table = np.empty((len(self), len(self)), np.int16)
        table[0] = np.arange(len(self))
        for element, (generator, earlier) in enumerate(self.steps[1:], 1):
            table[element] = self.moves[generator][table[earlier]]
        return table

    @cached_property
    def inverses(self) -> np.ndarray:
        return self.table.argmin(axis=1)

    @cached_property
    def _numbers(self) -> dict[bytes, int]:
        return {key: number for number, key in enumerate(self.elements.keys())}

    def find(self, element: Elements | None) -> int | None:
        """The number of the element that permutes the points as this one does."""
        return None if element is None else self._numbers.get(element.keys()[0])

    def span(self, generators: Sequence[int]) -> np.ndarray:
        """Which elements these generate."""
        inside = np.arange(len(self)) == 0
        shell = np.zeros(1, int)
        while len(shell):
            reached = np.unique(self.table[np.ix_(np.array(generators, int), shell)])
            shell = reached[~inside[reached]]
            inside[shell] = True
        return inside

    def generators_of(self, members: np.ndarray) -> list[int]:
        """A few elements that generate the subgroup that `members` marks."""
        generators: list[int] = []
        while (missing := members & ~self.span(generators)).any():
            generators.append(int(missing.argmax()))
        return generators
