"""A sweep's folder: claiming it, knowing which points are done, and the combined tables."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpiscar.errors import InputError, MpiscarError, StoreError
from mpiscar.files import exclusive_lock, shared_lock, visible, write_if_changed
from mpiscar.results.sweep import Sweep, has_verdict
from mpiscar.spectrum.rates import PROCESS_BYTES
from mpiscar.spectrum.request import Machine
from mpiscar.store.identity import first_difference
from mpiscar.store.manifest import Manifest, Point
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import Store
from mpiscar.workflow.job import Job
from mpiscar.workflow.opening import holds_work, refuse_foreign_folder


def points_of(job: Job, folder: Path) -> list[Point]:
    return [Point.of(folder, values) for values in job.sweep.combinations()] if job.sweep else []


@contextmanager
def claim(job: Job, folder: Path, *, whole: bool) -> Iterator[None]:
    """Lock the sweep and record its points. Their lists may change between runs, but not the model that they vary.

    The tasks of a job array each run one point, and share the lock. One that would change the list of points needs
    the lock alone for that moment.
    """
    paths = RunPaths(folder)
    refuse_foreign_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    wanted = Manifest(job.identity(), points_of(job, folder))
    if whole:
        with exclusive_lock(paths.lock):
            _record(wanted, paths)
            yield
        return
    with ExitStack() as stack:
        with exclusive_lock(paths.joining, wait=True):  # so that all but the first task find the points recorded
            if not _recorded(wanted, paths):
                with exclusive_lock(paths.lock):
                    _record(wanted, paths)
            stack.enter_context(shared_lock(paths.lock))
        yield


def _recorded(wanted: Manifest, paths: RunPaths) -> bool:
    with suppress(StoreError):
        return visible(paths.manifest) and Manifest.read(paths.folder).record() == wanted.record()
    return False


def _record(wanted: Manifest, paths: RunPaths) -> None:
    folder = paths.folder
    if paths.is_run:
        raise InputError(f"{folder} holds a single run, and this job is a sweep. Choose another folder with --out.")
    old = wanted
    with suppress(StoreError, FileNotFoundError):  # a damaged list is written again, and each point checks its own job
        old = Manifest.read(folder)
    difference = first_difference(old.identity, wanted.identity)
    if difference and any(map(_has_states, old.points)):
        raise InputError(
            f"{folder} holds a sweep of another job ({difference}). Nothing was changed. "
            "Choose another folder with --out."
        )
    wanted.write(folder)


def _has_states(point: Point) -> bool:
    with suppress(MpiscarError):
        return holds_work(Store(point.folder))
    return False


def fits_one_rank(job: Job, machine: Machine) -> bool:
    """Whether a rank's share of memory holds any point, even by a dense solve with no symmetry."""
    largest = max(sector.dimension for point in job.points() for sector in point.model.build().sectors)
    return PROCESS_BYTES + 24 * largest**2 <= machine.memory_per_rank


def write_tables(sweep: Sweep) -> None:
    paths = RunPaths(sweep.folder)
    tables = {paths.sweep_table: sweep.table, paths.sweep_summary: sweep.summary}
    of_scars = {paths.scars: sweep.scars, paths.towers: sweep.towers}
    if all(map(has_verdict, sweep)):
        tables |= of_scars
    for path in of_scars.keys() - tables.keys():  # they would show an earlier list of points
        path.unlink(missing_ok=True)
    for path, table in tables.items():
        write_if_changed(path, table().to_csv(index=False))
