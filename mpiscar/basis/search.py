"""Find every symmetry of a model in a sector, and name the blocks that they split it into."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mpiscar.basis.charges import chiral_weights, exact_charges, signs_of, taken_points
from mpiscar.basis.constraints import Particles
from mpiscar.basis.elements import Elements, Group, real_if_possible, snapped
from mpiscar.basis.invariance import Invariance, find_invariance
from mpiscar.basis.irreps import Character, Irrep, Splitter
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model
from mpiscar.basis.operator import RESOLUTION, Operator
from mpiscar.basis.parts import Classes, charge_classes, split_fragments
from mpiscar.basis.representation import Part, Representation
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import MOMENTA, Symmetry, block_name
from mpiscar.basis.total_spin import has_tilted_axis, is_isotropic, keeps_total_spin
from mpiscar.errors import InputError

_SAME_STATE = 1e-12


def named_elements(lattice: Lattice) -> list[tuple[str, Elements]]:
    """The permutations and flips that have a name, in order of preference. A momentum stands for each power."""
    named = []
    for name, permutation in lattice.geometry.permutations:
        power = permutation
        named.append((name, Elements.of_sites(lattice, power)))
        while name in MOMENTA and power != tuple(sorted(power)):
            power = tuple(permutation[site - 1] for site in power)
            named.append((name, Elements.of_sites(lattice, power)))
    flips = [("flip", Elements.of_sites(lattice, tuple(range(1, lattice.n + 1)), flip=True))]
    for name, permutation in lattice.geometry.permutations:
        if name == "reflection":
            flips.append(("reflection_flip", Elements.of_sites(lattice, permutation, flip=True)))
    named = sorted([*named, *flips], key=lambda pair: pair[0] == "site_reflection")
    return [(name, element) for name, element in named if element is not None]


def _named_in(group: Group) -> list[tuple[str, int]]:
    """Those that need no phases come first. The others are called twisted."""
    numbers = [(name, group.find(element)) for name, element in named_elements(group.elements.lattice)]
    found = [(name, number) for name, number in numbers if number]
    twisted = group.elements.has_phases
    plain = [(name, number) for name, number in found if not twisted[number]]
    return plain + [(f"twisted_{name}", number) for name, number in found if twisted[number]]


def _invariance(operators: Sequence[Operator], sector: Sector, classes: Classes, *, with_phases: bool) -> Invariance:
    lattice = sector.lattice
    if classes.complete:
        constant = exact_charges(*operators)
    else:
        fixed = any(isinstance(constraint, Particles) for constraint in sector.constraints)
        constant = np.tile(np.arange(lattice.levels), (int(fixed), lattice.n))
    return find_invariance(
        operators,
        sector,
        charges=constant,
        also_kept=classes.charges,
        with_phases=with_phases and classes.complete,
        of_lattice=all(map(_is_diagonal, operators)),
    )


def _is_diagonal(operator: Operator) -> bool:
    return bool((operator.after == operator.before).all())


def whole_sector(model: Model, sector: Sector) -> Symmetry:
    """The one block of a job that asks for no symmetries."""
    weights = chiral_weights(model.operator)
    return Symmetry(
        real=model.is_real,
        ensemble="orthogonal" if model.is_real else "unitary",
        chiral=weights is not None,
        configurations=sector.dimension,
        resolved=False,
        representation=replace(Representation.trivial(sector.lattice), chiral_weights=weights),
    )


@dataclass(frozen=True, eq=False)
class Blocks:
    """All blocks of a sector. `moving` names the symmetries that map one of its charges or fragments to another."""

    symmetries: list[Symmetry]
    moving: set[str]


@lru_cache(maxsize=64)
def all_blocks(model: Model, sector: Sector, kept_whole: frozenset[str] = frozenset()) -> Blocks:
    """Charges and fragments come first, and then the symmetries of each part.

    The symmetries named in `kept_whole` go before all else: parts that they map to each other stay together.
    """
    operator = model.operator
    classes = charge_classes([operator], sector, cut=not kept_whole and not _is_diagonal(operator))
    invariance = _invariance([operator], sector, classes, with_phases=True)
    group = invariance.group
    named = _named_in(group)
    joined = group.elements[[number for name, number in named if name in kept_whole]] if kept_whole else None
    parts = classes.parts
    if not model.connected and not sector.fragment:
        parts = [piece for part in parts for piece in split_fragments(operator, sector, part, joined)]

    isotropic = is_isotropic(operator, sector) and not _is_diagonal(operator)
    total_spin = (
        isotropic
        and all(part.labels.keys() <= {"particles", "fragment" if kept_whole else ""} for part in parts)
        and (bool(kept_whole) or all(part.fragments is None for part in parts))
        and keeps_total_spin(group.elements[group.generators_of(np.ones(len(group), bool))])
    )
    resolved = invariance.complete and total_spin == isotropic and not has_tilted_axis(operator, sector)
    weights = chiral_weights(operator) if classes.complete else None
    families = _Families(operator, invariance, parts, weights)
    symmetries = [
        replace(
            symmetry,
            share=symmetry.share * part.diagram.dimension / sector.dimension,
            total_spin=total_spin,
            resolved=resolved and part.resolved,
        )
        for number, part in enumerate(parts)
        for symmetry in families.blocks(number, named)
    ]
    moved = (families.reached != np.arange(len(parts))[:, None]).any(axis=0)
    return Blocks(symmetries, {name for name, number in named if moved[number]})


@dataclass(frozen=True, eq=False)
class _Source:
    """Blocks that have been split, and the element that carries their states to those of another character."""

    symmetries: list[Symmetry]
    element: int
    mirrored: bool


class _Families:
    """Splits each part, and notes for each new block where the group and the chiral signs carry it."""

    def __init__(self, operator: Operator, invariance: Invariance, parts: list[Part], weights: np.ndarray | None):
        self.group = invariance.group
        self.lattice = operator.lattice
        self.parts = parts
        self.weights = weights
        self.sources: dict[tuple[int, bytes], _Source] = {}
        self.words = np.concatenate([part.diagram.at(np.zeros(1, np.int64)) for part in parts])
        images = self.group.elements.images(self.words)
        self.reached = sum(number * (part.diagram.index(images) >= 0) for number, part in enumerate(parts)) + 0 * images
        field = invariance.field.reshape(self.lattice.n, -1)
        field = (field - field[:, :1]).ravel()
        energies = (taken_points(self.lattice, images.ravel()) @ field).reshape(images.shape)
        self.same_energy = np.abs(energies - energies[:, :1]) <= self.lattice.n * RESOLUTION * operator.scale

    def blocks(self, number: int, named: list[tuple[str, int]]) -> Iterator[Symmetry]:
        """Their `share` is of the part."""
        part = self.parts[number]
        splitter = Splitter(self.group, self.reached[number] == number, int(self.words[number]))
        reflection = next((name for name, g in named if name.startswith("reflection") and splitter.members[g]), None)
        for character in splitter.characters(named):
            key = (number, _fingerprint(character.values))
            if key not in self.sources:
                self._add_family(number, splitter, character)
            source = self.sources[key]
            for index, original in enumerate(source.symmetries):
                labels = _labels(part, character, index, len(source.symmetries))
                yield replace(
                    original,
                    quantum_numbers=tuple(labels.items()),
                    mirrored=source.mirrored,
                    cells=character.cells,
                    alias=_alias(labels, character.cells, reflection),
                    representation=self._carried(original.representation, source),
                )

    def _add_family(self, number: int, splitter: Splitter, character: Character) -> None:
        part = self.parts[number]
        signs = np.ones(len(self.group))  # by which each element fails to commute with the chiral signs
        if self.weights is not None:
            signs = signs_of(self.lattice, self.weights, splitter.images)
            signs *= signs[0]
        # Time reversal would pair fragments that are better solved apart.
        irreps = splitter.irreps(character, time_reversal=part.fragments is None)
        symmetries = [
            self._original(part, irrep, _labels(part, character, index, len(irreps)), signs)
            for index, irrep in enumerate(irreps)
        ]
        leaders = np.unique(splitter.coset_leaders(character))
        leaders = leaders[self.same_energy[number, leaders]]
        leaders = leaders[np.argsort(splitter.antiunitary[leaders], kind="stable")]
        for mirrored in (False,) if self.weights is None else (False, True):
            start = replace(character, values=character.values * signs) if mirrored else character
            conjugates, eigenvalues = splitter.carried(start, leaders[:, None], character.members)
            for element, places, row in zip(leaders.tolist(), conjugates, eigenvalues, strict=True):
                values = np.zeros_like(character.values)
                values[places] = row
                key = (int(self.reached[number, element]), _fingerprint(values))
                self.sources.setdefault(key, _Source(symmetries, element, mirrored))

    def _original(self, part: Part, irrep: Irrep, labels: dict[str, int], signs: np.ndarray) -> Symmetry:
        generators = self.group.elements[list(irrep.generators)]
        generators = replace(generators, phases=real_if_possible(generators.phases))
        chiral = self.weights is not None and bool((signs[irrep.generators] == 1).all())
        representation = Representation(
            generators, irrep.matrices.conj(), part, chiral_weights=self.weights if chiral else None
        )
        conjugation = self.group.find(replace(Elements.identity(self.lattice), antiunitary=np.ones(1, bool)))
        h_is_real = conjugation is not None and not self.group.elements.has_phases[conjugation]
        return Symmetry(
            real=representation.real_form or (h_is_real and representation.dtype == float),
            ensemble=irrep.ensemble,
            family=block_name(labels),
            chiral=chiral,
            share=float(irrep.share),
            configurations=part.diagram.dimension,
            representation=representation,
        )

    def _carried(self, representation: Representation | None, source: _Source) -> Representation | None:
        if representation is None or not (source.element or source.mirrored):
            return representation
        carrier = self.group.elements[source.element]
        if self.weights is not None and source.mirrored:
            carrier = carrier @ replace(Elements.identity(self.lattice), phases=1.0 - 2 * self.weights.reshape(1, -1))
        return replace(representation, carrier=replace(carrier, phases=real_if_possible(carrier.phases)))


def _fingerprint(values: np.ndarray) -> bytes:
    return np.rint(values.view(float) * 2**20).astype(np.int32).tobytes()


def _labels(part: Part, character: Character, index: int, irreps: int) -> dict[str, int]:
    return part.labels | dict(character.labels) | ({"irrep": index + 1} if irreps > 1 else {})


def _alias(labels: dict[str, int], cells: int, reflection: str | None) -> tuple[tuple[str, int], ...]:
    """A reflection exchanges k and -k. A job that names it there gets k for +1 and -k for -1, with equal levels."""
    k = labels.get("k", 0)
    if reflection is None or 2 * k % cells == 0:
        return ()
    return tuple((labels | {"k": min(k, cells - k), reflection: 1 if 2 * k < cells else -1}).items())


def state_symmetry(
    operators: Sequence[Operator], sector: Sector, configurations: np.ndarray, amplitudes: np.ndarray
) -> Symmetry:
    """The smallest block that holds a state at all times, under any sum of `operators`.

    Its group is that of the permutations and flips which keep each operator, and of which the state is an
    eigenvector. Where the state has definite charges, the block has only configurations with those.
    """
    lattice = sector.lattice
    order = np.argsort(configurations)
    order = order[amplitudes[order] != 0]
    words = lattice.words(configurations[order])
    amplitudes = amplitudes[order]
    operators = [operator.within(sector.excluded) for operator in operators]
    classes = charge_classes(operators, sector)
    part = next((part for part in classes.parts if (part.diagram.index(words) >= 0).all()), None)
    if part is None:
        classes = charge_classes(operators, sector, cut=False)
        (part,) = classes.parts
    try:
        group = _invariance(operators, sector, classes, with_phases=False).group
    except InputError:  # a group past the limit is only a saving lost
        group = Group.generated_by(Elements.identity(lattice))

    def amplitudes_at(images: np.ndarray) -> np.ndarray:
        places = np.searchsorted(words, images).clip(max=len(words) - 1)
        return np.where(words[places] == images, amplitudes[places], 0)

    peak = np.abs(amplitudes).argmax()
    ratios = amplitudes_at(group.elements.images(words[[peak]])[0]) / amplitudes[peak]
    generators = [0]
    inside = group.span(generators)
    for element in np.flatnonzero((np.abs(np.abs(ratios) - 1) < _SAME_STATE) & ~group.elements.antiunitary):
        if not inside[element]:
            moved = amplitudes_at(group.elements[element].images(words)[:, 0])
            if np.linalg.norm(moved - ratios[element] * amplitudes) < _SAME_STATE * np.linalg.norm(amplitudes):
                generators.append(int(element))
                inside = group.span(generators)
    matrices = real_if_possible(snapped(ratios[generators, None, None].astype(complex)))
    return Symmetry(
        tuple(part.labels.items()),
        real=matrices.dtype == float and all(operator.is_real for operator in operators),
        share=float(part.diagram.dimension / sector.dimension / inside.sum()),
        configurations=part.diagram.dimension,
        representation=Representation(group.elements[generators], matrices, part),
    )
