"""IBM's service, through its own client. Credentials stay with the client, and out of every message."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar

from qiskit.providers.exceptions import QiskitBackendNotFoundError
from qiskit_ibm_runtime import Batch, QiskitRuntimeService
from qiskit_ibm_runtime.accounts import AccountManager
from qiskit_ibm_runtime.accounts.exceptions import AccountsError
from qiskit_ibm_runtime.exceptions import IBMInputValueError, RuntimeInvalidStateError, RuntimeJobNotFound
from qiskit_ibm_runtime.executor_sampler import Sampler

from mpiscar.errors import InputError, MpiscarError
from mpiscar.hardware.amplify import REGISTER
from mpiscar.hardware.settings import Hardware

T = TypeVar("T")
PAGE = 100


class ServiceError(MpiscarError):
    """A request failed, and may succeed later. `http_status` is None where no answer came."""

    def __init__(self, message: str, http_status: int | None = None) -> None:
        super().__init__(message)
        self.http_status = http_status


class JobReport(NamedTuple):
    state: str
    reason: str | None = None
    charged_seconds: float | None = None
    finished_at: float | None = None


class Service:
    def __init__(self, settings: Hardware) -> None:
        if settings.instance is None or settings.instance.lower() == "auto":
            raise InputError(
                f"{settings.backend} is a real device, so [hardware] instance must name the instance that "
                "pays for it. For a simulation, choose a fake such as fake_fez."
            )
        self._seconds = settings.limits.request_seconds
        try:
            self._token = AccountManager.get(name=settings.account).token
        except (AccountsError, ValueError) as error:
            raise InputError(
                f"No usable IBM Quantum account was found ({type(error).__name__}). Save one with "
                "QiskitRuntimeService.save_account, or set QISKIT_IBM_TOKEN."
            ) from None
        self._client, self.backend = self._ask("connect", lambda: self._connect(settings))

    def _connect(self, settings: Hardware) -> tuple[QiskitRuntimeService, Any]:
        try:
            client = QiskitRuntimeService(name=settings.account, instance=settings.instance)
            return client, client.backend(settings.backend)
        except IBMInputValueError as error:
            raise InputError(f"Check [hardware] instance: {self._redact(error.message)}") from None
        except QiskitBackendNotFoundError:
            # The client also says this when the list of backends could not be fetched.
            if not (names := sorted(backend.name for backend in client.backends())):
                raise
            raise InputError(
                f"The instance has no backend {settings.backend}. Choose from {', '.join(names)}."
            ) from None

    def _redact(self, text: object) -> str:
        return str(text).replace(self._token, "<token>")[:500] if self._token else str(text)[:500]

    def _ask(self, purpose: str, request: Callable[[], T]) -> T:
        """The client's reads have no time limit, and one that hung would hold the ledger's lock for ever."""
        answer: Future[T] = Future()

        def work() -> None:
            try:
                answer.set_result(request())
            except Exception as error:
                answer.set_exception(error)

        thread = threading.Thread(target=work, name="ibm-request", daemon=True)
        thread.start()
        thread.join(self._seconds)
        if not answer.done():
            raise ServiceError(f"Could not {purpose}: no answer in {self._seconds:g} s")
        error = answer.exception()
        if error is None or isinstance(error, MpiscarError):
            return answer.result()
        status = getattr(error, "status_code", None) or getattr(error.__context__, "status_code", None)
        raise ServiceError(f"Could not {purpose}: {self._redact(error)}", status)

    def target(self) -> Any:
        """The instruction set of the latest calibration."""

        def request() -> Any:
            self.backend.refresh()
            return self.backend.target

        return self._ask("read the calibration", request)

    def open_batch(self) -> Batch:
        return self._ask("open a batch", lambda: Batch(self.backend))

    def close_batch(self, batch: Batch) -> None:
        """Its queued jobs still run."""
        self._ask("close a batch", batch.close)

    def submit(self, batch: Batch, pubs: list[Any], options: dict[str, Any]) -> str:
        return self._ask("submit", lambda: Sampler(mode=batch, options=options).run(pubs).job_id())

    def tagged(self, tag: str) -> dict[str, list[str]]:
        """The tags of each job that has this one, by id, oldest first."""

        def request() -> dict[str, list[str]]:
            # The client's own paging never ends if the total that it is told runs ahead of the pages.
            api, offset = self._client._get_api_client(), 0
            found: dict[str, list[str]] = {}
            while True:
                page = api.jobs_get(limit=PAGE, skip=offset, job_tags=[tag], descending=False)
                found |= {job["id"]: job.get("tags") or [] for job in page["jobs"]}
                offset += len(page["jobs"])
                if not page["jobs"] or offset >= page["count"]:
                    return found

        return self._ask("list the jobs", request)

    def report(self, job_id: str) -> JobReport | None:
        """None if the service does not know the job."""

        def request() -> JobReport | None:
            try:
                job = self._client.job(job_id)
            except RuntimeJobNotFound:
                return None
            if (state := job.status()) not in job.JOB_FINAL_STATES:
                return JobReport(state)
            metrics = job.metrics()
            usage, end = metrics.get("usage") or {}, (metrics.get("timestamps") or {}).get("finished")
            settled = usage.get("status", "pending") != "pending"
            return JobReport(
                state,
                self._redact(job.error_message().strip().rpartition("\n")[2]) if state == "ERROR" else None,
                usage.get("qpu_charge_time_seconds") if settled else None,
                datetime.fromisoformat(end).timestamp() if end else None,
            )

        return self._ask(f"read job {job_id}", request)

    def counts(self, job_id: str) -> dict[str, dict[str, int]]:
        """A finished job's counts by point, summed over realisations and twirls."""

        def request() -> dict[str, dict[str, int]]:
            if (result := self._client.job(job_id).result()) is None:
                raise ServiceError(f"Job {job_id} is done, but the service has no result for it yet")
            return {pub.metadata["circuit_metadata"]["point"]: pub.data[REGISTER].get_counts() for pub in result}

        return self._ask(f"fetch the result of job {job_id}", request)

    def cancel(self, job_id: str) -> None:
        def request() -> None:
            with suppress(RuntimeInvalidStateError, RuntimeJobNotFound):  # it has just ended
                self._client.job(job_id).cancel()

        self._ask(f"cancel job {job_id}", request)
