"""A job's stages as a chain of SLURM jobs."""

import math
import sysconfig
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from mpiscar.errors import InputError, MpiscarError
from mpiscar.files import exclusive_lock, write_atomically
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import Place, Script, Size
from mpiscar.parallel.slurm.site import Partition
from mpiscar.parallel.slurm.submission import LOGS, Submission
from mpiscar.qcnn.network import Network
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import Store
from mpiscar.workflow import sizing
from mpiscar.workflow.job import Job
from mpiscar.workflow.opening import refuse_another_job, refuse_foreign_folder
from mpiscar.workflow.ordering import is_current
from mpiscar.workflow.saved import is_running
from mpiscar.workflow.stages import STAGES

_PURPOSES = {
    "quench": "Evolve the state in time.",
    "diagonalize": "Find the eigenstates.",
    "classify": "Train the QCNN, and score the stored states.",
    "report": "Measure the stored states, and write the report.",
    "points": "Run each point of the sweep.",
    "tables": "Join the points' tables, and write the report.",
}


def scripts(job: Job, job_file: Path, folder: Path, *, only_quench: bool = False) -> list[Script]:
    """In order: each waits for the one before it."""
    if only_quench and (job.quench is None or job.sweep):
        raise InputError("--only-quench needs a job with a [quench] table and no [sweep]. Leave the option out.")
    for file in job.qcnn.network:  # a bad one would otherwise show only after the solve
        Network.load(file)
    partition = sizing.target_partition(job)
    launcher = job.slurm.launcher or ("mpirun" if find_spec("mpi4py") else "none")
    place = Place(job_file=job_file.resolve(), folder=folder.resolve(), programs=_programs())

    def script(name: str, command: str, size: Size, through: str) -> Script:
        purpose = _PURPOSES[name]
        return Script(
            name=name, purpose=purpose, command=command, size=size, launcher=through, settings=job.slurm, place=place
        )

    chain = []
    if job.quench and not job.sweep:
        size = sizing.quench_size(job, partition, mpi=launcher != "none")
        chain.append(script("quench", "quench", size, launcher if size.nodes > 1 else "none"))
    if only_quench:
        return chain

    largest = max(job.points() or [job], key=_states_in)
    plan = sizing.plan_on(largest, folder, partition, mpi=launcher != "none")
    solver = sizing.solver_size(plan, job.slurm, partition)
    workers = sizing.workers_size(largest, plan, partition)
    if job.sweep:
        each = _size_of_an_array_task(job, solver, workers, partition)
        array = replace(
            script("points", "run", each, launcher), points=len(job.points()), array_size=partition.array_size
        )
        joining = script("tables", "run", replace(workers, nodes=1, tasks_per_node=1, memory=each.memory), "none")
        return [array, replace(joining, name="report")]
    if not _holds_the_eigenstates(job, folder):
        chain.append(script("diagonalize", "diagonalize", solver, launcher))
    workers, through = _for_dask(job, workers, launcher)
    return [*chain, script("classify", "classify", workers, through), script("report", "run", workers, through)]


def _states_in(job: Job) -> int:
    return sum(sector.dimension for sector in job.model.build().sectors)


def _size_of_an_array_task(job: Job, solver: Size, workers: Size, partition: Partition) -> Size:
    """It takes one or more points through every stage, on the solver's ranks."""
    points = math.ceil(len(job.points()) / partition.array_size)
    memory = max(solver.memory, workers.memory * solver.tasks_per_node / workers.tasks_per_node)
    if job.quench:
        memory = max(memory, sizing.quench_size(max(job.points(), key=_states_in), partition, mpi=False).memory)
    return replace(
        solver,
        memory=sizing.memory_to_ask(memory, job.slurm, partition),
        seconds=sizing.seconds_to_ask(points * max(solver.seconds, workers.seconds), job.slurm, partition),
    )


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
    if not RunPaths(folder).is_run:
        return False
    store = Store(folder)
    solver = STAGES["diagonalize"]
    return refuse_another_job(store, job) and is_current(solver, job, store) and solver.status(store).finished


def preview(job: Job, job_file: Path, folder: Path, *, only_quench: bool = False) -> str:
    texts = []
    wait = ""
    for script in scripts(job, job_file, folder, only_quench=only_quench):
        texts.append(f"### sbatch {wait}{script.name}.sbatch\n{script.text()}")
        wait = f"--dependency=afterok:<{script.name}> --kill-on-invalid-dep=yes "
    return "\n".join(texts)


def submit(job: Job, job_file: Path, folder: Path, *, only_quench: bool = False) -> Submission:
    """All of the chain or none of it. The scripts stay beside their logs."""
    slurm.require()
    refuse_foreign_folder(folder)
    chain = scripts(job, job_file, folder, only_quench=only_quench)
    (folder / LOGS).mkdir(parents=True, exist_ok=True)
    with exclusive_lock(folder / LOGS / ".lock"):
        _refuse_a_second_submission(folder)
        frozen = _frozen_copy(job, job_file, folder)
        jobs: dict[str, str] = {}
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
    queued = slurm.queued(earlier.jobs.values()) if earlier else []
    if queued:
        numbers = " ".join(dict.fromkeys(job.number for job in queued))
        raise InputError(f"{folder} already has jobs in the queue. Wait for them, or run: scancel {numbers}")
    if is_running(folder):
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
