"""Compare states with others of nearly the same energy, since entropy and much else vary along the spectrum."""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import pandas as pd

NEIGHBOURS = 20
FEWEST_NEIGHBOURS = 4


def series_numbers(table: "pd.DataFrame") -> np.ndarray:
    """A number that the rows with the same quantum numbers share. Only those are each other's neighbours."""
    labels = [name for name in ("sector", "block", "fragment", "total_spin") if name in table]
    return table.groupby(labels, dropna=False).ngroup().to_numpy()


def nearest_in_energy(energies: np.ndarray, states: np.ndarray, pool: np.ndarray, count: int) -> np.ndarray:
    """A row for each of `states`: its `count` nearest in `pool`, other than itself, or as many as there are.

    `energies` ascend, and `states` and `pool` are ascending indices into them.
    """
    count = max(0, min(count, len(pool) - int(np.isin(states, pool).any())))
    span = min(2 * count + 1, len(pool))
    firsts = (np.searchsorted(pool, states) - count).clip(0, len(pool) - span)
    near = pool[firsts[:, None] + np.arange(span)]
    distances = np.where(near == states[:, None], np.inf, np.abs(energies[near] - energies[states, None]))
    return np.take_along_axis(near, distances.argsort(axis=1, kind="stable")[:, :count], axis=1)


def distinct_partners(energies: np.ndarray, states: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """For each of `states` in turn, the nearest of `pool` that is still free, if one of its neighbours is."""
    taken: set[int] = set()
    for neighbours in nearest_in_energy(energies, states, pool, NEIGHBOURS).tolist():
        taken.update([other for other in neighbours if other not in taken][:1])
    return np.array(sorted(taken), int)


def matched_medians(
    energies: np.ndarray, values: np.ndarray, groups: np.ndarray, states: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    """For each row of `values` in the mask `states`, the medians over its neighbours in the mask `pool`.

    Neighbours come from the state's own group. Where it has too few, and for all other rows, the result is NaN.
    """
    medians = np.full(values.shape, np.nan)
    for group in np.unique(groups[states]):
        own, others = (np.flatnonzero(mask & (groups == group)) for mask in (states, pool))
        neighbours = nearest_in_energy(energies, own, others, NEIGHBOURS)
        if neighbours.shape[1] >= FEWEST_NEIGHBOURS:
            medians[own] = np.median(values[neighbours], axis=1)
    return medians
