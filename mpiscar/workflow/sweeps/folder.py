"""A sweep's folder: claiming it, knowing which points are done, and the combined tables."""

from contextlib import suppress
from pathlib import Path

from mpiscar.errors import InputError
from mpiscar.files import write_atomically
from mpiscar.results.sweep import Sweep
from mpiscar.spectrum.plan.costs import PROCESS_BYTES
from mpiscar.spectrum.request import Machine
from mpiscar.store.manifest import Manifest, Point, is_sweep
from mpiscar.store.store import STORE_NAME, Store
from mpiscar.workflow.job import Job
from mpiscar.workflow.opening import refuse_foreign_folder


def points_of(job: Job, folder: Path) -> list[Point]:
    return [Point.of(folder, values) for values in job.sweep.combinations()] if job.sweep else []


def claim(job: Job, folder: Path) -> None:
    """Record the points. Their lists may change between runs, but not the model that they vary."""
    if (folder / STORE_NAME).exists():
        raise InputError(f"{folder} holds a single run, and this job is a sweep. Choose another folder with --out.")
    if not is_sweep(folder):
        refuse_foreign_folder(folder)
    elif (old := Manifest.read(folder)).identity != job.identity() and any(map(_has_states, old.points)):
        raise InputError(
            f"{folder} holds a sweep of another job. Nothing was changed. Choose another folder with --out."
        )
    Manifest(job.identity(), points_of(job, folder)).write(folder)


def _has_states(point: Point) -> bool:
    with suppress(InputError):
        store = Store(point.folder)
        return any(map(store.has_slice, store.slices()))
    return False


def fits_one_rank(job: Job, machine: Machine) -> bool:
    """Whether a rank's share of memory holds any point, even by a dense solve with no symmetry."""
    largest = max(sector.dimension for point in job.points() for sector in point.model.build().sectors)
    return PROCESS_BYTES + 24 * largest**2 <= machine.memory_per_rank


def write_tables(folder: Path) -> None:
    sweep = Sweep(folder)
    write_atomically(folder / "table.csv", sweep.table().to_csv(index=False))
    write_atomically(folder / "summary.csv", sweep.summary().to_csv(index=False))
