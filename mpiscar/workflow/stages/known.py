"""Flag the stored states that are known scars."""

from functools import partial

import numpy as np

from mpiscar.scars.towers import find_towers, has_towers, numerical_scars
from mpiscar.spectrum.plan.slices import covers, everything
from mpiscar.store.records import SectorPlan
from mpiscar.workflow.context import Context

KNOWN_WEIGHT = 1 - 1e-8


def execute(context: Context) -> None:
    if "known" in context.store.published:
        return
    model, stored = context.model, context.stored
    known, overlaps = stored.column("exact_scar_weight") > KNOWN_WEIGHT, stored.column("reference_weight")
    sectors = np.array([key.sector for key in stored.keys])[stored.slice_numbers]
    for plan in context.store.plans.values():
        sector, inside = model.sector(plan.sector), sectors == plan.sector
        if has_towers(model, sector) and inside.any():
            solved = partial(_solved, plan, not context.job.spectrum.blocks)
            towers, energies = find_towers(model, sector), stored.energies[inside]
            known[inside] |= numerical_scars(towers, energies, overlaps[inside], plan.bounds.tolerance, solved)
    context.store.publish("known", flags={"known_scar": np.flatnonzero(known).tolist()})


def _solved(plan: SectorPlan, all_blocks: bool, low: float, high: float) -> bool:
    bottom, top = everything(plan.bounds)
    return all_blocks and covers(plan.slices, max(low, bottom), min(high, top))
