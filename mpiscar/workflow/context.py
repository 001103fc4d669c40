"""What a stage is given."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mpiscar.basis.model import Model
from mpiscar.communicator import Communicator
from mpiscar.parallel.dask.workers import Workers
from mpiscar.results.run import Run
from mpiscar.store.paths import RunPaths
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.job import Job


@dataclass(frozen=True)
class Context:
    """Only on rank 0 does `store.published` follow the stages as they finish."""

    job: Job
    store: StoreWriter
    comm: Communicator  # all ranks in a collective stage, and otherwise this process alone
    networks: Path  # the points of a sweep share one such folder
    _workers: Workers | None = None

    @property
    def workers(self) -> Workers:
        if self._workers is None:
            raise RuntimeError("A collective stage has no workers: it shares its work through context.comm.")
        return self._workers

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
