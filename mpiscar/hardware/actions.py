"""The hardware commands, from a job to the campaign in its run's `hardware` folder."""

import logging
from pathlib import Path
from typing import Any

from qiskit.transpiler import Target

from mpiscar.errors import InputError
from mpiscar.hardware.campaign import Campaign
from mpiscar.hardware.circuits.device import choose_chain
from mpiscar.hardware.circuits.timing import repetition_delay
from mpiscar.hardware.fakes.noise import ChainNoise
from mpiscar.hardware.fakes.simulation import fake_backend, perfect_input_values, simulate, snapshot_of
from mpiscar.hardware.folder import CampaignFolder
from mpiscar.hardware.mitigation.analysis import read_results
from mpiscar.hardware.mitigation.summary import CampaignResults
from mpiscar.hardware.queue.driver import Driver, check_spending, explained
from mpiscar.hardware.queue.service import Service, ServiceError
from mpiscar.hardware.queue.status import CampaignStatus
from mpiscar.hardware.settings import HardwareTable
from mpiscar.store.paths import RunPaths
from mpiscar.workflow.job import Job

log = logging.getLogger(__name__)

# The keys of [qcnn] that a campaign's own network follows.
_TRAINING_KEYS = {
    "convolutions",
    "exploring_weight",
    "initial_spread",
    "learning_rate",
    "loss",
    "restarts",
    "scar_target",
    "scar_weight",
    "steps",
}


def check(job: Job) -> None:
    """Refuse what would fail a fake's campaign, before `mpiscar run` solves anything."""
    from mpiscar.hardware.circuits.preparation import refuse_a_large_bond
    from mpiscar.hardware.scar import exact_scar

    settings = settings_of(job)
    model = job.model.build()
    choose_chain(fake_backend(settings.backend).target, settings.qubits, len(model.lattice.free_sites), output=0)
    if settings.row is None:
        scar = exact_scar(model, settings.scar)
        refuse_a_large_bond(scar.dense(scar.amplitudes))


def plan(job: Job, out: Path) -> Campaign:
    """The run's campaign, or the one that would start. This writes nothing and needs no account."""
    settings = settings_of(job)
    campaign = _saved(job, out)
    if campaign:
        return campaign
    if settings.simulated:
        backend = fake_backend(settings.backend)
    else:
        backend = snapshot_of(settings.backend)
        settings = settings.model_copy(update={"qubits": None})
        log.info("Planned on the calibration and timing of %s; `submit` asks the device itself", backend.name)
    return _new(job, out, settings, backend.target, repetition_delay(backend))


def submit(job: Job, out: Path, *, resume: bool = False) -> None:
    """Start the campaign, or send what it still lacks. A fake's counts are saved at once."""
    settings = settings_of(job)
    if settings.simulated:
        _simulate(job, out)
        return
    check_spending(settings)
    campaign = _saved(job, out)  # a changed job is refused before any request
    service = Service(settings)
    folder = _folder(out)
    campaign = campaign or _start(job, out, service)
    if resume:
        folder.mark_cancelled(False)
    Driver(folder, campaign, settings, service).submit()


def _simulate(job: Job, out: Path) -> None:
    settings = settings_of(job)
    backend = fake_backend(settings.backend)
    folder = _folder(out)
    with folder.locked():
        saved = _saved(job, out)
        campaign = saved or _new(job, out, settings, backend.target, repetition_delay(backend))
        noise = ChainNoise(backend, campaign.chain)
        if not saved:
            campaign.perfect_input = perfect_input_values(campaign, noise)
            campaign.save(folder.campaign_file)
        simulate(folder, campaign, backend, noise)


def _start(job: Job, out: Path, service: Service) -> Campaign:
    try:
        service.connect()
        target, delay = service.calibration()
    except ServiceError as error:
        raise explained(error, "Nothing was sent: submit again later.") from None
    folder = _folder(out)
    with folder.locked():
        campaign = _saved(job, out)  # another command may have got here first
        if not campaign:
            campaign = _new(job, out, settings_of(job), target, delay)
            campaign.save(folder.campaign_file)
    return campaign


def refresh(job: Job, out: Path) -> None:
    """Bring the ledger up to date if the service answers and no other command is at it. Never submits."""
    status = status_of(job, out)
    if status.in_flight or status.reserved_seconds:
        try:
            _driver(status).turn(send=False, wait_for_lock=False)
        except (ServiceError, InputError) as error:
            log.warning("Showing the ledger as it was last saved. %s", error)


def collect(job: Job, out: Path, *, wait: bool = False) -> None:
    """Save the counts that have arrived. With `wait`, also send what is due until the campaign is over."""
    status = status_of(job, out)
    if status.settings.simulated:
        if status.jobs("ready"):
            _simulate(job, out)
        return
    if wait:
        check_spending(status.settings)
        _driver(status).wait()
        return
    try:
        _driver(status).turn(send=False)
    except ServiceError as error:
        raise explained(error, "What had arrived is saved; collect again later.") from None


def cancel(job: Job, out: Path) -> None:
    status = status_of(job, out)
    if status.settings.simulated:
        log.info("A fake has no queue, so there is nothing to cancel")
        return
    status.folder.mark_cancelled(True)
    try:
        _driver(status).cancel()
    except ServiceError as error:
        raise ServiceError(f"{error}. Nothing more is sent, but jobs may still run: cancel again.") from None


def results(job: Job, out: Path) -> CampaignResults | None:
    """The results so far, from the saved counts alone, or None where the run has no campaign."""
    folder = _folder(out)
    campaign = folder.campaign()
    if not campaign:
        return None
    if job.hardware and job.hardware.protocol() == campaign.settings.protocol():
        return read_results(folder, campaign, job.hardware)
    return read_results(folder, campaign, campaign.settings)


def status_of(job: Job, out: Path) -> CampaignStatus:
    settings = settings_of(job)
    campaign = _saved(job, out)
    if not campaign:
        raise InputError(f"{out} holds no campaign. Start one with `mpiscar hardware submit`.")
    folder = _folder(out)
    return CampaignStatus(folder, campaign, settings, folder.ledger())


def settings_of(job: Job) -> HardwareTable:
    if job.hardware is None:
        raise InputError('The job has no [hardware] table. Add one, for example with backend = "fake_fez".')
    return job.hardware


def _folder(out: Path) -> CampaignFolder:
    return CampaignFolder(RunPaths(out).hardware)


def _driver(status: CampaignStatus) -> Driver:
    return Driver(status.folder, status.campaign, status.settings, Service(status.settings))


def _training(job: Job) -> dict[str, Any]:
    """Other presets describe the classifier of the spectrum, which is another network."""
    if job.qcnn.preset != "hardware":
        return {}
    return job.qcnn.model_dump(include=_TRAINING_KEYS, exclude_defaults=True)


def _new(job: Job, out: Path, settings: HardwareTable, target: Target, delay: float) -> Campaign:
    # These load numba, which `status` can do without.
    from mpiscar.hardware.planning import plan_campaign
    from mpiscar.hardware.scar import exact_scar, found_scar

    scar = exact_scar(job.model.build(), settings.scar) if settings.row is None else found_scar(job, out, settings.row)
    return plan_campaign(job, settings, scar, target, delay=delay, training=_training(job))


def _saved(job: Job, out: Path) -> Campaign | None:
    """The folder's campaign, which must be this job's."""
    folder = _folder(out)
    campaign = folder.campaign()
    if not campaign:
        if folder.has_work:
            raise InputError(f"{folder.campaign_file} is missing. Restore it, or start afresh with a new --out.")
        return None
    before = {"seed": campaign.seed, "n": campaign.n, "[qcnn]": campaign.training, **campaign.settings.protocol()}
    now = {"seed": job.seed, "n": job.model.build().n, "[qcnn]": _training(job), **settings_of(job).protocol()}
    if campaign.model is not None and before["n"] == now["n"]:
        before["[model]"] = campaign.model
        now["[model]"] = job.model.record()
    changed = [f"{key} = {before[key]}, not {now[key]}" for key in now if now[key] != before[key]]
    if changed:
        raise InputError(
            f"The campaign in {folder.path} has {'; '.join(changed)}. "
            "Change the job back, or start another campaign with a new --out."
        )
    return campaign
