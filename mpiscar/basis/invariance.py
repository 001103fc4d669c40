"""The group of permutations, flips and phases that leave some operators and a sector as they are.

Each element |after><before| of an operator is an edge of a hypergraph on the points (site, level), coloured by its
value. The graph's automorphisms are then the symmetries that need no phases. Colouring by the value's modulus
gives the candidates for those that do, and a linear system decides on each.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mpiscar.basis.automorphisms import Hypergraph, TooManyAutomorphisms, automorphisms, mixed
from mpiscar.basis.constraints import Constraint
from mpiscar.basis.elements import Elements, Group, real_if_possible, snapped
from mpiscar.basis.gauge import Gauge
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import RESOLUTION, Operator
from mpiscar.basis.sector import Sector
from mpiscar.basis.transitions import collect
from mpiscar.errors import InputError

MAX_GROUP = 4096
"""Elements, the antiunitary ones included. The group's multiplication table is kept whole."""

_MANY_FLIPS = 24  # all permutations of four levels
_FEW_STATES = 8


@dataclass(frozen=True, eq=False)
class Invariance:
    """`group` leaves H as it is but for `field`, which has an energy for each point and is a conserved charge.

    It is `complete` unless the whole group is too large, and only the lattice's own symmetries are kept.
    """

    group: Group
    field: np.ndarray
    complete: bool


@dataclass(frozen=True, eq=False)
class _Entries:
    """Elements of an operator: `keys` has rows for their support, `after` and `before`."""

    keys: np.ndarray
    values: np.ndarray
    tolerance: float = 0.0


def find_invariance(
    operators: Sequence[Operator],
    sector: Sector,
    *,
    charges: np.ndarray,
    also_kept: Sequence[Constraint] = (),
    with_phases: bool = False,
    of_lattice: bool = False,
) -> Invariance:
    """The symmetries that all `operators` share in a sector.

    Args:
        operators: The first one's `field` is returned.
        sector: The group maps it to itself.
        charges: Rows of weights. A field along these is no obstacle, since it is constant where they are.
        also_kept: Sums over pairs of sites that the group must keep, beside the sector's.
        with_phases: Whether to look for the symmetries that need phases.
        of_lattice: Whether to take only permutations that keep the bonds, and flips of all sites together.
    """
    lattice = sector.lattice
    centred = not sector.excluded  # a blockade singles out level 0, and then normal order serves as it is
    separated = [_without_field(operator, charges, centred) for operator in operators]
    layers = [entries for of_operator, _ in separated for entries in of_operator]
    layers += [_pairs(constraint.operator(lattice), centred) for constraint in (*sector.constraints, *also_kept)]
    field = separated[0][1]

    if not of_lattice:
        search = _SymmetrySearch(layers, sector)
        try:
            invariance = search.invariance(field, with_phases)
            if not _shatters(invariance.group, sector):
                return invariance
        except TooManyAutomorphisms:
            pass
    try:
        generators = _SymmetrySearch([*layers, *_lattice_entries(lattice)], sector).plain_generators()
    except TooManyAutomorphisms:
        raise InputError(
            f"The model's symmetry group has more than {MAX_GROUP:,} elements, time reversal included, which is the "
            'limit. Break some of the symmetry, or set spectrum.symmetries = "none".'
        ) from None
    return Invariance(Group.generated_by(generators), field, complete=of_lattice)


def _shatters(group: Group, sector: Sector) -> bool:
    """Whether so many flips commute with H, as for commuting terms, that hundreds of blocks would hold a few states."""
    levels = sector.lattice.levels
    in_place = (group.elements.points[:, ::levels] // levels == np.arange(sector.lattice.n)).all(axis=1)
    flips = np.count_nonzero(in_place & ~group.elements.antiunitary)
    return bool(flips > max(_MANY_FLIPS, sector.dimension / _FEW_STATES))


@lru_cache(maxsize=8)
def _entries(operator: Operator, centred: bool) -> _Entries:
    """If `centred`, no level is special: each |j><j| becomes its mean times the identity, plus a traceless part."""
    lattice = operator.lattice
    keys = np.stack([operator.support, operator.after, operator.before])
    values = operator.coefficients
    for site in lattice.free_sites if centred else ():
        level = lattice.level_of(keys[1], site)
        diagonal = (level != 0) & (level == lattice.level_of(keys[2], site))
        if diagonal.any():
            mask = lattice.mask([site])
            cleared = keys[:, diagonal] & ~mask
            steps = [np.array([mask, *[j << lattice.shift(site)] * 2]) for j in range(lattice.levels)]
            mean = values[diagonal] / lattice.levels
            keys = np.hstack([keys, cleared, *(cleared | step[:, None] for step in steps)])
            keys, values = collect(keys, np.concatenate([values, mean, np.tile(-mean, lattice.levels)]))
    # A strong field may be constant on the sector, so it must not blur the other terms.
    is_field = (np.bitwise_count(operator.support) == lattice.bits) & (operator.after == operator.before)
    tolerance = RESOLUTION * operator[~is_field].scale
    kept = (keys[0] != 0) & (np.abs(values) > tolerance)
    return _Entries(keys[:, kept], values[kept], tolerance)


def _pairs(total: Operator, centred: bool) -> _Entries:
    """The part of a constraint that couples two sites. The rest is checked on the sector's witnesses."""
    entries = _entries(total.within(()), centred)
    kept = np.bitwise_count(entries.keys[0]) > total.lattice.bits
    return _Entries(entries.keys[:, kept], entries.values[kept])


def _without_field(operator: Operator, charges: np.ndarray, centred: bool) -> tuple[list[_Entries], np.ndarray]:
    """Split off the least-squares fit of the `charges` to the diagonal terms on single sites."""
    lattice = operator.lattice
    entries = _entries(operator, centred)
    sites, levels = np.divmod(np.arange(lattice.n * lattice.levels), lattice.levels)
    words = levels << lattice.shifts[sites]
    keys = np.stack([(1 << lattice.bits) - 1 << lattice.shifts[sites], words, words])
    energies = np.zeros(len(words))
    single = (np.bitwise_count(entries.keys[0]) == lattice.bits) & (entries.keys[1] == entries.keys[2])
    matches = (entries.keys[:2, single, None] == keys[:2, None]).all(axis=0)
    energies[matches.argmax(axis=1)] = entries.values[single].real

    weights = charges.reshape(len(charges), lattice.n, lattice.levels).astype(float)
    weights = weights - (weights.mean(axis=2, keepdims=True) if centred else weights[:, :, :1])
    weights[:, [site - 1 for site in lattice.frozen]] = 0
    columns = weights.reshape(len(charges), len(words)).T
    field = columns @ np.linalg.lstsq(columns, energies)[0]
    tolerance = RESOLUTION * operator.scale
    kept = np.abs(energies - field) > tolerance
    others = _Entries(entries.keys[:, ~single], entries.values[~single], entries.tolerance)
    return [others, _Entries(keys[:, kept], (energies - field)[kept], tolerance)], field


def _lattice_entries(lattice: Lattice) -> list[_Entries]:
    """Edges that tie equal levels along each bond, and each level to the next on each site."""
    bonds = [
        (lattice.mask(bond), *[lattice.uniform_word(level) & lattice.mask(bond)] * 2)
        for bond in lattice.bonds
        for level in range(lattice.levels)
    ]
    ladders = [
        (lattice.mask([site]), level + up << lattice.shift(site), level + 1 - up << lattice.shift(site))
        for site in lattice.free_sites
        for level in range(lattice.levels - 1)
        for up in (0, 1)
    ]
    frozen = lattice.mask(lattice.frozen)
    bonds = [edge for edge in bonds if not edge[0] & frozen]
    return [_Entries(np.array(edges, np.int64).reshape(-1, 3).T, np.ones(len(edges))) for edges in (bonds, ladders)]


def _classes(values: np.ndarray, tolerance: float) -> np.ndarray:
    """A number for each real value, the same for those that are equal to within the tolerance."""
    order = np.argsort(values)
    numbers = np.zeros(len(values), np.int64)
    numbers[order[1:]] = np.cumsum(np.diff(values[order]) > tolerance)
    return numbers


class _SymmetrySearch:
    """After the lattice's sites come two more: the two directions of time, and a point that pads short edges."""

    def __init__(self, layers: Sequence[_Entries], sector: Sector) -> None:
        self.sector = sector
        self.lattice = lattice = sector.lattice
        self.layers = layers
        self.size = lattice.n * lattice.levels
        self.forwards = self.size
        self.backwards = self.size + 1
        self.padding = self.size + lattice.levels

        keys = np.hstack([entries.keys for entries in layers])
        self.values = np.concatenate([entries.values for entries in layers]).astype(complex)
        self.tolerances = np.concatenate([np.full(len(entries.values), entries.tolerance) for entries in layers])
        self.diagonal = keys[1] == keys[2]
        outside = lattice.word_digits(keys[0]) == 0
        sites = np.argsort(outside, axis=1, kind="stable")[:, : (~outside).sum(axis=1).max(initial=1)]
        padded = np.take_along_axis(outside, sites, axis=1)
        self.heads, self.tails = (
            np.where(padded, self.padding, sites * lattice.levels + np.take_along_axis(levels, sites, axis=1))
            for levels in lattice.word_digits(keys[1:])
        )

        fixed = np.arange(self.size + 2 * lattice.levels).reshape(-1, lattice.levels) + 2
        fixed[[site - 1 for site in lattice.free_sites]] = np.arange(lattice.levels) == 0 if sector.excluded else 0
        fixed[lattice.n, :2] = fixed[lattice.n, 0]
        self.colours = mixed(fixed.ravel())
        self.colours[: self.size] += mixed(sector.diagram.occupations.ravel(), 1)

    def _edge_colours(self, values: np.ndarray) -> np.ndarray:
        """For each row of `values`, a number for each edge, which tells apart their layers and their values."""
        colours = np.zeros(values.shape, np.uint64)
        edges = np.cumsum([0, *(len(entries.values) for entries in self.layers)])
        for number, entries in enumerate(self.layers):
            part = values[:, edges[number] : edges[number + 1]]
            real = _classes(part.real.ravel(), entries.tolerance)
            imaginary = _classes(part.imag.ravel(), entries.tolerance)
            colours[:, edges[number] : edges[number + 1]] = mixed(real << 32 | imaginary, number).reshape(part.shape)
        return colours

    def _element(self, images: np.ndarray) -> Elements:
        return Elements.plain(self.lattice, images[: self.size], images[self.forwards] == self.backwards)

    def _keeps_sector(self, images: np.ndarray, decided: np.ndarray) -> bool:
        if not decided.all():
            return True
        diagram = self.sector.diagram
        words = diagram.between(0, diagram.dimension) if self.sector.fragment else diagram.witnesses
        return bool((diagram.index(self._element(images).images(words)) >= 0).all())

    def plain_generators(self) -> Elements:
        """A complex element is an edge twice: with its value forwards in time, and with its conjugate backwards."""
        is_complex = np.abs(self.values.imag) > self.tolerances
        forwards, backwards = self._edge_colours(np.stack([self.values, self.values.conj()]))
        times = np.r_[np.where(is_complex, self.forwards, self.padding), np.full(is_complex.sum(), self.backwards)]
        heads = np.column_stack([np.vstack([self.heads, self.heads[is_complex]]), times])
        tails = np.column_stack([np.vstack([self.tails, self.tails[is_complex]]), times])
        graph = Hypergraph(self.lattice.levels, self.colours, heads, tails, np.r_[forwards, backwards[is_complex]])
        found, finished = automorphisms(graph, self._keeps_sector, MAX_GROUP, self.forwards)
        if not finished:
            raise TooManyAutomorphisms
        return Elements.joined([Elements.identity(self.lattice), *map(self._element, found)])[1:]

    def invariance(self, field: np.ndarray, with_phases: bool) -> Invariance:
        generators = self.plain_generators()
        plain = Group.generated_by(generators)
        moduli = np.where(self.diagonal, self.values, np.abs(self.values))
        by_modulus = self._edge_colours(moduli[None])[0]
        by_value = self._edge_colours(self.values[None])[0]
        kinds = [len(np.unique(colours + mixed(self.diagonal))) for colours in (by_modulus, by_value)]
        if not with_phases or kinds[0] == kinds[1]:  # the moduli then tell the edges apart as well as the values do
            return Invariance(plain, field, complete=True)
        graph = Hypergraph(self.lattice.levels, self.colours, self.heads, self.tails, by_modulus)
        gauge = Gauge(graph, self.values, self.tolerances)

        def phases_for(images: np.ndarray, decided: np.ndarray) -> np.ndarray | None:
            return gauge.phases(images, decided, antiunitary=images[self.forwards] == self.backwards)

        def accept(images: np.ndarray, decided: np.ndarray) -> bool:
            return phases_for(images, decided) is not None and self._keeps_sector(images, decided)

        try:
            found, finished = automorphisms(graph, accept, MAX_GROUP, self.forwards)
        except TooManyAutomorphisms:
            return Invariance(plain, field, complete=False)
        if not finished:  # as for random signs between all pairs of sites, which leave no symmetry to find
            return Invariance(plain, field, complete=True)
        dressed = [
            replace(self._element(images), phases=phases[None, : self.size])
            for images in found
            if (phases := phases_for(images, np.ones(len(images), bool))) is not None
        ]
        group = Group.generated_by(Elements.joined([generators, *dressed]))
        needs_none = np.isin(np.arange(len(group)), [group.find(plain.elements[g]) or 0 for g in range(len(plain))])
        phases = real_if_possible(np.where(needs_none[:, None], 1, snapped(group.elements.phases)))
        return Invariance(replace(group, elements=replace(group.elements, phases=phases)), field, complete=True)
