"""Read a run back from disk and check it: checksums, counts, residuals and orthonormality."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.errors import StoreError
from mpiscar.models.table import model_table
from mpiscar.spectrum.blocks import block_problem
from mpiscar.spectrum.levels import RESIDUAL_LIMIT
from mpiscar.spectrum.plan.slices import covers, everything
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.store.damage import damaged_units
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates

ORTHONORMALITY_LIMIT = 1e-10


def verify(folder: Path, comm: Communicator) -> str:
    """Collective. Returns a summary, or raises with what is wrong."""
    store = Store(folder)
    keys = store.slices()
    mine = keys[comm.rank :: comm.size]
    faults = [str(error) for error in damaged_units(store, mine).values()]
    _raise_on([fault for part in comm.allgather(faults) for fault in part])
    if missing := [key for key in keys if not store.has_slice(key)]:
        raise StoreError(
            f"{len(missing)} of {len(keys)} slices are missing, among them {store.slice_path(missing[0])}. "
            "Run the job again to solve them."
        )
    rows = len(StoredStates.read(store).table()["energy"])

    if not store.has_vectors:
        return f"OK: {rows:,} states in {len(keys)} slices. All checksums match. The vectors were not kept."

    model, worst = model_table(store.job["model"], source=str(folder)).build(), np.zeros(2)
    for (sector, _), of_block in groupby(mine, key=lambda key: (key.sector, key.block)):
        first, *rest = of_block
        problem = block_problem(model, store.block(first, model.sector(sector)))
        for key in (first, *rest):
            errors = _errors(store, key, problem)
            worst = np.maximum(worst, errors)
            if not (errors[0] <= RESIDUAL_LIMIT and errors[1] <= ORTHONORMALITY_LIMIT):
                faults.append(
                    f"{store.slice_path(key)} does not hold eigenstates of this model (relative residual "
                    f"{errors[0]:.1e}, orthonormal to {errors[1]:.1e}). Delete that folder and run the job again."
                )
    _raise_on([fault for part in comm.allgather(faults) for fault in part] + _miscounts(store))

    worst = np.max(comm.allgather(worst), axis=0)
    proved = sum(store.slice_attributes(key)["count_proved"] for key in keys)
    return (
        f"OK: {rows:,} states in {len(keys)} slices. All checksums match.\n"
        f"Largest residual {worst[0]:.1e} of the spectral radius; orthonormal to {worst[1]:.1e}.\n"
        f"The count of levels is proved in {proved} of {len(keys)} slices."
    )


def _errors(store: Store, key: SliceKey, problem: Problem) -> np.ndarray:
    """The slice's largest relative residual, and its largest departure from orthonormality."""
    energies, attributes = store.columns(key)["energy"], store.slice_attributes(key)
    vectors = store.amplitudes(Batch(key, 0, attributes["states"]))
    inside = np.all((attributes["low"] <= energies) & (energies < attributes["high"]))
    if not inside or vectors.shape != (problem.dimension, len(energies)):
        return np.full(2, np.inf)
    residual = problem.residuals(Eigenpairs(energies, vectors)).max(initial=0)
    departure = np.abs(vectors.T @ vectors - np.eye(len(energies))).max(initial=0)
    return np.array([residual / (store.plans[key.sector].bounds.radius or 1), departure])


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


def _raise_on(faults: list[str]) -> None:
    if faults:
        faults = list(dict.fromkeys(faults))
        raise StoreError("\n".join(faults[:5] + [f"... and {len(faults) - 5} more."] * (len(faults) > 5)))
