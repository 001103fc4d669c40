"""What watches a running solve: its limits, its progress, requests to stop, and its checkpoints."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import Stopped
from mpiscar.spectrum import checkpoints
from mpiscar.spectrum.checkpoints import Snapshot
from mpiscar.spectrum.setbacks import OverBudget

CHECKPOINT_SECONDS = 600.0
_WORK_PER_SAVING = 30  # a checkpoint waits at least so many times as long as the last one took to write


@dataclass
class Monitor:
    """Every method is collective over `comm`.

    A Krylov basis may hold `most_vectors`. `budget` is work, in seconds of the reference core, so that a busy machine
    changes nothing. `report` is told the share of the work that is done. Checkpoints go to `folder`, if there is one.
    """

    most_vectors: int
    comm: Communicator = SERIAL
    budget: float = float("inf")
    check_stop: Callable[[], None] = lambda: None
    report: Callable[[float], None] = lambda _: None
    folder: Path | None = None
    spent: float = 0.0
    _next_checkpoint: float = field(default_factory=lambda: time.monotonic() + CHECKPOINT_SECONDS)

    def spend(self, seconds: float) -> None:
        self.spent += seconds
        if self.spent > self.budget:
            raise OverBudget("The solve took far more work than planned.")

    def before_step(self, seconds: float, share: float, snapshot: Callable[[], Snapshot]) -> None:
        self.spend(seconds)
        self.report(share)
        try:
            self.check_stop()
        except Stopped:
            self._save(snapshot)
            raise
        if self.comm.bcast(time.monotonic() > self._next_checkpoint):
            self._save(snapshot)

    def saved_setting(self, interval: tuple[float, float]) -> float | None:
        """The shift or degree of this interval's checkpoint, which a resumed run must keep."""
        return checkpoints.setting_of(self.folder, interval, self.comm) if self.folder else None

    def resume(self, interval: tuple[float, float], setting: float, rows: int) -> Snapshot | None:
        if self.folder is None or self.saved_setting(interval) != setting:
            return None
        return checkpoints.load(self.folder, rows, self.comm)

    def _save(self, snapshot: Callable[[], Snapshot]) -> None:
        started = time.monotonic()
        if self.folder is not None:
            checkpoints.save(self.folder, snapshot(), self.comm)
        taken = time.monotonic() - started
        self._next_checkpoint = time.monotonic() + max(CHECKPOINT_SECONDS, _WORK_PER_SAVING * taken)
