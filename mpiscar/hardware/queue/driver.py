"""The commands' turns at a real device's queue, and what each tells the user when work is left."""

import logging
import math
import time
from dataclasses import dataclass
from http import HTTPStatus

from mpiscar.errors import InputError, MpiscarError, Stopped
from mpiscar.hardware.campaign import Campaign, PlannedJob
from mpiscar.hardware.folder import CampaignFolder
from mpiscar.hardware.queue.sender import AllowanceUsedUp, Sender
from mpiscar.hardware.queue.service import NotConnected, Service, ServiceError
from mpiscar.hardware.queue.status import CampaignStatus, Offer
from mpiscar.hardware.queue.tracker import Tracker
from mpiscar.hardware.settings import HardwareTable
from mpiscar.parallel.stopping import check_stop
from mpiscar.text import counted

log = logging.getLogger(__name__)

_PATIENCE = 20  # turns that may fail with nothing gained in between; the pause between them grows
_ACCOUNTING_SECONDS = 3600  # how long to wait for the service to say what a finished job has cost
_GO_ON = "Nothing is lost: run `mpiscar hardware submit` again later, or `mpiscar hardware collect --wait`."


def check_spending(settings: HardwareTable) -> None:
    missing = [key for key in ("instance", "budget_seconds") if getattr(settings, key) is None]
    if missing:
        raise InputError(
            f"{settings.backend} is a real device, so [hardware] must set {' and '.join(missing)}. "
            "`mpiscar hardware plan` estimates the QPU seconds. To simulate, choose a fake such as fake_fez."
        )


def explained(error: ServiceError, remedy: str = _GO_ON) -> MpiscarError:
    """With exit status 1 if the service refuses the account, and otherwise 75."""
    if isinstance(error, NotConnected):
        return error
    if error.http_status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return Stopped(f"{error}. Check the account's rights on the instance. {remedy}")
    return Stopped(f"{error}. {remedy}")


@dataclass(frozen=True)
class Turn:
    """How a turn left the campaign. `refusal` is why nothing more could be sent, though the service answered."""

    status: CampaignStatus
    refusal: MpiscarError | None = None


@dataclass(frozen=True)
class Driver:
    folder: CampaignFolder
    campaign: Campaign
    settings: HardwareTable
    service: Service

    def turn(self, *, send: bool, wait_for_lock: bool = True) -> Turn:
        """Does all that it can, and then raises the first ServiceError that it met."""
        self.service.connect()
        with self.folder.locked(wait=wait_for_lock):
            tracker = Tracker(self._status(), self.service)
            failures: list[ServiceError] = []
            try:
                tracker.list_jobs()
            except ServiceError as error:
                failures.append(error)
                send = False  # a job that we do not know of may exist
            tracker.follow_all(failures)
            refusal = self._send(tracker) if send and all(failure.http_status for failure in failures) else None
        if failures:
            raise failures[0]
        return Turn(tracker.status, refusal)

    def _status(self) -> CampaignStatus:
        return CampaignStatus(self.folder, self.campaign, self.settings, self.folder.ledger())

    def _send(self, tracker: Tracker) -> MpiscarError | None:
        try:
            Sender(tracker).send()
        except (AllowanceUsedUp, InputError) as refusal:
            return refusal
        except ServiceError as error:
            if error.may_pass:
                raise
            return explained(error, "The service refuses this request, so mend its cause before you submit again.")
        return None

    def submit(self) -> None:
        """Send everything that is due, or say what holds it back."""
        try:
            turn = self.turn(send=True)
        except ServiceError as error:
            raise explained(error) from None
        _explain_leftovers(turn)
        waiting = turn.status.jobs("ready", "scheduled")
        if waiting:
            cause = "the first job's cost" if turn.status.jobs("ready") else "their groups' time"
            log.info("%s wait for %s; a later `submit` sends them", counted(len(waiting), "job"), cause)

    def wait(self) -> None:
        """Take turns until nothing more can happen, which includes seeing any duplicate in a late listing."""
        failures = 0
        gained = self._gains()
        while True:
            try:
                turn = self.turn(send=True)
            except ServiceError as error:
                failures += 1
                if failures == _PATIENCE or isinstance(error, NotConnected):
                    raise explained(error, f"That is {_PATIENCE} failures with nothing gained. {_GO_ON}") from None
                log.warning("%s. Trying again.", error)
            else:
                if not _can_go_on(turn):
                    return _explain_leftovers(turn, waited=True)
                if any(job.live for job in turn.status.ledger.jobs()):  # a queue may take days
                    failures = 0
            if self._gains() != gained:
                gained = self._gains()
                failures = 0
            time.sleep(self.settings.poll_seconds * (1 + failures))
            check_stop()

    def _gains(self) -> tuple[int, int]:
        return len(self.folder.ledger().jobs()), sum(map(self.folder.collected, self.campaign.jobs))

    def cancel(self) -> None:
        """The folder is already marked, so a turn cancels every job that it finds."""
        while True:
            status = self.turn(send=False).status
            if not any(map(status.may_hide_a_job, status.ledger.submissions)):
                return
            log.info("Waiting for the service's listing, which may still show a job")
            time.sleep(self.settings.poll_seconds)


def _can_go_on(turn: Turn) -> bool:
    status = turn.status
    if status.in_flight:
        return True
    upcoming = status.jobs("ready", "scheduled")
    if status.folder.cancelled or not upcoming:
        return False
    # Accounting that is still to come may free enough of the budget, or tell the device's pace.
    ends = [job.finished_at or 0.0 for job in status.ledger.jobs() if job.charged_seconds is None]
    if time.time() < max(ends, default=-math.inf) + _ACCOUNTING_SECONDS:
        return True
    return turn.refusal is None and status.offer(upcoming[0]).obstacle is None


def _explain_leftovers(turn: Turn, *, waited: bool = False) -> None:
    status = turn.status
    if len(status.jobs("collected")) == len(status.campaign.jobs):
        return
    if status.folder.cancelled:
        raise Stopped("The campaign is cancelled. `mpiscar hardware submit --resume` takes it up again.")
    if turn.refusal:
        raise turn.refusal
    upcoming = status.jobs("ready", "scheduled")
    if upcoming:
        _explain_obstacle(status, status.offer(upcoming[0]), waited=waited)
    if status.jobs("failed"):
        raise _given_up(status, status.jobs("failed"))
    if status.jobs("unconfirmed"):
        raise Stopped(
            f"{_names(status.jobs('unconfirmed'))} will be sent again once the service's listing has had "
            f"{status.settings.limits.listing_lag_seconds:g} s to show a job for it. {_GO_ON}"
        )


def _explain_obstacle(status: CampaignStatus, offer: Offer, *, waited: bool) -> None:
    if offer.obstacle == "budget":
        raise _budget_used_up(status, offer)
    if offer.obstacle == "attempts":
        raise _given_up(status, [offer.job])
    if offer.obstacle == "length":
        raise MpiscarError(
            f"At this device's pace {offer.job.name} needs a time limit of {offer.seconds:,} s, but the service allows "
            f"{status.settings.limits.seconds_per_job:,}. Lower [hardware.limits] executions_per_job, with a new --out."
        )
    if offer.obstacle == "measuring" and waited:
        raise Stopped(f"The service has not yet said what the first jobs cost, and the rest wait for that. {_GO_ON}")


def _budget_used_up(status: CampaignStatus, offer: Offer) -> Stopped:
    costs = status.costs()
    upcoming = status.jobs("ready", "scheduled")
    needed = sum(map(costs.estimate, upcoming))
    limits = sum(costs.least_limit(planned) for planned in upcoming if planned != offer.job)
    enough = math.ceil(status.charged_seconds + status.reserved_seconds + offer.seconds + limits)
    remedy = f"Raise [hardware] budget_seconds to about {enough:,}, and submit again."
    if status.reserved_seconds:
        remedy = f"Sent jobs hold {status.reserved_seconds:g} s. Raise it, or let `collect --wait` use what they leave."
    return Stopped(
        f"The budget of {status.settings.budget_seconds:g} QPU s holds back {counted(len(upcoming), 'job')} of "
        f"about {needed:.0f} s; {status.charged_seconds:g} s are spent. {remedy}"
    )


def _given_up(status: CampaignStatus, failed: list[PlannedJob]) -> MpiscarError:
    last = status.ledger.of(failed[0].name)[-1]
    cause = (last.jobs[-1].reason or last.jobs[-1].state) if last.jobs else last.error or "no job appeared"
    return MpiscarError(
        f"Gave up on {_names(failed)} after {counted(status.settings.max_attempts, 'attempt')} ({cause}). "
        "The other results are saved. Raise [hardware] max_attempts to try again."
    )


def _names(jobs: list[PlannedJob]) -> str:
    return ", ".join(planned.name for planned in jobs)
