"""How far a run has got, read from its small files alone, so that it is quick and takes no lock."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mpiscar.errors import StoreError
from mpiscar.files import is_locked
from mpiscar.store.manifest import Manifest
from mpiscar.store.paths import RunPaths
from mpiscar.store.results import read_journal
from mpiscar.store.store import Store
from mpiscar.store.units import METADATA
from mpiscar.workflow.stage import StageStatus, Unit


def active_since(folder: Path) -> float | None:
    """When the process that is writing to this run began, or None if there is none."""
    lock = RunPaths(folder).lock
    return _modified(lock) if is_locked(lock) else None


def _modified(path: Path) -> float | None:
    with suppress(OSError):
        return path.stat().st_mtime
    return None


def last_saved(folder: Path, point: int | None = None, every: int | None = None) -> float:
    """When work was last saved: a slice, a batch, a checkpoint, a network or a hardware record.

    Of a sweep, `point` and `every` pick the points as the commands' options do.
    """
    places = [RunPaths(folder)]
    if places[0].is_sweep:
        points = Manifest.read(folder).points
        places += [RunPaths(points[number].folder) for number in chosen_points(len(points), point, every)]
    files: list[Path] = []
    for paths in places:
        files += paths.store.glob("*/*/slice=*")
        files += paths.store.glob("*/c.*")
        files += filter(Path.is_file, paths.unfinished.rglob("*"))
        files += paths.networks.rglob("*.json")
        files += paths.hardware.rglob("*.json")
    return max(filter(None, map(_modified, files)), default=0.0)


def chosen_points(count: int, point: int | None, every: int | None) -> range:
    """All points, or `point` alone, or it and each `every`-th one after it."""
    return range(count) if point is None else range(point, count, every or count)


def status_over_slices(store: Store) -> StageStatus:
    slices = []
    states = 0
    for key in store.slices():
        plan = store.plans[key.sector]
        saved = None
        if store.has_slice(key):
            saved = _modified(store.slice_path(key) / METADATA if store.has_vectors else store.root)
            with suppress(StoreError):
                states += store.slice_attributes(key)["states"]
        slices.append(Unit(plan.blocks[plan.symmetry(key.block)] ** 2, saved))
    solved = sum(unit.saved is not None for unit in slices)
    detail = f"{solved:,} of {len(slices):,} slices, {states:,} states" if slices else ""
    return StageStatus(store.diagonalized and solved == len(slices), detail, slices)


def status_over_batches(store: Store, stage: str) -> StageStatus:
    """Of a stage that maps over the stored states. Where it makes several results, this follows the latest."""
    record = store.published.get(stage)
    entries = [] if record is not None else [entry for entry in read_journal(store.paths) if entry.stage == stage]
    if not entries and not (record or {}).get("results"):
        return StageStatus(record is not None)
    try:
        batches = store.batches()
    except StoreError:
        return StageStatus(False, "damaged")
    saved = {entry.batch: entry.saved for entry in entries if entry.result == entries[-1].result}
    units = [Unit(batch.stop - batch.start, saved.get(batch)) for batch in batches]
    total = sum(unit.weight for unit in units)
    done = total if record else sum(unit.weight for unit in units if unit.saved)
    return StageStatus(record is not None, f"{done:,} of {total:,} states", units)


def seconds_left(units: Sequence[Unit], since: float, now: float | None = None) -> float | None:
    """At the rate of the units saved after `since`. None until there is one."""
    recent = [(unit.weight, unit.saved) for unit in units if unit.saved and unit.saved > since]
    if not recent:
        return None
    latest = max(saved for _, saved in recent)
    pace = (latest - since) / sum(weight for weight, _ in recent)
    remaining = sum(unit.weight for unit in units if not unit.saved)
    return max(0.0, pace * remaining - ((now or time.time()) - latest))
