"""A job's stages as a chain of SLURM jobs."""

import sysconfig
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from mpiscar.errors import InputError, MpiscarError
from mpiscar.files import exclusive_lock, write_atomically
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import Place, Script, Size
from mpiscar.parallel.slurm.submission import LOGS, Submission
from mpiscar.store.store import STORE_NAME, Store
from mpiscar.workflow import sizing
from mpiscar.workflow.job import Job
from mpiscar.workflow.opening import refuse_foreign_folder
from mpiscar.workflow.progress import active_since


def scripts(job: Job, job_file: Path, folder: Path) -> list[Script]:
    """In order: each waits for the one before it."""
    settings, node = job.slurm, sizing.target_node(job.slurm)
    launcher = settings.launcher or ("mpirun" if find_spec("mpi4py") else "none")
    largest = max(job.points() or [job], key=lambda each: sum(s.dimension for s in each.model.build().sectors))
    plan = sizing.plan_on(largest, folder, node, mpi=launcher != "none")
    solver, workers = sizing.solver_size(plan, settings, node), sizing.workers_size(largest, plan, node)
    place = Place(job_file=job_file.resolve(), folder=folder.resolve(), programs=_programs())

    def script(name: str, purpose: str, command: str, size: Size, *, points: int = 0) -> Script:
        size, through = (size, launcher) if name in ("diagonalize", "points") else _for_dask(job, size, launcher)
        return Script(
            name=name, purpose=purpose, command=command, size=size, launcher=through, points=points,
            settings=settings, place=place,
        )  # fmt: skip

    if points := len(job.points()):
        memory = max(solver.memory, workers.memory * solver.tasks_per_node / workers.tasks_per_node)
        each = replace(solver, memory=min(memory, node.memory), seconds=max(solver.seconds, workers.seconds))
        joining = replace(each, nodes=1, tasks_per_node=1)
        return [
            script("points", "Run each point of the sweep.", "run", each, points=points),
            script("report", "Join the points' tables, and write the report.", "run", joining),
        ]
    chain = [
        script("diagonalize", "Find the eigenstates.", "diagonalize", solver),
        script("classify", "Train the QCNN, and score the stored states.", "classify", workers),
        script("report", "Measure the stored states, and write the report.", "run", workers),
    ]
    return chain[1:] if _holds_the_eigenstates(job, folder) else chain


def _programs() -> Path:
    """The folder of this installation's `mpiscar`, which may be a user's own."""
    folders = [Path(sysconfig.get_path("scripts", scheme)) for scheme in (sysconfig.get_default_scheme(), "posix_user")]
    return next((folder for folder in folders if (folder / "mpiscar").exists()), folders[0])


def _for_dask(job: Job, size: Size, launcher: str) -> tuple[Size, str]:
    mode = "existing" if job.dask.scheduler else job.dask.mode
    if mode in ("auto", "mpi") and launcher != "none":
        return replace(size, cores_per_task=job.dask.threads or 1), launcher
    if mode == "srun":
        return replace(size, cores_per_task=job.dask.threads or 1), "none"
    cores = 1 if mode in ("slurm", "existing", "serial") else size.tasks_per_node * (job.dask.threads or 1)
    return replace(size, nodes=1, tasks_per_node=1, cores_per_task=cores), "none"


def _holds_the_eigenstates(job: Job, folder: Path) -> bool:
    if not (folder / STORE_NAME).exists():
        return False
    store = Store(folder)
    if {"model": store.job["model"], "spectrum": store.attributes["selection"]} == job.identity():
        return store.diagonalized and all(map(store.has_slice, store.slices()))
    if any(map(store.has_slice, store.slices())) and store.published:
        raise InputError(f"{folder} holds the eigenstates of another job. Choose another folder with --out.")
    return False


def preview(job: Job, job_file: Path, folder: Path) -> str:
    chain = scripts(job, job_file, folder)
    waits = ["", *(f"--dependency=afterok:<{script.name}> --kill-on-invalid-dep=yes " for script in chain)]
    return "\n".join(
        f"### sbatch {wait}{script.name}.sbatch\n{script.text()}" for script, wait in zip(chain, waits, strict=False)
    )


def submit(job: Job, job_file: Path, folder: Path) -> Submission:
    """All of the chain or none of it. The scripts stay beside their logs."""
    slurm.require()
    refuse_foreign_folder(folder)
    chain = scripts(job, job_file, folder)
    (folder / LOGS).mkdir(parents=True, exist_ok=True)
    with exclusive_lock(folder / LOGS / ".lock"):
        _refuse_a_second_submission(folder)
        frozen, jobs = _frozen_copy(job, job_file, folder), dict[str, str]()
        try:
            for script in chain:
                assert script.place
                text = replace(script, place=replace(script.place, job_file=frozen)).text()
                write_atomically(folder / LOGS / f"{script.name}.sbatch", text)
                jobs[script.name] = slurm.submit(text, after=next(reversed(jobs.values()), None))
            Submission(jobs).write(folder)
        except BaseException as error:
            if jobs:
                with suppress(MpiscarError):
                    slurm.call("scancel", *jobs.values())
            if type(error) is MpiscarError:
                raise MpiscarError(
                    f"{error} Nothing is queued. Check the [slurm] table; --dry-run shows the scripts."
                ) from None
            raise
    return Submission(jobs)


def _refuse_a_second_submission(folder: Path) -> None:
    earlier = Submission.read(folder)
    if numbers := " ".join(dict.fromkeys(job.number for job in slurm.queued(earlier.jobs.values() if earlier else ()))):
        raise InputError(f"{folder} already has jobs in the queue. Wait for them, or run: scancel {numbers}")
    if active_since(folder):
        raise InputError(f"Another mpiscar process is writing to {folder}. Wait for it to end.")


def _frozen_copy(job: Job, job_file: Path, folder: Path) -> Path:
    """So that editing the file does not change a queued job. One that names files beside it must stay there."""
    copy = folder.resolve() / LOGS / "job.toml"
    write_atomically(copy, job_file.read_bytes())
    with suppress(InputError):
        if Job.load(copy).record() == job.record():
            return copy
    copy.unlink()
    return job_file.resolve()
