"""The `[spectrum]` table: which levels to find, and how."""

import re
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mpiscar.settings import Lower, OneOrMore, Table
from mpiscar.spectrum.request import Request

DEFAULT_COUNT = 100


class BlockTable(Table):
    """The labels of a symmetry block. One that is left out matches every value."""

    k: int | None = None
    reflection: int | None = None
    flip: int | None = None
    reflection_flip: int | None = None


def parse_size(text: str) -> float:
    """ "16GB", "1.5 GiB" or "500M", in bytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgtp])(i?)b?\s*", text, re.IGNORECASE)
    if not match or not float(match[1]):
        raise ValueError(f'cannot read {text!r} as a size. Give a number with a unit, such as "16GB".')
    return float(match[1]) * (1024 if match[3] else 1000) ** ("kmgtp".index(match[2].lower()) + 1)


class SpectrumTable(Table):
    window: tuple[float, float] | None = None
    target: float | Lower[Literal["scars"]] | None = None
    count: int | None = Field(None, ge=1, le=10**12)
    symmetries: Lower[Literal["auto", "none"]] = "auto"
    blocks: OneOrMore[BlockTable] = ()

    method: Lower[Literal["auto", "dense", "shift-invert", "krylov-schur", "filter"]] = "auto"
    prove: bool | None = None
    memory: str | None = None
    petsc_options: str = ""

    @field_validator("memory", mode="before")
    @classmethod
    def _size(cls, memory: Any) -> Any:
        if memory is not None:
            parse_size(str(memory))
        return memory

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.window is not None and (self.target is not None or self.count):
            raise ValueError("give a window, or a target with a count, but not both.")
        if self.window is not None and self.window[0] > self.window[1]:
            raise ValueError(f"the window is reversed. Write window = {list(self.window[::-1])}.")
        if self.count and self.target is None:
            raise ValueError('count needs a target: an energy, or "scars".')
        if self.blocks and self.symmetries == "none":
            raise ValueError('blocks needs symmetries. Remove blocks, or symmetries = "none".')
        if self.prove and self.method == "filter":
            raise ValueError('the filter cannot prove a count. Remove prove, or set method = "auto".')
        if self.petsc_options and self.method != "krylov-schur":
            raise ValueError('petsc_options only reach method = "krylov-schur". Set that, or remove them.')
        return self

    def request(self) -> Request:
        return Request(
            window=self.window,
            target=self.target,
            count=0 if self.target is None else self.count or DEFAULT_COUNT,
            method=self.method,
            prove=self.target is None if self.prove is None else self.prove,
            insist_on_proof=bool(self.prove),
            symmetric=self.symmetries == "auto",
            blocks=tuple(block.model_dump(exclude_none=True) for block in self.blocks),
            petsc_options=self.petsc_options,
        )

    def selection(self) -> dict[str, Any]:
        """The settings that decide which states a run holds. The rest may change when it resumes."""
        record = self.record() | {"count": self.request().count}
        return {key: record[key] for key in ("window", "target", "count", "symmetries", "blocks")}
