"""The `[analysis]` table: columns beyond the standard ones, and what the report draws."""

import re

from pydantic import Field, field_validator

from mpiscar.basis.settings import TermTable
from mpiscar.basis.terms import Lattice, Term
from mpiscar.errors import InputError
from mpiscar.settings import OneOrMore, Table

_TAKEN = re.compile(
    "energy|residual|sector|block|degeneracy|basis_fixed|entropy(_.*)?|participation_ratio|reference_overlap"
    "|sz_mean|sz_variance|(ferro|antiferro|k)_weight|known_scar|classifier|q|marked|agreement"
    "|row|candidate|matched_.*|point|seeds?|states|spacing_ratio|.*_error"
)


class AnalysisTable(Table):
    cuts: OneOrMore[int] = ()
    operators: dict[str, TermTable] = Field(default_factory=dict)
    broadening: float | None = Field(None, gt=0)

    @field_validator("operators")
    @classmethod
    def _column_names(cls, operators: dict[str, TermTable]) -> dict[str, TermTable]:
        for name in operators:
            if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} names a column, so it takes a letter and then letters, digits or _.")
            if _TAKEN.fullmatch(name):
                raise ValueError(f"the tables keep the name {name!r} for a column of their own. Choose another name.")
        return operators

    def terms(self, lattice: Lattice) -> dict[str, Term]:
        return {name: term.build(lattice, name) for name, term in self.operators.items()}

    def check(self, lattice: Lattice) -> None:
        """Refuse what does not fit on the chain."""
        for cut in self.cuts:
            if not 1 <= cut < lattice.n:
                raise InputError(f"analysis.cuts: a cut lies after one of the sites 1 to {lattice.n - 1}, not {cut}.")
        self.terms(lattice)
