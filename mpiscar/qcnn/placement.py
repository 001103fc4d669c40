"""What every engine shares: the chain that holds the states, and where a network sits on it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpiscar.errors import InputError
from mpiscar.qcnn.network import Network


@dataclass(frozen=True, eq=False)
class SiteBasis:
    """The basis that a batch of states is written in. Site 1 is the top bit of a configuration."""

    n: int
    ring: bool
    configurations: NDArray[np.int64]


@dataclass(frozen=True)
class Noise:
    """Depolarising probabilities per elementary gate, and the probability of a flipped readout."""

    one_qubit: float = 0.0
    two_qubit: float = 0.0
    readout: float = 0.0


def placements(network: Network, n: int, ring: bool) -> list[tuple[int, ...]]:
    """For each window, the chain's qubit under each of the network's. The chain's ancillas start at n."""
    if network.sites > n or (network.sites < n and not network.sliding):
        raise InputError(
            f"the {network.kind} network takes {network.sites} sites, but the chain has {n}. "
            "Use a network trained for this length, or a sliding one that is no wider than the chain."
        )
    starts = range(n if ring and network.sliding else n - network.sites + 1)
    ancillas = range(n, n + network.ancillas)
    return [(*((start + site) % n for site in range(network.sites)), *ancillas) for start in starts]


def qiskit_indices(configurations: NDArray[np.int64], n: int) -> NDArray[np.int64]:
    """Each configuration's place in a statevector whose lowest bit is site 1."""
    indices = np.zeros(len(configurations), np.int64)
    for bit in range(n):
        indices |= (configurations >> bit & 1) << (n - 1 - bit)
    return indices
