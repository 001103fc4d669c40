"""What a stage leaves in the store when it has finished."""

from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Self


@dataclass(frozen=True, kw_only=True)
class Record:
    """Subclass it, name the `stage`, and add fields that hold JSON values. `store.record(Subclass)` reads it back.

    Attributes:
        results: Names of per-state results, as given to `map_states`. Their columns join the run's table.
        flags: Columns of true and false, each given as the positions of the true ones among the stored states.
        constants: Columns with one value for all rows.
        data: Names given to `write_frame` and `write_arrays`. If one is damaged, the stage runs again.
    """

    stage: ClassVar[str]

    results: list[str] = field(default_factory=list)
    flags: dict[str, list[int]] = field(default_factory=dict)
    constants: dict[str, Any] = field(default_factory=dict)
    data: list[str] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """A field that an earlier version did not store takes its default."""
        return cls(**{each.name: stored[each.name] for each in fields(cls) if each.name in stored})
