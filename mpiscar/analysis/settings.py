"""The `[analysis]` table: columns beyond the standard ones, and what the report draws."""

from typing import Literal

from pydantic import Field, field_validator

from mpiscar.analysis.columns import COLUMNS, Column
from mpiscar.analysis.columns.column import check_column_name
from mpiscar.analysis.columns.entropy import entropy_at
from mpiscar.analysis.columns.expectation import operator_column
from mpiscar.basis.settings import TermTable
from mpiscar.basis.terms import Lattice
from mpiscar.errors import InputError
from mpiscar.settings import OneOrMore, Table


class AnalysisTable(Table):
    cuts: OneOrMore[int] = Field((), description="Each cut c adds the column `entropy_c`, of sites 1 to c.")
    operators: dict[str, TermTable] = Field(
        default_factory=dict, description="A column for each name: the mean of an operator, written like a term."
    )
    broadening: float | None = Field(
        None,
        gt=0,
        description="The standard deviation of the Gaussian in the report's densities of energies. By default it is "
        "the preset's, or 1% of the table's range.",
    )
    portraits: Literal["auto", "all"] = Field(
        "auto",
        description="Which states the report shows in detail. `auto` keeps a large run's page small and quick to make.",
    )

    @field_validator("operators")
    @classmethod
    def _column_names(cls, operators: dict[str, TermTable]) -> dict[str, TermTable]:
        for name in operators:
            check_column_name(name)
            if name in COLUMNS or name.startswith("entropy_"):
                raise ValueError(f"the tables keep the name {name!r} for a column of their own. Choose another name.")
        return operators

    def columns(self, lattice: Lattice) -> list[Column]:
        """The columns that this table adds. What does not fit on the lattice is refused."""
        for cut in self.cuts:
            if not 1 <= cut < lattice.n:
                raise InputError(f"analysis.cuts: a cut lies after one of the sites 1 to {lattice.n - 1}, not {cut}.")
        entropies = [entropy_at(cut) for cut in dict.fromkeys(self.cuts)]
        operators = [operator_column(name, term.build(lattice, name)) for name, term in self.operators.items()]
        return entropies + operators

    def check(self, lattice: Lattice) -> None:
        self.columns(lattice)
