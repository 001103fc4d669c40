"""Where a campaign stands, worked out from its files alone."""

import math
import time
from dataclasses import dataclass
from typing import Literal

from mpiscar.hardware.campaign import Campaign, Parcel
from mpiscar.hardware.ledger import FAILED_STATES, Folder, Ledger, Submission
from mpiscar.hardware.settings import Hardware

Stage = Literal["collected", "submitted", "unconfirmed", "failed", "scheduled", "ready"]
CAP_MARGIN = 1.5  # a job's time limit over its estimate


@dataclass(frozen=True)
class Progress:
    """`settings` are the job file's present ones: its budget may have changed since the campaign began."""

    folder: Folder
    campaign: Campaign
    settings: Hardware
    ledger: Ledger

    def stage(self, parcel: Parcel) -> Stage:
        stage = self._own_stage(parcel)
        return "scheduled" if stage == "ready" and time.time() < self.due_at(parcel.group) else stage

    def _own_stage(self, parcel: Parcel) -> Stage:
        submissions = self.ledger.of(parcel)
        if self.folder.collected(parcel):
            return "collected"
        if any(job.state not in FAILED_STATES for job in self.ledger.jobs(parcel)):
            return "submitted"
        if any(self.may_hide_a_job(submission) for submission in submissions):
            return "unconfirmed"
        attempts = sum(not submission.excused for submission in submissions)
        return "failed" if attempts >= self.settings.max_attempts else "ready"

    def may_hide_a_job(self, submission: Submission) -> bool:
        """Whether a job of this submission could still be missing from the listings seen so far."""
        lag = self.settings.limits.listing_lag_seconds
        return submission.ended_at is None or self.ledger.listed_at < submission.ended_at + lag

    def due_at(self, group: int) -> float:
        """Spacing counts from the end of the group before, since the device's queue would bunch them."""
        spacing = 60 * self.settings.group_spacing_minutes
        if not spacing or group == 0 or self.settings.simulated:
            return 0.0
        before = [parcel for parcel in self.campaign.parcels if parcel.group == group - 1]
        if any(self._own_stage(parcel) not in ("collected", "failed") for parcel in before):
            return math.inf
        ends = [job.finished_at or job.seen_at for parcel in before for job in self.ledger.jobs(parcel)]
        return max(ends, default=0.0) + spacing

    def parcels(self, *stages: Stage) -> list[Parcel]:
        return [parcel for parcel in self.campaign.parcels if self.stage(parcel) in stages]

    @property
    def charged_seconds(self) -> float:
        return sum(job.charged_seconds or 0.0 for job in self.ledger.jobs())

    @property
    def reserved_seconds(self) -> float:
        """The most that can still be charged for what was sent: each unsettled job's time limit."""
        total = 0
        for submission in self.ledger.submissions:
            unsettled = sum(job.charged_seconds is None for job in submission.jobs)
            unconfirmed = not submission.jobs and self.may_hide_a_job(submission)
            total += submission.cap_seconds * (unsettled + unconfirmed)
        return total

    def full_cap_seconds(self, parcel: Parcel) -> int:
        return min(math.ceil(CAP_MARGIN * parcel.seconds), self.settings.limits.seconds_per_job)

    def affordable_seconds(self, parcel: Parcel) -> int:
        """The time limit that this parcel may be sent with now, or 0."""
        if self.folder.cancelled:
            return 0
        reserved, cap = self.reserved_seconds, self.full_cap_seconds(parcel)
        left = math.floor((self.settings.budget_seconds or 0) - self.charged_seconds - reserved)
        # A tight limit risks paying for a job that is cut off, so first see what the others leave over.
        return min(cap, left) if left >= (cap if reserved else parcel.seconds) else 0

    @property
    def duplicates(self) -> int:
        """Jobs beyond the first of a submission, and good jobs beyond the first of a parcel."""
        repeated = sum(max(0, len(submission.jobs) - 1) for submission in self.ledger.submissions)
        for parcel in self.campaign.parcels:
            good = [any(job.state == "DONE" for job in sent.jobs) for sent in self.ledger.of(parcel)]
            repeated += max(0, sum(good) - 1)
        return repeated

    @property
    def in_flight(self) -> bool:
        """Whether the service may still run something of this campaign."""
        hidden = any(map(self.may_hide_a_job, self.ledger.submissions))
        return hidden or any(job.live for job in self.ledger.jobs()) or bool(self.parcels("submitted"))
