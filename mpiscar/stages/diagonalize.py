"""Solve the slices that the store lacks, on all ranks."""

import logging
import time
from contextlib import suppress
from itertools import count

import numpy as np

from mpiscar.cluster.stopping import check_stop
from mpiscar.errors import InputError, Stopped
from mpiscar.job.job import Job
from mpiscar.spectrum.planner import schedule, totals
from mpiscar.spectrum.solve import solve_tasks
from mpiscar.stages.planning import Plan, machine_for, make_plan
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.team import Team
from mpiscar.text import time_text

log = logging.getLogger(__name__)
slice_log = logging.getLogger("mpiscar.every_rank")


def execute(job: Job, store: StoreWriter, team: Team) -> None:
    """Collective."""
    if store.diagonalized:
        log.info("diagonalize: the eigenstates are already stored")
    else:
        plan = make_plan(job, machine_for(job, store.folder, team), team, store.plans)
        for round_number in count():
            _solve(plan, store, team)
            wider = plan.widened(team.share(_energies(plan, store) if team.rank == 0 else {}), round_number)
            if wider.sectors == plan.sectors:
                break
            plan = wider
        if team.rank == 0:
            store.update(diagonalized=True)
    spectrum = job.spectrum
    if spectrum.window and not team.share(team.rank == 0 and _has_rows(store)):
        raise InputError(f"The window {list(spectrum.window)} holds no level. Widen it, or use a target and a count.")


def _solve(plan: Plan, store: StoreWriter, team: Team) -> None:
    store.plans = plan.sectors
    done = team.share({key for key in store.slices() if team.rank == 0 and store.has_slice(key)})
    tasks = plan.tasks(done)
    if team.rank == 0:
        store.set_plans(plan.sectors.values())
    log.info(
        f"diagonalize: {len(store.slices()) - len(done)} of {len(store.slices())} slices to solve on {team.size} "
        f"rank{'s' * (team.size > 1)}, {time_text(totals(tasks, team.size)[0])}"
    )
    for groups in team.share(schedule(tasks, team.size)):
        with team.split(len(groups)) as (number, group), suppress(Stopped):  # all ranks stop together, below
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
        check_stop(team)


def _energies(plan: Plan, store: StoreWriter) -> dict[int, np.ndarray]:
    """Of the sectors that have targets."""
    keys = {label: sector.slice_keys() for label, sector in plan.sectors.items() if sector.targets}
    return {label: np.concatenate([store.columns(key)["energy"] for key in keys[label]]) for label in keys}


def _has_rows(store: StoreWriter) -> bool:
    return bool(len(StoredStates.read(store).rows))
