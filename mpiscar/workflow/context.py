"""What a stage is given."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mpiscar.basis.model import Model
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.parallel.dashboard.link import Dashboard
from mpiscar.parallel.dask.workers import Workers, open_workers
from mpiscar.results.run import Run
from mpiscar.store.paths import RunPaths
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.job import Job


@dataclass(frozen=True)
class Context:
    job: Job
    store: StoreWriter
    comm: Communicator  # all ranks in a collective stage, and otherwise this process alone
    networks: Path  # the points of a sweep share one such folder
    _workers: Workers | None = None
    _dashboard: Dashboard | None = None

    @property
    def workers(self) -> Workers:
        if self._workers is None:
            raise RuntimeError(
                "A collective stage shares its work through context.comm, or gets workers from on_root()."
            )
        return self._workers

    @contextmanager
    def on_root(self) -> Iterator["Context | None"]:
        """Collective. Rank 0 gets a context with workers, and the other ranks serve it and then get None."""
        job = self.job
        opened: AbstractContextManager[Workers | None] = nullcontext(self._workers)
        if self._workers is None:
            opened = open_workers(self.comm, job.dask, job.slurm, self.folder, self._dashboard)
        with self.comm.led_by_root(), opened as workers:
            yield replace(self, comm=SERIAL, _workers=workers) if workers else None

    @property
    def folder(self) -> Path:
        return self.store.folder

    @property
    def paths(self) -> RunPaths:
        return self.store.paths

    @property
    def model(self) -> Model:
        return self.job.model.build()

    @cached_property
    def stored(self) -> StoredStates:
        return StoredStates.read(self.store)

    @property
    def run(self) -> Run:
        """The run as the Python API shows it, with the stages that have finished so far."""
        return Run(self.folder)
