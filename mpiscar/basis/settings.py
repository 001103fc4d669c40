"""The `terms` of a job file."""

import random
from statistics import NormalDist
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from mpiscar.basis.lattice import Lattice
from mpiscar.basis.terms import Coupling, Term, parse_operators
from mpiscar.errors import InputError
from mpiscar.settings import Lower, OneOrMore, Table

MAX_COUPLING = 1e12

Matrix = tuple[tuple[float, ...], ...]


def checked_coupling(value: float) -> float:
    if value and not 1 / MAX_COUPLING <= abs(value) <= MAX_COUPLING:
        raise ValueError(f"{value:g} is out of range. Choose units in which couplings lie between 1e-12 and 1e12.")
    return value


class GrowingTable(Table):
    """A table whose `later_keys` are recorded only where they are set. Runs from before them then stay the same job."""

    later_keys: ClassVar[tuple[str, ...]] = ()

    def _unrecorded(self) -> set[str]:
        fields = type(self).model_fields
        return {key for key in self.later_keys if getattr(self, key) == fields[key].default}

    @model_serializer(mode="wrap")
    def _recorded(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        unrecorded = self._unrecorded()
        return {key: value for key, value in dump(self).items() if key not in unrecorded}


class CouplingTable(Table):
    """Couplings that differ from site to site."""

    values: tuple[float, ...] | None = Field(None, description="One for each placement.")
    repeat: tuple[float, ...] | None = Field(None, min_length=1, description="A pattern, counted from site 1.")
    uniform: tuple[float, float] | None = Field(None, description="Random, between a low and a high value.")
    normal: tuple[float, float] | None = Field(None, description="Random, with a mean and a width.")

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = [kind for kind in (self.values, self.repeat, self.uniform, self.normal) if kind is not None]
        if len(given) != 1:
            raise ValueError("give exactly one of repeat = [...], uniform = [low, high] and normal = [mean, width].")
        checked_coupling(max(map(abs, given[0]), default=0))
        return self

    def resolved(self, seed: str) -> Coupling:
        # Python promises that random() stays the same in every version, so a stored seed keeps its meaning.
        draw = random.Random(seed).random
        if repeat := self.repeat:
            return lambda site: repeat[(site - 1) % len(repeat)]
        if uniform := self.uniform:
            return lambda _: uniform[0] + (uniform[1] - uniform[0]) * draw()
        if normal := self.normal:
            return lambda _: normal[0] + normal[1] * NormalDist().inv_cdf(draw())
        return self.values or ()


class TermTable(GrowingTable):
    """An operator string or a matrix, its coupling, and the sites on which it stands."""

    later_keys = ("operators", "matrix", "imaginary", "on", "projected")

    operators: str | None = Field(
        None,
        description="One character a site: `X`, `Y`, `Z`, `+`, `-`, a digit for the projector on that level, and `I` "
        'to skip a site. Strings joined by ` + ` or ` - `, with spaces, are centred on each other: `"X - ZXZ"`.',
    )
    matrix: Matrix | None = Field(
        None, description="In place of `operators`. Its rows count the levels, with the first site most significant."
    )
    imaginary: Matrix | None = Field(None, description="The imaginary part of `matrix`.")
    coupling: CouplingTable = Field(
        CouplingTable.model_construct(repeat=(1.0,)),
        description="A number, a list with one for each placement, `{repeat = [a, b]}` by each placement's first "
        "site, `{uniform = [low, high]}` or `{normal = [mean, width]}`. By default 1.",
    )
    sites: OneOrMore[int] | tuple[tuple[int, ...], ...] | None = Field(
        None,
        description="The sites of each placement, as in `[[1, 5], [2, 6]]`, or on a chain the first of each. By "
        "default everywhere that it fits along a chain, or on every site or bond, where it flips no frozen site.",
    )
    on: Lower[Literal["bonds", "sites"]] | None = Field(None, description="On every bond, or on every site.")
    projected: bool = Field(False, description="Drops the elements that would break the blockade.")

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, data: Any) -> Any:
        """ "ZZ" and ["ZZ", 0.5] stand for whole tables."""
        data = [data] if isinstance(data, str) else data
        if isinstance(data, list | tuple) and len(data) <= 3:
            return dict(zip(("operators", "coupling", "sites"), data, strict=False))
        return data

    @field_validator("operators")
    @classmethod
    def _readable(cls, operators: str | None) -> str | None:
        if operators is None:
            return None
        parse_operators(operators)
        return " ".join(operators.upper().split())

    @model_validator(mode="before")
    @classmethod
    def _arrays(cls, data: Any) -> Any:
        """In Python, `matrix` may be a NumPy array, complex too."""
        matrix: Any = data.get("matrix") if isinstance(data, dict) else None
        if not hasattr(matrix, "imag") or not hasattr(matrix, "tolist"):
            return data
        imaginary = {"imaginary": matrix.imag.tolist()} if matrix.imag.any() else {}
        return {**imaginary, **data, "matrix": matrix.real.tolist()}

    @model_validator(mode="after")
    def _one_operator(self) -> Self:
        if (self.operators is None) == (self.matrix is None):
            raise ValueError("give exactly one of operators and matrix.")
        if self.imaginary is not None and list(map(len, self.imaginary)) != list(map(len, self.matrix or ())):
            raise ValueError("imaginary goes with a matrix of the same shape.")
        if self.on and self.sites is not None:
            raise ValueError("give on or sites, not both.")
        rows = (*(self.matrix or ()), *(self.imaginary or ()))
        checked_coupling(max((abs(value) for row in rows for value in row), default=0))
        return self

    @field_validator("coupling", mode="before")
    @classmethod
    def _plain_numbers(cls, coupling: Any) -> Any:
        if isinstance(coupling, dict | CouplingTable):
            return coupling
        listed = hasattr(coupling, "__iter__") and not isinstance(coupling, str)
        return {"values": list(coupling)} if listed else {"repeat": [coupling]}

    def build(self, lattice: Lattice, seed: str = "") -> Term:
        operators: Any = self.operators or self.matrix
        if self.imaginary:
            rows = zip(operators, self.imaginary, strict=True)
            operators = [list(map(complex, real, imaginary)) for real, imaginary in rows]
        sites = lattice.bonds if self.on == "bonds" else self.sites
        term = lattice.term(operators, self.coupling.resolved(seed), sites=sites, projected=self.projected)
        if not term.sites:
            raise InputError(f"The term {term.name} fits nowhere on this lattice. Shorten it, or raise n.")
        if self.on == "sites" and len(term.sites[0]) > 1:
            raise InputError(f'The term {term.name} takes {len(term.sites[0])} sites, so leave out on = "sites".')
        return term
