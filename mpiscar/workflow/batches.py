"""Map a function over the stored states. Workers read the store themselves; rank 0 commits what they return."""

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mpiscar.results.states import States, StoreAddress
from mpiscar.store.records import Batch
from mpiscar.store.store import Store
from mpiscar.workflow.context import Context

log = logging.getLogger(__name__)

Columns = Mapping[str, np.ndarray]


def _on_batch(function: Callable[[States], Columns], address: StoreAddress, batch: Batch) -> Columns:
    return function(address.read(batch))


def pending_batches(store: Store, result: str) -> list[Batch]:
    return [batch for batch in store.batches() if not store.has_result(result, batch)]


def map_states(context: Context, function: Callable[[States], Columns], *, result: str, name: str) -> None:
    """Store `function`'s columns under `result` for every batch that lacks them. `name` labels the tasks."""
    store = context.store
    pending = pending_batches(store, result)
    total, done, reported = sum(batch.stop - batch.start for batch in pending), 0, time.monotonic()
    task = partial(_on_batch, function, StoreAddress.of(store))
    for batch, columns in context.workers.map(task, pending, name=name):
        store.write_result(result, batch, columns)
        done += batch.stop - batch.start
        if done == total or time.monotonic() - reported > 10:
            log.info(f"{name}: {done:,} of {total:,} states")
            reported = time.monotonic()
