"""The `[model]` table: a preset or a user's own chain, and how it becomes a `Model`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib import resources
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from mpiscar.basis.lattice import MAX_BITS
from mpiscar.basis.model import Model, PointwiseScars
from mpiscar.basis.operator import expand
from mpiscar.basis.sector import Fragment, Sector
from mpiscar.basis.settings import GrowingTable, TermTable, checked_coupling
from mpiscar.errors import InputError
from mpiscar.registry import Registry
from mpiscar.scars.named import NamedScars, ScarsOfFragment, SurvivingScars
from mpiscar.settings import Lower, OneOrMore, validated
from mpiscar.text import counted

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


class ModelTable(GrowingTable):
    """The keys that all models share. A preset is a subclass with keys of its own and a method `define`.

    It may also set these, and override `energy_unit`, `broadening`, `columns`, `figures` and `resized`.

    Attributes:
        title: What reports call it.
        sector_symbol: What figures call the label of a sector.
        template: The job file that `mpiscar init` prints, if it is not in the package's folder of templates.
        counts: The keys that list sectors by a number that grows with the size.
    """

    title: ClassVar[str] = "Model"
    sector_symbol: ClassVar[str | None] = None
    template: ClassVar[str | None] = None
    counts: ClassVar[tuple[str, ...]] = ()
    later_keys: ClassVar[tuple[str, ...]] = ("fragment",)

    name: str = Field(description="The preset.")
    n: int = Field(ge=2, le=MAX_BITS, description="The number of sites, frozen ones included.")
    fragment: str | None = Field(None, description="Keeps only the configurations that H connects to this one.")
    terms: tuple[TermTable, ...] = Field((), description="Terms that add to the preset's Hamiltonian.")
    disorder_seed: int = Field(0, ge=0, description="The seed of random couplings.")
    reference: str | None = Field(
        None,
        description='A product state whose revivals signal scars: `n` digits, or a pattern that repeats, as `"10"`.',
    )
    scars: tuple[dict[str, float], ...] = Field(
        (), description='States as amplitudes, `[{"0011" = 1.0, "1100" = -1.0}]`, each normalised in each sector.'
    )
    raising: tuple[TermTable, ...] = Field((), description="Terms of an operator whose powers on `vacuum` are scars.")
    vacuum: str = Field("0", description="The product state at the foot of that tower.")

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
        """A sector's configurations as ascending integers in base `levels`, with site 1 as the first digit.

        Args:
            sector: Its label, which is needed where the model has several.

        Returns:
            An array of int64.

        >>> model_table({"name": "pxp", "n": 4, "boundary": "periodic"}, source="model").basis().tolist()
        [0, 1, 2, 4, 5, 8, 10]
        """
        return self._exportable(sector).configurations().copy()

    def matrix(self, sector: int | None = None) -> "sparse.csr_array":
        """The Hamiltonian over `basis(sector)`.

        Args:
            sector: Its label, which is needed where the model has several.

        Returns:
            A SciPy CSR array of float64, or of complex128 where the Hamiltonian is complex.

        >>> model_table({"name": "custom", "n": 2, "terms": ["ZZ"]}, source="model").matrix().diagonal().tolist()
        [1.0, -1.0, -1.0, 1.0]
        """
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

    def heading(self) -> str:
        return self.title

    def _shown(self) -> dict[str, Any]:
        """The preset's own settings that are set, and the size."""
        shared = set(ModelTable.model_fields) - {"n", "fragment"}
        settings = {key: value for key, value in self.record().items() if key not in shared}
        return {key: value for key, value in settings.items() if value is not False and value not in (None, [])}

    def describe(self) -> str:
        """The title and the plain settings, on one line."""
        parts = [self.heading(), *(f"{key} = {_text(value)}" for key, value in self._shown().items())]
        if self.terms:
            parts.append(counted(len(self.terms), "extra term" if self.define().terms else "term"))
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
        """The product state that a string of levels, repeated to fill the sites, stands for."""
        return self.build().lattice.parse(pattern, key)

    def _assemble(self) -> Model:
        model = self.define()
        lattice = model.lattice
        if self.terms:
            extra = tuple(term.build(lattice, f"{self.disorder_seed}/{i}") for i, term in enumerate(self.terms))
            added = expand(extra, lattice)
            connected = model.connected and bool((added.after == added.before).all())
            model = replace(model, terms=(*model.terms, *extra), connected=connected)
            if model.has_exact_scars:
                model = replace(model, exact_scars=PointwiseScars(SurvivingScars(model.exact_scars, model.operator)))
        model = self._narrowed(model)

        def inside(pattern: str, key: str) -> int:
            configuration = lattice.parse(pattern, key)
            if not any(configuration in sector for sector in model.sectors):
                raise InputError(f"{key} {pattern!r} lies in none of the model's sectors. Choose one that does.")
            return configuration

        if self.reference is not None:
            model = replace(model, reference=inside(self.reference, "reference"), towers=None)
        if self.scars or self.raising:
            if not all(any(state.values()) for state in self.scars):
                raise InputError("Each of scars needs a non-zero amplitude.")
            states = tuple({inside(bits, "scars:"): value for bits, value in state.items()} for state in self.scars)
            raising = expand([term.build(lattice) for term in self.raising], lattice).within(model.sectors[0].excluded)
            named = NamedScars(states, raising if self.raising else None, lattice.parse(self.vacuum, "vacuum"))
            model = replace(model, exact_scars=PointwiseScars(named), towers=0)
        return model

    def _narrowed(self, model: Model) -> Model:
        """With `fragment`, only the configurations that the whole Hamiltonian connects to it."""
        if self.fragment is None:
            return model
        seed = model.lattice.parse(self.fragment, "fragment")
        whole = next((sector for sector in model.sectors if seed in sector), None)
        if whole is None:
            raise InputError(f"fragment {self.fragment!r} lies in none of the model's sectors. Choose one that does.")
        sector = replace(whole, fragment=Fragment(seed, model.terms, model.operator))
        if model.has_exact_scars:
            model = replace(model, exact_scars=PointwiseScars(ScarsOfFragment(model.exact_scars, whole)))
        return replace(model, sectors=(sector,), connected=True)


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
