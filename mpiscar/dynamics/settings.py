"""The `[quench]` table: the state, the times, the drive, and what is measured."""

import cmath
import re
from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from mpiscar.basis.lattice import MAX_BITS
from mpiscar.basis.settings import TermTable
from mpiscar.settings import JobPath, Lower, OneOrMore, Table

MAX_TIMES = 1_000_000
_TAKEN = ("time", "fidelity", "entropy", "point")


def _amplitude(value: Any) -> float | str:
    """A real number stays one. A complex one is kept as text, since job files and JSON have no other way."""
    try:
        number = complex(value.replace(" ", "").replace("i", "j") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise ValueError(f'{value!r} is no amplitude. Give a number, or a complex one as in "0.6 + 0.8j".') from None
    if not cmath.isfinite(number):
        raise ValueError("amplitudes must be finite.")
    return str(number) if number.imag else number.real


def _is_list(value: Any) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str | bytes | Mapping) and getattr(value, "ndim", 1) > 0


Amplitude = Annotated[float | str, BeforeValidator(_amplitude)]


class TimesTable(Table):
    """Evenly spaced times."""

    start: float = Field(0.0, description="The first time.")
    stop: float = Field(description="The last time.")
    count: int = Field(301, ge=2, le=MAX_TIMES, description="How many times, with both ends.")


class RowsTable(Table):
    """The equal superposition of some eigenstates of a run."""

    run: JobPath = Field(description="The run's folder.")
    rows: OneOrMore[int] = Field(min_length=1, description="Rows of its table.")


class StepTable(Table):
    """A part of a drive."""

    terms: OneOrMore[TermTable] = Field((), description="Terms that act during this step, written like the model's.")
    duration: float = Field(ge=0, description="How long it lasts. A step of duration 0 is a kick, exp(-i H).")
    static: float | None = Field(
        None, description="The factor of the model's own Hamiltonian in this step: by default 1, and 0 in a kick."
    )


class QuenchTable(Table):
    state: str | RowsTable | tuple[tuple[Amplitude, ...], ...] | dict[str, Amplitude] | None = Field(
        None,
        description='A pattern such as `"10"`, or another [initial state](quench.md#initial-states). By default the '
        "reference state.",
    )
    project: bool = Field(False, description="Whether to drop the state's part outside the model's sectors.")
    times: TimesTable | tuple[float, ...] = Field(
        TimesTable.model_construct(stop=30.0),
        description="A list of times, or an even grid. By default `{start = 0, stop = 30, count = 301}`.",
    )
    operators: dict[str, TermTable] = Field(
        default_factory=dict, description="A column for each name: the mean of an operator, written like a term."
    )
    profiles: dict[str, TermTable] = Field(
        default_factory=dict, description="As `operators`, with a column `NAME_N` for each site N on which it starts."
    )
    entropy: bool | OneOrMore[int] = Field(
        False, description="`true` for the entropy of sites 1 to floor(n/2). It may also be a cut, or a list of sites."
    )
    drive: tuple[StepTable, ...] = Field((), description="A list of steps `{terms = [...], duration = 1}`.")
    repeat: bool = Field(
        True, description="Whether the drive is periodic. If not, the model's own Hamiltonian follows its last step."
    )
    device: Lower[Literal["auto", "cpu", "gpu"]] = Field(
        "auto", description='`"auto"` takes a GPU for a large block, if there is one rank and the block fits on it.'
    )

    @field_validator("state", mode="before")
    @classmethod
    def _one_form_of_state(cls, state: Any, info: ValidationInfo) -> Any:
        """Chosen here, so that a mistake gets the message of the form that was meant."""
        if state is None or isinstance(state, str | RowsTable):
            return state
        if isinstance(state, Mapping):
            if {"run", "rows"} & {str(key).lower() for key in state}:
                return RowsTable.model_validate(state, context=info.context)
            return {str(pattern): _amplitude(value) for pattern, value in state.items()}
        if _is_list(state) and len(state) and all(map(_is_list, state)):
            return tuple(tuple(map(_amplitude, site)) for site in state)
        raise ValueError(
            'give a pattern in quotes ("10"), a list of one-site states ([[1, 0], [1, 1]]), amplitudes of patterns '
            '({10 = 1, 01 = -1}), or {run = "runs/x", rows = [3, 7]}.'
        )

    @field_validator("times", mode="before")
    @classmethod
    def _one_form_of_times(cls, times: Any) -> Any:
        if isinstance(times, Mapping | TimesTable):
            return TimesTable.model_validate(times)
        given = list(times) if _is_list(times) else [times]
        if not all(isinstance(time, Real) for time in given):
            raise ValueError("give a list of real numbers, or {stop = 30, count = 301}.")
        listed = tuple(map(float, given))
        if not 0 < len(listed) <= MAX_TIMES or not all(map(cmath.isfinite, listed)):
            raise ValueError(f"give from 1 to {MAX_TIMES:,} times, which must all be finite.")
        return listed

    @field_validator("entropy", mode="plain")
    @classmethod
    def _sites(cls, entropy: Any) -> bool | tuple[int, ...]:
        """A cut becomes its sites."""
        if isinstance(entropy, bool):
            return entropy
        sites = list(entropy) if _is_list(entropy) else [entropy]
        if not sites or not all(site in range(1, MAX_BITS + 1) for site in sites):
            raise ValueError("give true, false, a cut, or a list of sites, which count from 1.")
        return tuple(map(int, sites)) if _is_list(entropy) else tuple(range(1, int(entropy) + 1))

    @field_validator("operators", "profiles")
    @classmethod
    def _column_names(cls, operators: dict[str, TermTable]) -> dict[str, TermTable]:
        for name in operators:
            if not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
                raise ValueError(f"{name!r} names a column, so it takes a letter and then letters, digits or _.")
            if name in _TAKEN:
                raise ValueError(f"the table keeps the name {name!r} for a column of its own. Choose another name.")
        return operators
