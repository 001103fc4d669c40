"""Find the units of a store that can no longer be read."""

from collections.abc import Iterable
from pathlib import Path

from mpiscar.errors import StoreError
from mpiscar.store import units
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store


def damaged_units(store: Store, keys: Iterable[SliceKey]) -> dict[Path, StoreError]:
    """Read every chunk of these slices, and of their bases and results. Returns the units that fail."""
    failures: dict[Path, StoreError] = {}
    blocks = set()
    for key in filter(store.has_slice, keys):
        unit = store.block_path(key) / "basis"
        try:
            if unit not in blocks:
                blocks.add(unit)
                store.basis(key)
        except StoreError as error:
            failures[unit] = error
        try:
            batches = store.batches(key)
            store.columns(key)
            units.read_rows(store.slice_path(key) / "energy")
            for batch in batches if store.has_vectors else ():
                store.amplitudes(batch)
        except (StoreError, KeyError) as error:
            unit = store.slice_path(key)
            failures[unit] = error if isinstance(error, StoreError) else units.damaged(unit, "no attributes")
            continue
        for unit in store.slice_path(key).glob("*@*"):
            name, start = unit.name.rsplit("@", 1)
            try:
                store.result(name, Batch(key, int(start), 0))
            except StoreError as error:
                failures[unit] = error
    return failures
