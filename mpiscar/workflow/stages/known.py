"""Flag the stored states that are known scars."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from mpiscar.store.published import Record
from mpiscar.workflow.stage import Stage

if TYPE_CHECKING:
    from mpiscar.store.records import SectorPlan
    from mpiscar.workflow.context import Context

KNOWN_WEIGHT = 1 - 1e-8


class Known(Stage):
    name = "known"
    needs = ("analyze",)

    def run(self, context: Context) -> Record:
        import numpy as np

        from mpiscar.scars.towers import find_towers, has_towers, numerical_scars

        model, stored = context.model, context.stored
        known, overlaps = stored.column("exact_scar_weight") > KNOWN_WEIGHT, stored.column("reference_weight")
        sectors = np.array([key.sector for key in stored.keys])[stored.slice_numbers]
        for plan in context.store.plans.values():
            sector, inside = model.sector(plan.sector), sectors == plan.sector
            if has_towers(model, sector) and inside.any():
                solved = partial(_solved, plan, not context.job.spectrum.blocks)
                towers, energies = find_towers(model, sector), stored.energies[inside]
                known[inside] |= numerical_scars(towers, energies, overlaps[inside], plan.bounds.tolerance, solved)
        return Record(flags={"known_scar": np.flatnonzero(known).tolist()})


def _solved(plan: SectorPlan, all_blocks: bool, low: float, high: float) -> bool:
    from mpiscar.spectrum.plan.slices import covers, everything

    bottom, top = everything(plan.bounds)
    return all_blocks and covers(plan.slices, max(low, bottom), min(high, top))
