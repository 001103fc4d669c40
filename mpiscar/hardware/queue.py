"""The queue for a real device.

The service offers no way to submit exactly once: the client repeats a request that failed, and a request
that failed may have made a job. So a submission's tag is on disk before it is sent, every turn begins and
ends with a listing by tag, and nothing is sent again until a listing late enough to be trusted shows no
good job for it. One job's counts are kept for each parcel; every job's cost is kept.
"""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http import HTTPStatus

from qiskit_ibm_runtime import Batch

from mpiscar.hardware.campaign import Parcel
from mpiscar.hardware.device import check_instructions
from mpiscar.hardware.ledger import FAILED_STATES, Counts, Job, Submission
from mpiscar.hardware.progress import Progress
from mpiscar.hardware.service import JobReport, Service, ServiceError
from mpiscar.parallel.stopping import check_stop

log = logging.getLogger(__name__)


class Queue:
    """One turn at the ledger. The caller holds the folder's lock."""

    def __init__(self, progress: Progress, service: Service) -> None:
        self.progress, self.service = progress, service
        self.folder, self.campaign = progress.folder, progress.campaign
        self.settings, self.ledger = progress.settings, progress.ledger
        self.tag = f"mpiscar-{self.campaign.id}"

    def reconcile(self) -> None:
        """Learn of every job, save the counts that have arrived, and cancel what is not needed."""
        troubles = []
        # One failing request must not keep other jobs' counts from the disk, nor leave them uncancelled.
        for step in [partial(self._list), *(partial(self._follow, parcel) for parcel in self.campaign.parcels)]:
            try:
                step()
            except ServiceError as error:
                troubles.append(error)
                if error.http_status is None and len(troubles) > 2:  # the service is out of reach
                    break
        if troubles:
            raise troubles[0]

    def send(self) -> None:
        """Submit what is ready, a batch for each group, as far as the budget goes."""
        for _, group in itertools.groupby(self.progress.parcels("ready"), key=lambda parcel: parcel.group):
            parcels = list(group)
            if not self.progress.affordable_seconds(parcels[0]):
                return
            target = self.service.target()
            self._keep_to_the_rate()
            with self._batch() as batch:
                for parcel in parcels:
                    if self.progress.stage(parcel) != "ready":  # a late listing has shown its job
                        continue
                    self._keep_to_the_rate()
                    check_stop()
                    if not (cap := self.progress.affordable_seconds(parcel)):
                        return
                    pubs = [self.campaign.pub(parcel, point) for point in parcel.points]
                    for circuit, _ in pubs:
                        check_instructions(circuit, target)
                    self._submit(parcel, pubs, batch, cap)

    def _save(self) -> None:
        self.ledger.save(self.folder.ledger_file, indent=1)

    @contextmanager
    def _batch(self) -> Iterator[Batch]:
        batch = self.service.open_batch()
        try:
            yield batch
        finally:
            with suppress(ServiceError):  # an open batch costs nothing, and closes when idle
                self.service.close_batch(batch)

    def _keep_to_the_rate(self) -> None:
        rate = self.settings.limits.jobs_per_minute
        ends = sorted(s.ended_at or 0.0 for s in self.ledger.submissions for _ in range(max(1, len(s.jobs))))
        if len(ends) >= rate and (wait := min(60.0, ends[-rate] + 60 - time.time())) > 0:
            log.info("Waiting %.0f s: the service takes %d jobs a minute", wait, rate)
            time.sleep(wait)

    def _submit(self, parcel: Parcel, pubs: list, batch: Batch, cap: int) -> None:
        tags = {sent.tag for sent in self.ledger.submissions}
        tag = next(tag for n in itertools.count(1) if (tag := f"{self.tag}-{parcel.name}-{n}") not in tags)
        sent = Submission(tag=tag, parcel=parcel.name, cap_seconds=cap, started_at=time.time(), batch=batch.session_id)
        self.ledger.submissions.append(sent)
        self._save()
        options = self.campaign.sampler_options(parcel)
        options |= {"max_execution_time": cap, "environment": {"job_tags": [self.tag, tag]}}
        try:
            sent.jobs.append(Job(id=self.service.submit(batch, pubs, options), seen_at=time.time()))
        except ServiceError as error:
            sent.error, sent.excused = str(error), error.http_status == HTTPStatus.TOO_MANY_REQUESTS
            raise
        finally:
            sent.ended_at = time.time()
            self._save()
        log.info("Submitted %s as job %s", parcel.name, sent.jobs[0].id)
        self._list()
        if len(self.ledger.jobs(parcel)) > 1:
            self._follow(parcel)

    def _list(self) -> None:
        now = time.time()
        for sent in self.ledger.submissions:
            sent.ended_at = sent.ended_at or now  # its process died, at some time before now
        submissions = {sent.tag: sent for sent in self.ledger.submissions}
        parcels = {parcel.name: parcel for parcel in self.campaign.parcels}
        known = {job.id for job in self.ledger.jobs()}
        for job_id, tags in self.service.tagged(self.tag).items():
            for tag in tags:
                name = tag.removeprefix(f"{self.tag}-").partition("-")[0]
                if job_id in known or not tag.startswith(self.tag) or name not in parcels:
                    continue
                if tag not in submissions:  # the ledger was lost, or restored from an older copy
                    cap = self.progress.full_cap_seconds(parcels[name])
                    submissions[tag] = Submission(tag=tag, parcel=name, cap_seconds=cap, started_at=now, ended_at=now)
                    self.ledger.submissions.append(submissions[tag])
                submissions[tag].jobs.append(Job(id=job_id, seen_at=now))
                submissions[tag].excused = False
                log.info("Found job %s of %s by its tag", job_id, name)
        self.ledger.listed_at = now
        self._save()

    def _follow(self, parcel: Parcel) -> None:
        jobs = self.ledger.jobs(parcel)
        for job in jobs:
            if job.live or job.charged_seconds is None or self._awaits_collection(parcel, job):
                self._refresh(parcel, job)
        for job in jobs:
            if self._awaits_collection(parcel, job):
                self._collect(parcel, job)
        live = sorted((job for job in jobs if job.live), key=lambda job: job.state != "RUNNING")
        keep = 0 if self.folder.cancelled or self.folder.collected(parcel) else 1
        for job in live[keep:]:
            if not self.folder.cancelled:
                log.warning("Cancelling job %s, a duplicate of %s. Its cost is counted.", job.id, parcel.name)
            self._submission_of(job).excused |= self.folder.cancelled
            self.service.cancel(job.id)
            self._refresh(parcel, job)

    def _awaits_collection(self, parcel: Parcel, job: Job) -> bool:
        return job.state == "DONE" and not self.folder.collected(parcel)

    def _submission_of(self, job: Job) -> Submission:
        return next(sent for sent in self.ledger.submissions if job in sent.jobs)

    def _refresh(self, parcel: Parcel, job: Job) -> None:
        report = self.service.report(job.id)
        if report is None:
            if self._recent(job.seen_at):
                return
            worst = self._submission_of(job).cap_seconds if job.charged_seconds is None else job.charged_seconds
            report = JobReport("LOST", "the service no longer knows it", worst)
        before = job.model_copy()
        job.charged_seconds = report.charged_seconds
        if job.state not in FAILED_STATES:
            job.state, job.reason = report.state, report.reason
            if job.state in ("ERROR", "LOST"):
                log.warning("Job %s of %s failed: %s", job.id, parcel.name, job.reason)
        if not job.live:
            job.finished_at = job.finished_at or report.finished_at or time.time()
        if job != before:
            self._save()

    def _collect(self, parcel: Parcel, job: Job) -> None:
        try:
            counts = Counts(job=job.id, counts=self.service.counts(job.id))
        except ServiceError as error:
            if error.http_status != HTTPStatus.NOT_FOUND or self._recent(job.finished_at or job.seen_at):
                raise
            self._reject(parcel, job, "the service no longer has its result")
            return
        shots = {label: sum(outcomes.values()) for label, outcomes in counts.counts.items()}
        if shots == {point.label: self.campaign.settings.shots for point in parcel.points}:
            counts.save(self.folder.counts_file(parcel))
            log.info("Collected %s from job %s", parcel.name, job.id)
            return
        kept = self.folder.path / "rejected" / f"{parcel.name}-{self.ledger.jobs(parcel).index(job) + 1}.json"
        counts.save(kept)
        self._reject(parcel, job, f"it returned other circuits or shots than were sent; see {kept}")

    def _reject(self, parcel: Parcel, job: Job, reason: str) -> None:
        job.state, job.reason = "ERROR", reason
        self._save()
        log.warning("Job %s of %s failed: %s", job.id, parcel.name, reason)

    def _recent(self, moment: float) -> bool:
        return time.time() < moment + self.settings.limits.listing_lag_seconds
