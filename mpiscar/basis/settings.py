"""The `terms` of a job file."""

import random
from statistics import NormalDist
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from mpiscar.basis.terms import Coupling, Lattice, Term, parse_operators
from mpiscar.errors import InputError
from mpiscar.settings import OneOrMore, Table

MAX_COUPLING = 1e12


def checked_coupling(value: float) -> float:
    if value and not 1 / MAX_COUPLING <= abs(value) <= MAX_COUPLING:
        raise ValueError(f"{value:g} is out of range. Choose units in which couplings lie between 1e-12 and 1e12.")
    return value


class CouplingTable(Table):
    """Couplings that differ from site to site."""

    values: tuple[float, ...] | None = None
    repeat: tuple[float, ...] | None = Field(None, min_length=1)
    uniform: tuple[float, float] | None = None
    normal: tuple[float, float] | None = None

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


class TermTable(Table):
    """An operator string, its coupling, and the sites on which it starts (by default wherever it fits)."""

    operators: str
    coupling: CouplingTable = CouplingTable.model_construct(repeat=(1.0,))
    sites: OneOrMore[int] | None = None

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
    def _readable(cls, operators: str) -> str:
        parse_operators(operators)
        return " ".join(operators.upper().split())

    @field_validator("coupling", mode="before")
    @classmethod
    def _plain_numbers(cls, coupling: Any) -> Any:
        if isinstance(coupling, dict | CouplingTable):
            return coupling
        listed = hasattr(coupling, "__iter__") and not isinstance(coupling, str)
        return {"values": list(coupling)} if listed else {"repeat": [coupling]}

    def build(self, lattice: Lattice, seed: str = "") -> Term:
        term = lattice.term(self.operators, self.coupling.resolved(seed), sites=self.sites)
        if not term.first_sites:
            raise InputError(f"The term {term.name} fits nowhere on this chain. Shorten it, or raise n.")
        return term
