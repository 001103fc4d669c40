"""Bring a store of format 1 up to date in place. No vector is copied.

Until the root is written, the store still reads as format 1, so a migration that is interrupted starts again.
"""

import logging
from contextlib import suppress

from mpiscar.errors import StoreError
from mpiscar.store import format_1, results, units
from mpiscar.store.damage import damaged_slices
from mpiscar.store.draft import other_columns
from mpiscar.store.records import CONVENTIONS, FORMAT_VERSION, SliceKey
from mpiscar.store.writer import StoreWriter

log = logging.getLogger(__name__)


def migrate(store: StoreWriter) -> StoreWriter:
    """Of a store that has its vectors. Damaged units are left out, to be made again."""
    log.info(f"store: bringing {store.folder} from format 1 to format {FORMAT_VERSION}")
    for key in damaged_slices(store, store.slices(), thorough=False):
        store.discard(store.slice_path(key))
    keys = list(filter(store.has_slice, store.slices()))

    carried: results.Results = {}
    for batch in store.batches():
        for name, unit in format_1.result_units(store.slice_path(batch.slice), batch).items():
            with suppress(StoreError):
                columns = format_1.read_columns(unit)
                carried.setdefault(name, {})[batch] = columns
    results.write_table(store.paths, carried)

    for key in keys:
        _seal_block(store, key)
        _seal_slice(store, key)
    store.update(format_version=FORMAT_VERSION, conventions=CONVENTIONS)

    for path in map(store.slice_path, keys):
        for unit in (path / "values", *path.glob("*@*")):
            store.discard(unit)
    return StoreWriter(store.folder)


def _seal_block(store: StoreWriter, key: SliceKey) -> None:
    block = store.block_path(key)
    record = units.read_attributes(block / "basis", sealed=False)
    record.pop("arrays", None)
    for name in format_1.BASIS_ARRAYS:
        units.seal(block / "basis" / name)
    units.seal(block / "basis", {"arrays": dict.fromkeys(format_1.BASIS_ARRAYS)})
    units.write_group(block, {"block": record})


def _seal_slice(store: StoreWriter, key: SliceKey) -> None:
    path = store.slice_path(key)
    units.seal(path / "energy", other_columns(store.columns(key)))
    units.seal(path / "amplitudes")
    units.seal(path)
