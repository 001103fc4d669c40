"""Carry out a command's stages, for one run and for the points of a sweep."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import InputError, Stopped
from mpiscar.parallel.dashboard.link import Dashboard
from mpiscar.parallel.dask.workers import Workers, open_workers
from mpiscar.parallel.settings import DaskTable
from mpiscar.parallel.stopping import check_stop
from mpiscar.progress.model import Progress
from mpiscar.progress.relay import relayed
from mpiscar.progress.steps import revise_forecast
from mpiscar.results.sweep import Sweep
from mpiscar.store.manifest import Point
from mpiscar.store.paths import RunPaths
from mpiscar.store.published import Record
from mpiscar.store.store import Store
from mpiscar.store.writer import StoreWriter, tidy
from mpiscar.text import values_text
from mpiscar.workflow.checks import check_early
from mpiscar.workflow.context import Context
from mpiscar.workflow.forecast import (
    TABLES,
    closing_forecast,
    point_forecasts,
    run_forecast,
    stage_seconds,
    stored_workload,
)
from mpiscar.workflow.job import Job
from mpiscar.workflow.opening import open_for_writing
from mpiscar.workflow.ordering import (
    EVERYTHING,
    JUDGE,
    SOLVER,
    is_current,
    key_of,
    needs_eigenstates,
    needs_of,
    stages_for,
    withdraw_stale,
)
from mpiscar.workflow.planning import machine_for
from mpiscar.workflow.saved import chosen_points
from mpiscar.workflow.stage import Stage
from mpiscar.workflow.sweeps import folder as sweep_folder
from mpiscar.workflow.thinning import thin
from mpiscar.workflow.watching import watching

log = logging.getLogger(__name__)
point_log = logging.getLogger("mpiscar.every_rank")


@dataclass(frozen=True)
class _Sharing:
    """What a run has in common with the other points of its sweep, if it is one."""

    networks: Path
    progress: Progress
    dashboard: Dashboard | None
    workers: Workers | None = None
    keep_vectors: bool = True
    timed: bool = True  # a sweep logs a line for each point instead


def run_job(
    job: Job, folder: Path, last: str, comm: Communicator, *, point: int | None = None, every: int | None = None
) -> None:
    """Collective. Runs what is not done yet of stage `last` and of those that it needs.

    `point` picks one point of a sweep, as a job array does, and `every` adds point + every and so on. Several
    such commands may run at once.
    """
    started = time.monotonic()
    if point is not None and not 0 <= point < len(job.points()):
        raise InputError(f"There is no point {point}: the job's sweep has {len(job.points())}, numbered from 0.")
    if every is not None and point is None:
        raise InputError("--every needs --point, which names the first of the points.")
    numbers = chosen_points(len(job.points()), point, every)
    check_early(job, folder, last, comm, numbers=numbers)
    log.info(f"checks: done in {time.monotonic() - started:.1f} s")
    if job.sweep is None:
        _run_alone(job, folder, last, comm)
    else:
        _run_sweep(job, folder, last, comm, numbers, whole=point is None)


def _run_alone(job: Job, folder: Path, last: str, comm: Communicator) -> None:
    stages = stages_for(job, last)
    with open_for_writing(job, folder, comm, stages) as store:
        with comm.led_by_root():
            progress = Progress({0: run_forecast(job, stages, comm.size, store)} if comm.rank == 0 else {})
        with watching(progress, job, folder, last, comm) as dashboard:
            sharing = _Sharing(RunPaths(folder.resolve()).networks, progress, dashboard)
            _run_stages(job, store, stages, comm, sharing, number=0)


def _run_sweep(job: Job, folder: Path, last: str, comm: Communicator, numbers: range, *, whole: bool) -> None:
    """Small points go to one rank each. Large ones take all ranks, one after another."""
    assert job.sweep
    paths = RunPaths(folder.resolve())
    own_report = not whole and last != EVERYTHING
    with ExitStack() as stack:
        with comm.led_by_root():
            if comm.rank == 0:
                stack.enter_context(sweep_folder.claim(job, folder, whole=whole))
        apart = len(numbers) >= comm.size and sweep_folder.fits_one_rank(job, machine_for(job, folder, comm))
        groups = comm.size if apart else 1
        first, group = stack.enter_context(comm.split(groups))
        stages = {
            number: [stage for stage in stages_for(job.points()[number], last) if own_report or not stage.final]
            for number in numbers[first::groups]
        }
        points = sweep_folder.points_of(job, folder)
        with comm.led_by_root():
            closing = closing_forecast(job, last, comm.size) if whole and comm.rank == 0 else None
        with group.led_by_root():
            progress = Progress(point_forecasts(job, points, stages, group.size) if group.rank == 0 else {}, closing)
        dashboard = stack.enter_context(watching(progress, job, folder, last, comm, whole=whole))
        sharing = _Sharing(
            paths.networks, progress, dashboard, keep_vectors=job.sweep.keep_vectors, timed=len(numbers) == 1
        )
        dask = job.dask if groups == 1 else DaskTable(mode="serial")  # the other ranks have the other cores
        with (
            relayed(comm if apart else SERIAL, paths.staging, progress.lane.news, progress.hear),
            suppress(Stopped),  # all ranks stop together, below
            open_workers(group, dask, job.slurm, folder, dashboard) if group.size == 1 else nullcontext() as workers,
        ):
            for number in stages:
                _run_point(job, points, number, stages[number], group, replace(sharing, workers=workers))
        check_stop(comm)
        with comm.led_by_root():
            if closing:
                tidy(paths)
                _finish_sweep(job, folder, last, progress)


def _run_point(
    job: Job, points: Sequence[Point], number: int, stages: Sequence[Stage], comm: Communicator, sharing: _Sharing
) -> None:
    check_stop(comm)
    started = time.monotonic()
    each = job.points()[number]
    with open_for_writing(each, points[number].folder, comm, stages, keep_vectors=sharing.keep_vectors) as store:
        _run_stages(each, store, stages, comm, sharing, number=number)
    if comm.rank == 0:
        point_log.info(
            f"sweep: point {number} of {len(points)} is done in {time.monotonic() - started:.1f} s: "
            f"{values_text(points[number].values)}"
        )


def _finish_sweep(job: Job, folder: Path, last: str, progress: Progress) -> None:
    stages = stages_for(job, last)
    with progress.closing.stage(0, TABLES):
        sweep = Sweep(folder).snapshot()
        if needs_eigenstates(stages, job):
            sweep_folder.write_tables(sweep)
        for stage in stages:
            if not stage.final:
                stage.finish_sweep(sweep)
    for stage in stages:
        if stage.final:
            with progress.closing.stage(0, stage.name):
                stage.finish_sweep(sweep)


def _run_stages(
    job: Job, store: StoreWriter, stages: Sequence[Stage], comm: Communicator, sharing: _Sharing, *, number: int
) -> None:
    """`number` is the run's own in the progress."""
    everywhere = Context(job, store, comm, sharing.networks, sharing.workers, sharing.dashboard)
    for collective, neighbours in groupby(stages, key=lambda stage: stage.collective):
        with nullcontext(replace(everywhere)) if collective else everywhere.on_root() as context:
            if context is None:  # this rank has served as a worker
                continue
            for stage in neighbours:
                with sharing.progress.lane.stage(number, stage.name):
                    _run_stage(stage, context, sharing)
                    if stage.name == JUDGE:  # whether there is anything to train on
                        revise_forecast(lambda names: stage_seconds(job, stored_workload(job, comm.size, store), names))
    with comm.led_by_root():
        if comm.rank == 0:
            if not sharing.keep_vectors and _all_done(job, store):
                store.drop_vectors()
            store.pack_journal()


def _all_done(job: Job, store: Store) -> bool:
    return all(stage.final or stage.name in store.published for stage in stages_for(job))


def _run_stage(stage: Stage, context: Context, sharing: _Sharing) -> None:
    """Collective over `context.comm`."""
    job, store, comm = context.job, context.store, context.comm
    started = time.monotonic()
    due = False
    with comm.led_by_root():
        if comm.rank == 0:
            if stage.name in store.published and not stage.intact(context):
                store.withdraw(stage.name)
            due = stage.always or not is_current(stage, job, store)
    due = comm.bcast(due)
    store.follow(comm)
    store.stage = stage.name
    record = stage.run(context) if due else None
    if stage.name == SOLVER:
        thin(context)
    with comm.led_by_root():
        if comm.rank == 0:
            if due:
                needs = [other.name for other in needs_of(stage, job)]
                store.publish(stage.name, record or Record(), key=key_of(stage, job, store), needs=needs)
                withdraw_stale(job, store)
            if sharing.keep_vectors or stage.final:
                stage.export(context)
    if due and sharing.timed:
        log.info(f"{stage.name}: done in {time.monotonic() - started:.1f} s")
