"""The sliding classifier: one small network on every window of a large system.

The network's q on a window is Tr(O rho), with O its readout operator and rho the window's reduced state.
Grouping a state's amplitudes by the configuration outside the window turns that into a few matrix products,
so the time is linear in the sector's dimension and nothing has d^n entries.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from mpiscar.basis.lattice import Lattice
from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import SiteBasis, Sites, network_windows

_COLUMNS = 32  # of the readout operator, simulated at once
_PRODUCT_FLOATS = 1 << 17  # what one matrix product takes in, so that it stays in the cache

Permutation = Sequence[int]
"""The image of each site, in order."""


@dataclass(frozen=True, eq=False)
class Tile:
    """The outside configurations that allow the same `patterns` in a window.

    `rows[i, j]` is the basis state with `patterns[i]` in the window and the j-th of them outside.
    """

    patterns: NDArray[np.int64]
    rows: NDArray[np.intp]


def tiles(basis: SiteBasis, window: Sites) -> Iterator[Tile]:
    """Every basis state lies in exactly one tile."""
    count = basis.lattice.levels ** len(window)
    inside = basis.patterns(window)
    outside = basis.patterns([site for site in range(1, basis.lattice.n + 1) if site not in window])
    order = np.argsort(outside * count + inside)
    inside = inside[order]
    firsts = np.flatnonzero(np.diff(outside[order], prepend=-1))
    sizes = np.diff(firsts, append=len(order))
    # A sum of random 64-bit tags identifies a set of patterns, but for odds of 2^-64 a pair.
    tags = np.random.default_rng(0).integers(1 << 64, size=count, dtype=np.uint64)
    _, samples, kinds = np.unique(np.add.reduceat(tags[inside], firsts), return_index=True, return_inverse=True)
    for kind, sample in enumerate(samples):
        offsets = np.arange(sizes[sample])
        yield Tile(inside[firsts[sample] + offsets], order[offsets[:, None] + firsts[kinds == kind]])


def all_patterns(sites: int, levels: int) -> SiteBasis:
    """The whole basis of a window."""
    return SiteBasis(Lattice(sites, levels=levels), np.arange(levels**sites))


@lru_cache(maxsize=8)
def readout(network: Network, levels: int = 2, real: bool = False) -> NDArray:
    """O over the window's patterns. Its `real` part is all of it that a real state feels."""
    strings = all_patterns(network.sites, levels).as_qubits()
    size = len(strings)
    differentiator = Differentiator(network, strings, _COLUMNS)
    angles = np.array(network.angles)
    batches = [differentiator.forward(angles, np.eye(size, _COLUMNS, -at)) for at in range(0, size, _COLUMNS)]
    outputs = np.hstack(batches)[:, :size]
    if real:  # a quarter of the work
        outputs = np.vstack([outputs.real, outputs.imag])
        return outputs.T @ outputs
    return outputs.conj().T @ outputs


def scores(
    networks: Sequence[Network], basis: SiteBasis, states: NDArray, *, symmetries: Sequence[Permutation] = ()
) -> NDArray[np.float64]:
    """q of each column of `states`, in a row for each network. The networks have windows of one size.

    `symmetries` is a group of permutations that change each state by a phase at most. Windows that they map onto
    each other are computed once.
    """
    real = not np.iscomplexobj(states)
    states = np.ascontiguousarray(states, np.float32 if real else np.complex64)
    operators = [readout(network, basis.lattice.levels, real) for network in networks]
    windows = network_windows(networks[0], basis.lattice)
    patterns = all_patterns(networks[0].sites, basis.lattice.levels)
    totals = np.zeros((len(networks), states.shape[1]))
    for window, orders in _distinct_windows(windows, symmetries).items():
        readings = [(patterns.patterns(order), count) for order, count in orders.items()]
        for tile in tiles(basis, window):
            blocks = [_summed_block(operator, readings, tile) for operator in operators]
            totals += _expectations(blocks, tile, states)
    return totals / len(windows)


def _distinct_windows(windows: list[Sites], symmetries: Sequence[Permutation]) -> dict[Sites, Counter[Sites]]:
    """For one window of each kind, the orders in which its sites are read, and by how many windows each."""
    distinct: dict[Sites, Counter[Sites]] = defaultdict(Counter)
    for window in windows:
        images = [window, *(tuple(permutation[site - 1] for site in window) for permutation in symmetries)]
        image = min(images, key=sorted)
        sites = tuple(sorted(image))
        distinct[sites][tuple(sites.index(site) + 1 for site in image)] += 1
    return distinct


def _summed_block(operator: NDArray, readings: list[tuple[NDArray, int]], tile: Tile) -> NDArray:
    """The operator on a tile's patterns, summed over the windows. A reading says what some of them see of each."""
    block = np.zeros((len(tile.patterns),) * 2, operator.dtype)
    for seen, count in readings:
        places = seen[tile.patterns]
        block += count * operator.take(places, axis=0).take(places, axis=1)
    return block


def _expectations(blocks: list[NDArray], tile: Tile, states: NDArray) -> NDArray[np.float64]:
    """The tile's part of <psi|O|psi>, for the block of each operator O and each state."""
    size = len(tile.patterns)
    count = states.shape[1]
    step = max(_PRODUCT_FLOATS // max(size * count, 1), 1)
    totals = np.zeros((len(blocks), count))
    for at in range(0, tile.rows.shape[1], step):
        amplitudes = states.take(tile.rows[:, at : at + step], axis=0).reshape(size, -1)
        for total, block in zip(totals, blocks, strict=True):
            terms = np.einsum("ij,ij->j", amplitudes.conj(), block @ amplitudes).real
            total += terms.reshape(-1, count).sum(axis=0, dtype=float)
    return totals


def window_state(basis: SiteBasis, window: Sites, states: NDArray) -> NDArray:
    """rho over all of the window's patterns, summed over the columns of `states`."""
    size = basis.lattice.levels ** len(window)
    rho = np.zeros((size, size), states.dtype)
    for tile in tiles(basis, window):
        amplitudes = states[tile.rows].reshape(len(tile.patterns), -1)
        rho[np.ix_(tile.patterns, tile.patterns)] += amplitudes @ amplitudes.conj().T
    return rho


def mean_window_state(network: Network, basis: SiteBasis, states: NDArray) -> NDArray:
    """`window_state`, averaged over the network's windows."""
    windows = network_windows(network, basis.lattice)
    return np.asarray(sum(window_state(basis, window, states) for window in windows)) / len(windows)


def pattern_counts(network: Network, basis: SiteBasis) -> NDArray[np.float64]:
    """`mean_window_state` of all the basis states, which is diagonal."""
    size = basis.lattice.levels**network.sites
    windows = network_windows(network, basis.lattice)
    return np.mean([np.bincount(basis.patterns(window), minlength=size) for window in windows], axis=0)
