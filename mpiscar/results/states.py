"""Reading batches of stored states, here or on a Dask worker."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.analysis.observables import Measure, measure_block
from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.models import MODELS, ModelTable
from mpiscar.settings import validated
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
    """How a worker finds the store. `stamp` tells apart runs that used one folder in a worker's lifetime.

    The model's `preset` travels with it, since a worker's own registry lacks those that a user added.
    """

    folder: Path
    stamp: int
    preset: type[ModelTable] = field(compare=False)

    @classmethod
    def of(cls, store: Store) -> "StoreAddress":
        return cls(store.folder, time.time_ns(), MODELS.named(store.job["model"]["name"]).settings)

    def read(self, batch: Batch) -> States:
        return self.read_some(batch.slice, np.arange(batch.start, batch.stop))

    def read_some(self, key: SliceKey, states: np.ndarray) -> States:
        store, model = _opened(self)
        amplitudes = store.vectors(key, states)
        return States(model, _block(self, SliceKey(key.sector, key.block, 0)), amplitudes)


@lru_cache(maxsize=1)
def _opened(address: StoreAddress) -> tuple[Store, Model]:
    store = Store(address.folder)
    return store, validated(address.preset, store.job["model"], source=str(store.folder)).build()


@lru_cache(maxsize=2)
def _block(address: StoreAddress, key: SliceKey) -> Block:
    store, model = _opened(address)
    return store.block(key, model.sector(key.sector))


@dataclass(frozen=True, eq=False)
class Part:
    """The wanted states of one batch: their `positions` among the wanted, and their `numbers` in the slice."""

    positions: np.ndarray
    key: SliceKey
    numbers: np.ndarray


def parts_of(stored: StoredStates, states: np.ndarray) -> Iterator[Part]:
    slice_numbers, numbers = stored.slice_numbers[states], stored.indices[states]
    for slice_number in np.unique(slice_numbers):
        key = stored.keys[slice_number]
        inside = np.flatnonzero(slice_numbers == slice_number)
        batch_numbers = numbers[inside] // stored.store.slice_attributes(key)["states_per_batch"]
        for batch_number in np.unique(batch_numbers):
            positions = inside[batch_numbers == batch_number]
            yield Part(positions, key, numbers[positions])


def read_states(
    stored: StoredStates, states: np.ndarray, address: StoreAddress | None = None
) -> Iterator[tuple[np.ndarray, States]]:
    """Some of the stored states, a batch at a time, each with its positions in `states`.

    Calls that share an `address` share the blocks that it has read.
    """
    address = address or StoreAddress.of(stored.store)
    for part in parts_of(stored, np.asarray(states, int)):
        yield part.positions, address.read_some(part.key, part.numbers)


def measure_states(stored: StoredStates, states: np.ndarray, measure: Measure, client: Any = None) -> np.ndarray:
    """One column for some stored states, without storing it. Only the batches that hold them are read."""
    parts = list(parts_of(stored, np.asarray(states, int)))
    if not parts:
        return np.empty(0)
    task = partial(_measure_some, measure, StoreAddress.of(stored.store))
    columns = client.gather(client.map(task, parts, key="analyze", pure=False)) if client else list(map(task, parts))
    order = np.argsort(np.concatenate([part.positions for part in parts]))
    return np.concatenate(columns)[order]


def _measure_some(measure: Measure, address: StoreAddress, part: Part) -> np.ndarray:
    states = address.read_some(part.key, part.numbers)
    (column,) = measure_block(measure, states.model, states.block, states.amplitudes).values()
    return column
