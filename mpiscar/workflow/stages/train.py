"""Train the QCNN. workflow/training.py does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mpiscar.qcnn.records import Training
from mpiscar.workflow.stage import Stage, StageStatus, Workload

if TYPE_CHECKING:
    from mpiscar.store.store import Store
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job

SCORING_KEYS = {"engine", "shots", "noise", "aer_ranks"}
"""The keys of [qcnn] that change no network."""


class Train(Stage):
    name = "train"
    help = "Train the QCNN on the known scars."
    needs = ("known",)
    version = 2  # also of the key under which a network is kept

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.train(job, load)

    def common_work(self, job: Job) -> Any:
        """Exact scars seldom change with the couplings, and points with the same scars share their network."""
        from mpiscar.scars.towers import names_towers

        model = job.model.build()
        if not model.has_exact_scars or names_towers(model):
            return None
        return repr(model.lattice), [sector.label for sector in model.sectors], self.inputs(job)

    def inputs(self, job: Job) -> Any:
        from mpiscar.qcnn.network import Network

        settings = job.qcnn.model_dump(mode="json", exclude=SCORING_KEYS | {"network"})
        return job.seed, settings, [Network.load(path).to_json() for path in job.qcnn.network]

    def run(self, context: Context) -> Training:
        from mpiscar.workflow.training import train

        return train(context)

    def faults(self, store: Store) -> list[str]:
        from mpiscar.workflow.training import faults

        return faults(store)

    def export(self, context: Context) -> None:
        from mpiscar.workflow.training import export

        export(context)

    def status(self, store: Store) -> StageStatus:
        record = store.record(Training)
        if record is None:
            return StageStatus(False)
        return StageStatus(True, f"{record.classifier} network" if record.networks else "no known scars")
