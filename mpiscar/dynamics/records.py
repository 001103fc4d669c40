"""What a quench leaves in a run's store."""

from dataclasses import dataclass, field
from typing import Any

from mpiscar.store.published import Record


@dataclass(frozen=True, kw_only=True)
class QuenchRecord(Record):
    """`data` names the frame of its curves, and `found` holds the revival, the thermal values and the error bound."""

    stage = "quench"

    found: dict[str, Any] = field(default_factory=dict)
