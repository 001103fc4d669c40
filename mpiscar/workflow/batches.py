"""Map a function over the stored states. Workers read the store themselves; rank 0 commits what they return."""

import logging
from collections.abc import Callable
from functools import partial

import numpy as np

from mpiscar.progress.steps import count_steps
from mpiscar.results.states import States, StoreAddress
from mpiscar.store.encoding import Columns
from mpiscar.store.records import Batch
from mpiscar.store.store import Store
from mpiscar.text import counted
from mpiscar.workflow.context import Context
from mpiscar.workflow.partners import first_partners

__all__ = ["Columns", "map_states", "pending_batches"]

log = logging.getLogger(__name__)


def pending_batches(store: Store, result: str) -> list[Batch]:
    return [batch for batch in store.batches() if not store.has_result(result, batch)]


def map_states(
    context: Context, function: Callable[[States], Columns], *, result: str, name: str, phase_blind: bool = False
) -> None:
    """Measure the stored states on Dask's workers, a batch at a time. Batches that are done are skipped.

    The states count as the steps of the stage's progress.

    Args:
        context: What the stage's `run` was given.
        function: Takes a batch of `States`, and gives named arrays with a value for each. States whose vectors
            were not kept get NaN, false or empty text.
        result: The name under which the columns are stored. It must change with the formula and its settings.
            List it in the stage's `Record.results`, and the columns join the table.
        name: The label of the tasks in the log and on the dashboard.
        phase_blind: Whether the function gives numbers that are all phase-blind, in the sense of `Column`.
    """
    store = context.store
    pending = pending_batches(store, result)
    firsts = first_partners(store, context.model) if phase_blind and pending else None
    if firsts is not None:
        _map_first_partners(context, function, firsts, result=result, name=name)
        return

    kept = {key: store.kept(key) for key in {batch.slice for batch in pending}}
    items = [(batch, _within(batch, kept[batch.slice])) for batch in pending]
    unmeasured = sum(
        batch.stop - batch.start - len(states) for batch, states in items if not store.earlier_result(result, batch)
    )
    if unmeasured:
        log.warning(f"{name}: {counted(unmeasured, 'state')} kept no vector, so their new columns stay empty.")

    total = sum(batch.stop - batch.start for batch in store.batches())
    to_measure = [item for item in items if len(item[1])]
    task = partial(_on_batch, function, StoreAddress.of(store))
    columns: Columns = {}
    with count_steps(total, "states", done=total - sum(len(states) for _, states in to_measure)) as steps:
        for (batch, states), columns in context.workers.map(task, to_measure, name=name):
            store.write_result(result, batch, _whole_batch(columns, batch, states, store.earlier_result(result, batch)))
            steps.advance(len(states))
    nothing = {column: np.asarray(values)[:0] for column, values in columns.items()}
    for batch, states in (item for item in items if not len(item[1])):
        store.write_result(
            result, batch, store.earlier_result(result, batch) or _whole_batch(nothing, batch, states, {})
        )


def _map_first_partners(
    context: Context, function: Callable[[States], Columns], firsts: np.ndarray, *, result: str, name: str
) -> None:
    """Measure only the first of each set of partners. A batch that holds any other waits until the end."""
    store = context.store
    batches = store.batches()
    lengths = [batch.stop - batch.start for batch in batches]
    numbers = dict(zip(batches, np.split(np.arange(len(firsts)), np.cumsum(lengths)[:-1]), strict=True))
    is_first = firsts == np.arange(len(firsts))
    values: dict[str, np.ndarray] = {}

    def note(states: np.ndarray, columns: Columns) -> None:
        for column, part in columns.items():
            if column not in values:
                values[column] = np.zeros(len(firsts), np.asarray(part).dtype)
            values[column][states] = part

    def commit(batch: Batch) -> None:
        store.write_result(result, batch, {column: every[firsts[numbers[batch]]] for column, every in values.items()})

    own: dict[Batch, np.ndarray] = {}
    for batch in batches:
        if store.has_result(result, batch):
            note(numbers[batch], store.result(result, batch))
        elif is_first[numbers[batch]].any():
            own[batch] = numbers[batch][is_first[numbers[batch]]]

    items = [(batch, batch.start + states - numbers[batch][0]) for batch, states in own.items()]
    served = np.bincount(firsts)
    left = sum(int(served[states].sum()) for states in own.values())
    task = partial(_on_batch, function, StoreAddress.of(store))
    with count_steps(len(firsts), "states", done=len(firsts) - left) as steps:
        for (batch, _), columns in context.workers.map(task, items, name=name):
            note(own[batch], columns)
            if len(own[batch]) == len(numbers[batch]):
                commit(batch)
            steps.advance(int(served[own[batch]].sum()))
    for batch in pending_batches(store, result):
        commit(batch)


def _within(batch: Batch, states: np.ndarray) -> np.ndarray:
    return states[(batch.start <= states) & (states < batch.stop)]


def _on_batch(function: Callable[[States], Columns], address: StoreAddress, item: tuple[Batch, np.ndarray]) -> Columns:
    batch, states = item
    return function(address.read_some(batch.slice, states))


def _whole_batch(columns: Columns, batch: Batch, states: np.ndarray, earlier: Columns) -> Columns:
    """Columns over some `states` of a batch, filled up with what was measured `earlier`, or else with blanks."""
    length = batch.stop - batch.start
    if len(states) == length:
        return columns
    whole = {}
    for name, values in columns.items():
        values = np.asarray(values)
        if name in earlier:
            whole[name] = earlier[name].astype(np.result_type(earlier[name], values))
        elif values.dtype.kind in "iufc":
            whole[name] = np.full(length, np.nan, np.result_type(values, float))
        else:
            whole[name] = np.zeros(length, values.dtype)
        whole[name][states - batch.start] = values
    return whole
