"""The `[spectrum]` table: which levels to find, and how."""

import re
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mpiscar.settings import Lower, OneOrMore, Table
from mpiscar.spectrum.request import Request

DEFAULT_COUNT = 100
_FIRST_LABELS = ("k", "reflection", "flip", "reflection_flip")  # a stored selection always names these


def parse_size(text: str) -> float:
    """ "16GB", "1.5 GiB" or "500M", in bytes."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*([kmgtp])(i?)b?\s*", text, re.IGNORECASE)
    if not match or not float(match[1]):
        raise ValueError(f'cannot read {text!r} as a size. Give a number with a unit, such as "16GB".')
    return float(match[1]) * (1024 if match[3] else 1000) ** ("kmgtp".index(match[2].lower()) + 1)


class SpectrumTable(Table):
    """With neither a window nor a target, the job takes the whole spectrum."""

    window: tuple[float, float] | None = Field(None, description="`[low, high]`: every level in it, edges included.")
    target: float | Lower[Literal["scars"]] | None = Field(
        None, description='An energy, or `"scars"` for the energy of each exact scar or the peak of each tower.'
    )
    count: int | None = Field(
        None,
        ge=1,
        le=10**12,
        description=f"How many levels nearest each target, in each sector over all its blocks; {DEFAULT_COUNT} if left "
        "out. Degenerate or equally near levels are never cut, so there may be more.",
    )
    symmetries: Lower[Literal["auto", "none"]] = Field("auto", description='`"none"` solves each sector as one block.')
    blocks: OneOrMore[dict[str, int]] = Field(
        (),
        description="Only these symmetry blocks, such as `[{k = 0, reflection = 1}]`. `mpiscar plan` shows a model's "
        "labels, and one that is left out matches any value.",
    )

    method: Lower[str] = Field(
        "auto",
        description='`"dense"`, `"shift-invert"`, `"filter"`, `"krylov-schur"` or `"exact-scars"`: see '
        "[the solver](solver.md#methods).",
    )
    device: Lower[Literal["auto", "cpu", "gpu"]] = Field(
        "auto", description='`"auto"` takes [a GPU](solver.md#the-gpu) where one works and would be faster.'
    )
    prove: bool | None = Field(
        None,
        description="`true` insists that inertia [proves the count](solver.md#completeness), for a target too, and for "
        "slices that are already stored. `false` skips the proof of a window.",
    )
    memory: str | None = Field(
        None,
        description='The limit for each node, such as `"16GB"`. By default it is the least of its memory, its '
        "cgroup's limit and SLURM's grant.",
    )
    petsc_options: str = Field("", description='For `krylov-schur`, such as `"-eps_monitor"`.')

    @field_validator("blocks", mode="before")
    @classmethod
    def _plain_labels(cls, blocks: Any) -> Any:
        """In any letter case. Stores of format 1 give the labels that were left out as null."""
        listed = [blocks] if isinstance(blocks, Mapping) else blocks
        if not isinstance(listed, list | tuple) or not all(isinstance(block, Mapping) for block in listed):
            raise ValueError("give a list of tables of labels, such as [{k = 0, reflection = 1}].")
        if any(isinstance(value, bool) for block in listed for value in block.values()):
            raise ValueError("a label cannot be true or false. Give it a number.")
        return [
            {str(key).lower().replace("-", "_"): value for key, value in block.items() if value is not None}
            for block in listed
        ]

    @field_validator("method")
    @classmethod
    def _registered(cls, method: str) -> str:
        if method != "auto":
            from mpiscar.spectrum.methods import METHODS

            METHODS.named(method)
        return method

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
        if self.prove and self.method in ("filter", "exact-scars"):
            raise ValueError(f'the {self.method} method cannot prove a count. Remove prove, or set method = "auto".')
        if self.method == "exact-scars" and self.target != "scars":
            raise ValueError('method = "exact-scars" stores only the scars, so it needs target = "scars".')
        if self.petsc_options and self.method != "krylov-schur":
            raise ValueError('petsc_options only reach method = "krylov-schur". Set that, or remove them.')
        return self

    def request(self) -> Request:
        return Request(
            window=self.window,
            target=self.target,
            count=0 if self.target is None else self.count or DEFAULT_COUNT,
            method=self.method,
            device=self.device,
            prove=self.target is None if self.prove is None else self.prove,
            insist_on_proof=bool(self.prove),
            symmetric=self.symmetries == "auto",
            blocks=self.blocks,
            petsc_options=self.petsc_options,
        )

    def selection(self) -> dict[str, Any]:
        """The settings that decide which states a run holds. The rest may change when it resumes."""
        record = self.record() | {"count": self.request().count}
        record["blocks"] = [dict.fromkeys(_FIRST_LABELS) | block for block in self.blocks]
        selection = {key: record[key] for key in ("window", "target", "count", "symmetries", "blocks")}
        return selection | {"only_scars": True} if self.method == "exact-scars" else selection
