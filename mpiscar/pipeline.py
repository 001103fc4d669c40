"""Which stage runs when, for one run and for the points of a sweep."""

import logging
import math
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from mpiscar.cluster.stopping import check_stop
from mpiscar.cluster.workers import Workers, open_workers
from mpiscar.errors import InputError, Stopped
from mpiscar.files import exclusive_lock
from mpiscar.job.cluster import DaskTable
from mpiscar.job.job import Job
from mpiscar.spectrum.survey import refuse_the_impossible
from mpiscar.stages import diagonalize, sweep
from mpiscar.stages.context import Context
from mpiscar.stages.opening import LOCK_NAME, open_for_writing
from mpiscar.stages.planning import machine_for
from mpiscar.stages.progress import announce
from mpiscar.store.store import STORE_NAME
from mpiscar.store.sweep import is_sweep
from mpiscar.team import Team

point_log = logging.getLogger("mpiscar.every_rank")

# For each command, the modules of mpiscar.stages that run after the solver, in order.
STAGES = {
    "diagonalize": (),
    "analyze": ("analyze",),
    "train": ("known", "train"),
    "classify": ("known", "train", "classify"),
    "report": ("analyze", "known", "train", "classify", "hardware_step", "report"),
}


def run_job(job: Job, folder: Path, last: str, team: Team, *, point: int | None = None) -> None:
    """Collective. Runs what is not done yet of stage `last` and of those that it needs.

    `point` picks one point of a sweep, as a job array does. Several may then run at once.
    """
    if point is not None and point >= len(job.points()):
        raise InputError(f"There is no point {point}: the job's sweep has {len(job.points())}, numbered from 0.")
    _refuse_early(job, folder, last, team)
    if job.sweep is None:
        _run_stages(job, folder, STAGES[last], team, folder / "networks")
        return
    with ExitStack() as stack:
        with team.led():
            if team.rank == 0:
                sweep.claim(job, folder)
                if point is None:
                    stack.enter_context(exclusive_lock(folder / LOCK_NAME))
        names = [name for name in STAGES[last] if name not in ("hardware_step", "report")]
        names += ["drop_vectors"] * (last == "report" and not job.sweep.keep_vectors)
        _run_points(job, folder, range(len(job.points())) if point is None else [point], names, team)
        with team.led():
            if team.rank == 0 and point is None:
                sweep.write_tables(folder)
                if last == "report":
                    import_module("mpiscar.stages.report").report_sweep(folder)


def _refuse_early(job: Job, folder: Path, last: str, team: Team) -> None:
    """What cannot work must not wait for the solver, nor for a sweep's earlier points."""
    for each in job.points() or [job]:
        machine = machine_for(each, folder, team)
        if (folder / STORE_NAME).exists() or is_sweep(folder):  # it may need no more disk; the planner will see
            machine = replace(machine, disk=math.inf)
        with team.led():
            if team.rank == 0:
                refuse_the_impossible(each.model.build(), each.spectrum.request(), machine)
                if "train" in STAGES[last]:
                    import_module("mpiscar.stages.classify").check(each)


def _run_points(job: Job, folder: Path, numbers: Sequence[int], names: Sequence[str], team: Team) -> None:
    """Small points go to one rank each. Large ones take all ranks, one after another."""
    points, keep_vectors = sweep.points_of(job, folder), job.sweep is None or job.sweep.keep_vectors
    apart = len(numbers) >= team.size and sweep.fits_one_rank(job, machine_for(job, folder, team))
    groups = team.size if apart else 1
    with team.split(groups) as (first, group), suppress(Stopped):  # all ranks stop together, below
        dask = job.dask if groups == 1 else DaskTable(mode="serial")  # the other ranks have the other cores
        with open_workers(group, dask, job.slurm, folder) if group.size == 1 else nullcontext() as workers:
            for number in numbers[first::groups]:
                check_stop(group)
                place = points[number].folder
                _run_stages(job.points()[number], place, names, group, folder / "networks", workers, keep_vectors)
                if group.rank == 0:
                    point_log.info(f"sweep: point {number} of {len(points)} is done: {points[number].values}")
    check_stop(team)


def _run_stages(
    job: Job, folder: Path, names: Sequence[str], team: Team, networks: Path, running: Workers | None = None,
    keep_vectors: bool = True,
) -> None:  # fmt: skip
    with (
        open_for_writing(job, folder, team, need_vectors=keep_vectors) as store,
        announce(folder) if team.rank == 0 else nullcontext(),
    ):
        diagonalize.execute(job, store, team)
        opened = nullcontext(running) if running or not names else open_workers(team, job.dask, job.slurm, folder)
        with team.led(), opened as workers:
            if workers is not None:
                context = Context(job, store, workers, networks)
                for name in names:
                    import_module(f"mpiscar.stages.{name}").execute(context)
