"""Which symmetries a Hamiltonian has in a sector, and the real blocks that they split it into."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.operator import Operator, collect, complemented, difference, terms_at_fault
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice
from mpiscar.errors import InputError

_DESCRIPTIONS = {
    "k": "translation",
    "reflection": "reflection",
    "flip": "spin-flip",
    "reflection_flip": "combined reflection and spin-flip",
}


@dataclass(frozen=True)
class Symmetry:
    """One real representation of a sector's symmetry group; the labels of a block.

    `k` counts momentum in units of 2 pi / `cells`, from 0 to cells/2. To stay real, k and -k go together:
    with a reflection they split into its two parities, and without one they share a block.
    """

    cells: int = 1
    k: int | None = None
    reflection: int | None = None
    flip: int | None = None
    reflection_flip: int | None = None

    @property
    def labels(self) -> dict[str, int]:
        return {key: value for key in _DESCRIPTIONS if (value := getattr(self, key)) is not None}

    @property
    def name(self) -> str:
        words = [f"k={value}" if key == "k" else f"{key}={value:+d}" for key, value in self.labels.items()]
        return " ".join(words) or "all"

    def record(self) -> dict[str, Any]:
        return {"cells": self.cells, **self.labels}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Symmetry":
        return cls(record["cells"], **{key: record[key] for key in _DESCRIPTIONS if key in record})

    @property
    def real(self) -> bool:
        return True

    @property
    def resolved(self) -> bool:
        return True

    @property
    def ensemble(self) -> str:
        return "orthogonal"

    @property
    def share(self) -> float:
        """About what part of its sector the block holds."""
        return (1 + self.paired) / self.cells / 2 ** len(self.labels.keys() - {"k"})

    @property
    def paired(self) -> bool:
        """Whether k and -k differ, which makes the representation two-dimensional."""
        return self.k is not None and 2 * self.k % self.cells != 0

    @property
    def component(self) -> int:
        """The row of the representation that this block's states transform as."""
        return int(self.paired and -1 in (self.reflection, self.reflection_flip))

    def elements(self, n: int) -> tuple[np.ndarray, np.ndarray]:
        """The group, as rows (reflect, steps to the right, flip) applied in that order, and their matrices.

        Matrices are 2 x 2. A one-dimensional representation fills only the first entry.
        """
        parity = self.reflection or self.reflection_flip
        moves, matrices = [], []
        for reflect, flip, cell in product(range(1 + bool(parity)), range(1 + bool(self.flip)), range(self.cells)):
            angle = 2 * np.pi * (self.k or 0) * cell / self.cells
            if self.paired:
                cos, sin = np.cos(angle), np.sin(angle)
                matrix = np.array([[cos, -sin], [sin, cos]]) @ np.diag([1, (-1) ** reflect])
            else:
                matrix = np.diag([np.cos(angle).round() * (parity or 1) ** reflect, 0])
            moves.append((reflect, cell * n // self.cells, flip ^ (reflect and bool(self.reflection_flip))))
            matrices.append(matrix * (self.flip or 1) ** flip)
        return np.array(moves, np.int64), np.array(matrices)


def find_symmetries(model: Model, sector: Sector, wanted: Sequence[Mapping[str, int]] = ()) -> list[Symmetry]:
    """Every block of the sector, or those that match one of the (possibly partial) labels in `wanted`."""
    cells, obstacles = _survey(model, sector)
    choices: dict[str, Sequence[int]] = {
        key: range(cells // 2 + 1) if key == "k" else (1, -1) for key in _DESCRIPTIONS if key not in obstacles
    }
    for labels in wanted:
        for key, value in labels.items():
            if key in obstacles:
                raise InputError(
                    f"spectrum.blocks asks for {key}, but the model has no {_DESCRIPTIONS[key]} label in sector "
                    f"{sector.label}: {obstacles[key]}. Remove {key} from spectrum.blocks."
                )
            if value not in choices[key]:
                raise InputError(
                    f"spectrum.blocks asks for {key} = {value}. Choose from {list(choices[key])}"
                    + (": momenta k and -k share their blocks." if key == "k" else ".")
                )
    found = [Symmetry(cells, **dict(zip(choices, values, strict=True))) for values in product(*choices.values())]
    return [s for s in found if not wanted or any(labels.items() <= s.labels.items() for labels in wanted)]


@lru_cache(maxsize=64)
def _survey(model: Model, sector: Sector) -> tuple[int, dict[str, str]]:
    """The number of unit cells, and for each label that the sector lacks, the reason."""
    lattice, n = model.lattice, model.n

    def obstacle(*, reflect: bool = False, steps: int = 0, flip: bool = False) -> str | None:
        def move(mask: int) -> int:
            return lattice.shifted(_reflected(mask, n) if reflect else mask, steps)

        def defect(operator: Operator) -> Operator:
            moved = {(move(flips), move(ones)): c for (flips, ones), c in operator.items()}
            moved = complemented(moved, lambda _: lattice.all_sites) if flip else moved
            return _within(sector, difference(operator, moved))

        keeps_filling = sector.particles is None or 2 * sector.particles == n
        if flip and (lattice.frozen or sector.blockade or not keeps_filling):
            return "flipping every spin leaves the sector"
        if move(lattice.frozen_mask) != lattice.frozen_mask:
            return "the frozen sites break it"
        names = terms_at_fault(model.terms, lattice, defect)
        return f"{' and '.join(names)} break{'s' * (len(names) == 1)} it" if names else None

    periods = [p for p in range(1, n) if lattice.ring and n % p == 0]
    period = next((p for p in periods if not obstacle(steps=p)), n)
    reasons = {"reflection": obstacle(reflect=True), "flip": obstacle(flip=True)}
    reasons["k"] = None if period < n else obstacle(steps=1) if lattice.ring else "the chain is open"
    reasons["reflection_flip"] = (
        obstacle(reflect=True, flip=True) if reasons["reflection"] and reasons["flip"] else "its parts decide it"
    )
    return n // period, {key: reason for key, reason in reasons.items() if reason}


def _reflected(mask: int, n: int) -> int:
    return int(f"{mask:0{n}b}"[::-1], 2)


def _within(sector: Sector, operator: Operator) -> Operator:
    """Drop what vanishes in the sector: blockaded monomials, and a uniform field beside a fixed filling."""
    lattice = sector.lattice
    kept = [(key, c) for key, c in operator.items() if not (sector.blockade and key[1] & lattice.shifted(key[1]))]
    if sector.particles is not None:
        fields = [(0, lattice.bit(site)) for site in range(1, lattice.n + 1) if site not in lattice.frozen]
        field = operator.get(fields[0], 0) if fields else 0
        kept += [*((key, -field) for key in fields), ((0, 0), field * sector.particles)]
    return collect(kept)


def chiral_sites(model: Model) -> int | None:
    """A mask of sites whose product of Z anticommutes with H, and so sends each level E to -E."""
    lattice: Lattice = model.lattice
    for mask in (lattice.all_sites, sum(map(lattice.bit, range(1, lattice.n + 1, 2)))):
        if all((flips & mask).bit_count() % 2 for flips, _ in model.operator):
            return mask
    return None


def chiral_partner(symmetry: Symmetry, sector: Sector, mask: int) -> Symmetry | None:
    """The block that the sign pattern of `mask` maps this one to, entry by entry, if there is one."""
    lattice = sector.lattice

    def character(moved: int, flip: bool) -> int | None:
        """The constant ratio of the signs of a configuration's image and of itself."""
        sign = (-1) ** mask.bit_count() if flip else 1
        if moved == mask:
            return sign
        return (
            None if sector.particles is None or moved != mask ^ lattice.all_sites else sign * (-1) ** sector.particles
        )

    reflected = _reflected(mask, lattice.n)
    characters = {
        "k": character(lattice.shifted(mask, lattice.n // symmetry.cells), False),
        "reflection": character(reflected, False),
        "flip": character(mask, True),
        "reflection_flip": character(reflected, True),
    }
    labels = symmetry.labels
    for key in labels:
        sign = characters[key]
        if sign is None or (sign < 0 and (key == "k" or symmetry.paired)):
            return None
        labels[key] *= sign
    return Symmetry(symmetry.cells, **labels)
