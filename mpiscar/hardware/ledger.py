"""What was sent, what the service made of it, and the counts that came back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from mpiscar.files import exclusive_lock, write_atomically
from mpiscar.hardware.campaign import Campaign, Parcel
from mpiscar.hardware.records import Stored

FAILED_STATES = ("ERROR", "CANCELLED", "LOST")


class Job(BaseModel):
    """A job that exists on the service. Times are seconds since 1970."""

    id: str
    seen_at: float
    state: str = "QUEUED"
    reason: str | None = None
    charged_seconds: float | None = None  # None until the service has done its accounting
    finished_at: float | None = None

    @property
    def live(self) -> bool:
        return self.state != "DONE" and self.state not in FAILED_STATES


class Submission(BaseModel):
    """One call of the Sampler, saved before it is made. The client's retries can make it several jobs."""

    tag: str
    parcel: str
    cap_seconds: int
    started_at: float
    ended_at: float | None = None
    batch: str | None = None
    error: str | None = None
    excused: bool = False  # refused for its rate, or cancelled by the user: not one of the parcel's attempts
    jobs: list[Job] = Field(default_factory=list)


class Ledger(Stored):
    submissions: list[Submission] = Field(default_factory=list)
    listed_at: float = 0.0  # when the last complete listing by tag began

    def of(self, parcel: Parcel) -> list[Submission]:
        return [submission for submission in self.submissions if submission.parcel == parcel.name]

    def jobs(self, parcel: Parcel | None = None) -> list[Job]:
        submissions = self.submissions if parcel is None else self.of(parcel)
        return [job for submission in submissions for job in submission.jobs]


class Counts(Stored):
    """A parcel's raw counts, by point and bit string. Qubit 0 of the chain is the last character."""

    job: str | None = None  # None where simulated
    counts: dict[str, dict[str, int]]


@dataclass(frozen=True)
class Folder:
    """The `hardware` folder of a run. A parcel is collected exactly when its counts file exists."""

    path: Path

    @property
    def campaign_file(self) -> Path:
        return self.path / "campaign.json"

    @property
    def ledger_file(self) -> Path:
        return self.path / "ledger.json"

    def counts_file(self, parcel: Parcel) -> Path:
        return self.path / "counts" / f"{parcel.name}.json"

    def campaign(self) -> Campaign | None:
        return Campaign.load(self.campaign_file) if self.campaign_file.exists() else None

    def ledger(self) -> Ledger:
        return Ledger.load(self.ledger_file) if self.ledger_file.exists() else Ledger()

    def collected(self, parcel: Parcel) -> bool:
        return self.counts_file(parcel).exists()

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
