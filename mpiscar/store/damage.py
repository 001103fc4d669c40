"""Find the parts of a store that can no longer be read, and set them aside to be made again.

A `thorough` search reads every value. Otherwise large arrays are read only where `units.check_array` has a reason to.
"""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from mpiscar.errors import StoreError
from mpiscar.files import visible
from mpiscar.store import format_1, results, units
from mpiscar.store.paths import RunPaths
from mpiscar.store.records import SliceKey
from mpiscar.store.store import SOLVER_RESULT, Store
from mpiscar.store.writer import StoreWriter

log = logging.getLogger(__name__)


def _fault(check: Callable[[], object]) -> StoreError | None:
    try:
        check()
    except StoreError as error:
        return error
    return None


def damaged_slices(store: Store, keys: Iterable[SliceKey], *, thorough: bool) -> dict[SliceKey, StoreError]:
    """Among the solved ones. A slice whose block's basis is damaged counts as damaged too."""
    blocks: dict[Path, StoreError | None] = {}
    faults = {}
    for key in filter(store.has_slice, keys):
        block = store.block_path(key)
        if store.has_vectors and block not in blocks:
            blocks[block] = _fault(partial(_check_block, store, key, thorough))
        fault = blocks.get(block) or _fault(partial(_check_slice, store, key, thorough))
        if fault:
            faults[key] = fault
    return faults


def _check_block(store: Store, key: SliceKey, thorough: bool) -> None:
    if store.sealed:
        units.check_members(store.basis_path(key), thorough=thorough)
    else:
        format_1.read_basis(store.block_path(key))


def _check_slice(store: Store, key: SliceKey, thorough: bool) -> None:
    try:
        store.batches(key)
    except (KeyError, TypeError):
        raise units.damaged(store.slice_path(key), "it has no attributes") from None
    store.columns(key)
    if store.has_vectors:
        units.check_array(store.slice_path(key) / "amplitudes", thorough=thorough, sealed=store.sealed)


def damaged_records(store: Store, *, thorough: bool) -> dict[str, StoreError]:
    """The finished stages whose results or data are not all there."""
    faults = {name: _fault(partial(_check_record, store, record, thorough)) for name, record in store.published.items()}
    return {name: fault for name, fault in faults.items() if fault}


def _check_record(store: Store, record: dict[str, Any], thorough: bool) -> None:
    for name in record.get("results", ()):
        store.results(name)
    for path in map(store.data_path, record.get("data", ())):
        _check_data(path, thorough)


def _check_data(path: Path, thorough: bool) -> None:
    is_frame = units.read_metadata(path)["node_type"] == "array"
    (units.check_array if is_frame else units.check_members)(path, thorough=thorough)


def other_faults(store: Store) -> Iterator[StoreError]:
    """In the sectors' groups, and in results that no stage now shows."""
    if store.sealed:
        checks = [partial(units.read_attributes, store.sector_path(label)) for label in store.plans]
        yield from filter(None, map(_fault, checks if store.has_vectors else ()))
        yield from filter(None, [_fault(partial(results.read_results, store.paths))])


def is_lost(store: Store) -> bool:
    """Whether the vectors were dropped and the solver's columns are damaged, so that nothing can be kept."""
    return not store.has_vectors and bool(_fault(partial(store.results, SOLVER_RESULT)))


def mend(store: StoreWriter) -> None:
    """Set aside whatever is damaged or missing, so that the stages make it again."""
    if fault := _fault(partial(results.read_results, store.paths)):
        _warn(fault)
        results.write_table(store.paths, results.read_results(store.paths, table=False))
    if store.has_vectors:
        _mend_slices(store)
    for stage, fault in damaged_records(store, thorough=False).items():
        _warn(fault)
        store.withdraw(stage)


def _mend_slices(store: StoreWriter) -> None:
    keys = store.slices()
    faults = damaged_slices(store, keys, thorough=False)
    for key in keys:
        if key in faults:
            _warn(faults[key])
        if key in faults or not store.has_slice(key):
            store.discard_slice(key)
    in_use = {store.block_path(key) for key in keys if store.has_slice(key)}
    for block in {store.block_path(key) for key in keys} - in_use:
        store.discard(block)
    store.write_sector_groups()


def _warn(fault: StoreError) -> None:
    log.warning(f"{str(fault).partition(' Run the job again')[0]} It will be made again.")


def copy_of_root(paths: RunPaths) -> tuple[dict[str, Any] | None, list[dict[str, Any]]]:
    """The job's identity and the sectors' plans, as the sectors' groups hold them. (None, []) if there are none."""
    groups = [group for group in paths.store.glob("sector=*") if visible(group)]
    if not any(any(group.glob("*/slice=*")) for group in groups):
        return None, []
    try:
        copies = {copy["plan"]["sector"]: copy for copy in map(units.read_attributes, groups)}
        first = next(iter(copies.values()))
        return first["identity"], [copies[label]["plan"] for label in first["sectors"]]
    except (StoreError, KeyError):
        raise StoreError(
            f"{paths.store / units.METADATA} is missing or damaged, and so is its copy. It describes the whole run: "
            "restore it from a backup, or run the job again in a new folder."
        ) from None
