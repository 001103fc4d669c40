"""The `hardware` folder of a run."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mpiscar.files import exclusive_lock, write_atomically
from mpiscar.hardware.campaign import Campaign, PlannedJob
from mpiscar.hardware.queue.ledger import Ledger
from mpiscar.hardware.records import Record


class Counts(Record):
    """A job's raw counts, by circuit and bit string. Qubit 0 of the chain is the last character."""

    job: str | None = None  # the service's id, or None where simulated
    counts: dict[str, dict[str, int]]

    def are_complete(self, planned: PlannedJob, shots: int) -> bool:
        """Whether they hold exactly the job's circuits, each with all its shots."""
        found = {label: sum(outcomes.values()) for label, outcomes in self.counts.items()}
        return found == {key.label: shots for key in planned.circuits}


@dataclass(frozen=True)
class CampaignFolder:
    """A planned job is collected exactly when its counts file exists."""

    path: Path

    @property
    def campaign_file(self) -> Path:
        return self.path / "campaign.json"

    @property
    def ledger_file(self) -> Path:
        return self.path / "ledger.json"

    @property
    def results_file(self) -> Path:
        return self.path / "results.json"

    def counts_file(self, planned: PlannedJob) -> Path:
        return self.path / "counts" / f"{planned.name}.json"

    def rejected_file(self, planned: PlannedJob, number: int) -> Path:
        return self.path / "rejected" / f"{planned.name}-{number}.json"

    def campaign(self) -> Campaign | None:
        return Campaign.load(self.campaign_file) if self.campaign_file.exists() else None

    def ledger(self) -> Ledger:
        return Ledger.load(self.ledger_file) if self.ledger_file.exists() else Ledger()

    def collected(self, planned: PlannedJob) -> bool:
        return self.counts_file(planned).exists()

    @property
    def has_work(self) -> bool:
        return self.ledger_file.exists() or (self.path / "counts").exists()

    @property
    def cancelled(self) -> bool:
        return (self.path / "cancelled").exists()

    def mark_cancelled(self, cancelled: bool) -> None:
        """A file of its own, which needs no lock, so that it also stops a command that is busy submitting."""
        if cancelled:
            write_atomically(self.path / "cancelled", "`mpiscar hardware submit --resume` takes this back.\n")
        else:
            (self.path / "cancelled").unlink(missing_ok=True)

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """Commands take turns, and each reads the ledger afresh in its turn."""
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive_lock(self.path / "lock", wait=wait):
            yield
