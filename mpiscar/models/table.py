"""The `[model]` table: a preset or a user's own chain, and how it becomes a `Model`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import resources
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from mpiscar.basis.model import MAX_SITES, Model
from mpiscar.basis.operator import expand
from mpiscar.basis.sector import Sector
from mpiscar.basis.settings import TermTable, checked_coupling
from mpiscar.errors import InputError
from mpiscar.registry import Registry
from mpiscar.scars.named import NamedScars, SurvivingScars
from mpiscar.settings import Lower, OneOrMore, Table, validated

if TYPE_CHECKING:
    import numpy as np
    from scipy import sparse

    from mpiscar.analysis.columns import Column
    from mpiscar.report.findings import Findings
    from mpiscar.report.style import CaptionedFigure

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

    title: ClassVar[str] = "Model"
    sector_symbol: ClassVar[str | None] = None
    template: ClassVar[str | None] = None
    counts: ClassVar[tuple[str, ...]] = ()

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
        """The same model on n sites, at the same filling. Refused where couplings or states are tied to the length."""
        scaled = {key: [round(count * n / self.n) for count in getattr(self, key) or ()] or None for key in self.counts}
        return validated(type(self), {**self.record(), "n": n, **scaled, **changes}, source=f"The model on {n} sites")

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

    def define(self) -> Model:
        """The preset's own lattice, terms, sectors and scars."""
        raise InputError(f"The preset {self.name!r} needs a method define(), which returns its Model.")

    def describe(self) -> str:
        """The title and the plain settings, on one line."""
        shared = set(ModelTable.model_fields) - {"n"}
        given = {key: value for key, value in self.record().items() if value is not False and value not in (None, [])}
        parts = [self.title, *(f"{key} = {_text(value)}" for key, value in given.items() if key not in shared)]
        if self.terms:
            noun = "extra term" if self.define().terms else "term"
            parts.append(f"1 {noun}" if len(self.terms) == 1 else f"{len(self.terms):,} {noun}s")
        return ", ".join(parts)

    def __repr__(self) -> str:
        sectors = self.build().sectors
        states = f"dimension {sum(sector.dimension for sector in sectors):,}"
        if len(sectors) > 1:
            states += f" in the sectors {', '.join(str(sector.label) for sector in sectors)}"
        return f"<{self.describe()}; {states}>"

    __str__ = __repr__

    def energy_unit(self) -> str | None:
        """The symbol of the coupling that energies are measured in, if that coupling is 1."""
        return None

    def broadening(self) -> float | None:
        """The width of the Gaussians in a density of energies."""
        return None

    def columns(self) -> Sequence["Column"]:
        """The preset's own columns of the table."""
        return ()

    def figures(self, findings: "Findings") -> Mapping[str, "CaptionedFigure | None"]:
        """The preset's own figures of the report, by the names of their files."""
        return {}

    def configuration(self, pattern: str, key: str) -> int:
        """A string of 0s and 1s, repeated to fill the chain, as an integer."""
        if not pattern or set(pattern) - {"0", "1"} or self.n % len(pattern):
            raise InputError(f"{key} {pattern!r} must be {self.n} 0s and 1s, or a pattern that repeats to fill them.")
        return int(pattern * (self.n // len(pattern)), 2)

    def _assemble(self) -> Model:
        model = self.define()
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


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


@lru_cache(maxsize=32)
def _built(table: ModelTable) -> Model:
    return table._assemble()


@dataclass(frozen=True)
class Preset:
    """A kind of model that `[model] name` can choose. `settings` holds its keys, and all that it knows."""

    name: str
    settings: type[ModelTable]

    @property
    def template(self) -> str:
        """The job file that `mpiscar init` prints."""
        packaged = resources.files("mpiscar.models") / "templates" / f"{self.name}.toml"
        if self.settings.template is None and packaged.is_file():
            return packaged.read_text(encoding="utf-8")
        return self.settings.template or f'[model]\nname = "{self.name}"\nn = 12\n'


MODELS: Registry[Preset] = Registry("model")

Settings = TypeVar("Settings", bound=type[ModelTable])


def preset(name: str) -> Callable[[Settings], Settings]:
    """A decorator that adds a subclass of `ModelTable` to `MODELS`.

    Args:
        name: What `[model] name` must say, in lower case.

    Returns:
        The decorator. It leaves the class as it is.

    >>> from mpiscar.models import Lattice
    >>> @preset("field")
    ... class Field(ModelTable):
    ...     def define(self):
    ...         lattice = Lattice(self.n)
    ...         return Model(self.name, lattice, (lattice.term("X"),), (Sector(lattice),))
    >>> model_table({"name": "field", "n": 3}, source="model").matrix().shape
    (8, 8)
    >>> MODELS.remove("field")
    """
    if not isinstance(name, str) or not re.fullmatch("[a-z0-9][a-z0-9_-]*", name):
        raise InputError(f"{name!r} names a model, so it takes lower-case letters, digits, - and _.")

    def register(settings: Settings) -> Settings:
        if not (isinstance(settings, type) and issubclass(settings, ModelTable)):
            raise InputError(f"The preset {name!r} must be a subclass of ModelTable.")
        MODELS.add(Preset(name, settings))
        return settings

    return register


def table_for(data: Mapping[str, Any]) -> type[ModelTable]:
    """The kind of table that `name` selects."""
    name = next((str(value) for key, value in data.items() if str(key).lower() == "name"), "")
    if not name:
        raise InputError(f"name is missing. Choose from {', '.join(MODELS)}.")
    return MODELS.named(name.strip().lower()).settings


def model_table(data: Mapping[str, Any], *, source: str) -> ModelTable:
    return validated(table_for(data), data, source=source)
