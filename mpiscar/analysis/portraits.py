"""What a reader wants to see of one eigenstate: its main configurations, its site profile and its entanglement."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse

from mpiscar.analysis.columns import SiteStates
from mpiscar.analysis.entanglement import Bipartition, bipartition
from mpiscar.basis.block import Block
from mpiscar.basis.sector import Sector
from mpiscar.jit import kernel

MAIN_CONFIGURATIONS = 5

MOST_CUT_ENTRIES = 30_000_000
"""Sites times configurations, up to which all of a sector's cuts are kept. They take 8 bytes and 0.2 us for each."""

_FEW_CUT_ENTRIES = 500_000
_SAME_WEIGHT = 1e-5  # relative: far above a solver's error, and below what a page prints
_NO_WEIGHT = 1e-12
_MARK_DECIMALS = 10
_AMPLITUDES_AT_ONCE = 1 << 18  # which stay in cache


@dataclass(frozen=True, eq=False)
class _Classes:
    """A block's configurations, in classes that have one weight in all of its states, as translates do on a ring.

    `rows` give the amplitude of each class's first configuration, and `levels` each site's sum over the class.
    """

    rows: sparse.csr_array
    configurations: np.ndarray
    sizes: np.ndarray
    levels: np.ndarray


def outline(block: Block, amplitudes: np.ndarray) -> dict[str, np.ndarray]:
    """For each column of `amplitudes`, in the block's basis, its site `profile` and its main `configurations`.

    The profile is the mean of Z on each site, or of the level where the sites are no spins. Each main configuration
    stands for as many as `ties` of one `weight`, since a plain list of the heaviest would show only symmetric copies.
    """
    classes = _classes(block)
    lattice = block.sector.lattice
    count = amplitudes.shape[1]
    shape = (count, MAIN_CONFIGURATIONS)
    places = np.zeros(shape, np.int64)
    weights = np.zeros(shape)
    ties = np.zeros(shape, np.int64)
    mean_levels = np.zeros((count, lattice.n))
    step = max(1, _AMPLITUDES_AT_ONCE // len(classes.sizes))
    for first in range(0, count, step):
        states = slice(first, first + step)
        probabilities = np.square(np.abs(classes.rows @ amplitudes[:, states]).T, order="C")
        mean_levels[states] = probabilities.astype(np.float32) @ classes.levels
        for state, own in enumerate(probabilities, first):
            _fill_heaviest(own, classes.sizes, places[state], weights[state], ties[state])
    profile = np.interp(mean_levels, np.arange(lattice.levels), lattice.sz) if lattice.spins else mean_levels
    configurations = np.where(ties > 0, classes.configurations[places], 0)
    return {"profile": profile, "configurations": configurations, "weights": weights, "ties": ties}


@lru_cache(maxsize=2)
def _classes(block: Block) -> _Classes:
    """Two random states tell the classes apart. Rounding may split one, which costs only time."""
    lattice = block.sector.lattice
    probes = np.abs(block.to_sites(np.random.default_rng(0).normal(size=(block.dimension, 2, 2)) @ [1, 1j]))
    present = np.flatnonzero(probes[:, 0])
    marks = np.log(probes[present]).round(_MARK_DECIMALS) @ [1, 1j]
    _, firsts, class_of = np.unique(marks, return_index=True, return_inverse=True)
    firsts, class_of = np.unique(firsts[class_of], return_inverse=True)  # in the order of their configurations
    configurations = block.sector.configurations()[present]
    words = lattice.words(configurations)
    levels = np.empty((len(firsts), lattice.n), np.float32)
    for site in range(1, lattice.n + 1):
        levels[:, site - 1] = np.bincount(class_of, lattice.level_of(words, site))
    return _Classes(block.site_map[present[firsts]], configurations[firsts], np.bincount(class_of), levels)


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
def _fill_heaviest(
    probabilities: np.ndarray, sizes: np.ndarray, places: np.ndarray, weights: np.ndarray, ties: np.ndarray
) -> None:
    """The largest distinct probabilities, descending, by insertion. The three results start as zeros."""
    last = len(weights) - 1
    for place, probability in enumerate(probabilities):
        if probability < _NO_WEIGHT or probability < weights[last] * (1 - _SAME_WEIGHT):
            continue
        slot = 0
        while probability < weights[slot] * (1 - _SAME_WEIGHT):
            slot += 1
        if probability <= weights[slot] * (1 + _SAME_WEIGHT):
            ties[slot] += sizes[place]
            continue
        for lower in range(last, slot, -1):
            places[lower] = places[lower - 1]
            weights[lower] = weights[lower - 1]
            ties[lower] = ties[lower - 1]
        places[slot] = place
        weights[slot] = probability
        ties[slot] = sizes[place]
