"""Measure every stored state: the standard columns, and those that `[analysis]` adds."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from mpiscar.files import digest
from mpiscar.store.published import Record
from mpiscar.workflow.stage import Stage

if TYPE_CHECKING:
    from mpiscar.analysis.observables import Measure
    from mpiscar.results.states import States
    from mpiscar.workflow.batches import Columns
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Analyze(Stage):
    name = "analyze"
    help = "Measure entropies and observables of the stored states."
    then = ("known",)

    def inputs(self, job: Job) -> Any:
        return job.analysis.model_dump(mode="json", include={"cuts", "operators"})

    def run(self, context: Context) -> Record:
        from mpiscar.analysis.observables import extra_columns, standard_columns
        from mpiscar.workflow.batches import map_states

        analysis = context.job.analysis
        measures: dict[str, Measure] = {f"measures-{digest(self.version)}": standard_columns}
        if analysis.cuts or analysis.operators:
            # Named by their settings, so that changing them redoes nothing else.
            result = f"extras-{digest(self.version, self.inputs(context.job))}"
            measures[result] = partial(extra_columns, analysis.cuts, analysis.terms(context.model.lattice))
        for result, measure in measures.items():
            map_states(context, partial(_measured, measure), result=result, name=self.name)
        return Record(results=list(measures))


def _measured(measure: Measure, states: States) -> Columns:
    from mpiscar.analysis.observables import measure_block

    return measure_block(measure, states.model, states.block, states.amplitudes)
