"""One description of every model: local terms on a chain, plus the sectors that they keep."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from mpiscar.basis.operator import Operator, collect, complemented, difference, expand, subsets, terms_at_fault
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice, Term
from mpiscar.errors import InputError

MAX_SITES = 62

ScarFormula = Callable[[Sector], np.ndarray]
"""Gives scars as unit columns over a sector's configurations. They need not be orthogonal."""


def no_scars(sector: Sector) -> np.ndarray:
    return np.zeros((sector.dimension, 0))


@dataclass(frozen=True)
class Model:
    """A real Hamiltonian, checked on construction.

    `reference` is the product state whose revivals signal scars. `towers` is how many towers of large overlap
    with it lie on each side of the central one: 0 where the scars are all exact, None where it is not known.
    """

    name: str
    lattice: Lattice
    terms: tuple[Term, ...]
    sectors: tuple[Sector, ...]
    reference: int | None = None
    towers: int | None = 0
    exact_scars: ScarFormula = field(default=no_scars, compare=False)

    @property
    def n(self) -> int:
        return self.lattice.n

    @cached_property
    def operator(self) -> Operator:
        return expand(self.terms, self.lattice)

    @property
    def is_real(self) -> bool:
        return not _imaginary_part(self.operator)

    @property
    def has_exact_scars(self) -> bool:
        return self.exact_scars is not no_scars

    def sector(self, label: int | None = None) -> Sector:
        """The sector with this label, which may be left out where there is only one."""
        matches = [sector for sector in self.sectors if label in (None, sector.label)]
        if len(matches) != 1:
            raise InputError(f"Name one of the model's sectors: {[sector.label for sector in self.sectors]}.")
        return matches[0]

    def reference_vector(self, sector: Sector) -> np.ndarray:
        """The reference state as one column over the sector's configurations, or none if it lies outside."""
        if self.reference is None or self.reference not in sector:
            return np.zeros((sector.dimension, 0))
        return (sector.configurations() == self.reference).astype(float)[:, None]

    def __post_init__(self) -> None:
        for sector in self.sectors:
            if not sector.dimension:
                raise InputError(
                    f"Sector {sector.label} of this {self.n}-site chain holds no states. Choose another sector."
                )
        checks: list[tuple[Callable[[Operator], dict], str, str]] = [
            (_anti_hermitian_part, "is not Hermitian", "Add the conjugate, as in '+- + -+'."),
            (_imaginary_part, "is not real", "Each string needs an even number of Y."),
            (self._leak, "leaves its sector", "Dress the flips with projectors, or drop the constraint."),
        ]
        for defect, fault, remedy in checks:
            if names := terms_at_fault(self.terms, self.lattice, defect):
                raise InputError(f"The Hamiltonian {fault}, because of {' and '.join(names)}. {remedy}")

    def _leak(self, operator: Operator) -> dict[tuple[int, int, int], complex]:
        """What is left of the amplitudes on those local patterns where a flip breaks a constraint."""
        lattice, sector = self.lattice, self.sectors[0]  # a model's sectors differ only in the conserved value

        def blocked(ones: int) -> bool:
            return bool(ones & lattice.frozen_mask or (sector.blockade and ones & lattice.shifted(ones)))

        def breaks(before: int, after: int) -> bool:
            return (
                blocked(after)
                or (sector.particles is not None and before.bit_count() != after.bit_count())
                or (sector.walls is not None and lattice.walls(before) != lattice.walls(after))
            )

        def contributions() -> Iterator[tuple[tuple[int, int, int], complex]]:
            for (flips, ones), c in operator.items():
                near = flips | (lattice.neighbours(flips) if sector.blockade or sector.walls is not None else 0)
                for others in subsets(near & ~ones):
                    pattern = others | ones & near
                    if not blocked(pattern | ones) and breaks(pattern, pattern ^ flips):
                        yield (flips, pattern, ones & ~near), c

        return collect(contributions())


def _anti_hermitian_part(operator: Operator) -> Operator:
    adjoint = complemented({key: c.conjugate() for key, c in operator.items()}, lambda flips: flips)
    return difference(operator, adjoint)


def _imaginary_part(operator: Operator) -> Operator:
    return {key: c.imag for key, c in operator.items() if c.imag}
