"""What a job will cost, from the device's own timing and from what the campaign's jobs have been charged.

A job that reaches its time limit is charged and gives nothing. So until the device's pace has been measured, and
again after any job has run too long, only one small job is sent, with a limit that it can hardly reach.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from mpiscar.hardware.campaign import Campaign, PlannedJob
from mpiscar.hardware.circuits.timing import JOB_SECONDS
from mpiscar.hardware.queue.ledger import Ledger, Submission

PILOT_SECONDS = 5.0  # besides the job's own 2: enough that a charge in whole seconds tells the pace

_PILOT_SUFFIX = "pilot"
_TELLING_SECONDS = 3  # a smaller excess over the job's own 2 says more about the overhead than about the shots
_MARGIN = 1.5  # a time limit over its estimate
_TIGHTEST_MARGIN = 1.1  # for the last job that the budget can pay for
_AMPLE_MARGIN = 30  # for a job that goes alone, to measure the pace or after it has run too long
_DOOMED_MARGIN = 1.4  # below _MARGIN, so that what is sent after an overrun is never taken back
_SECOND_TRY_MARGIN = 4  # a device whose pace has changed once may change it again
_GROWTH = 2  # of the limit of a job that has run too long


def needs_pilot(planned: PlannedJob) -> bool:
    """A job that is hardly larger than a pilot goes first itself."""
    return planned.seconds - JOB_SECONDS >= 2 * PILOT_SECONDS


def pilot_for(campaign: Campaign, planned: PlannedJob) -> PlannedJob:
    """The same circuits with half of the shots or fewer."""
    settings = campaign.settings
    running_seconds = planned.seconds - JOB_SECONDS
    share = min(PILOT_SECONDS / running_seconds, 0.5)
    twirls = settings.twirls if planned.suppression.twirling and planned.realisations == 1 else 1
    step = planned.realisations * twirls
    shots = step * math.ceil(share * settings.shots / step)
    seconds = JOB_SECONDS + running_seconds * shots / settings.shots
    return planned._replace(name=planned.name + _PILOT_SUFFIX, seconds=seconds, shots=shots)


@dataclass(frozen=True)
class Costs:
    """A snapshot: make a new one when the ledger has changed. `jobs` holds the pilots too, by name."""

    campaign: Campaign
    ledger: Ledger
    jobs: dict[str, PlannedJob]

    @cached_property
    def last_overrun(self) -> int:
        """The place in the ledger of the latest submission that ran too long, or -1."""
        return max((index for index, sent in enumerate(self.ledger.submissions) if sent.ran_too_long), default=-1)

    @cached_property
    def _charges(self) -> list[tuple[PlannedJob, float]]:
        """Of the jobs that ran to their end since then."""
        return [
            (self.jobs[sent.planned], job.charged_seconds)
            for sent in self.ledger.submissions[self.last_overrun + 1 :]
            for job in sent.jobs
            if job.state == "DONE" and job.charged_seconds is not None
        ]

    @property
    def measured(self) -> bool:
        return bool(self._charges)

    def nominal_seconds(self, planned: PlannedJob) -> float:
        """The plan's estimate, at the repetition delay that the device has now."""
        delay = self.ledger.repetition_delay or self.campaign.repetition_delay
        executions = len(planned.circuits) * self.campaign.shots_of(planned)
        return planned.seconds + executions * (delay - self.campaign.repetition_delay)

    def estimate(self, planned: PlannedJob) -> float:
        """Scaled from the dearest of the measured jobs that are nearest to it in size, and never below nominal."""
        nominal = self.nominal_seconds(planned)
        if not self.measured:
            return nominal * max(1.0, self._overrun_slowdown)
        sizes = [self.nominal_seconds(job) for job, _ in self._charges]
        size = min(sizes, key=lambda size: abs(math.log(size / nominal)))
        charged = max(charge for (_, charge), other in zip(self._charges, sizes, strict=True) if other == size)
        estimates = [nominal, nominal * charged / size]
        if charged - JOB_SECONDS >= _TELLING_SECONDS:
            estimates.append(JOB_SECONDS + (charged - JOB_SECONDS) * (nominal - JOB_SECONDS) / (size - JOB_SECONDS))
        return max(estimates)

    @property
    def _overrun_slowdown(self) -> float:
        """The device was at least this much slower than nominal in the latest job that ran too long."""
        return self._generosity(self.ledger.submissions[self.last_overrun]) if self.last_overrun >= 0 else 0.0

    def _generosity(self, sent: Submission) -> float:
        return sent.cap_seconds / self.nominal_seconds(self.jobs[sent.planned])

    def limit_reached(self, planned: PlannedJob) -> int:
        """The highest time limit at which this job was cut off, or 0."""
        return max((sent.cap_seconds for sent in self.ledger.of(planned.name) if sent.ran_too_long), default=0)

    def least_limit(self, planned: PlannedJob) -> int:
        """Below this the job is not worth sending."""
        reached = self.limit_reached(planned)
        margin: float
        if reached:
            margin = _SECOND_TRY_MARGIN if self.measured else _AMPLE_MARGIN
        else:
            margin = _TIGHTEST_MARGIN if self.measured else _MARGIN
        return math.ceil(max(margin * self.estimate(planned), _GROWTH * reached))

    def wanted_limit(self, planned: PlannedJob, *, alone: bool) -> int:
        """Only the time that a job takes is charged, so a high limit costs nothing but room in the budget."""
        margin = _AMPLE_MARGIN if alone else _MARGIN
        return max(math.ceil(margin * self.estimate(planned)), self.least_limit(planned))

    def is_doomed(self, sent: Submission) -> bool:
        """Whether its limit is little more generous than that of a job that has run too long."""
        return not self.measured and self._generosity(sent) < _DOOMED_MARGIN * self._overrun_slowdown
