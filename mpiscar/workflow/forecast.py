"""What each stage of a command should take, before it runs. The progress weighs the stages by these seconds."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from numbers import Real
from pathlib import Path

from mpiscar.errors import InputError, MpiscarError
from mpiscar.files import digest
from mpiscar.parallel.cores import own_cores
from mpiscar.parallel.mpi.launcher import launched_size
from mpiscar.progress.lane import Forecast
from mpiscar.scars.records import Judgement
from mpiscar.store.manifest import Point
from mpiscar.store.store import Store
from mpiscar.text import values_text
from mpiscar.workflow.job import Job
from mpiscar.workflow.ordering import SOLVER, is_current, needs_eigenstates, needs_of, stages_for
from mpiscar.workflow.stage import Stage, Workload
from mpiscar.workflow.stages import STAGES
from mpiscar.workflow.thinning import thins

TABLES = "tables"
"""In the progress of a sweep, this stands among the stages for the joining of the points' tables."""

_TABLE_SECONDS = 0.02  # for each point
_WINDOW_SHARE = 0.02  # of a sector's levels: a guess, until the planner has surveyed the spectrum
_SIFTED_SHARE = 0.9  # of the later stages' work, which the solver does where only some vectors are kept
_FINISHED_SECONDS = 1.0  # the weight of each stage of a run that is done
_SHARED_SECONDS = 0.05  # to find what another point of the sweep has made


def workload(job: Job, ranks: int, levels: Mapping[int, float] | None = None) -> Workload:
    """`levels` are the stored states of each sector. Left out, they are guessed from the job."""
    dimensions = {sector.label: sector.dimension for sector in job.model.build().sectors}
    if levels is None:
        share = 1.0 if job.spectrum.window is None else _WINDOW_SHARE
        count = job.spectrum.request().count
        levels = {label: min(count, size) if count else share * size for label, size in dimensions.items()}
    workers = (
        1 if job.dask.mode == "serial" else job.dask.workers or (ranks if launched_size() > 1 else len(own_cores()))
    )
    return Workload([(float(levels[label]), float(dimensions[label])) for label in levels], ranks, workers)


def stored_workload(job: Job, ranks: int, store: Store) -> Workload:
    """With the states and the verdict that the store has, if any."""
    if not store.diagonalized:
        return workload(job, ranks)
    levels = dict.fromkeys(store.plans, 0.0)
    for key in store.slices():
        with suppress(MpiscarError):
            levels[key.sector] += store.slice_attributes(key)["states"]
    judgement = store.record(Judgement)
    return replace(workload(job, ranks, levels), has_scars=bool(judgement.known_states()) if judgement else None)


def stage_seconds(job: Job, load: Workload, names: Collection[str]) -> dict[str, float]:
    seconds = {name: _seconds(STAGES[name], job, load) for name in names}
    for name in names if thins(job) else ():
        if name != SOLVER and not STAGES[name].final and needs_eigenstates([STAGES[name]], job):
            sifting = _SIFTED_SHARE * seconds[name]
            seconds[name] -= sifting
            if SOLVER in seconds:
                seconds[SOLVER] += sifting
    return seconds


def _seconds(stage: Stage, job: Job, load: Workload) -> float:
    seconds = stage.seconds(job, load)
    if not isinstance(seconds, Real) or not 0 <= seconds < math.inf:
        raise InputError(f"The stage '{stage.name}' gives {seconds!r} as its seconds. Return a number, 0 or more.")
    return float(seconds)


def run_forecast(job: Job, stages: Sequence[Stage], ranks: int, store: Store) -> Forecast:
    finished = _finished(job, stages, store)
    if len(finished) == len(stages):
        return _all_done(stages)
    load = stored_workload(job, ranks, store)
    return Forecast(stage_seconds(job, load, [stage.name for stage in stages]), finished)


def point_forecasts(
    sweep: Job, points: Sequence[Point], stages: Mapping[int, Sequence[Stage]], ranks: int
) -> dict[int, Forecast]:
    """For the points whose `stages` are given by their numbers, and which follow each other on so many ranks."""
    jobs = sweep.points()
    finished = {number: _finished(jobs[number], stages[number], _store_in(points[number].folder)) for number in stages}
    is_done = all(len(finished[number]) == len(stages[number]) for number in stages)
    forecasts = {}
    made: set[str] = set()
    for number in stages:
        if is_done:
            forecast = _all_done(stages[number])
        else:
            forecast = Forecast(_point_seconds(jobs[number], stages[number], ranks, made), finished[number])
        forecasts[number] = replace(forecast, point=f"point {number} ({values_text(points[number].values)})")
    return forecasts


def _point_seconds(job: Job, stages: Sequence[Stage], ranks: int, made: set[str]) -> dict[str, float]:
    """`made` holds the keys of the common work that earlier points do, and gains this point's."""
    seconds = stage_seconds(job, workload(job, ranks), [stage.name for stage in stages])
    for stage in stages:
        if (common := stage.common_work(job)) is not None:
            key = digest(stage.name, common)
            if key in made:
                seconds[stage.name] = _SHARED_SECONDS
            made.add(key)
    return seconds


def _finished(job: Job, stages: Sequence[Stage], store: Store | None) -> set[str]:
    """A stage that is current will not stay so, if one that it needs runs again."""
    finished: set[str] = set()
    for stage in stages:
        needs = {other.name for other in needs_of(stage, job)}
        if store and needs <= finished and is_current(stage, job, store):
            finished.add(stage.name)
    return finished


def _all_done(stages: Sequence[Stage]) -> Forecast:
    """With no estimates, which would load libraries that such a start has no use for."""
    names = [stage.name for stage in stages]
    return Forecast(dict.fromkeys(names, _FINISHED_SECONDS), names)


def closing_forecast(sweep: Job, last: str, ranks: int) -> Forecast:
    """What rank 0 does once all points are done."""
    load = workload(sweep, ranks)
    final = {stage.name: _seconds(stage, sweep, load) for stage in stages_for(sweep, last) if stage.final}
    return Forecast({TABLES: _TABLE_SECONDS * len(sweep.points()), **final})


def _store_in(folder: Path) -> Store | None:
    with suppress(MpiscarError):
        return Store(folder)
    return None
