"""What every engine shares: the sites that hold the states, and where a network sits on them.

Sites count from 1, and qubits from 0. A site of d levels takes ceil(log2 d) neighbouring qubits, which hold its level
in binary with the top bit first.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpiscar.basis.lattice import Lattice
from mpiscar.errors import InputError
from mpiscar.qcnn.network import Network

_NO_AMPLITUDE = 1e-13

Sites = tuple[int, ...]
"""The sites of a window, in the order in which they are read."""


@dataclass(frozen=True, eq=False)
class SiteBasis:
    """The configurations that the rows of a batch of states stand for: a sector's, or only some of them."""

    lattice: Lattice
    configurations: NDArray[np.int64]

    def patterns(self, sites: Sequence[int]) -> NDArray[np.int64]:
        """Each configuration's levels on these sites, as an integer in base `levels` with the first of them on top."""
        levels = self.lattice.levels
        patterns = np.zeros(len(self.configurations), np.int64)
        for run in _runs(sites):
            digits = self.configurations // levels ** (self.lattice.n - run[-1]) % levels ** len(run)
            patterns = patterns * levels ** len(run) + digits
        return patterns

    def as_qubits(self) -> NDArray[np.int64]:
        """The configurations as strings of qubits, with the first qubit as the top bit."""
        return self.lattice.words(self.configurations)

    def on_support(self, states: NDArray) -> tuple["SiteBasis", NDArray]:
        """The basis and the columns without the rows that are 0 in all of them, as most are in an exact scar."""
        support = np.abs(states).max(axis=1) > _NO_AMPLITUDE
        return SiteBasis(self.lattice, self.configurations[support]), states[support]


def _runs(sites: Sequence[int]) -> list[list[int]]:
    """Cut wherever a site does not follow the one before it."""
    runs: list[list[int]] = []
    for site in sites:
        if runs and runs[-1][-1] + 1 == site:
            runs[-1].append(site)
        else:
            runs.append([site])
    return runs


def windows(lattice: Lattice, width: int) -> list[Sites]:
    """Every run of `width` sites on a chain. On a graph, the patch of `width` sites round each site.

    >>> windows(Lattice(4, ring=True), 3)
    [(1, 2, 3), (2, 3, 4), (3, 4, 1), (4, 1, 2)]
    """
    n = lattice.n
    if not lattice.is_chain:
        return [_patch(lattice, centre, width) for centre in range(1, n + 1)]
    starts = range(n if lattice.ring else n - width + 1)
    return [tuple((start + offset) % n + 1 for offset in range(width)) for start in starts]


def _patch(lattice: Lattice, centre: int, width: int) -> Sites:
    """Grow a patch by the site with the most bonds into it, and of those the one that joined its border first.

    That keeps it compact, so that it holds as many whole bonds as it can.
    """

    def from_centre(site: int) -> int:
        return (site - centre) % lattice.n

    patch = [centre]
    border: dict[int, int] = {}  # for each site next to the patch, its bonds into it
    while len(patch) < width:
        for site in sorted(set(lattice.neighbours_of(patch[-1])) - set(patch), key=from_centre):
            border[site] = border.get(site, 0) + 1
        if not border:  # the graph is in pieces, and this one is used up
            border[min(set(range(1, lattice.n + 1)) - set(patch), key=from_centre)] = 0
        patch.append(max(border, key=border.__getitem__))
        del border[patch[-1]]
    return tuple(sorted(patch, key=from_centre))


@dataclass(frozen=True)
class Noise:
    """Depolarising probabilities per elementary gate, and the probability of a flipped readout."""

    one_qubit: float = 0.0
    two_qubit: float = 0.0
    readout: float = 0.0


def require_fit(network: Network, lattice: Lattice) -> None:
    """Refuse a network that cannot read these sites."""
    if network.site_qubits != lattice.bits:
        raise InputError(
            f"the network has site_qubits = {network.site_qubits}, but a site of {lattice.levels} levels takes "
            f"{lattice.bits}. Use a network that was trained on sites of this kind."
        )
    if network.sites > lattice.n or (network.sites < lattice.n and not network.sliding):
        raise InputError(
            f"the {network.kind} network takes {network.sites} sites, but the chain has {lattice.n}. "
            "Use a network trained for this length, or a sliding one that is no wider than the chain."
        )


def network_windows(network: Network, lattice: Lattice) -> list[Sites]:
    """The sites under the network at each of its places."""
    require_fit(network, lattice)
    return windows(lattice, network.sites) if network.sliding else [tuple(range(1, lattice.n + 1))]


def placements(network: Network, lattice: Lattice) -> list[tuple[int, ...]]:
    """For each window, the qubit under each of the network's. The ancillas come after all the sites' qubits."""
    bits = lattice.bits
    ancillas = range(lattice.n * bits, lattice.n * bits + network.ancillas)
    return [
        (*(qubit for site in sites for qubit in range((site - 1) * bits, site * bits)), *ancillas)
        for sites in network_windows(network, lattice)
    ]


def reversed_bits(strings: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    """Strings of `width` bits read backwards: their places in a statevector whose lowest bit is the first qubit."""
    indices = np.zeros(len(strings), np.int64)
    for bit in range(width):
        indices |= (strings >> bit & 1) << (width - 1 - bit)
    return indices
