"""Score every stored state with the run's networks. workflow/scoring.py does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mpiscar.qcnn.records import Classification
from mpiscar.workflow.stage import Stage, Workload
from mpiscar.workflow.stages.train import SCORING_KEYS

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from mpiscar.spectrum.request import Machine
    from mpiscar.store.records import SliceKey
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Classify(Stage):
    name = "classify"
    help = "Score every stored state with the trained QCNN."
    needs = ("known", "train")

    def check(self, job: Job, machine: Machine) -> None:
        from mpiscar.workflow.scoring import check

        check(job)

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.classify(job, load)

    def inputs(self, job: Job) -> Any:
        from mpiscar.workflow import scoring

        return scoring.VERSION, job.seed, job.qcnn.model_dump(mode="json", include=SCORING_KEYS | {"hold_out"})

    def sift(self, context: Context, keys: Sequence[SliceKey]) -> dict[SliceKey, np.ndarray]:
        from mpiscar.workflow.scoring import marked_states

        return marked_states(context, keys)

    def run(self, context: Context) -> Classification:
        from mpiscar.workflow.scoring import classify

        return classify(context)
