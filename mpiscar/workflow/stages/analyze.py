"""Measure every stored state: the standard columns, and those that `[analysis]` adds."""

import hashlib
from functools import partial

from mpiscar.analysis.observables import Measure, extra_columns, measure_block, standard_columns
from mpiscar.results.states import States
from mpiscar.workflow.batches import Columns, map_states
from mpiscar.workflow.context import Context


def execute(context: Context) -> None:
    analysis = context.job.analysis
    measures: dict[str, Measure] = {"measures": standard_columns}
    if analysis.cuts or analysis.operators:
        # Named by their settings, so that changing them redoes nothing else.
        digest = hashlib.sha256(analysis.model_dump_json(include={"cuts", "operators"}).encode()).hexdigest()
        measures[f"extras-{digest[:12]}"] = partial(extra_columns, analysis.cuts, analysis.terms(context.model.lattice))
    for result, measure in measures.items():
        map_states(context, partial(_measured, measure), result=result, name="analyze")
    context.store.publish("analyze", results=list(measures))


def _measured(measure: Measure, states: States) -> Columns:
    return measure_block(measure, states.model, states.block, states.amplitudes)
