"""The search for scars, before the solve on a short chain and after it among the stored states."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mpiscar.basis.model import Model, PointwiseScars
from mpiscar.basis.sector import Sector
from mpiscar.communicator import Communicator
from mpiscar.models.table import ModelTable
from mpiscar.scars import rank
from mpiscar.scars.discovery import search, search_whole
from mpiscar.scars.exact import tower_rule
from mpiscar.scars.named import scar_count
from mpiscar.scars.probes import Probes
from mpiscar.scars.records import Discovery
from mpiscar.scars.rule import obeying_eigenstates
from mpiscar.scars.significance import FEWEST_LEVELS
from mpiscar.scars.towers import names_towers
from mpiscar.store.records import SliceKey
from mpiscar.text import counted
from mpiscar.workflow.context import Context
from mpiscar.workflow.eigenstates import StoredEigenstates, measure_stored, slice_column
from mpiscar.workflow.job import Job
from mpiscar.workflow.lengths import resized

log = logging.getLogger(__name__)

_PEAK_LEVELS = 10  # on each side: far fewer than lie under one peak, in a spectrum that is too large to keep


@lru_cache(maxsize=4)
def probes_of(table: ModelTable) -> Probes:
    """Kept, since the planner and several stages ask the same of them."""
    return Probes(table.build(), partial(_resized_model, table))


def _resized_model(table: ModelTable, n: int, every_filling: bool) -> Model | None:
    short = resized(table, n, every_filling)
    return short.build() if short else None


def quenched_state(job: Job) -> int | None:
    """The configuration that the job quenches from, if it names one and drives nothing."""
    if job.quench is None or job.quench.drive or not isinstance(job.quench.state, str):
        return None
    return job.model.build().lattice.parse(job.quench.state, "quench.state")


def search_stored(context: Context) -> Discovery:
    eigenstates = StoredEigenstates(context)
    job = context.job
    discovery = search(eigenstates, probes_of(job.model), discover=job.scars.discover, suspect=quenched_state(job))
    for reason in discovery.rejected:
        log.warning(f"search: {reason}")
    return replace(discovery, results=eigenstates.save())


def suspects(context: Context, keys: Sequence[SliceKey]) -> dict[SliceKey, np.ndarray]:
    """While the solve is still under way: the states of some slices whose vectors the search may need."""
    store = context.store
    measure_stored(context, rank.RESULT, rank.window_columns)
    reviving = probes_of(context.job.model).reviving_states if context.job.scars.discover else None
    needed = {}
    for key in (key for key in keys if store.batches(key)):
        ranks = slice_column(store, rank.RESULT, key, "window_rank")
        thermal_rank = np.median(ranks) if len(ranks) >= FEWEST_LEVELS else np.inf
        is_needed = (ranks <= rank.SUSPECT * thermal_rank) | (store.columns(key)["degeneracy"] > 1)
        sector = context.model.sector(key.sector)
        for state in (state for state in reviving or () if state.configuration in sector):
            projection = store.block(key, sector).project(np.array([state.configuration]), np.ones(1))
            overlaps = np.abs(np.hstack([projection.conj() @ store.amplitudes(batch) for batch in store.batches(key)]))
            # The scar under a peak has the largest overlap of all the states near it.
            near = sliding_window_view(np.pad(overlaps, _PEAK_LEVELS), 2 * _PEAK_LEVELS + 1)
            is_needed |= (overlaps > 0) & (overlaps == near.max(axis=1))
        needed[key] = np.flatnonzero(is_needed)
    return needed


@dataclass(frozen=True, eq=False)
class _FollowedScars:
    """For each sector, the configurations that its scars touch, and the scars' columns over those."""

    sectors: dict[int, tuple[np.ndarray, np.ndarray]]

    def __call__(self, sector: Sector, configurations: np.ndarray) -> np.ndarray:
        support, amplitudes = self.sectors[sector.label]
        rows = np.zeros((len(configurations), amplitudes.shape[1]), amplitudes.dtype)
        if len(support):
            places = np.searchsorted(support, configurations).clip(max=len(support) - 1)
            touched = support[places] == configurations
            rows[touched] = amplitudes[places[touched]]
        return rows


def model_with_scars(job: Job, comm: Communicator) -> Model:
    """Collective. The job's model, with the scars of a short chain where `target = "scars"` and it names none."""
    model = job.model.build()
    if job.spectrum.target != "scars" or not job.scars.discover:
        return model
    with comm.led_by_root():
        changes = _followed(job.model) if comm.rank == 0 else None
    changes = comm.bcast(changes)
    return replace(model, **changes) if changes else model


@lru_cache(maxsize=1)
def _followed(table: ModelTable) -> dict:
    """The fields of the model that give it the scars which were found."""
    model = table.build()
    if names_towers(model) or any(scar_count(model, sector) for sector in model.sectors):
        return {}
    probes = probes_of(table)
    changes: dict = {}
    if probes.reviving_states:
        changes |= {"reference": probes.reviving_states[0].configuration, "towers": None}
    if probes.solvable is None:
        return changes
    log.info(f"search: looking for scars on {probes.solvable.n} sites")
    eigenstates, discovery = search_whole(probes)
    exact = [tower for tower in discovery.towers if tower.kind == "exact" and tower.convincing]
    rules = [tower_rule(eigenstates, tower.states, length=model.n) for tower in exact]
    # A rule that changes from site to site says nothing of another length.
    rules = [rule for rule in rules if rule and rule.suffices and (rule.uniform or probes.solvable is model)]
    if not rules:
        return changes
    sectors = {}
    for sector in model.sectors:
        parts = [obeying_eigenstates(rule, model, sector)[1] for rule in rules if rule]
        scars = np.hstack(parts)
        places = np.flatnonzero(scars.any(axis=1))
        sectors[sector.label] = sector.configurations()[places], scars[places]
    if count := sum(amplitudes.shape[1] for _, amplitudes in sectors.values()):
        log.info(f"search: on {model.n} sites, the same local rule gives {counted(count, 'exact eigenstate')}")
        changes["exact_scars"] = PointwiseScars(_FollowedScars(sectors))
    return changes
