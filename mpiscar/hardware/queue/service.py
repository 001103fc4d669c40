"""IBM's service, through its own client. Credentials stay with the client, and out of every message."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from datetime import datetime
from functools import cached_property
from http import HTTPStatus
from typing import Any, NamedTuple, TypeVar

from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit.transpiler import Target
from qiskit_ibm_runtime import Batch, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountManager
from qiskit_ibm_runtime.accounts.exceptions import AccountsError
from qiskit_ibm_runtime.exceptions import IBMInputValueError
from qiskit_ibm_runtime.executor_sampler import Sampler
from urllib3 import Retry

from mpiscar.errors import InputError, MpiscarError
from mpiscar.hardware.campaign import Pub
from mpiscar.hardware.circuits.amplify import REGISTER
from mpiscar.hardware.circuits.timing import repetition_delay
from mpiscar.hardware.queue.ledger import BATCH_CLOSED, RAN_TOO_LONG
from mpiscar.hardware.settings import HardwareTable

T = TypeVar("T")

_PAGE = 100
_LONGEST_MESSAGE = 500
_STATES = {"Queued": "QUEUED", "Running": "RUNNING", "Completed": "DONE", "Failed": "ERROR", "Cancelled": "CANCELLED"}
_OVERRUN_STATUS = "Cancelled - Ran too long"

# The client would also repeat a POST, and each repeat may make one more paid job. This repeats only reads.
RETRIES = Retry(total=2, backoff_factor=0.5, status_forcelist=(500, 502, 503, 504), raise_on_status=False)


class ServiceError(MpiscarError):
    """A request failed. `http_status` is None where no answer came."""

    def __init__(self, message: str, http_status: int | None = None) -> None:
        super().__init__(message)
        self.http_status = http_status

    @property
    def is_refusal(self) -> bool:
        """Whether the service certainly did nothing."""
        return HTTPStatus.BAD_REQUEST <= (self.http_status or 0) < HTTPStatus.INTERNAL_SERVER_ERROR

    @property
    def may_pass(self) -> bool:
        """Whether the same request may well succeed later, with nothing changed."""
        return not self.is_refusal or self.http_status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.REQUEST_TIMEOUT)


class NotConnected(ServiceError):
    """The service refuses the account."""


class JobReport(NamedTuple):
    state: str
    reason: str | None = None
    reason_code: int | None = None
    charged_seconds: float | None = None
    finished_at: float | None = None


class Calibration(NamedTuple):
    target: Target
    repetition_delay: float


def says_batch_closed(text: str | None) -> bool:
    return "session has been closed" in (text or "").lower() or f'"code": {BATCH_CLOSED}' in (text or "")


class Service:
    """It connects at the first request. Only sending needs the backend, so a retired one's results can be fetched."""

    def __init__(self, settings: HardwareTable) -> None:
        if settings.instance is None or settings.instance.lower() == "auto":
            raise InputError(
                f"{settings.backend} is a real device, so [hardware] instance must name the instance that "
                "pays for it. For a simulation, choose a fake such as fake_fez."
            )
        self._settings = settings
        try:
            self._token = AccountManager.get(name=settings.account).token
        except (AccountsError, ValueError) as error:
            raise InputError(
                f"No usable IBM Quantum account was found ({type(error).__name__}). Save one with "
                "QiskitRuntimeService.save_account, or set QISKIT_IBM_TOKEN."
            ) from None

    def connect(self) -> None:
        try:
            self._ask("connect", lambda: self._client)
        except ServiceError as error:
            if error.may_pass:
                raise
            raise NotConnected(f"{error}. Check the account's token", error.http_status) from None

    @cached_property
    def _client(self) -> QiskitRuntimeService:
        try:
            client = QiskitRuntimeService(name=self._settings.account, instance=self._settings.instance)
        except IBMInputValueError as error:
            raise InputError(f"Check [hardware] instance: {self._redact(error.message)}") from None
        for adapter in client._get_api_client()._session.adapters.values():
            adapter.max_retries = RETRIES
        return client

    @property
    def _api(self) -> Any:
        """The REST layer. The public one loads a backend for each job, hides reason codes, and needs `count`."""
        return self._client._get_api_client()

    @cached_property
    def _backend(self) -> Any:
        name = self._settings.backend
        try:
            return self._client.backend(name)
        except QiskitBackendNotFoundError:
            # The client also says this when a request failed, and then never asks again.
            api = self._api
            del self._client
            names = sorted(device["name"] for device in api.list_backends())
            if name in names:
                raise
        raise InputError(
            f"The instance has no backend {name}, or it has been retired. Choose from {', '.join(names)}, with a new "
            "--out if the campaign has begun. `mpiscar hardware collect` still fetches finished jobs."
        )

    def _redact(self, text: object) -> str:
        hidden = str(text).replace(self._token, "<token>") if self._token else str(text)
        return hidden[:_LONGEST_MESSAGE]

    def _ask(self, purpose: str, request: Callable[[], T]) -> T:
        """The client's reads have no time limit, and one that hung would hold the ledger's lock for ever."""
        answer: Future[T] = Future()

        def work() -> None:
            try:
                answer.set_result(request())
            except Exception as error:
                answer.set_exception(error)

        seconds = self._settings.limits.request_seconds
        thread = threading.Thread(target=work, name="ibm-request", daemon=True)
        thread.start()
        thread.join(seconds)
        if not answer.done():
            raise ServiceError(f"Could not {purpose}: no answer in {seconds:g} s")
        error = answer.exception()
        if error is None or isinstance(error, MpiscarError):
            return answer.result()
        raise ServiceError(f"Could not {purpose}: {self._redact(error)}", _http_status(error))

    def _ask_unless(self, statuses: tuple[int, ...], purpose: str, request: Callable[[], T]) -> T | None:
        """None where the answer has one of these statuses."""
        try:
            return self._ask(purpose, request)
        except ServiceError as error:
            if error.http_status not in statuses:
                raise
            return None

    def calibration(self) -> Calibration:
        def request() -> Calibration:
            self._backend.refresh()
            return Calibration(self._backend.target, repetition_delay(self._backend))

        return self._ask("read the calibration", request)

    def allowance(self) -> float | None:
        """The QPU seconds that the instance has left, or None where it has no limit in seconds."""
        usage = self._ask("read the instance's usage", lambda: self._client.usage())
        return 0.0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds")

    def open_batch(self) -> Batch:
        return self._ask("open a batch", lambda: Batch(self._backend))

    def close_batch(self, batch: Batch) -> None:
        """Its queued jobs still run."""
        self._ask("close a batch", batch.close)

    def submit(self, batch: Batch | None, pubs: list[Pub], options: dict[str, Any]) -> str:
        return self._ask("submit", lambda: Sampler(mode=batch or self._backend, options=options).run(pubs).job_id())

    def tagged(self, tag: str) -> dict[str, list[str]]:
        """The tags of each job that has this one, by id, oldest first."""

        def request() -> dict[str, list[str]]:
            found: dict[str, list[str]] = {}
            while True:  # `count` is optional, and may run ahead of the pages
                page = self._api.jobs_get(limit=_PAGE, skip=len(found), job_tags=[tag], descending=False)
                new = {job["id"]: job.get("tags") or [] for job in page.get("jobs") or () if job["id"] not in found}
                found |= new
                if not new or len(found) == page.get("count"):
                    return found

        return self._ask("list the jobs", request)

    def report(self, job_id: str) -> JobReport | None:
        """None if the service does not know the job. A status that we do not know counts as unfinished."""
        job = self._ask_unless((HTTPStatus.NOT_FOUND,), f"read job {job_id}", lambda: self._api.job_get(job_id))
        if job is None:
            return None
        details = job.get("state") or {}
        status = details.get("status") or job.get("status") or "unknown"
        code = details.get("reason_code") or details.get("reasonCode")
        if _OVERRUN_STATUS in (status, job.get("status")):
            code = RAN_TOO_LONG
        state = "ERROR" if code == RAN_TOO_LONG else _STATES.get(status.capitalize(), status.upper())
        if state not in ("DONE", "ERROR", "CANCELLED"):
            return JobReport(state)
        words = [f"code {code}" if code else None, details.get("reason"), details.get("reason_solution")]
        reason = self._redact("; ".join(filter(None, words))) or None
        return JobReport(state, reason, code, *self._charge_and_end(job_id))

    def _charge_and_end(self, job_id: str) -> tuple[float | None, float | None]:
        purpose = f"read the cost of job {job_id}"
        metrics = self._ask_unless((HTTPStatus.NOT_FOUND,), purpose, lambda: self._api.job_metadata(job_id)) or {}
        usage = metrics.get("usage") or {}
        settled = usage.get("status", "pending") != "pending"
        end = (metrics.get("timestamps") or {}).get("finished")
        charge = usage.get("qpu_charge_time_seconds") if settled else None
        return charge, datetime.fromisoformat(end).timestamp() if end else None

    def counts(self, job_id: str) -> dict[str, dict[str, int]] | None:
        """A finished job's counts by circuit, summed over realisations and twirls, or None if it has no result."""

        def request() -> dict[str, dict[str, int]] | None:
            result = self._client.job(job_id).result()
            if result is None:  # the service answered 204
                return None
            return {pub.metadata["circuit_metadata"]["point"]: pub.data[REGISTER].get_counts() for pub in result}

        return self._ask_unless((HTTPStatus.NOT_FOUND,), f"fetch the result of job {job_id}", request)

    def cancel(self, job_id: str) -> None:
        has_just_ended = (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND)
        self._ask_unless(has_just_ended, f"cancel job {job_id}", lambda: self._api.job_cancel(job_id))


def _http_status(error: BaseException) -> int | None:
    """The client wraps its errors several times, and writes -1 both for no answer and for 503."""
    for cause in _causes(error):
        for holder in (cause, getattr(cause, "response", None)):
            status = getattr(holder, "status_code", None)
            if isinstance(status, int) and status > 0:
                return status
    return None


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
