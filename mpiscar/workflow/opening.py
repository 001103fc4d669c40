"""Take a run's folder for writing: lock it, check that it is this job's, and set aside what is damaged or stale."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from mpiscar.communicator import Communicator
from mpiscar.errors import InputError, MpiscarError, StoreError
from mpiscar.files import exclusive_lock, visible
from mpiscar.store import damage, units
from mpiscar.store.identity import first_difference
from mpiscar.store.migration import migrate
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter, tidy
from mpiscar.workflow.fingerprint import fingerprint, has_changed
from mpiscar.workflow.job import Job
from mpiscar.workflow.ordering import is_current, needs_eigenstates, stages_for, withdraw_stale
from mpiscar.workflow.stage import Stage
from mpiscar.workflow.thinning import thins

log = logging.getLogger(__name__)

_NOT_STORED = ("hardware", "dask", "slurm")  # they name accounts and hosts, and change no result in the store


@contextmanager
def open_for_writing(
    job: Job, folder: Path, comm: Communicator, stages: Sequence[Stage], *, keep_vectors: bool = True
) -> Iterator[StoreWriter]:
    """Collective. A store whose vectors were dropped starts again if they are to be kept, or `stages` need them."""
    paths = RunPaths(folder)
    with ExitStack() as stack:
        with comm.led_by_root():
            if comm.rank == 0:
                refuse_foreign_folder(folder)
                if paths.is_sweep:
                    raise InputError(
                        f"{folder} holds a sweep, and this job is a single run. Choose another folder with --out."
                    )
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(exclusive_lock(paths.lock))
                tidy(paths)
                stack.callback(tidy, paths)
                store = _claim(job, paths, stages, keep_vectors)
        if not all(comm.allgather(visible(paths.store))):
            raise InputError(f"Some ranks cannot see {folder}. Choose a folder that all nodes share, with --out.")
        if comm.rank:
            store = StoreWriter(folder)
        comm.barrier()
        yield store


def refuse_foreign_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a run needs a folder. Choose another with --out.")
    paths = RunPaths(folder)
    if paths.lock.exists() or paths.is_sweep or any(paths.store.glob("sector=*")):
        return
    with suppress(MpiscarError):
        Store(folder)
        return
    for path in filter(Path.exists, [paths.store, *paths.outputs]):
        raise InputError(f"{folder} is not a run, and its {path.name} would be overwritten. Choose another with --out.")


def refuse_another_job(store: Store, job: Job) -> bool:
    """Returns whether the store is this job's. Another's is refused if this job would destroy some of its work."""
    if difference := _other_model(store, job):
        if holds_work(store):
            raise _another_job(store.folder, difference)
    elif (difference := first_difference(store.identity, job.identity())) and _holds_states(store):
        raise _another_job(store.folder, difference)
    return not difference


def _other_model(store: Store, job: Job) -> str | None:
    difference = first_difference(store.identity, {"model": job.model.record()})
    stored = store.attributes.get("hamiltonian")
    if not difference and stored and has_changed(job.model.build(), stored):
        return f"the code of the preset '{job.model.name}' defined another model then"
    return difference


def _another_job(folder: Path, difference: str) -> InputError:
    return InputError(
        f"{folder} holds the results of another job ({difference}). Nothing was changed. "
        "Choose another folder with --out."
    )


def holds_work(store: Store) -> bool:
    return any(record.get("data") for record in store.published.values()) or _holds_states(store)


def _holds_states(store: Store) -> bool:
    """A job that was refused, or whose window was empty, must not block its own correction."""
    solved = [store.has_slice(key) for key in store.slices()]
    if store.diagonalized and all(solved):
        try:
            return bool(len(StoredStates.read(store).rows))
        except StoreError:
            return True
    return any(solved)


def _claim(job: Job, paths: RunPaths, stages: Sequence[Stage], keep_vectors: bool) -> StoreWriter:
    settings = {
        "job": {key: value for key, value in job.record().items() if key not in _NOT_STORED},
        "selection": job.spectrum.selection(),
        "stages": [stage.name for stage in stages_for(job)],
        "hamiltonian": fingerprint(job.model.build()),
    }
    store = _existing(job, paths, settings) if paths.is_run else None
    if store and not store.has_vectors and (keep_vectors or not store.sealed or damage.is_lost(store)):
        store = None
    if store:
        store = store if store.sealed else migrate(store)
        damage.mend(store)
        if store.has_vectors and not thins(job):
            _discard_thinned_slices(store)
        withdraw_stale(job, store)
        due = [stage for stage in stages if not (stage.always or is_current(stage, job, store))]
        if store.has_vectors or not needs_eigenstates(due, job):
            store.update(**settings)
            return store
    if paths.is_run:
        log.info(f"store: starting {paths.folder} afresh")
    for old in (paths.unfinished, paths.store):
        units.discard(old, paths.staging)
    return StoreWriter.create(paths.folder, settings)


def _discard_thinned_slices(store: StoreWriter) -> None:
    for key in filter(store.has_slice, store.slices()):
        if len(store.kept(key)) < store.slice_attributes(key)["states"]:
            log.info(f"storage: {key.path} kept only some vectors, and is solved again")
            store.discard_slice(key)


def _existing(job: Job, paths: RunPaths, settings: dict[str, Any]) -> StoreWriter | None:
    """The folder's store, if it is this job's. A damaged root is rebuilt from its copy."""
    try:
        store = StoreWriter(paths.folder)
    except StoreError:
        identity, plans = damage.copy_of_root(paths)
        if identity is None:
            return None
        if difference := first_difference(identity, job.identity()):
            raise _another_job(paths.folder, difference) from None
        log.warning(f"{paths.store / units.METADATA} is damaged, and is rebuilt from its copy.")
        return StoreWriter.create(paths.folder, settings | {"sectors": plans})
    if refuse_another_job(store, job):
        return store
    if _other_model(store, job) or not (store.sealed and store.has_vectors):
        return None
    store.forget_slices()  # only the choice of levels is new, so what needs no eigenstates stays
    return store
