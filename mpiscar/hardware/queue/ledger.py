"""What was sent, and what the service made of it. Times are seconds since 1970."""

from pydantic import BaseModel, ConfigDict, Field

from mpiscar.hardware.records import Record

# Besides the service's own: a job that it no longer knows, and a finished one whose result it does not give.
FAILED_STATES = ("ERROR", "CANCELLED", "LOST", "NO_RESULT")

RAN_TOO_LONG = 1305  # the service's reason codes
BATCH_CLOSED = 1217

_RAN_TOO_LONG_IN_FORMAT_1 = "ran longer than maximum execution time"


class ServiceJob(BaseModel):
    """A job that exists on the service."""

    id: str
    seen_at: float
    state: str = "QUEUED"
    reason: str | None = None
    reason_code: int | None = None
    charged_seconds: float | None = None  # None until the service has done its accounting
    finished_at: float | None = None

    @property
    def live(self) -> bool:
        return self.state != "DONE" and self.state not in FAILED_STATES

    @property
    def ran_too_long(self) -> bool:
        return self.reason_code == RAN_TOO_LONG or _RAN_TOO_LONG_IN_FORMAT_1 in (self.reason or "")


class Submission(BaseModel):
    """One call of the Sampler, saved before it is made."""

    model_config = ConfigDict(populate_by_name=True)

    tag: str
    planned: str = Field(alias="parcel")  # the name of the planned job
    cap_seconds: int  # its time limit
    started_at: float
    ended_at: float | None = None
    batch: str | None = None
    error: str | None = None
    refused: bool = False  # the service said no, so there is certainly no job
    batch_closed: bool = False
    excused: bool = False  # it failed through no fault of the job, so it is not one of the attempts
    jobs: list[ServiceJob] = Field(default_factory=list)

    @property
    def ran_too_long(self) -> bool:
        return any(job.ran_too_long for job in self.jobs)


class Ledger(Record):
    submissions: list[Submission] = Field(default_factory=list)
    listed_at: float = 0.0  # when the last complete listing by tag began
    repetition_delay: float | None = None  # the device's, when it was last asked

    def of(self, name: str) -> list[Submission]:
        return [submission for submission in self.submissions if submission.planned == name]

    def jobs(self, name: str | None = None) -> list[ServiceJob]:
        submissions = self.submissions if name is None else self.of(name)
        return [job for submission in submissions for job in submission.jobs]

    def submission_of(self, job: ServiceJob) -> Submission:
        return next(submission for submission in self.submissions if job in submission.jobs)
