"""What the search for scars finds. States are numbered among all the eigenstates that were examined."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from mpiscar.store.published import Record

_SHORT_RULE = 600  # characters, which a summary can hold

Verdict = Literal["scars", "none", "undecided"]


@dataclass(frozen=True, kw_only=True)
class Tower:
    """Scars of one origin. `spacing` is that of their energies, where they have a regular one.

    `found` are those of the `states` that the job did not give. Those that are `convincing` break thermalisation,
    which an exact eigenstate at the edge of the spectrum, or in a tiny sector, does not.
    An exact tower may have the `rule` that its states obey, as the terms of a job. A tower of approximate scars
    may have the product state, `reference`, that revives to `fidelity` after the time `period`.
    """

    name: str
    kind: Literal["exact", "approximate"]
    states: tuple[int, ...]
    found: tuple[int, ...]
    convincing: tuple[int, ...]
    spacing: float | None = None
    rule: str | None = None
    reference: str | None = None
    fidelity: float | None = None
    period: float | None = None

    @property
    def has_long_rule(self) -> bool:
        return len(self.rule or "") > _SHORT_RULE

    @property
    def given(self) -> tuple[int, ...]:
        return tuple(state for state in self.states if state not in self.found)

    def among(self, states: Collection[int]) -> "Tower":
        """The tower with only those of its states that are among these."""
        return replace(
            self,
            states=tuple(state for state in self.states if state in states),
            found=tuple(state for state in self.found if state in states),
            convincing=tuple(state for state in self.convincing if state in states),
        )


@dataclass(frozen=True, kw_only=True)
class Discovery(Record):
    """`obstacle` says why the model is not thermal in the first place, if it is not.

    `rejected` says why something that the job gave is no scar, and `skipped` what the search left out.
    """

    stage = "search"

    towers: list[Tower] = field(default_factory=list)
    obstacle: str | None = None
    rejected: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        towers = [
            Tower(**tower | {name: tuple(tower[name]) for name in ("states", "found", "convincing")})
            for tower in stored.get("towers", ())
        ]
        return super().from_json(stored | {"towers": towers})

    def known_states(self) -> list[int]:
        """The scars that the job gave, or where none of those hold, the ones that were found."""
        given = [state for tower in self.towers for state in tower.given]
        return sorted(given or [state for tower in self.towers for state in tower.states])


@dataclass(frozen=True, kw_only=True)
class Judgement(Discovery):
    """The discovery as far as the table's rows go, with the outliers in entropy, and what it all comes to."""

    stage = "known"

    verdict: Verdict = "undecided"
    reason: str = "this run was made by a version that gave no verdict. Run its job again to get one"
