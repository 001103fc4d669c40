"""A run's levels, split into the series whose spacings mean something: one for each set of quantum numbers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mpiscar.analysis.level_statistics import EDGE, ENSEMBLES, Ensemble, spacing_ratios
from mpiscar.store.table import StoredStates

_SAME_RATIOS = 1e-6  # copies of a spectrum agree far better than this, and unrelated ones far worse


@dataclass(frozen=True, eq=False)
class LevelSeries:
    """`fragment` and `total_spin` are None where the run has no such column."""

    sector: int
    block: str
    fragment: int | None
    total_spin: float | None
    ratios: np.ndarray
    ensemble: Ensemble

    @property
    def expected(self) -> float:
        """The mean ratio if these levels are chaotic."""
        return self.ensemble.mean_ratio


def level_series(stored: StoredStates, *, edge: float = EDGE) -> list[LevelSeries]:
    """Every series that has a spacing ratio. No spacing reaches across levels that the table lacks.

    A series that repeats an earlier one is left out, since it is no new evidence. That covers the momenta k and -k,
    blocks whose spectra mirror each other, equal fragments, and the members of a spin multiplet.
    """
    found: list[LevelSeries] = []
    seen: dict[tuple[int, float], list[np.ndarray]] = {}
    for series in _all_series(stored, edge):
        if not len(series.ratios):
            continue
        ordered = np.sort(series.ratios)
        similar = seen.setdefault((len(ordered), round(ordered.mean(), 4)), [])
        if not any(np.abs(ordered - other).max() < _SAME_RATIOS for other in similar):
            similar.append(ordered)
            found.append(series)
    return found


def _all_series(stored: StoredStates, edge: float) -> Iterator[LevelSeries]:
    run_of = _unbroken_runs(stored)
    fragments = _optional_column(stored, "fragment")
    spins = _optional_column(stored, "total_spin")
    members: dict[tuple, list[int]] = {}
    for state in np.sort(stored.rows).tolist():
        key = stored.keys[stored.slice_numbers[state]]
        members.setdefault((key.sector, key.block, fragments[state], spins[state]), []).append(state)
    for (sector, block, fragment, spin), states in members.items():
        if len(states) < 3:
            continue
        breaks = 1 + np.flatnonzero(np.diff(run_of[states]))
        runs = [np.sort(run) for run in np.split(stored.energies[states], breaks)]
        plan = stored.store.plans[sector]
        ratios = spacing_ratios(runs, plan.bounds, edge=edge)
        yield LevelSeries(sector, block, fragment, spin, ratios, ENSEMBLES[plan.symmetry(block).ensemble])


def _unbroken_runs(stored: StoredStates) -> np.ndarray:
    """A number for each stored state, which rises at each state outside the table and each gap between slices."""
    plans = stored.store.plans
    follows_gap = [
        plans[key.sector].slices[key.index - 1][1] != plans[key.sector].slices[key.index][0] for key in stored.keys
    ]
    is_unlisted = np.ones(len(stored.energies), bool)
    is_unlisted[stored.rows] = False
    return np.cumsum(follows_gap)[stored.slice_numbers] + np.cumsum(is_unlisted)


def _optional_column(stored: StoredStates, name: str) -> list:
    try:
        return [None if np.isnan(value) else value for value in stored.column(name).tolist()]
    except KeyError:
        return [None] * len(stored.energies)
