"""Measure every stored state: the standard columns, and those that `[analysis]` adds."""

import hashlib
from functools import partial
from typing import Any

import numpy as np

from mpiscar.analysis.observables import Measure, extra_columns, measure_block, standard_columns
from mpiscar.stages.batches import Columns, States, StoreAddress, map_states
from mpiscar.stages.context import Context
from mpiscar.store.records import Batch
from mpiscar.store.table import StoredStates


def execute(context: Context) -> None:
    analysis = context.job.analysis
    measures: dict[str, Measure] = {"measures": standard_columns}
    if analysis.cuts or analysis.operators:
        # Named by their settings, so that changing them redoes nothing else.
        digest = hashlib.sha256(analysis.model_dump_json(include={"cuts", "operators"}).encode()).hexdigest()
        measures[f"extras-{digest[:12]}"] = partial(extra_columns, analysis.cuts, analysis.terms(context.model.chain))
    for result, measure in measures.items():
        map_states(context, partial(_measured, measure), result=result, name="analyze")
    context.store.publish("analyze", results=list(measures))


def _measured(measure: Measure, states: States) -> Columns:
    return measure_block(measure, states.model, states.block, states.amplitudes)


def measure_states(stored: StoredStates, states: np.ndarray, measure: Measure, client: Any = None) -> np.ndarray:
    """One column for some stored states, without storing it. Only the batches that hold them are read."""
    wanted, values = np.unique(states), np.empty(len(stored.energies))
    tasks, places = [], []
    for number in np.unique(stored.slice_numbers[wanted]):
        first = np.searchsorted(stored.slice_numbers, number)
        for batch in stored.store.batches(stored.keys[number]):
            if len(inside := wanted[slice(*np.searchsorted(wanted, [first + batch.start, first + batch.stop]))]):
                indices = stored.indices[inside]
                tasks.append((Batch(batch.slice, int(indices[0]), int(indices[-1]) + 1), indices - indices[0]))
                places.append(inside)
    task = partial(_measure_some, measure, StoreAddress.of(stored.store))
    results = client.gather(client.map(task, tasks, key="analyze", pure=False)) if client else map(task, tasks)
    for inside, column in zip(places, results, strict=True):
        values[inside] = column
    return values[states]


def _measure_some(measure: Measure, address: StoreAddress, task: tuple[Batch, np.ndarray]) -> np.ndarray:
    states = address.read(task[0])
    (column,) = measure_block(measure, states.model, states.block, states.amplitudes[:, task[1]]).values()
    return column
