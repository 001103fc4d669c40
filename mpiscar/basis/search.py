"""Find every symmetry of a model in a sector, and name the blocks that they split it into."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from mpiscar.basis.charges import chiral_weights, exact_charges
from mpiscar.basis.constraints import Particles
from mpiscar.basis.elements import Elements, Group
from mpiscar.basis.families import Families
from mpiscar.basis.invariance import Invariance, find_invariance
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model
from mpiscar.basis.operator import Operator
from mpiscar.basis.parts import Classes, charge_classes, split_fragments
from mpiscar.basis.representation import Part, Representation
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import MOMENTA, Symmetry
from mpiscar.basis.total_spin import conserves_sz, is_isotropic, keeps_total_spin, mixing_generators

_LADDER_OPERATORS = 2  # S^+ and S^-, which the total spin resolves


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


def invariance_of(operators: Sequence[Operator], sector: Sector, classes: Classes, *, with_phases: bool) -> Invariance:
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


def _keeps_total_spin(operator: Operator, sector: Sector, parts: list[Part], group: Group) -> bool:
    """S^2 must commute with H, and with all else that the blocks are told apart by."""
    if any(part.labels.keys() - {"particles"} or part.fragments is not None for part in parts):
        return False
    if _is_diagonal(operator) or not is_isotropic(operator, sector):
        return False
    return keeps_total_spin(group.elements[group.generators_of(np.ones(len(group), bool))])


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
    invariance = invariance_of([operator], sector, classes, with_phases=True)
    group = invariance.group
    named = _named_in(group)
    joined = group.elements[[number for name, number in named if name in kept_whole]] if kept_whole else None
    parts = classes.parts
    if not model.connected and not sector.fragment:
        parts = [piece for part in parts for piece in split_fragments(operator, sector, part, joined)]

    total_spin = _keeps_total_spin(operator, sector, parts, group)
    mixing = 0 if _is_diagonal(operator) else mixing_generators(operator, sector)
    resolved = invariance.complete and mixing <= (_LADDER_OPERATORS if total_spin and conserves_sz(operator) else 0)
    weights = chiral_weights(operator) if classes.complete else None
    families = Families(operator, invariance, parts, weights)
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
