"""Where a campaign stands, and what may be sent next, worked out from its files alone."""

import math
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from mpiscar.hardware.campaign import Campaign, PlannedJob
from mpiscar.hardware.folder import CampaignFolder
from mpiscar.hardware.queue.costs import Costs, needs_pilot, pilot_for
from mpiscar.hardware.queue.ledger import FAILED_STATES, Ledger, Submission
from mpiscar.hardware.settings import HardwareTable

JobState = Literal["collected", "submitted", "unconfirmed", "failed", "scheduled", "ready"]

Obstacle = Literal["cancelled", "measuring", "attempts", "length", "budget"]
"""Why a job cannot go now. "measuring" waits for the jobs already sent, whose cost will tell the device's pace."""


class Offer(NamedTuple):
    """The job to send for a planned one, which may be its pilot, and its time limit.

    With an `obstacle` it cannot be sent, and `seconds` is the least limit that it would need.
    """

    job: PlannedJob
    seconds: int
    obstacle: Obstacle | None = None


@dataclass(frozen=True)
class CampaignStatus:
    """`settings` are the job file's present ones: its budget may have changed since the campaign began."""

    folder: CampaignFolder
    campaign: Campaign
    settings: HardwareTable
    ledger: Ledger

    @cached_property
    def by_name(self) -> dict[str, PlannedJob]:
        """The planned jobs and their pilots."""
        pilots = [pilot_for(self.campaign, planned) for planned in self.campaign.jobs]
        return {planned.name: planned for planned in (*pilots, *self.campaign.jobs)}

    def costs(self) -> Costs:
        return Costs(self.campaign, self.ledger, self.by_name)

    def jobs(self, *states: JobState) -> list[PlannedJob]:
        return [planned for planned in self.campaign.jobs if self.state(planned) in states]

    def state(self, planned: PlannedJob) -> JobState:
        state = self._own_state(planned)
        return "scheduled" if state == "ready" and time.time() < self._due_at(planned.group) else state

    def _own_state(self, planned: PlannedJob) -> JobState:
        if self.folder.collected(planned):
            return "collected"
        if any(job.state not in FAILED_STATES for job in self.ledger.jobs(planned.name)):
            return "submitted"
        if any(map(self.may_hide_a_job, self.ledger.of(planned.name))):
            return "unconfirmed"
        return "failed" if self._is_given_up(planned) else "ready"

    def _is_given_up(self, planned: PlannedJob) -> bool:
        attempts = [sent for sent in self.ledger.of(planned.name) if not sent.excused]
        failed = [sent for sent in attempts if all(job.state in FAILED_STATES for job in sent.jobs)]
        return len(failed) >= self.settings.max_attempts

    def may_hide_a_job(self, submission: Submission) -> bool:
        """Whether a job of this submission could still be missing from the listings seen so far."""
        if submission.refused:
            return False
        lag = self.settings.limits.listing_lag_seconds
        return submission.ended_at is None or self.ledger.listed_at < submission.ended_at + lag

    def _due_at(self, group: int) -> float:
        """Spacing counts from the end of the group before, since the device's queue would bunch them."""
        spacing = 60 * self.settings.group_spacing_minutes
        if not spacing or group == 0 or self.settings.simulated:
            return 0.0
        before = [planned for planned in self.campaign.jobs if planned.group == group - 1]
        if any(self._own_state(planned) not in ("collected", "failed") for planned in before):
            return math.inf
        ends = [job.finished_at or job.seen_at for planned in before for job in self.ledger.jobs(planned.name)]
        return max(ends, default=0.0) + spacing

    @property
    def charged_seconds(self) -> float:
        return sum(job.charged_seconds or 0.0 for job in self.ledger.jobs())

    @property
    def reserved_seconds(self) -> float:
        """The most that can still be charged for what was sent: each unsettled job's time limit."""
        return sum(sent.cap_seconds * self.unsettled_jobs(sent) for sent in self.ledger.submissions)

    def unsettled_jobs(self, sent: Submission) -> int:
        if not sent.jobs:
            return int(self.may_hide_a_job(sent))
        return sum(job.charged_seconds is None for job in sent.jobs)

    def offer(self, planned: PlannedJob) -> Offer:
        costs = self.costs()
        measuring = not costs.measured and (self.settings.pilot or costs.last_overrun >= 0)
        has_overrun = costs.limit_reached(planned) > 0
        job = pilot_for(self.campaign, planned) if measuring and (needs_pilot(planned) or has_overrun) else planned
        least = costs.least_limit(job)
        longest = self.settings.limits.seconds_per_job
        wanted = min(costs.wanted_limit(job, alone=measuring or has_overrun), longest)
        reserved = self.reserved_seconds
        left = math.floor((self.settings.budget_seconds or 0) - self.charged_seconds - reserved)
        if self.folder.cancelled:
            return Offer(job, least, "cancelled")
        if measuring and any(map(self._may_tell_the_pace, self.ledger.submissions)):
            return Offer(job, least, "measuring")
        if self._is_given_up(job):
            return Offer(job, least, "attempts")
        if least > longest:
            return Offer(job, least, "length")
        # A tight limit risks paying for a job that is cut off, so first see what the others leave over.
        if left < (wanted if reserved else least):
            return Offer(job, least, "budget")
        return Offer(job, min(wanted, left))

    def _may_tell_the_pace(self, sent: Submission) -> bool:
        has_failed = bool(sent.jobs) and all(job.state in FAILED_STATES for job in sent.jobs)
        return self.unsettled_jobs(sent) > 0 and not has_failed

    @property
    def duplicates(self) -> int:
        """Jobs beyond the first of a submission, and good jobs beyond the first of a planned job."""
        repeated = sum(max(0, len(sent.jobs) - 1) for sent in self.ledger.submissions)
        for planned in self.campaign.jobs:
            good = [any(job.state == "DONE" for job in sent.jobs) for sent in self.ledger.of(planned.name)]
            repeated += max(0, sum(good) - 1)
        return repeated

    @property
    def in_flight(self) -> bool:
        """Whether the service may still run something of this campaign, or has a result for us."""
        hidden = any(map(self.may_hide_a_job, self.ledger.submissions))
        return hidden or any(job.live for job in self.ledger.jobs()) or bool(self.jobs("submitted"))
