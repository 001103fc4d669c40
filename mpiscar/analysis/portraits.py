"""What a reader wants to see of one eigenstate: its main configurations, its site profile and its entanglement."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from mpiscar.analysis.columns import SiteStates
from mpiscar.analysis.entanglement import Bipartition, bipartition
from mpiscar.basis.sector import Sector
from mpiscar.jit import kernel

MAIN_CONFIGURATIONS = 5

MOST_CUT_ENTRIES = 30_000_000
"""Sites times configurations, up to which all of a sector's cuts are kept. They take 8 bytes and 0.2 us for each."""

_FEW_CUT_ENTRIES = 500_000
_SAME_WEIGHT = 1e-5  # relative: far above a solver's error, and below what a page prints
_NO_WEIGHT = 1e-12
_CONFIGURATIONS_AT_ONCE = 1 << 15  # their digits then stay in cache


def outline(states: SiteStates) -> dict[str, np.ndarray]:
    """The `profile` of each state, and its main `configurations`, each of which stands for `ties` of one `weight`.

    Symmetry gives many configurations the same weight. A plain list of the largest would show only those copies.
    """
    shape = (len(states), MAIN_CONFIGURATIONS)
    places = np.zeros(shape, np.int64)
    weights = np.zeros(shape)
    ties = np.zeros(shape, np.int64)
    for state, probabilities in enumerate(states.probabilities):
        _fill_heaviest(probabilities, places[state], weights[state], ties[state])
    configurations = states.sector.configurations()[places]
    return {"profile": site_profile(states), "configurations": configurations, "weights": weights, "ties": ties}


def site_profile(states: SiteStates) -> np.ndarray:
    """The mean of Z on each site, or of the level where the sites are no spins."""
    lattice = states.sector.lattice
    configurations = states.sector.configurations()
    mean_levels = np.zeros((len(states), lattice.n))
    for first in range(0, len(configurations), _CONFIGURATIONS_AT_ONCE):
        part = slice(first, first + _CONFIGURATIONS_AT_ONCE)
        mean_levels += states.probabilities[:, part] @ lattice.digits(configurations[part]).astype(float)
    return np.interp(mean_levels, np.arange(lattice.levels), lattice.sz) if lattice.spins else mean_levels


def entropy_by_cut(states: SiteStates) -> dict[str, np.ndarray]:
    """`entropies[state, c - 1]` is the von Neumann entropy of sites 1 to c, for c up to n - 1."""
    sector = states.sector
    entries = sector.lattice.n * sector.dimension
    if entries > MOST_CUT_ENTRIES:
        cuts: Iterable[Bipartition] = _each_cut(sector)
    else:
        cuts = _small_cuts(sector) if entries <= _FEW_CUT_ENTRIES else _large_cuts(sector)
    return {"entropies": np.column_stack([cut.entropy(states.amplitudes) for cut in cuts])}


def _each_cut(sector: Sector) -> Iterator[Bipartition]:
    return (bipartition(sector, cut) for cut in range(1, sector.lattice.n))


def _all_cuts(sector: Sector) -> list[Bipartition]:
    return list(_each_cut(sector))


_small_cuts = lru_cache(maxsize=32)(_all_cuts)  # the points of a sweep each pass through the same sectors
_large_cuts = lru_cache(maxsize=1)(_all_cuts)


@kernel
def _fill_heaviest(probabilities: np.ndarray, places: np.ndarray, weights: np.ndarray, ties: np.ndarray) -> None:
    """The largest distinct probabilities, descending, by insertion. The three results start as zeros."""
    last = len(weights) - 1
    for place, probability in enumerate(probabilities):
        if probability < _NO_WEIGHT or probability < weights[last] * (1 - _SAME_WEIGHT):
            continue
        slot = 0
        while probability < weights[slot] * (1 - _SAME_WEIGHT):
            slot += 1
        if probability <= weights[slot] * (1 + _SAME_WEIGHT):
            ties[slot] += 1
            continue
        for lower in range(last, slot, -1):
            places[lower] = places[lower - 1]
            weights[lower] = weights[lower - 1]
            ties[lower] = ties[lower - 1]
        places[slot] = place
        weights[slot] = probability
        ties[slot] = 1
