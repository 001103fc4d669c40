"""Sending the jobs that are ready, as far as the budget and the instance's allowance go."""

import itertools
import logging
import time
from contextlib import ExitStack, suppress
from http import HTTPStatus

from qiskit.transpiler import Target
from qiskit_ibm_runtime import Batch

from mpiscar.errors import Stopped
from mpiscar.hardware.campaign import PlannedJob, Pub
from mpiscar.hardware.circuits.device import check_instructions
from mpiscar.hardware.queue.ledger import ServiceJob, Submission
from mpiscar.hardware.queue.service import ServiceError, says_batch_closed
from mpiscar.hardware.queue.status import Offer
from mpiscar.hardware.queue.tracker import Tracker
from mpiscar.parallel.stopping import check_stop

log = logging.getLogger(__name__)

_MINUTE = 60.0
_INVALID_JOB = (HTTPStatus.BAD_REQUEST, HTTPStatus.REQUEST_ENTITY_TOO_LARGE, HTTPStatus.UNPROCESSABLE_ENTITY)


class AllowanceUsedUp(Stopped):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause}. Nothing is lost: raise the instance's limit or wait for its next period, and submit again."
        )


class Sender:
    """The caller holds the folder's lock, and has just listed the jobs."""

    def __init__(self, tracker: Tracker) -> None:
        self.tracker = tracker
        self.status = tracker.status
        self.service = tracker.service
        self.ledger = tracker.ledger

    def send(self) -> None:
        for _, group in itertools.groupby(self.status.jobs("ready"), key=lambda planned: planned.group):
            ready = list(group)
            if self.status.offer(ready[0]).obstacle:
                return
            target, self.ledger.repetition_delay = self.service.calibration()
            self.tracker.save()
            if not self._send_group(ready, target):
                return

    def _send_group(self, ready: list[PlannedJob], target: Target) -> bool:
        """In one batch, which keeps its jobs close in time. Returns whether all of them went."""
        batch = None
        with ExitStack() as stack:
            for planned in ready:
                while self.status.state(planned) == "ready":  # twice, if its pilot ends at once
                    self._keep_to_the_rate()
                    check_stop()
                    offer = self.status.offer(planned)
                    if offer.obstacle:
                        return False
                    self._check_allowance(offer)
                    pubs = self._pubs(offer.job, target)
                    in_batch = offer.job == planned and not any(s.batch_closed for s in self.ledger.of(planned.name))
                    if in_batch and batch is None:
                        batch = self.service.open_batch()
                        stack.callback(self._close, batch)
                    self._submit(offer, pubs, batch if in_batch else None)
        return True

    def _close(self, batch: Batch) -> None:
        with suppress(ServiceError):  # an open batch costs nothing, and closes when idle
            self.service.close_batch(batch)

    def _pubs(self, planned: PlannedJob, target: Target) -> list[Pub]:
        pubs = [self.status.campaign.pub(planned, key) for key in planned.circuits]
        for circuit, _ in pubs:
            check_instructions(circuit, target)
        return pubs

    def _keep_to_the_rate(self) -> None:
        rate = self.status.settings.limits.jobs_per_minute
        ends = sorted(sent.ended_at or 0.0 for sent in self.ledger.submissions)
        wait = min(_MINUTE, ends[-rate] + _MINUTE - time.time()) if len(ends) >= rate else 0
        if wait > 0:
            log.info("Waiting %.0f s: the service takes %d jobs a minute", wait, rate)
            time.sleep(wait)

    def _check_allowance(self, offer: Offer) -> None:
        """The service ends a job that passes the allowance, and what it had used is lost."""
        allowance = self.service.allowance()
        if allowance is None:
            return
        costs = self.status.costs()
        promised = sum(
            costs.estimate(self.status.by_name[sent.planned]) * self.status.unsettled_jobs(sent)
            for sent in self.ledger.submissions
        )
        needed = costs.estimate(offer.job)
        if allowance - promised < needed:
            raise AllowanceUsedUp(
                f"The instance's allowance has {allowance:.0f} QPU s left. Jobs already sent need about "
                f"{promised:.0f} s of it, and {offer.job.name} needs {needed:.0f} s"
            )

    def _submit(self, offer: Offer, pubs: list[Pub], batch: Batch | None) -> None:
        planned = offer.job
        sent = Submission(
            tag=self._new_tag(planned),
            parcel=planned.name,
            cap_seconds=offer.seconds,
            started_at=time.time(),
            batch=batch.session_id if batch else None,
            excused=True,  # until it has made a job, or has been found invalid
        )
        self.ledger.submissions.append(sent)
        self.tracker.save()
        options = self.status.campaign.sampler_options(planned)
        options |= {"max_execution_time": offer.seconds, "environment": {"job_tags": [self.tracker.tag, sent.tag]}}
        try:
            job_id = self.service.submit(batch, pubs, options)
        except ServiceError as error:
            self._after_failure(sent, error)
        else:
            sent.jobs.append(ServiceJob(id=job_id, seen_at=time.time()))
            sent.excused = False
            sent.ended_at = time.time()
            self.tracker.save()
            log.info("Submitted %s as job %s", planned.name, job_id)
            self.tracker.list_jobs()
        if len(self.ledger.jobs(planned.name)) > 1 or not self.status.costs().measured:
            self.tracker.follow(planned)

    def _new_tag(self, planned: PlannedJob) -> str:
        used = {sent.tag for sent in self.ledger.submissions}
        tags = (f"{self.tracker.tag}-{planned.name}-{number}" for number in itertools.count(1))
        return next(tag for tag in tags if tag not in used)

    def _after_failure(self, sent: Submission, error: ServiceError) -> None:
        """Returns if sending can go on: the job was made after all, or only its batch has closed."""
        sent.error = str(error)
        sent.ended_at = time.time()
        sent.refused = error.is_refusal
        sent.batch_closed = sent.batch is not None and says_batch_closed(sent.error)
        sent.excused = sent.batch_closed or error.http_status not in _INVALID_JOB
        self.tracker.save()
        if error.http_status == HTTPStatus.CONFLICT:
            raise AllowanceUsedUp("The service refused a job, since the instance's allowance is used up") from None
        if not sent.refused:
            with suppress(ServiceError):
                self.tracker.list_jobs()
        if not sent.jobs and not (sent.refused and sent.batch_closed):
            raise error
