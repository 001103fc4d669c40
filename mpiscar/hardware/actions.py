"""The hardware commands, from a job to the campaign in its run's `hardware` folder."""

import logging
from pathlib import Path
from typing import Any

from qiskit.transpiler import Target

from mpiscar.errors import InputError, Stopped
from mpiscar.hardware.campaign import Campaign
from mpiscar.hardware.driver import Driver, check_spending
from mpiscar.hardware.ledger import Folder
from mpiscar.hardware.progress import Progress
from mpiscar.hardware.results import read_results
from mpiscar.hardware.service import Service, ServiceError
from mpiscar.hardware.settings import Hardware
from mpiscar.hardware.simulated import fake_backend, perfect_input_values, simulate, snapshot_of
from mpiscar.hardware.summary import Results
from mpiscar.workflow.job import Job

log = logging.getLogger(__name__)

TRAINING_KEYS = {"convolutions", "steps", "restarts", "learning_rate", "initial_spread", "loss"}
TRAINING_KEYS |= {"scar_target", "scar_weight", "exploring_weight"}


def plan(job: Job, out: Path) -> Campaign:
    """The run's campaign, or the one that would start. This writes nothing and needs no account."""
    settings = settings_of(job)
    if campaign := _saved(job, out):
        return campaign
    if settings.simulated:
        return _new(job, settings, fake_backend(settings.backend).target)
    snapshot = snapshot_of(settings.backend)
    log.info("Planned on the calibration of %s; `submit` chooses the qubits afresh", snapshot.name)
    return _new(job, settings.model_copy(update={"qubits": None}), snapshot.target)


def submit(job: Job, out: Path, *, resume: bool = False) -> None:
    """Start the campaign, or send what it still lacks. A fake's counts are saved at once."""
    settings, folder = settings_of(job), _folder(out)
    if settings.simulated:
        backend = fake_backend(settings.backend)
        with folder.locked():
            if not (campaign := _saved(job, out)):
                campaign = _new(job, settings, backend.target)
                campaign.perfect_input = perfect_input_values(campaign, backend)
                campaign.save(folder.campaign_file)
            simulate(folder, campaign, backend)
        return
    check_spending(settings)
    _saved(job, out)  # a changed job is refused before any request
    service = Service(settings)
    with folder.locked():
        if not (campaign := _saved(job, out)):
            campaign = _new(job, settings, service.target())
            campaign.save(folder.campaign_file)
    if resume:
        folder.mark_cancelled(False)
    Driver(folder, campaign, settings, service).submit()


def refresh(job: Job, out: Path) -> None:
    """Bring the ledger up to date if the service answers and no other command is at it. Never submits."""
    progress = progress_of(job, out)
    if progress.in_flight or progress.reserved_seconds:
        try:
            _driver(progress).turn(send=False, wait_for_lock=False)
        except (ServiceError, InputError) as error:
            log.warning("Showing the ledger as it was last saved. %s", error)


def collect(job: Job, out: Path, *, wait: bool = False) -> None:
    """Save the counts that have arrived. With `wait`, also send what is due until the campaign is over."""
    progress = progress_of(job, out)
    if progress.settings.simulated:
        if progress.parcels("ready"):
            submit(job, out)
        return
    if wait:
        check_spending(progress.settings)
        _driver(progress).wait()
        return
    try:
        _driver(progress).turn(send=False)
    except ServiceError as error:
        raise Stopped(f"{error}. What had arrived is saved; collect again later.") from None


def cancel(job: Job, out: Path) -> None:
    progress = progress_of(job, out)
    if progress.settings.simulated:
        log.info("A fake has no queue, so there is nothing to cancel")
        return
    progress.folder.mark_cancelled(True)
    try:
        _driver(progress).cancel()
    except ServiceError as error:
        raise ServiceError(f"{error}. Nothing more is sent, but jobs may still run: cancel again.") from None


def results(job: Job, out: Path) -> Results | None:
    """The results so far, from the saved counts alone, or None where the run has no campaign."""
    folder = _folder(out)
    if not (campaign := folder.campaign()):
        return None
    same = job.hardware is not None and job.hardware.protocol() == campaign.settings.protocol()
    return read_results(folder, campaign, job.hardware if job.hardware and same else campaign.settings)


def _folder(out: Path) -> Folder:
    return Folder(out / "hardware")


def settings_of(job: Job) -> Hardware:
    if job.hardware is None:
        raise InputError('The job has no [hardware] table. Add one, for example with backend = "fake_fez".')
    return job.hardware


def _training(job: Job) -> dict[str, Any]:
    """Other presets describe the classifier of the spectrum, which is another network."""
    if job.qcnn.preset != "hardware":
        return {}
    return job.qcnn.model_dump(include=TRAINING_KEYS, exclude_defaults=True)


def _new(job: Job, settings: Hardware, target: Target) -> Campaign:
    from mpiscar.hardware.planning import plan_campaign  # loads numba, which `status` can do without

    return plan_campaign(settings, target, n=job.model.n, seed=job.seed, training=_training(job))


def _saved(job: Job, out: Path) -> Campaign | None:
    folder = _folder(out)
    if not (campaign := folder.campaign()):
        if folder.ledger_file.exists() or (folder.path / "counts").exists():
            raise InputError(f"{folder.campaign_file} is missing. Restore it, or start afresh with a new --out.")
        return None
    before = {"seed": campaign.seed, "n": campaign.n, "[qcnn]": campaign.training, **campaign.settings.protocol()}
    now = {"seed": job.seed, "n": job.model.n, "[qcnn]": _training(job), **settings_of(job).protocol()}
    if changed := [f"{key} = {before[key]}, not {now[key]}" for key in now if now[key] != before[key]]:
        raise InputError(
            f"The campaign in {folder.path} has {'; '.join(changed)}. "
            "Change the job back, or start another campaign with a new --out."
        )
    return campaign


def progress_of(job: Job, out: Path) -> Progress:
    settings, folder = settings_of(job), _folder(out)
    if not (campaign := _saved(job, out)):
        raise InputError(f"{out} holds no campaign. Start one with `mpiscar hardware submit`.")
    return Progress(folder, campaign, settings, folder.ledger())


def _driver(progress: Progress) -> Driver:
    return Driver(progress.folder, progress.campaign, progress.settings, Service(progress.settings))
