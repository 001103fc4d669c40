"""Solve the slices that the store lacks, on all ranks, and prove the counts of stored ones where that is asked for."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.errors import InputError, MpiscarError, Stopped
from mpiscar.parallel.stopping import check_stop
from mpiscar.progress.steps import revise_forecast
from mpiscar.spectrum.methods.exact_scars import ExactScars
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.plan.planner import Output, Task
from mpiscar.spectrum.plan.schedule import schedule, totals
from mpiscar.spectrum.solve import BadEdge, SolvedSlice, count_tasks, solve_tasks
from mpiscar.store.records import SliceKey
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.text import counted, size_text, time_text
from mpiscar.workflow.context import Context
from mpiscar.workflow.forecast import stage_seconds, workload
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import Plan, asks_for_no_neighbours, machine_for, make_plan
from mpiscar.workflow.slice_tally import SliceTally, tallied
from mpiscar.workflow.thinning import in_rounds

log = logging.getLogger(__name__)
slice_log = logging.getLogger("mpiscar.every_rank")

Result = TypeVar("Result")

_MOST_EDGE_MOVES = 30  # each clears thousands of tolerances


def solve(context: Context) -> None:
    """Collective."""
    job, store, comm = context.job, context.store, context.comm
    with comm.led_by_root():
        if comm.rank == 0:
            _refuse_to_pass_scars_off_as_all_levels(job, store)
    unproved = comm.bcast(_unproved(store) if job.spectrum.prove and comm.rank == 0 else [])
    if store.diagonalized and not unproved:
        log.info("diagonalize: the eigenstates are already stored")
    else:
        plan = make_plan(job, machine_for(job, store.folder, comm), comm, store.plans)
        if comm.rank == 0:
            _revise_forecast(job, plan)
        if unproved:
            _prove(plan, unproved, store, comm)
        for round_number in count():
            plan = _solve_all_slices(plan, context)
            wider = plan.widened(comm.bcast(_energies(plan, store) if comm.rank == 0 else {}), round_number)
            if comm.bcast(wider.sectors == plan.sectors):
                break
            plan = replace(plan, sectors=comm.bcast(wider.sectors))  # ranks on unlike CPUs must not drift apart
        if comm.rank == 0:
            store.update(diagonalized=True)
    window = job.spectrum.window
    if window and not comm.bcast(comm.rank == 0 and len(StoredStates.read(store).rows)):
        raise InputError(f"The window {list(window)} holds no level. Widen it, or use a target and a count.")


def _revise_forecast(job: Job, plan: Plan) -> None:
    """Only the survey tells how many levels a window holds."""
    if job.spectrum.window is not None:
        levels = {label: plan.surveys[label].density.between(*job.spectrum.window) for label in plan.sectors}
        revise_forecast(partial(stage_seconds, job, workload(job, plan.machine.ranks, levels)))


def _refuse_to_pass_scars_off_as_all_levels(job: Job, store: StoreWriter) -> None:
    spectrum = job.spectrum
    if spectrum.target != "scars" or spectrum.method == ExactScars.name or asks_for_no_neighbours(job):
        return
    if any(store.slice_attributes(key)["method"] == ExactScars.name for key in filter(store.has_slice, store.slices())):
        raise InputError(f"{store.folder} holds the scars without their neighbours. Choose another folder with --out.")


def _solve_all_slices(plan: Plan, context: Context) -> Plan:
    """Returns the plan as it was carried out: an edge that hits a level moves, and its slices are solved again."""
    store, comm = context.store, context.comm
    for _ in range(_MOST_EDGE_MOVES):
        bad_edges = _solve_missing(plan, context)
        if not bad_edges:
            return plan
        moved = plan.with_edges_moved(bad_edges)
        if comm.rank == 0:
            for key in filter(store.has_slice, store.slices()):
                if moved.sectors[key.sector].slices[key.index] != plan.sectors[key.sector].slices[key.index]:
                    store.discard_slice(key)
        plan = moved
    raise MpiscarError(f"The levels near {bad_edges[0].edge:.9g} leave no gap for a slice's edge. Widen the window.")


def _solve_missing(plan: Plan, context: Context) -> list[BadEdge]:
    store, comm = context.store, context.comm
    store.plans = plan.sectors
    keys = store.slices()
    done = comm.bcast({key for key in keys if comm.rank == 0 and store.has_slice(key)})
    tasks = plan.tasks(done)
    if comm.rank == 0:
        store.set_plans(plan.sectors.values())
    if not tasks:
        return []
    seconds, _ = totals(tasks, plan.machine)
    log.info(
        f"diagonalize: {len(keys) - len(done)} of {len(keys)} slices to solve on {counted(comm.size, 'rank')}, "
        f"{time_text(seconds)}"
    )

    def solve_and_store(own: Sequence[Task], group: Communicator) -> Iterator[BadEdge]:
        started = time.monotonic()
        make_monitor = partial(_monitor, store, tally)
        for outcome in solve_tasks(plan.model, own, plan.request, plan.machine, group, make_monitor):
            if isinstance(outcome, BadEdge):
                yield outcome
            else:
                _store_slice(outcome, store, started)
                if outcome.comm.rank == 0:
                    tally.slice_stored()
            started = time.monotonic()

    bad_edges: set[BadEdge] = set()
    with tallied(tasks, seconds, len(done), comm, store.paths.staging) as tally:
        for some in in_rounds(context, tasks):
            bad_edges.update(_on_groups(solve_and_store, some, plan, comm))
    return sorted(bad_edges, key=lambda bad: (bad.sector, bad.edge))


def _store_slice(solved: SolvedSlice, store: StoreWriter, started: float) -> None:
    draft = store.begin_slice(solved.block, solved.index, solved.comm)
    levels = 0
    for vectors, columns in solved.parts:
        draft.append(vectors, columns)
        levels += vectors.shape[1]
    key = draft.commit(method=solved.method, count_proved=solved.count_proved)
    seconds = time.monotonic() - started
    if solved.comm.rank == 0 and (solved.method != "dense" or seconds > 1):
        traffic = f", with {size_text(solved.sent_bytes)} sent between nodes" if solved.sent_bytes else ""
        slice_log.info(f"{_name(key)}: {levels} levels by {solved.method} in {seconds:.1f} s{traffic}")


def _on_groups(
    work: Callable[[Sequence[Task], Communicator], Iterator[Result]], tasks: list[Task], plan: Plan, comm: Communicator
) -> list[Result]:
    """Give each group of ranks its tasks, round by round. Every rank gets all that the groups yield."""
    numbers = {task: number for number, task in enumerate(tasks)}
    rounds = [[[numbers[task] for task in group] for group in groups] for groups in schedule(tasks, plan.machine)]
    results: list[Result] = []
    for groups in comm.bcast(rounds):
        with comm.split(len(groups)) as (number, group), suppress(Stopped):  # all ranks stop together, below
            for result in work([tasks[index] for index in groups[number]], group):
                if group.rank == 0:
                    results.append(result)
        check_stop(comm)
    return [result for part in comm.allgather(results) for result in part]


def _unproved(store: StoreWriter) -> list[SliceKey]:
    return [key for key in filter(store.has_slice, store.slices()) if not store.slice_attributes(key)["count_proved"]]


def _prove(plan: Plan, unproved: list[SliceKey], store: StoreWriter, comm: Communicator) -> None:
    """Count the levels of stored slices. One that does not hold that many is dropped, and so solved again."""
    log.info(f"diagonalize: proving the counts of {counted(len(unproved), 'stored slice')}")

    def count_levels(own: Sequence[Task], group: Communicator) -> Iterator[tuple[SliceKey, int | None]]:
        make_monitor = partial(_monitor, store, None)
        for task, levels in count_tasks(plan.model, own, plan.request, plan.machine, group, make_monitor):
            yield from ((_key(task, output), levels) for output in task.outputs)

    counts = _on_groups(count_levels, plan.tasks(set(store.slices()) - set(unproved), on_disk=True), plan, comm)
    for key, levels in counts if comm.rank == 0 else ():
        if levels == store.slice_attributes(key)["states"]:
            store.mark_proved(key)
        else:
            log.warning(f"{_name(key)} fails the proof of its count, and will be solved again")
            store.discard_slice(key)


def _monitor(store: StoreWriter, tally: SliceTally | None, task: Task, comm: Communicator) -> Monitor:
    key = _key(task, task.outputs[0])
    return Monitor(
        task.cost.vectors,
        comm,
        check_stop=partial(check_stop, comm),
        report=tally.begin(task, _name(key)) if tally and comm.rank == 0 else lambda _: None,
        folder=None if task.method.whole_block else store.checkpoint_path(key),
    )


def _key(task: Task, output: Output) -> SliceKey:
    return SliceKey(task.sector.label, output.symmetry.name, output.index)


def _name(key: SliceKey) -> str:
    return f"diagonalize: sector {key.sector}, {key.block}, slice {key.index}"


def _energies(plan: Plan, store: StoreWriter) -> dict[int, np.ndarray]:
    """Of the sectors that have targets."""
    keys = {label: sector.slice_keys() for label, sector in plan.sectors.items() if sector.targets}
    return {label: np.concatenate([store.columns(key)["energy"] for key in keys[label]]) for label in keys}
