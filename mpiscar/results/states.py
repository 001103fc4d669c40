"""Reading batches of stored states, here or on a Dask worker."""

import time
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.analysis.observables import Measure, measure_block
from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.models.table import model_table
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates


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
