"""Which states a page holds, and in how much detail, so that it stays small and quick to make."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mpiscar.analysis.matching import nearest_in_energy, series_numbers
from mpiscar.analysis.portraits import MAIN_CONFIGURATIONS, MOST_CUT_ENTRIES
from mpiscar.report.findings import Findings

MOST_STATES = 120_000
DATA_BYTES = 11_500_000  # of text. The library and the figures take the rest of 15 MB, which mail servers accept
NEIGHBOURS = 8  # that the page lists beside a state

_CUT_WORK = 1e9  # states times sites times configurations, of which a core does this many in about ten seconds
_CUT_STATES = 2000  # beyond these, a reader gains little from more
_CUT_SHARE = 0.02  # of a large run's states, since all cuts of one cost about ten times its analysis
_TEXT_PER_BYTE = 4 / 3
_WEIGHT_BYTES = 2.5  # with its count of ties, once compressed
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Selection:
    """The rows that are `listed`, those of them that are `outlined`, and those that are `cut` too. Each ascends."""

    listed: np.ndarray
    outlined: np.ndarray
    cut: np.ndarray


def listed_rows(findings: Findings, share: float) -> np.ndarray:
    """By interest: the scars, the candidates, their neighbours, and the rest so that any first few are spread out."""
    table = findings.table
    notable = findings.notable_rows
    energies = table["energy"].to_numpy()
    series = series_numbers(table)
    parts = [notable]
    for number in np.unique(series[notable]):
        own = np.sort(notable[series[notable] == number])
        parts.append(nearest_in_energy(energies, own, np.flatnonzero(series == number), NEIGHBOURS).ravel())
    is_arbitrary = ~table.index.isin(findings.states.index)
    parts.append(np.lexsort((np.arange(len(table)) * _GOLDEN_RATIO % 1, is_arbitrary)))
    return pd.unique(np.concatenate(parts))[: max(math.ceil(share * MOST_STATES), len(notable))]


def select(findings: Findings, listed: np.ndarray, *, room: float, share: float) -> Selection:
    """`listed` is by interest, and `room` is how much text the portraits may take."""
    stored = findings.stored
    model = findings.model.build()
    rows = listed[stored.has_vector[stored.rows[listed]]]
    if stored.store.job["analysis"].get("portraits") == "all":
        return Selection(np.sort(listed), np.sort(rows), np.sort(rows))

    entries = {sector.label: model.n * sector.dimension for sector in model.sectors}
    work = findings.table["sector"].map(entries).to_numpy(float)
    is_whole_page = share == 1  # the points of a sweep are measured on one core, so they get no more than their share
    if not is_whole_page:
        rows = rows[np.cumsum(work[rows]) <= share * _CUT_WORK]
    cut = rows[work[rows] <= MOST_CUT_ENTRIES]
    least_work = min(_CUT_WORK, work[cut[:_CUT_STATES]].sum())
    cut = cut[np.cumsum(work[cut]) <= max(least_work, _CUT_SHARE * work.sum())]

    configuration_bytes = model.n * model.lattice.bits / 8
    outline_text = _TEXT_PER_BYTE * (model.n + MAIN_CONFIGURATIONS * (configuration_bytes + _WEIGHT_BYTES))
    cut_text = _TEXT_PER_BYTE * np.dtype(np.int16).itemsize * model.n
    is_cut = np.isin(rows, cut)
    fits = np.cumsum(outline_text + cut_text * is_cut) <= room
    return Selection(np.sort(listed), np.sort(rows[fits]), np.sort(rows[fits & is_cut]))
