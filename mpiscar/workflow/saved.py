"""What a run has saved, read from its small files alone, so that it is quick and takes no lock."""

from contextlib import suppress
from pathlib import Path

from mpiscar.errors import StoreError
from mpiscar.files import is_locked
from mpiscar.store.manifest import Manifest
from mpiscar.store.paths import RunPaths
from mpiscar.store.results import read_journal
from mpiscar.store.store import Store
from mpiscar.workflow.stage import StageStatus


def is_running(folder: Path) -> bool:
    """Whether a process is writing to this run or sweep."""
    return is_locked(RunPaths(folder).lock)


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
    slices = store.slices()
    solved = list(filter(store.has_slice, slices))
    states = 0
    for key in solved:
        with suppress(StoreError):
            states += store.slice_attributes(key)["states"]
    detail = f"{len(solved):,} of {len(slices):,} slices, {states:,} states" if slices else ""
    return StageStatus(store.diagonalized and len(solved) == len(slices), detail)


def status_over_batches(store: Store, stage: str) -> StageStatus:
    """Of a stage that maps over the stored states. Where it makes several results, this follows the latest."""
    record = store.published.get(stage)
    entries = [] if record is not None else [entry for entry in read_journal(store.paths) if entry.stage == stage]
    if not entries and not (record or {}).get("results"):
        return StageStatus(record is not None)
    try:
        sizes = {batch: batch.stop - batch.start for batch in store.batches()}
    except StoreError:
        return StageStatus(False, "damaged")
    saved = {entry.batch for entry in entries if entry.result == entries[-1].result}
    done = sum(size for batch, size in sizes.items() if record or batch in saved)
    return StageStatus(record is not None, f"{done:,} of {sum(sizes.values()):,} states")
