"""What training and classification leave in a run's store."""

from dataclasses import dataclass, field
from typing import Any

from mpiscar.store.published import Record


@dataclass(frozen=True, kw_only=True)
class Training(Record):
    """`networks` are paths from the run's folder, the one that gives q first. The rest describe that one."""

    stage = "train"

    networks: list[str] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)  # of their files
    classifier: str = ""
    sites: int = 0
    angles: int = 0
    threshold: float = 0.5
    training: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Classification(Record):
    """The share of other states marked, the q of scars held out, and why the marks mean nothing, if so."""

    stage = "classify"

    engine: str = ""
    marked_share: float = 0.0
    held_out: list[dict[str, Any]] = field(default_factory=list)
    failure: str | None = None
    # `how` some scars came to be unseen, and the `ranks` of each: by `q`, by `entropy`, and `among` how many.
    test: dict[str, Any] = field(default_factory=dict)
