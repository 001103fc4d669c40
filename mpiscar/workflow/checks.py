"""Before any heavy work: refuse what could not be carried out, and say what the rest would take."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mpiscar.communicator import Communicator
from mpiscar.errors import MpiscarError
from mpiscar.jit import load_runtime
from mpiscar.spectrum.request import Machine
from mpiscar.store.identity import first_difference
from mpiscar.store.store import Store
from mpiscar.workflow.file_count import count_files
from mpiscar.workflow.job import Job
from mpiscar.workflow.ordering import is_current, needs_eigenstates, stages_for
from mpiscar.workflow.planning import describe, machine_for, make_plan
from mpiscar.workflow.sweeps.folder import points_of
from mpiscar.workflow.thinning import thins


def check_early(
    job: Job,
    folder: Path,
    last: str,
    comm: Communicator,
    *,
    numbers: range | None = None,
    machine: Machine | None = None,
) -> None:
    """Collective. What cannot work must not wait for the solver, nor for a sweep's earlier points."""
    runs = [(job, folder)]
    if job.sweep:
        points = points_of(job, folder)
        runs = [(job.points()[number], points[number].folder) for number in numbers or range(len(points))]
    machines: dict[str | None, Machine] = {}
    for each, _ in runs:
        if each.spectrum.memory not in machines:
            machines[each.spectrum.memory] = machine or machine_for(each, folder, comm)
    with comm.led_by_root():
        if comm.rank == 0:
            for each, place in runs:
                _check_run(each, place, last, machines[each.spectrum.memory])
        else:
            load_runtime()  # as rank 0 is doing. It would otherwise wait for these ranks in turn


def _check_run(job: Job, folder: Path, last: str, machine: Machine) -> None:
    """A stage that is done is not checked, since it may have run on a larger machine."""
    stages = stages_for(job, last)
    if thins(job) and needs_eigenstates(stages, job):  # all stages then sift the slices
        stages = stages_for(job)
    store = None
    with suppress(MpiscarError):
        store = Store(folder)
    if store or thins(job):  # it may need far less disk than the whole spectrum. The planner will see
        machine = replace(machine, disk=math.inf)
    if store and not first_difference(store.identity, job.identity()):
        stages = [stage for stage in stages if not is_current(stage, job, store)]
    for stage in stages:
        stage.check(job, machine)


def plan_text(job: Job, folder: Path, last: str, machine: Machine, comm: Communicator) -> str:
    """Collective. What `mpiscar plan` prints."""
    check_early(job, folder, last, comm, machine=machine)
    largest = max(job.points() or [job], key=_dimension)
    stages = stages_for(largest, last)
    paragraphs = []
    if job.sweep:
        paragraphs.append(f"The sweep has {len(job.points()):,} points. This is the largest.")
    if needs_eigenstates(stages, largest):
        plan = make_plan(largest, machine, comm, rough=True)
        subject = "The whole sweep" if job.sweep else "The run"
        paragraphs += [describe(plan), f"{subject} leaves about {count_files(job, plan):,} files and folders."]
    paragraphs += [stage.plan(largest, machine) for stage in stages]
    return "\n\n".join(filter(None, paragraphs))


def _dimension(job: Job) -> int:
    return sum(sector.dimension for sector in job.model.build().sectors)
