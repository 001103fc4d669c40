"""Take a run's folder for writing: lock it, check that it belongs to this job, and set damaged units aside."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mpiscar.communicator import Communicator
from mpiscar.errors import InputError
from mpiscar.files import exclusive_lock
from mpiscar.store.damage import damaged_units
from mpiscar.store.manifest import is_sweep
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import STORE_NAME, Store
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.job import Job
from mpiscar.workflow.ordering import is_current, stages_for, withdraw_stale
from mpiscar.workflow.stage import Stage

log = logging.getLogger(__name__)


@contextmanager
def open_for_writing(
    job: Job, folder: Path, comm: Communicator, stages: Sequence[Stage], *, keep_vectors: bool = True
) -> Iterator[StoreWriter]:
    """Collective. Only rank 0's view of the root's attributes stays current.

    A store whose vectors were dropped starts again where they are needed, or where the job has changed.
    """
    with ExitStack() as stack:
        with comm.led_by_root():
            if comm.rank == 0:
                refuse_foreign_folder(folder)
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(exclusive_lock(RunPaths(folder).lock))
                stack.callback(_claim(job, folder, stages, keep_vectors).clear_drafts)
        if not all(comm.allgather((folder / STORE_NAME).exists())):
            raise InputError(f"Some ranks cannot see {folder}. Choose a folder that all nodes share, with --out.")
        _repair(StoreWriter(folder), comm)
        store = StoreWriter(folder)
        comm.barrier()
        yield store


def refuse_foreign_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run needs a folder. Choose another with --out.")
    paths = RunPaths(folder)
    if not paths.lock.exists() and not paths.is_run and not paths.is_sweep:
        for name in (path.name for path in paths.outputs if path.exists()):
            raise InputError(f"{folder} is not a run, and its {name} would be overwritten. Choose another with --out.")


def _claim(job: Job, folder: Path, stages: Sequence[Stage], keep_vectors: bool) -> StoreWriter:
    if is_sweep(folder):
        raise InputError(f"{folder} holds a sweep, and this job is a single run. Choose another folder with --out.")
    record = {key: value for key, value in job.record().items() if key not in ("hardware", "dask", "slurm")}
    identity: dict[str, Any] = {
        "job": record,
        "selection": job.spectrum.selection(),
        "stages": [stage.name for stage in stages_for(job)],
    }
    if not (folder / STORE_NAME).exists():
        return StoreWriter.create(folder, identity)
    store = StoreWriter(folder)
    store.clear_drafts()
    changes = [
        f"{table}.{key} = {stored.get(key)!r}, not {wanted.get(key)!r}"
        for table, stored, wanted in (
            ("model", store.job["model"], record["model"]),
            ("spectrum", store.attributes["selection"], identity["selection"]),
        )
        for key in stored
        if stored[key] != wanted.get(key)
    ]
    if changes and _holds_states(store):
        raise InputError(
            f"{folder} holds the eigenstates of another job ({changes[0]}). Nothing was changed. "
            "Choose another folder with --out."
        )
    done = all(stage.always or is_current(stage, job, store) for stage in stages)
    if changes or (not store.has_vectors and (keep_vectors or not done)):
        store.discard(store.root)
        return StoreWriter.create(folder, identity)
    withdraw_stale(job, store)
    store.update(**identity)
    return store


def _holds_states(store: Store) -> bool:
    """A job that was refused, or whose window was empty, must not block its own correction."""
    if store.diagonalized and all(map(store.has_slice, store.slices())):
        return bool(len(StoredStates.read(store).rows))
    return any(map(store.has_slice, store.slices()))


def _repair(store: StoreWriter, comm: Communicator) -> None:
    keys = store.slices()
    found = comm.allgather(damaged_units(store, keys[comm.rank :: comm.size]))
    if comm.rank == 0:
        broken = {unit for part in found for unit in part}
        # Amplitudes mean nothing without the basis that they were written in.
        broken |= {store.slice_path(key) for key in keys if store.block_path(key) / "basis" in broken}
        if broken and not store.has_vectors:
            broken |= set(map(store.slice_path, keys))
        if any(store.slice_path(key) in broken or not store.has_slice(key) for key in keys):
            store.update(diagonalized=False, published={}, vectors_dropped=False)
            store.set_plans(store.plans.values())
        for unit in sorted(broken, key=lambda unit: unit.name == "basis"):
            log.warning(f"{unit.relative_to(store.folder)} is damaged, and will be redone")
            store.discard(unit)
        for stage, record in list(store.published.items()):
            if not all(
                store.has_result(name, batch) for name in record.get("results", ()) for batch in store.batches()
            ):
                store.withdraw(stage)
    comm.barrier()
