"""Read a run back from disk and check it: checksums, counts, residuals and orthonormality."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.errors import StoreError
from mpiscar.models.table import model_table
from mpiscar.spectrum.blocks import block_problem
from mpiscar.spectrum.levels import ORTHONORMALITY_LIMIT, RESIDUAL_LIMIT
from mpiscar.spectrum.plan.slices import covers, everything
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.store import damage
from mpiscar.store.records import SliceKey
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates
from mpiscar.workflow.stages import STAGES

_MOST_FAULTS_SHOWN = 5


def verify(folder: Path, comm: Communicator) -> str:
    """Collective. Returns a summary, or raises with what is wrong."""
    store = Store(folder)
    keys = store.slices()
    mine = keys[comm.rank :: comm.size]
    _raise_on([str(error) for error in damage.damaged_slices(store, mine, thorough=True).values()], comm)
    if missing := [key for key in keys if not store.has_slice(key)]:
        raise StoreError(
            f"{len(missing)} of {len(keys)} slices are missing, among them {store.slice_path(missing[0])}. "
            "Run the job again to solve them."
        )
    _raise_on(_faults_of_stages(store) if comm.rank == 0 else [], comm)
    if not keys and store.published:
        return f"OK: the results of {', '.join(store.published)}. All checksums match. No eigenstates are stored."
    summary = f"OK: {len(StoredStates.read(store).rows):,} states in {len(keys)} slices. All checksums match."
    if not store.has_vectors:
        return f"{summary} The vectors were not kept."

    errors = dict(_errors_of_slices(store, mine))
    faults = [
        f"{store.slice_path(key)} does not hold eigenstates of this model (relative residual {residual:.1e}, "
        f"orthonormal to {departure:.1e}). Delete that folder and run the job again."
        for key, (residual, departure) in errors.items()
        if not (residual <= RESIDUAL_LIMIT and departure <= ORTHONORMALITY_LIMIT)
    ]
    _raise_on(faults + _miscounts(store), comm)
    residual, departure = np.max([(0, 0), *chain(*comm.allgather(list(errors.values())))], axis=0)
    proved = sum(store.slice_attributes(key)["count_proved"] for key in keys)
    return (
        f"{summary}\n"
        f"Largest residual {residual:.1e} of the spectral radius; orthonormal to {departure:.1e}.\n"
        f"The count of levels is proved in {proved} of {len(keys)} slices."
    )


def _faults_of_stages(store: Store) -> list[str]:
    errors = [*damage.other_faults(store), *damage.damaged_records(store, thorough=True).values()]
    finished = [stage for stage in STAGES.values() if stage.name in store.published]
    return [*map(str, errors), *(fault for stage in finished for fault in stage.faults(store))]


def _errors_of_slices(store: Store, keys: list[SliceKey]) -> Iterator[tuple[SliceKey, tuple[float, float]]]:
    model = model_table(store.job["model"], source=str(store.folder)).build()
    for _, group in groupby(keys, key=store.block_path):
        of_block = list(group)
        problem = block_problem(model, store.block(of_block[0], model.sector(of_block[0].sector)))
        for key in of_block:
            yield key, _errors(store, key, problem)


def _errors(store: Store, key: SliceKey, problem: Problem) -> tuple[float, float]:
    """The slice's largest relative residual, and its largest departure from orthonormality."""
    attributes, kept = store.slice_attributes(key), store.kept(key)
    energies = store.columns(key)["energy"][kept]
    vectors = store.vectors(key, kept)
    inside = np.all((attributes["low"] <= energies) & (energies < attributes["high"]))
    if not inside or vectors.shape != (problem.dimension, len(energies)):
        return np.inf, np.inf
    residual = problem.residuals(Eigenpairs(energies, vectors)).max(initial=0)
    departure = np.abs(vectors.conj().T @ vectors - np.eye(len(energies))).max(initial=0)
    return residual / (store.plans[key.sector].bounds.radius or 1), departure


def _miscounts(store: Store) -> list[str]:
    """Where the slices cover a whole spectrum, they must hold as many states as the block has dimensions."""
    held: Counter[tuple[int, str]] = Counter()
    for key in store.slices():
        held[key.sector, key.block] += store.slice_attributes(key)["states"]
    return [
        f"Block '{block.name}' of sector {label} holds {held[label, block.name]} of its {dimension} states. "
        "Run the job again in a new folder."
        for label, plan in store.plans.items()
        if covers(plan.slices, *everything(plan.bounds))
        for block, dimension in plan.blocks.items()
        if held[label, block.name] != dimension
    ]


def _raise_on(own: list[str], comm: Communicator) -> None:
    """Collective."""
    faults = list(dict.fromkeys(chain(*comm.allgather(own))))
    if len(faults) > _MOST_FAULTS_SHOWN:
        faults[_MOST_FAULTS_SHOWN:] = [f"... and {len(faults) - _MOST_FAULTS_SHOWN} more."]
    if faults:
        raise StoreError("\n".join(faults))
