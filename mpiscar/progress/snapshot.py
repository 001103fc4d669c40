"""A command's progress at one moment. The terminal, the dashboard and `mpiscar status` all show this, and no more."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from mpiscar.text import time_text

State = Literal["to do", "running", "done", "stopped"]


@dataclass(frozen=True)
class StageProgress:
    """In a sweep, `share` is over all points. `steps` are those of the run at work, as in "3 of 8 slices"."""

    name: str
    state: State
    share: float
    steps: str


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Attributes:
    share: The part of the whole command that is done, from 0 to 1.
    seconds_left: None until there is something to estimate it from.
    seconds: How long this start has run.
    spent: Those seconds and what earlier starts did.
    finished_stages: How many stages are done, counted at every point of a sweep.
    points: Of a sweep: how many points are done, and which is at work.
    ending: Once it is over: where the results are, or that it stopped.
    """

    state: State
    share: float
    seconds_left: float | None
    seconds: float
    spent: float
    finished_stages: int
    stages: tuple[StageProgress, ...]
    points: str = ""
    ending: str = ""

    @property
    def percent(self) -> int:
        """Rounded down, so that 100 means done."""
        return int(100 * self.share)

    @property
    def timing(self) -> str:
        if self.state != "running":
            return f"{self.state} after {time_text(max(self.seconds, 1))}"
        if self.seconds_left is None:
            return "time left not known yet"
        return f"about {time_text(max(self.seconds_left, 1))} left"

    @property
    def activity(self) -> str:
        """The sweep's point, the stage at work and its steps."""
        running = [stage for stage in self.stages if stage.state == "running"]
        stages = [f"{stage.name}: {stage.steps}" if stage.steps else stage.name for stage in running]
        return "; ".join(filter(None, [self.points, *stages]))

    def text(self) -> str:
        if self.ending:
            return f"{self.percent}%, {self.timing}. {self.ending}"
        return "; ".join(filter(None, [f"{self.percent}%, {self.timing}", self.activity]))

    def shown(self) -> dict[str, Any]:
        """JSON values for the dashboard's page."""
        return asdict(self) | {"percent": self.percent, "timing": self.timing}


@dataclass(frozen=True)
class SavedProgress:
    """The file in which a command keeps its latest snapshot. `command` is a digest of the job and the last stage."""

    command: str
    snapshot: Snapshot

    def write(self, path: Path) -> None:
        post(path, asdict(self))

    @classmethod
    def read(cls, path: Path) -> "SavedProgress | None":
        """None where it is missing or damaged, since nothing depends on it."""
        with suppress(AttributeError, KeyError, TypeError, ValueError, OverflowError):
            record = read_posted(path)
            stages = tuple(StageProgress(**stage) for stage in record["snapshot"].pop("stages"))
            snapshot = Snapshot(**record["snapshot"], stages=stages)
            if snapshot.text() and 0 <= snapshot.share <= 1 and snapshot.spent >= 0 and snapshot.finished_stages >= 0:
                return cls(record["command"], snapshot)
        return None


def post(path: Path, record: Mapping[str, Any]) -> None:
    """Replace a small file in one step. It is not forced to disk, and a failure is no reason to end a run."""
    draft = path.with_name(f"{path.name}.new")
    with suppress(OSError):
        try:
            draft.write_text(json.dumps(record))
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def read_posted(path: Path) -> Any:
    """None where it cannot be read."""
    with suppress(OSError, ValueError, RecursionError):
        return json.loads(path.read_bytes())
    return None
