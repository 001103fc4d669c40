"""The commands' turns at a real device's queue, and what each tells the user when work is left."""

import logging
import time

from mpiscar.errors import InputError, MpiscarError, Stopped
from mpiscar.hardware.campaign import Campaign, Parcel
from mpiscar.hardware.ledger import Folder
from mpiscar.hardware.progress import Progress
from mpiscar.hardware.queue import Queue
from mpiscar.hardware.service import Service, ServiceError
from mpiscar.hardware.settings import Hardware
from mpiscar.parallel.stopping import check_stop

log = logging.getLogger(__name__)

PATIENCE = 20  # turns in a row that may fail while waiting; the pause between them grows
ACCOUNTING_SECONDS = 3600
GO_ON = "Nothing is lost: run `mpiscar hardware submit` again later, or `mpiscar hardware collect --wait`."


def check_spending(settings: Hardware) -> None:
    if missing := [key for key in ("instance", "budget_seconds") if getattr(settings, key) is None]:
        raise InputError(
            f"{settings.backend} is a real device, so [hardware] must set {' and '.join(missing)}. "
            "`mpiscar hardware plan` estimates the QPU seconds. To simulate, choose a fake such as fake_fez."
        )


class Driver:
    def __init__(self, folder: Folder, campaign: Campaign, settings: Hardware, service: Service) -> None:
        self.folder, self.campaign, self.settings, self.service = folder, campaign, settings, service

    def turn(self, *, send: bool, wait_for_lock: bool = True) -> Progress:
        with self.folder.locked(wait=wait_for_lock):
            progress = Progress(self.folder, self.campaign, self.settings, self.folder.ledger())
            queue = Queue(progress, self.service)
            queue.reconcile()
            if send:
                queue.send()
        return progress

    def submit(self) -> None:
        """Send everything that is due, or say what holds it back."""
        try:
            progress = self.turn(send=True)
        except ServiceError as error:
            raise Stopped(f"{error}. {GO_ON}") from None
        self._explain_leftovers(progress)
        if scheduled := progress.parcels("scheduled"):
            log.info("%d jobs of later groups are not due yet; a later `submit` sends them", len(scheduled))

    def wait(self) -> None:
        """Take turns until nothing more can happen, which includes seeing any duplicate in a late listing."""
        failures = 0
        while True:
            try:
                progress, failures = self.turn(send=True), 0
            except ServiceError as error:
                if (failures := failures + 1) == PATIENCE:
                    raise Stopped(f"{error}. That is {PATIENCE} failures in a row. {GO_ON}") from None
                log.warning("%s. Trying again.", error)
            else:
                if not self._can_go_on(progress):
                    return self._explain_leftovers(progress)
            time.sleep(self.settings.poll_seconds * (1 + failures))
            check_stop()

    def cancel(self) -> None:
        """The folder is already marked, so a turn cancels every job that it finds."""
        while any(map((progress := self.turn(send=False)).may_hide_a_job, progress.ledger.submissions)):
            log.info("Waiting for the service's listing, which may still show a job")
            time.sleep(self.settings.poll_seconds)

    def _can_go_on(self, progress: Progress) -> bool:
        if progress.in_flight:
            return True
        upcoming = progress.parcels("ready", "scheduled")
        if self.folder.cancelled or not upcoming:
            return False
        # Accounting that is still to come may free enough of the budget.
        ends = [job.finished_at or 0.0 for job in progress.ledger.jobs() if job.charged_seconds is None]
        return time.time() < max(ends, default=0.0) + ACCOUNTING_SECONDS or progress.affordable_seconds(upcoming[0]) > 0

    def _explain_leftovers(self, progress: Progress) -> None:
        upcoming = progress.parcels("ready", "scheduled")
        if self.folder.cancelled and len(progress.parcels("collected")) < len(self.campaign.parcels):
            raise Stopped("The campaign is cancelled. `mpiscar hardware submit --resume` takes it up again.")
        if upcoming and not progress.affordable_seconds(upcoming[0]):
            reserved, needed = progress.reserved_seconds, sum(parcel.seconds for parcel in upcoming)
            remedy = "Raise [hardware] budget_seconds and submit again."
            if reserved:
                remedy = f"Sent jobs hold {reserved:g} s. Raise it, or let `collect --wait` use what they leave over."
            raise Stopped(
                f"The budget of {self.settings.budget_seconds:g} QPU s holds back {len(upcoming)} jobs that "
                f"need about {needed:.0f} s; {progress.charged_seconds:g} s are spent. {remedy}"
            )
        if failed := progress.parcels("failed"):
            last = progress.ledger.of(failed[0])[-1]
            cause = (last.jobs[-1].reason or last.jobs[-1].state) if last.jobs else last.error or "no job appeared"
            raise MpiscarError(
                f"Gave up on {_names(failed)} after {self.settings.max_attempts} attempts ({cause}). "
                "The other results are saved. Raise [hardware] max_attempts to try again."
            )
        if unsure := progress.parcels("unconfirmed", "ready"):
            raise Stopped(
                f"{_names(unsure)} will be sent again once the service's listing has had "
                f"{self.settings.limits.listing_lag_seconds:g} s to show a job for it. {GO_ON}"
            )


def _names(parcels: list[Parcel]) -> str:
    return ", ".join(parcel.name for parcel in parcels)
