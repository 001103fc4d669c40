"""What the stages after the solver are given. They run on rank 0, and hand their work to Dask."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from mpiscar.basis.model import Model
from mpiscar.parallel.dask.workers import Workers
from mpiscar.store.table import StoredStates
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.job import Job


@dataclass(frozen=True)
class Context:
    job: Job
    store: StoreWriter
    workers: Workers
    networks: Path  # the points of a sweep share one such folder

    @property
    def folder(self) -> Path:
        return self.store.folder

    @property
    def model(self) -> Model:
        return self.job.model.build()

    @cached_property
    def stored(self) -> StoredStates:
        return StoredStates.read(self.store)
