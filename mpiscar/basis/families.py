"""The blocks of each part of a sector, and which of them are copies of others.

An element of the group carries a block to one with the same levels, such as k to -k. The signs that anticommute with
H carry it to one with the opposite levels. A copy shares its source's basis and matrix, so one solve serves both.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mpiscar.basis.charges import signs_of, taken_points
from mpiscar.basis.elements import Elements, real_if_possible
from mpiscar.basis.invariance import Invariance
from mpiscar.basis.irreps import Character, Irrep, Splitter
from mpiscar.basis.operator import RESOLUTION, Operator
from mpiscar.basis.representation import Part, Representation
from mpiscar.basis.symmetry import Symmetry, block_name


@dataclass(frozen=True, eq=False)
class _Source:
    """Blocks that have been split, and the element that carries their states to those of another character."""

    symmetries: list[Symmetry]
    element: int
    mirrored: bool


class Families:
    """Splits each part, and notes for each new block where the group and the chiral signs carry it."""

    def __init__(self, operator: Operator, invariance: Invariance, parts: list[Part], weights: np.ndarray | None):
        self.group = invariance.group
        self.lattice = operator.lattice
        self.parts = parts
        self.weights = weights
        self.sources: dict[tuple[int, bytes], _Source] = {}
        self.words = np.concatenate([part.diagram.at(np.zeros(1, np.int64)) for part in parts])
        images = self.group.elements.images(self.words)
        self.reached = np.zeros(images.shape, int)  # the part that each element takes each part to
        for number, part in enumerate(parts):
            self.reached[part.diagram.index(images) >= 0] = number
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
