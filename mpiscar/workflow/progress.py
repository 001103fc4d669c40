"""How far a run has got, read from the names and times of its files alone, so that it is quick and takes no lock."""

import fcntl
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mpiscar.errors import StoreError
from mpiscar.files import exclusive_lock
from mpiscar.store.manifest import Manifest, is_sweep
from mpiscar.store.store import STORE_NAME, Store
from mpiscar.store.units import METADATA
from mpiscar.workflow.stage import StageStatus, Unit

# Not the run's own lock: a look at that one could turn away a job that is just starting.
_ACTIVE = ".active"
_RESULT_PREFIXES = {"analyze": "measures", "classify": "q-"}


@contextmanager
def announce(folder: Path) -> Iterator[None]:
    """Show `active_since` that a process is at work here. Call it holding the run's lock."""
    with exclusive_lock(folder / _ACTIVE, wait=True):
        (folder / _ACTIVE).touch()
        try:
            yield
        finally:
            (folder / _ACTIVE).unlink(missing_ok=True)


def active_since(folder: Path) -> float | None:
    with suppress(OSError), (folder / _ACTIVE).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _modified(folder / _ACTIVE)
    return None


def _modified(path: Path) -> float | None:
    with suppress(OSError):
        return path.stat().st_mtime
    return None


def last_saved(folder: Path, point: int | None = None) -> float:
    """When work was last saved: a slice, a batch, a training checkpoint or a hardware record."""
    places = [folder]
    if is_sweep(folder):
        points = Manifest.read(folder).points
        places += [each.folder for each in (points if point is None else points[point : point + 1])]
    patterns = (f"{STORE_NAME}/*/*/slice=*", "networks/**/*.json", "hardware/**/*.json")
    times = (_modified(path) for place in places for pattern in patterns for path in place.glob(pattern))
    return max(filter(None, times), default=0.0)


def status_over_slices(store: Store) -> StageStatus:
    slices, states = [], 0
    for key in store.slices():
        saved = _modified(store.slice_path(key) / METADATA)
        slices.append(Unit(store.plans[key.sector].blocks[store.plans[key.sector].symmetry(key.block)] ** 2, saved))
        with suppress(StoreError):
            states += store.slice_attributes(key)["states"] if saved else 0
    solved = sum(unit.saved is not None for unit in slices)
    detail = f"{solved:,} of {len(slices):,} slices, {states:,} states" if slices else ""
    return StageStatus(store.diagonalized and solved == len(slices), detail, slices)


def status_over_batches(store: Store, name: str) -> StageStatus:
    if name not in _RESULT_PREFIXES or not store.diagonalized or not all(map(store.has_slice, store.slices())):
        return StageStatus(name in store.published)
    published = store.published.get(name)
    found = {
        path: saved
        for key in store.slices()
        for path in store.slice_path(key).glob(f"{_RESULT_PREFIXES[name]}*@*")
        if (saved := _modified(path / METADATA))
    }
    # Scores are kept for each network and engine. Newer ones than those published are being made now.
    newest = max(found, key=found.__getitem__, default=None)
    result = newest.name.rpartition("@")[0] if newest else ""
    if published is not None and (newest is None or found[newest] <= (_modified(store.root / METADATA) or 0)):
        if not published.get("results"):
            return StageStatus(True)
        result = published["results"][0]
    units = [Unit(batch.stop - batch.start, found.get(store.result_path(result, batch))) for batch in store.batches()]
    done, total = sum(unit.weight for unit in units if unit.saved), sum(unit.weight for unit in units)
    finished = published is not None and done == total
    return StageStatus(finished, f"{done:,} of {total:,} states" if done else "", units)


def seconds_left(units: Sequence[Unit], since: float, now: float | None = None) -> float | None:
    """At the rate of the units saved after `since`. None until there is one."""
    recent = [(unit.weight, unit.saved) for unit in units if unit.saved and unit.saved > since]
    if not recent:
        return None
    latest = max(saved for _, saved in recent)
    pace = (latest - since) / sum(weight for weight, _ in recent)
    return max(0.0, pace * sum(unit.weight for unit in units if not unit.saved) - ((now or time.time()) - latest))
