"""Measure every stored state: the registered columns, the preset's, and those that `[analysis]` adds."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from mpiscar.files import digest
from mpiscar.progress.steps import portion
from mpiscar.store.published import Record
from mpiscar.workflow.stage import Stage, Workload

if TYPE_CHECKING:
    from mpiscar.analysis.columns import Column
    from mpiscar.results.states import States
    from mpiscar.spectrum.request import Machine
    from mpiscar.store.records import SliceKey
    from mpiscar.workflow.batches import Columns
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Analyze(Stage):
    name = "analyze"
    help = "Measure entropies and observables of the stored states."
    needs = ("search",)
    then = ("known",)

    def check(self, job: Job, machine: Machine) -> None:
        _results(job)

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.analyze(job, load)

    def inputs(self, job: Job) -> Any:
        return list(_results(job))

    def run(self, context: Context) -> Record:
        from mpiscar.workflow.batches import map_states

        results = _results(context.job)
        for number, (result, columns) in enumerate(results.items()):
            with portion(1 / (len(results) - number)):
                phase_blind = all(column.phase_blind for column in columns)
                map_states(context, partial(_measured, columns), result=result, name=self.name, phase_blind=phase_blind)
        return Record(results=list(results))

    def sift(self, context: Context, keys: Sequence[SliceKey]) -> dict[SliceKey, Any]:
        """Measure the solved slices while they have all their vectors. This stage needs none of them later."""
        self.run(context)
        return {}


def _results(job: Job) -> dict[str, list[Column]]:
    """Each group of columns, named after their formulas, so that a change measures only that group again."""
    from mpiscar.analysis.columns import column_groups

    model = job.model.build()
    groups = column_groups(job.model.columns(), model, job.analysis.columns(model.lattice))
    return {f"columns-{digest([column.key for column in group])}": group for group in groups}


def _measured(columns: list[Column], states: States) -> Columns:
    from mpiscar.analysis.observables import column_values, measure_block

    return measure_block(partial(column_values, columns), states.model, states.block, states.amplitudes)
