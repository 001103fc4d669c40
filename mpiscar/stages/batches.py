"""Map a function over the stored states. Workers read the store themselves; rank 0 commits what they return."""

import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from mpiscar.chains.block import Block
from mpiscar.chains.model import Model
from mpiscar.job.model import model_table
from mpiscar.stages.context import Context
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store

log = logging.getLogger(__name__)

Columns = Mapping[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class States:
    """A batch of eigenstates. `amplitudes` has a column for each, in the block's basis."""

    model: Model
    block: Block
    amplitudes: np.ndarray

    def in_sites(self) -> np.ndarray:
        """A column for each state, over `block.sector.configurations()`."""
        return self.block.to_sites(self.amplitudes)


@dataclass(frozen=True)
class StoreAddress:
    """How a worker finds the store. `stamp` tells apart runs that used one folder in a worker's lifetime."""

    folder: Path
    stamp: int

    @classmethod
    def of(cls, store: Store) -> "StoreAddress":
        return cls(store.folder, time.time_ns())

    def read(self, batch: Batch) -> States:
        store, model = _opened(self)
        block = _block(self, SliceKey(batch.slice.sector, batch.slice.block, 0))
        return States(model, block, store.amplitudes(batch))


@lru_cache(maxsize=1)
def _opened(address: StoreAddress) -> tuple[Store, Model]:
    store = Store(address.folder)
    return store, model_table(store.job["model"], source=str(store.folder)).build()


@lru_cache(maxsize=2)
def _block(address: StoreAddress, key: SliceKey) -> Block:
    store, model = _opened(address)
    return store.block(key, model.sector(key.sector))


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
