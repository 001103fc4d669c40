"""Solve the slices that the store lacks, on all ranks."""

import logging
import time
from contextlib import suppress
from itertools import count

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.errors import InputError, Stopped
from mpiscar.parallel.stopping import check_stop
from mpiscar.spectrum.plan.planner import schedule, totals
from mpiscar.spectrum.solve import solve_tasks
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.text import time_text
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import Plan, machine_for, make_plan

log = logging.getLogger(__name__)
slice_log = logging.getLogger("mpiscar.every_rank")


def solve(job: Job, store: StoreWriter, comm: Communicator) -> None:
    """Collective."""
    if store.diagonalized:
        log.info("diagonalize: the eigenstates are already stored")
    else:
        plan = make_plan(job, machine_for(job, store.folder, comm), comm, store.plans)
        for round_number in count():
            _solve(plan, store, comm)
            wider = plan.widened(comm.bcast(_energies(plan, store) if comm.rank == 0 else {}), round_number)
            if wider.sectors == plan.sectors:
                break
            plan = wider
        if comm.rank == 0:
            store.update(diagonalized=True)
    spectrum = job.spectrum
    if spectrum.window and not comm.bcast(comm.rank == 0 and _has_rows(store)):
        raise InputError(f"The window {list(spectrum.window)} holds no level. Widen it, or use a target and a count.")


def _solve(plan: Plan, store: StoreWriter, comm: Communicator) -> None:
    store.plans = plan.sectors
    done = comm.bcast({key for key in store.slices() if comm.rank == 0 and store.has_slice(key)})
    tasks = plan.tasks(done)
    if comm.rank == 0:
        store.set_plans(plan.sectors.values())
    log.info(
        f"diagonalize: {len(store.slices()) - len(done)} of {len(store.slices())} slices to solve on {comm.size} "
        f"rank{'s' * (comm.size > 1)}, {time_text(totals(tasks, comm.size)[0])}"
    )
    for groups in comm.bcast(schedule(tasks, comm.size)):
        with comm.split(len(groups)) as (number, group), suppress(Stopped):  # all ranks stop together, below
            started = time.monotonic()
            for solved in solve_tasks(plan.model, groups[number], plan.request, group, check_stop):
                key = store.write_slice(solved)
                seconds = time.monotonic() - started
                if group.rank == 0 and (solved.method != "dense" or seconds > 1):
                    slice_log.info(
                        f"diagonalize: sector {key.sector}, {key.block}, slice {key.index}: "
                        f"{solved.vectors.shape[1]} levels by {solved.method} in {seconds:.1f} s"
                    )
                del solved
                started = time.monotonic()
        check_stop(comm)


def _energies(plan: Plan, store: StoreWriter) -> dict[int, np.ndarray]:
    """Of the sectors that have targets."""
    keys = {label: sector.slice_keys() for label, sector in plan.sectors.items() if sector.targets}
    return {label: np.concatenate([store.columns(key)["energy"] for key in keys[label]]) for label in keys}


def _has_rows(store: StoreWriter) -> bool:
    return bool(len(StoredStates.read(store).rows))
