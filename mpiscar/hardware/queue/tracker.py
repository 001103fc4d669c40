"""Bringing the ledger up to date with the service.

The service offers no way to submit exactly once: a request that failed may have made a job. So a submission's tag is
on disk before it is sent, every turn begins with a listing by tag, and nothing is sent again until a listing late
enough to be trusted shows no good job for it. One job's counts are kept for each planned job; every job's cost is kept.
"""

import logging
import time

from mpiscar.hardware.campaign import PlannedJob
from mpiscar.hardware.folder import Counts
from mpiscar.hardware.queue.ledger import BATCH_CLOSED, FAILED_STATES, ServiceJob, Submission
from mpiscar.hardware.queue.service import JobReport, Service, ServiceError, says_batch_closed
from mpiscar.hardware.queue.status import CampaignStatus

log = logging.getLogger(__name__)

_MOST_UNANSWERED = 2  # requests in one turn; after that the service is out of reach


class Tracker:
    """The caller holds the folder's lock."""

    def __init__(self, status: CampaignStatus, service: Service) -> None:
        self.status = status
        self.service = service
        self.folder = status.folder
        self.ledger = status.ledger
        self.tag = f"mpiscar-{status.campaign.id}"

    def save(self) -> None:
        self.ledger.save(self.folder.ledger_file, indent=1)

    def follow_all(self, failures: list[ServiceError]) -> None:
        """Adds to `failures`, since one must not keep other jobs' counts from the disk, nor leave them uncancelled."""
        for name in dict.fromkeys(sent.planned for sent in self.ledger.submissions):
            if sum(failure.http_status is None for failure in failures) >= _MOST_UNANSWERED:
                return
            try:
                self.follow(self.status.by_name[name])
            except ServiceError as error:
                failures.append(error)

    def list_jobs(self) -> None:
        """Adopt every job of this campaign that the ledger lacks."""
        now = time.time()
        for sent in self.ledger.submissions:
            sent.ended_at = sent.ended_at or now  # its process died, at some time before now
        known = {job.id for job in self.ledger.jobs()}
        for job_id, tags in self.service.tagged(self.tag).items():
            for tag in tags:
                name = tag.removeprefix(f"{self.tag}-").partition("-")[0]
                if job_id not in known and tag.startswith(self.tag) and name in self.status.by_name:
                    sent = self._submission_tagged(tag, name, now)
                    sent.jobs.append(ServiceJob(id=job_id, seen_at=now))
                    sent.excused = False
                    log.info("Found job %s of %s by its tag", job_id, name)
        self.ledger.listed_at = now
        self.save()

    def _submission_tagged(self, tag: str, name: str, now: float) -> Submission:
        for sent in self.ledger.submissions:
            if sent.tag == tag:
                return sent
        # The ledger was lost, or restored from an older copy.
        cap = self.status.costs().wanted_limit(self.status.by_name[name], alone=False)
        self.ledger.submissions.append(Submission(tag=tag, parcel=name, cap_seconds=cap, started_at=now, ended_at=now))
        return self.ledger.submissions[-1]

    def follow(self, planned: PlannedJob) -> None:
        """Learn how its jobs are doing, save the counts if they have arrived, and cancel what is not needed."""
        jobs = self.ledger.jobs(planned.name)
        for job in jobs:
            if job.live or job.charged_seconds is None or self._awaits_collection(planned, job):
                self._refresh(planned, job)
        for job in jobs:
            if self._awaits_collection(planned, job):
                self._collect(planned, job)
        live = sorted((job for job in jobs if job.live), key=lambda job: job.state != "RUNNING")
        for rank, job in enumerate(live):
            if self.folder.cancelled:
                self._withdraw(planned, job)
            elif rank > 0 or self.folder.collected(planned):
                log.warning("Cancelling job %s, a duplicate of %s. Its cost is counted.", job.id, planned.name)
                self._withdraw(planned, job)
            elif self.status.costs().is_doomed(self.ledger.submission_of(job)):
                log.warning("Cancelling job %s of %s, since it too would reach its time limit", job.id, planned.name)
                self._withdraw(planned, job)

    def _withdraw(self, planned: PlannedJob, job: ServiceJob) -> None:
        self.ledger.submission_of(job).excused = True
        self.save()
        self.service.cancel(job.id)
        self._refresh(planned, job)

    def _awaits_collection(self, planned: PlannedJob, job: ServiceJob) -> bool:
        """A pilot's counts are not wanted. A result that was missing may yet appear."""
        is_pilot = planned.shots is not None
        return job.state in ("DONE", "NO_RESULT") and not is_pilot and not self.folder.collected(planned)

    def _refresh(self, planned: PlannedJob, job: ServiceJob) -> None:
        sent = self.ledger.submission_of(job)
        report = self.service.report(job.id)
        if report is None:
            if self._recent(job.seen_at):
                return
            worst = sent.cap_seconds if job.charged_seconds is None else job.charged_seconds
            report = JobReport("LOST", "the service no longer knows it", charged_seconds=worst)
        before = job.model_copy()
        job.charged_seconds = report.charged_seconds
        if job.state not in FAILED_STATES:
            job.state = report.state
            job.reason = report.reason
            job.reason_code = report.reason_code
            if job.state in ("ERROR", "LOST"):
                log.warning("Job %s of %s failed: %s", job.id, planned.name, job.reason)
            if sent.batch and (job.reason_code == BATCH_CLOSED or says_batch_closed(job.reason)):
                sent.batch_closed = sent.excused = True
        if not job.live:
            job.finished_at = job.finished_at or report.finished_at or time.time()
        if job != before:
            self.save()

    def _collect(self, planned: PlannedJob, job: ServiceJob) -> None:
        found = self.service.counts(job.id)
        if found is None:
            if job.state == "DONE" and not self._recent(job.finished_at or job.seen_at):
                self._fail(planned, job, "NO_RESULT", "it ended well, but the service has no result for it")
            return
        counts = Counts(job=job.id, counts=found)
        if counts.are_complete(planned, self.status.campaign.settings.shots):
            counts.save(self.folder.counts_file(planned))
            job.state = "DONE"
            self.save()
            log.info("Collected %s from job %s", planned.name, job.id)
            return
        kept = self.folder.rejected_file(planned, self.ledger.jobs(planned.name).index(job) + 1)
        counts.save(kept)
        self._fail(planned, job, "ERROR", f"it returned other circuits or shots than were sent; see {kept}")

    def _fail(self, planned: PlannedJob, job: ServiceJob, state: str, reason: str) -> None:
        job.state = state
        job.reason = reason
        self.save()
        log.warning("Job %s of %s failed: %s", job.id, planned.name, reason)

    def _recent(self, moment: float) -> bool:
        return time.time() < moment + self.status.settings.limits.listing_lag_seconds
