"""The sliding classifier: one small network on every window of a long chain.

The network's q on a window is Tr(O rho), with O its readout operator and rho the window's reduced state.
Grouping a state's amplitudes by the configuration outside the window turns that into a few matrix products,
so the time is linear in the sector's dimension and nothing has 2^n entries.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import SiteBasis, placements, qiskit_indices

_COLUMNS = 32
_PRODUCT_FLOATS = 1 << 17  # what one matrix product takes in, so that it stays in the cache


@dataclass(frozen=True, eq=False)
class Group:
    """The outside configurations that allow the same window `patterns`.

    `rows[i, j]` is the basis state with `patterns[i]` in the window and the j-th of them outside.
    """

    patterns: NDArray[np.int64]
    rows: NDArray[np.intp]


def window_patterns(chain: SiteBasis, start: int, width: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Each configuration's bits inside and outside the window whose first site is `start + 1`."""
    rest, kept = chain.n - width, (1 << (chain.n - start)) - 1
    rotated = (chain.configurations & kept) << start | chain.configurations >> (chain.n - start)
    return rotated >> rest, rotated & ((1 << rest) - 1)


def groups(chain: SiteBasis, start: int, width: int) -> Iterator[Group]:
    inside, outside = window_patterns(chain, start, width)
    order = np.argsort(outside << width | inside)
    inside, outside = inside[order], outside[order]
    firsts = np.flatnonzero(np.append(True, outside[1:] != outside[:-1]))
    sizes = np.diff(firsts, append=len(order))
    # A sum of random 64-bit tags identifies a set of patterns, but for odds of 2^-64 a pair.
    tags = np.random.default_rng(0).integers(1 << 64, size=1 << width, dtype=np.uint64)
    _, samples, kinds = np.unique(np.add.reduceat(tags[inside], firsts), return_index=True, return_inverse=True)
    for kind, sample in enumerate(samples):
        offsets = np.arange(sizes[sample])
        yield Group(inside[firsts[sample] + offsets], order[offsets[:, None] + firsts[kinds == kind]])


@lru_cache(maxsize=8)
def readout(network: Network) -> NDArray[np.float32]:
    """The real part of O over the window's patterns, which is all of it that a real state feels."""
    size = 1 << network.sites
    differentiator, angles = Differentiator(network, np.arange(size), _COLUMNS), np.array(network.angles)
    batches = [differentiator.forward(angles, np.eye(size, _COLUMNS, -at)) for at in range(0, size, _COLUMNS)]
    parts = np.hstack([np.vstack([outputs.real, outputs.imag]) for outputs in batches])[:, :size]
    return parts.T @ parts


def scores(
    network: Network, chain: SiteBasis, states: NDArray, *, period: int | None = None, mirrored: bool = False
) -> NDArray[np.float64]:
    """q of each real column of `states`.

    Symmetric states need fewer windows. `period` promises that a shift round the ring by so many sites changes
    each state by a sign at most, and `mirrored` that the reflection does.
    """
    operator, count = readout(network), states.shape[1]
    starts = [placement[0] for placement in placements(network, chain.n, chain.ring)][:period]
    states, totals = np.ascontiguousarray(states, np.float32), np.zeros(count)
    backwards = qiskit_indices(np.arange(len(operator)), network.sites)
    for start in starts:
        image = (chain.n - network.sites - start) % (period or chain.n) if mirrored else start
        for group in groups(chain, start, network.sites) if start <= image else ():
            block, size = operator[np.ix_(group.patterns, group.patterns)], len(group.patterns)
            if start < image:
                block += operator[np.ix_(backwards[group.patterns], backwards[group.patterns])]
            step = max(_PRODUCT_FLOATS // max(size * count, 1), 1)
            for at in range(0, group.rows.shape[1], step):
                amplitudes = states.take(group.rows[:, at : at + step], axis=0).reshape(size, -1)
                terms = np.einsum("ij,ij->j", amplitudes, block @ amplitudes)
                totals += terms.reshape(-1, count).sum(axis=0, dtype=float)
    return totals / len(starts)


def mean_window_state(network: Network, chain: SiteBasis, states: NDArray) -> NDArray[np.float64]:
    """rho, averaged over the windows and summed over the real columns of `states`."""
    rho = np.zeros((1 << network.sites,) * 2)
    windows = placements(network, chain.n, chain.ring)
    for start, *_ in windows:
        for group in groups(chain, start, network.sites):
            amplitudes = states[group.rows].reshape(len(group.patterns), -1)
            rho[np.ix_(group.patterns, group.patterns)] += amplitudes @ amplitudes.T
    return rho / len(windows)


def pattern_counts(network: Network, chain: SiteBasis) -> NDArray[np.float64]:
    """`mean_window_state` of all the basis states, which is diagonal."""
    windows = placements(network, chain.n, chain.ring)
    patterns = (window_patterns(chain, start, network.sites)[0] for start, *_ in windows)
    return np.mean([np.bincount(inside, minlength=1 << network.sites) for inside in patterns], axis=0)
