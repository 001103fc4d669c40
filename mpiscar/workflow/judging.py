"""Weigh each stored state's entropy against its neighbours', and give the run's verdict."""

import logging
from dataclasses import replace

import numpy as np

from mpiscar.analysis.stored_levels import level_series
from mpiscar.scars.records import Discovery, Judgement
from mpiscar.scars.significance import ENTROPY_FREEDOM, false_discovery_rates
from mpiscar.scars.verdict import Spacings, judge, outliers, significances, tested_states, why_not_thermal
from mpiscar.text import counted
from mpiscar.workflow.context import Context
from mpiscar.workflow.eigenstates import StoredEigenstates, stored_column, write_columns
from mpiscar.workflow.search import probes_of

log = logging.getLogger(__name__)


def judge_stored(context: Context) -> Judgement:
    eigenstates = StoredEigenstates(context)
    rows = eigenstates.stored.rows
    discovery = context.store.record(Discovery) or Discovery()
    significance = significances(eigenstates, -stored_column(context, "analyze", "entropy"))
    spacings = _spacings(eigenstates)
    has_scars = any(tower.convincing for tower in discovery.towers)
    # Scars that were found have passed the test of integrability already.
    doubt = why_not_thermal(spacings, lambda: not has_scars and probes_of(context.job.model).is_integrable)

    towers = list(discovery.towers)
    if not context.job.scars.discover:
        doubt = doubt or "no scar that the job gives holds, and scars.discover is off"
    elif not doubt and not discovery.obstacle:
        log_dets = stored_column(context, "search", "window_log_det")
        towers += filter(
            None, [outliers(eigenstates, tested_states(eigenstates, rows, towers), log_dets, significance)]
        )
    listed = set(rows.tolist())
    towers = [tower.among(listed) for tower in towers]
    discovery = replace(discovery, towers=[tower for tower in towers if tower.states])

    dimension = sum(sector.dimension for sector in context.model.sectors)
    levels = "the levels"
    if len(rows) < dimension:  # the job chose some blocks or energies
        levels = f"the {len(rows):,} levels that were solved for, of {dimension:,},"
    verdict, reason = judge(discovery, doubt, spacings, levels=levels)
    log.info(f"verdict: {verdict}")
    tested = tested_states(eigenstates, rows, towers) & (verdict != "undecided")
    columns = {
        "entropy_significance": significance,
        "significance": significance,
        "false_discovery_rate": false_discovery_rates(np.where(tested, significance, np.nan), ENTROPY_FREEDOM),
    }
    return Judgement(
        results=[write_columns(context, columns)],
        flags={"known_scar": discovery.known_states()},
        towers=[] if verdict == "none" else discovery.towers,
        obstacle=discovery.obstacle,
        rejected=discovery.rejected + (_unconvincing(discovery) if verdict == "none" else []),
        skipped=discovery.skipped,
        verdict=verdict,
        reason=reason,
    )


def _unconvincing(discovery: Discovery) -> list[str]:
    count = sum(len(tower.given) for tower in discovery.towers)
    if not count:
        return []
    states = counted(count, "eigenstate")
    return [f"the job gives {states}, but none that has a low rank and lies in the bulk of a large sector"]


def _spacings(eigenstates: StoredEigenstates) -> Spacings:
    large = {
        (series.sector.label, eigenstates.blocks[series.block][1].name, series.spin)
        for series in eigenstates.series
        if series.is_large
    }
    series = [each for each in level_series(eigenstates.stored) if (each.sector, each.block, each.total_spin) in large]
    counts = [len(each.ratios) for each in series]
    if not series:
        return Spacings(0, np.nan, np.nan)
    mean = np.concatenate([each.ratios for each in series]).mean()
    return Spacings(sum(counts), float(mean), float(np.average([each.expected for each in series], weights=counts)))
