"""One description of every model: local terms on a lattice, plus the sectors that they keep."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from mpiscar.basis.constraints import Constraint
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator, expand, terms_at_fault
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Term
from mpiscar.errors import InputError

ScarFormula = Callable[[Sector], np.ndarray]
"""Gives scars as unit columns over a sector's configurations. They need not be orthogonal."""


def no_scars(sector: Sector) -> np.ndarray:
    return np.zeros((sector.dimension, 0))


@dataclass(frozen=True)
class PointwiseScars:
    """A `ScarFormula` that needs no whole sector: `rows(sector, configurations)` gives those of ascending ones."""

    rows: Callable[[Sector, np.ndarray], np.ndarray]

    def __call__(self, sector: Sector) -> np.ndarray:
        return self.rows(sector, sector.configurations())


def scar_rows(formula: ScarFormula, sector: Sector, configurations: np.ndarray) -> np.ndarray:
    """The scars' amplitudes on some ascending configurations of the sector."""
    if formula is no_scars:
        return np.zeros((len(configurations), 0))
    if isinstance(formula, PointwiseScars):
        return formula.rows(sector, configurations)
    return _whole(formula, sector)[sector.index(configurations)]


@lru_cache(maxsize=1)
def _whole(formula: ScarFormula, sector: Sector) -> np.ndarray:
    return formula(sector)


@dataclass(frozen=True)
class Model:
    """A Hermitian Hamiltonian, checked on construction. Its `sectors` differ only in their constraints' values.

    `reference` is the product state whose revivals signal scars. `towers` is how many towers of large overlap
    with it lie on each side of the central one: 0 where the scars are all exact, None where it is not known.
    `connected` promises that H links all configurations of each sector, which saves the search for fragments.
    """

    name: str
    lattice: Lattice
    terms: tuple[Term, ...]
    sectors: tuple[Sector, ...]
    reference: int | None = None
    towers: int | None = 0
    exact_scars: ScarFormula = field(default=no_scars, compare=False)
    connected: bool = False

    @property
    def n(self) -> int:
        return self.lattice.n

    @cached_property
    def operator(self) -> Operator:
        return expand(self.terms, self.lattice).within(self.sectors[0].excluded)

    @property
    def is_real(self) -> bool:
        return self.operator.is_real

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
                raise InputError(f"Sector {sector.label} of these {self.n} sites holds no states. Choose another.")
        sector = self.sectors[0]
        remedy = "Add the conjugate, as in '+- + -+'."
        self._refuse(self.terms, partial(_anti_hermitian_part, sector), "is not Hermitian", remedy)
        remedy = "Dress the flips with projectors, set projected = true on them, or drop the constraint."
        self._refuse([term for term in self.terms if not term.projected], _unfrozen, "leaves its sector", remedy)
        for constraint in sector.constraints:
            is_blockade = bool(replace(sector, constraints=(constraint,)).excluded)
            terms = [term for term in self.terms if not (term.projected and is_blockade)]
            self._refuse(terms, partial(_leak, sector, constraint, is_blockade), "leaves its sector", remedy)

    def _refuse(self, terms: Sequence[Term], defect: Callable[[Operator], Operator], fault: str, remedy: str) -> None:
        if names := terms_at_fault(terms, self.lattice, defect):
            raise InputError(f"The Hamiltonian {fault}, because of {' and '.join(names)}. {remedy}")


def _anti_hermitian_part(sector: Sector, operator: Operator) -> Operator:
    return (operator - operator.adjoint()).within(sector.excluded)


def _unfrozen(operator: Operator) -> Operator:
    frozen = operator.lattice.mask(operator.lattice.frozen)
    return operator[(operator.after & frozen != 0) & (operator.before & frozen == 0)]


def _leak(sector: Sector, constraint: Constraint, is_blockade: bool, operator: Operator) -> Operator:
    """What changes the constraint's sum, of all that can act on a configuration of the sector."""
    change = replace(constraint.change(operator), excluded=sector.excluded)
    return change[change.allows(change.before) & (is_blockade | change.allows(change.after))]
