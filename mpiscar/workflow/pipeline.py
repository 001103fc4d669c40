"""Which stage runs when, for one run and for the points of a sweep."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from mpiscar.communicator import Communicator
from mpiscar.errors import InputError, Stopped
from mpiscar.files import exclusive_lock
from mpiscar.parallel.dask.workers import Workers, open_workers
from mpiscar.parallel.settings import DaskTable
from mpiscar.parallel.stopping import check_stop
from mpiscar.spectrum.plan.survey import refuse_the_impossible
from mpiscar.store.manifest import is_sweep
from mpiscar.store.store import STORE_NAME
from mpiscar.workflow.context import Context
from mpiscar.workflow.job import Job
from mpiscar.workflow.opening import LOCK_NAME, open_for_writing
from mpiscar.workflow.planning import machine_for
from mpiscar.workflow.progress import announce
from mpiscar.workflow.stages import diagonalize
from mpiscar.workflow.sweeps import folder as sweep

point_log = logging.getLogger("mpiscar.every_rank")

# For each command, the modules of mpiscar.stages that run after the solver, in order.
STAGES = {
    "diagonalize": (),
    "analyze": ("analyze",),
    "train": ("known", "train"),
    "classify": ("known", "train", "classify"),
    "report": ("analyze", "known", "train", "classify", "hardware_step", "report"),
}


def run_job(job: Job, folder: Path, last: str, comm: Communicator, *, point: int | None = None) -> None:
    """Collective. Runs what is not done yet of stage `last` and of those that it needs.

    `point` picks one point of a sweep, as a job array does. Several may then run at once.
    """
    if point is not None and point >= len(job.points()):
        raise InputError(f"There is no point {point}: the job's sweep has {len(job.points())}, numbered from 0.")
    _refuse_early(job, folder, last, comm)
    if job.sweep is None:
        _run_stages(job, folder, STAGES[last], comm, folder / "networks")
        return
    with ExitStack() as stack:
        with comm.led_by_root():
            if comm.rank == 0:
                sweep.claim(job, folder)
                if point is None:
                    stack.enter_context(exclusive_lock(folder / LOCK_NAME))
        names = [name for name in STAGES[last] if name not in ("hardware_step", "report")]
        names += ["drop_vectors"] * (last == "report" and not job.sweep.keep_vectors)
        _run_points(job, folder, range(len(job.points())) if point is None else [point], names, comm)
        with comm.led_by_root():
            if comm.rank == 0 and point is None:
                sweep.write_tables(folder)
                if last == "report":
                    import_module("mpiscar.workflow.stages.report").report_sweep(folder)


def _refuse_early(job: Job, folder: Path, last: str, comm: Communicator) -> None:
    """What cannot work must not wait for the solver, nor for a sweep's earlier points."""
    for each in job.points() or [job]:
        machine = machine_for(each, folder, comm)
        if (folder / STORE_NAME).exists() or is_sweep(folder):  # it may need no more disk; the planner will see
            machine = replace(machine, disk=math.inf)
        with comm.led_by_root():
            if comm.rank == 0:
                refuse_the_impossible(each.model.build(), each.spectrum.request(), machine)
                if "train" in STAGES[last]:
                    import_module("mpiscar.workflow.stages.classify").check(each)


def _run_points(job: Job, folder: Path, numbers: Sequence[int], names: Sequence[str], comm: Communicator) -> None:
    """Small points go to one rank each. Large ones take all ranks, one after another."""
    points, keep_vectors = sweep.points_of(job, folder), job.sweep is None or job.sweep.keep_vectors
    apart = len(numbers) >= comm.size and sweep.fits_one_rank(job, machine_for(job, folder, comm))
    groups = comm.size if apart else 1
    with comm.split(groups) as (first, group), suppress(Stopped):  # all ranks stop together, below
        dask = job.dask if groups == 1 else DaskTable(mode="serial")  # the other ranks have the other cores
        with open_workers(group, dask, job.slurm, folder) if group.size == 1 else nullcontext() as workers:
            for number in numbers[first::groups]:
                check_stop(group)
                place = points[number].folder
                _run_stages(job.points()[number], place, names, group, folder / "networks", workers, keep_vectors)
                if group.rank == 0:
                    point_log.info(f"sweep: point {number} of {len(points)} is done: {points[number].values}")
    check_stop(comm)


def _run_stages(
    job: Job, folder: Path, names: Sequence[str], comm: Communicator, networks: Path, running: Workers | None = None,
    keep_vectors: bool = True,
) -> None:  # fmt: skip
    with (
        open_for_writing(job, folder, comm, need_vectors=keep_vectors) as store,
        announce(folder) if comm.rank == 0 else nullcontext(),
    ):
        diagonalize.execute(job, store, comm)
        opened = nullcontext(running) if running or not names else open_workers(comm, job.dask, job.slurm, folder)
        with comm.led_by_root(), opened as workers:
            if workers is not None:
                context = Context(job, store, workers, networks)
                for name in names:
                    module = "hardware.stage" if name == "hardware_step" else f"workflow.stages.{name}"
                    import_module(f"mpiscar.{module}").execute(context)
