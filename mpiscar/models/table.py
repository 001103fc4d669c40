"""The `[model]` table: a preset or a user's own chain, and how it becomes a `Model`."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from mpiscar.basis.model import MAX_SITES, Model
from mpiscar.basis.operator import expand
from mpiscar.basis.sector import Sector
from mpiscar.basis.settings import TermTable, checked_coupling
from mpiscar.basis.terms import Lattice
from mpiscar.errors import InputError, suggestion
from mpiscar.models.pxp import pxp
from mpiscar.models.ssh import ssh
from mpiscar.models.xorx import xorx
from mpiscar.scars.named import NamedScars, SurvivingScars
from mpiscar.settings import Lower, OneOrMore, Table, validated

if TYPE_CHECKING:
    import numpy as np
    from scipy import sparse

MAX_EXPORT_DIMENSION = 50_000_000

Strength = Annotated[float, AfterValidator(checked_coupling)]
Counts = Annotated[
    OneOrMore[Annotated[int, Field(ge=0)]], Field(min_length=1), AfterValidator(lambda v: tuple(sorted(set(v))))
]
Boundary = Annotated[
    Lower[Literal["open", "periodic"]], BeforeValidator(lambda v: "periodic" if str(v).lower() == "ring" else v)
]


class ModelTable(Table):
    """What all models share. `terms` add to a preset's own; `scars` and `raising` replace its scars."""

    name: str
    n: int = Field(ge=3, le=MAX_SITES)
    terms: tuple[TermTable, ...] = ()
    disorder_seed: int = Field(0, ge=0)
    reference: str | None = None
    scars: tuple[dict[str, float], ...] = ()
    raising: tuple[TermTable, ...] = ()
    vacuum: str = "0"

    @field_validator("name")
    @classmethod
    def _lower_case(cls, name: str) -> str:
        return name.strip().lower()

    @model_validator(mode="after")
    def _builds(self) -> Self:
        self.build()
        return self

    def build(self) -> Model:
        return _built(self)

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    def resized(self, n: int, **changes: Any) -> "ModelTable":
        """The same model on n sites. Refused where its couplings or states are tied to the length."""
        return validated(type(self), {**self.record(), "n": n, **changes}, source=f"The model on {n} sites")

    def basis(self, sector: int | None = None) -> "np.ndarray":
        """A sector's configurations as ascending integers, with site 1 as the top bit."""
        return self._exportable(sector).configurations().copy()

    def matrix(self, sector: int | None = None) -> "sparse.csr_array":
        """The Hamiltonian over `basis(sector)`."""
        from mpiscar.basis.block import Block
        from mpiscar.basis.matrix import build_matrix

        return build_matrix(self.build().operator, Block.build(self._exportable(sector)))

    def _exportable(self, label: int | None) -> Sector:
        sector = self.build().sector(label)
        if sector.dimension > MAX_EXPORT_DIMENSION:
            raise InputError(
                f"The sector has {sector.dimension:,} states; at most {MAX_EXPORT_DIMENSION:,} export. Lower n."
            )
        return sector

    def _preset(self) -> Model:
        raise NotImplementedError

    def configuration(self, pattern: str, key: str) -> int:
        """A string of 0s and 1s, repeated to fill the chain, as an integer."""
        if not pattern or set(pattern) - {"0", "1"} or self.n % len(pattern):
            raise InputError(f"{key} {pattern!r} must be {self.n} 0s and 1s, or a pattern that repeats to fill them.")
        return int(pattern * (self.n // len(pattern)), 2)

    def _assemble(self) -> Model:
        model = self._preset()
        lattice = model.lattice
        if self.terms:
            extra = (term.build(lattice, f"{self.disorder_seed}/{i}") for i, term in enumerate(self.terms))
            terms = (*model.terms, *extra)
            model = replace(model, terms=terms, exact_scars=SurvivingScars(model.exact_scars, expand(terms, lattice)))

        def inside(pattern: str, key: str) -> int:
            configuration = self.configuration(pattern, key)
            if not any(configuration in sector for sector in model.sectors):
                raise InputError(f"{key} {pattern!r} lies in none of the model's sectors. Choose one that does.")
            return configuration

        if self.reference is not None:
            model = replace(model, reference=inside(self.reference, "reference"), towers=None)
        if self.scars or self.raising:
            if not all(any(state.values()) for state in self.scars):
                raise InputError("Each of scars needs a non-zero amplitude.")
            states = tuple({inside(bits, "scars:"): value for bits, value in state.items()} for state in self.scars)
            raising = expand([term.build(lattice) for term in self.raising], lattice) if self.raising else None
            if raising and any(c.imag for c in raising.values()):
                raise InputError("raising is not real. Write it with + and - in place of Y.")
            named = NamedScars(states, raising, self.configuration(self.vacuum, "vacuum"))
            model = replace(model, exact_scars=named, towers=0)
        return model


@lru_cache(maxsize=32)
def _built(table: ModelTable) -> Model:
    return table._assemble()


class XorxTable(ModelTable):
    name: str = "xorx"
    n_dw: Counts | None = None
    lambda_: Strength = Field(1.0, alias="lambda")
    delta: Strength = 0.1
    J: Strength = 1.0

    def _preset(self) -> Model:
        if self.n_dw and self.n_dw[-1] > (self.n - 1) // 2:
            raise InputError(f"n_dw counts pairs of walls, so it runs from 0 to {(self.n - 1) // 2} at n = {self.n}.")
        return xorx(self.n, n_dw=self.n_dw, lambda_=self.lambda_, delta=self.delta, J=self.J)


class PxpTable(ModelTable):
    name: str = "pxp"
    omega: Strength = 2.0
    boundary: Boundary = "open"

    def _preset(self) -> Model:
        return pxp(self.n, omega=self.omega, ring=self.boundary == "periodic")


class SshTable(ModelTable):
    name: str = "ssh"
    J_o: Strength = 1.5
    J_e: Strength = 1.0
    J_nn: Strength = -0.1
    particles: Counts | None = None

    def _preset(self) -> Model:
        return ssh(self.n, J_o=self.J_o, J_e=self.J_e, J_nn=self.J_nn, particles=self.particles)


class CustomTable(ModelTable):
    name: str = "custom"
    terms: tuple[TermTable, ...] = Field(min_length=1)
    boundary: Boundary = "open"
    frozen: OneOrMore[int] = ()
    blockade: bool = False
    particles: Counts | None = None
    walls: Counts | None = None

    def _preset(self) -> Model:
        if not all(1 <= site <= self.n for site in self.frozen):
            raise InputError(f"frozen names a site outside the chain. Sites are numbered from 1 to {self.n}.")
        if self.particles and self.walls:
            raise InputError("Choose the sector by particles or by walls, not both.")
        lattice = Lattice(self.n, ring=self.boundary == "periodic", frozen=tuple(sorted(set(self.frozen))))
        sectors = [Sector(lattice, count, particles=count, blockade=self.blockade) for count in self.particles or ()]
        sectors += [Sector(lattice, count, walls=count, blockade=self.blockade) for count in self.walls or ()]
        return Model("custom", lattice, (), tuple(sectors or [Sector(lattice, blockade=self.blockade)]))


_TABLES: dict[str, type[ModelTable]] = {"xorx": XorxTable, "pxp": PxpTable, "ssh": SshTable, "custom": CustomTable}


def table_for(data: Mapping[str, Any]) -> type[ModelTable]:
    """The kind of table that `name` selects."""
    name = next((str(value) for key, value in data.items() if str(key).lower() == "name"), "")
    if name.strip().lower() not in _TABLES:
        problem = f"there is no model '{name}'." if name else "name is missing."
        raise InputError(f"{problem} {suggestion(name, list(_TABLES))}")
    return _TABLES[name.strip().lower()]


def model_table(data: Mapping[str, Any], *, source: str) -> ModelTable:
    return validated(table_for(data), data, source=source)
