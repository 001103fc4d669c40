"""The order in which a network is simulated: one sweep along the chain, with a register that grows.

The register is dense in the qubits that gates have reached. Of the others it holds only the strings that
occur in the basis, one row each. Every gate runs as early as it can, while the register is still small.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.placement import reversed_bits


@dataclass(frozen=True, eq=False)
class Layer:
    """Take `joining` into the register, apply `blocks`, and never touch `retiring` again.

    Old row i goes to place `destinations[i]` among the `rows * 2 ** len(joining)` places of its size.
    """

    joining: range
    destinations: NDArray[np.int64]
    rows: int
    blocks: list[int]
    retiring: list[int]


def gate_layers(
    pairs: list[tuple[int, int]], output: int, inputs: int, configurations: NDArray[np.int64]
) -> tuple[NDArray[np.int64], list[Layer]]:
    """Each configuration's place among the first rows, and the layers."""
    needed: dict[int, int] = defaultdict(int)  # the register's width when a qubit's latest block runs
    blocks = defaultdict(list)
    for block, (low, high) in enumerate(pairs):
        needed[low] = needed[high] = max(needed[low], needed[high], high + 1)
        blocks[needed[low]].append(block)

    keys, places = np.unique(reversed_bits(configurations, inputs), return_inverse=True)
    layers = []
    width = 0
    for wider in sorted(blocks):
        bits = wider - width
        rest = keys >> bits
        is_first = np.append(True, rest[1:] != rest[:-1])
        destinations = (np.cumsum(is_first) - 1) << bits | keys & ((1 << bits) - 1)
        keys = rest[is_first]
        finished = [qubit for qubit in range(wider) if width < max(needed[qubit], qubit + 1) <= wider]
        retiring = [qubit for qubit in finished if qubit != output]
        layers.append(Layer(range(width, wider), destinations, len(keys), blocks[wider], retiring))
        width = wider
    return places, layers


def gate_table(blocks: list[int], pairs: list[tuple[int, int]], qubits: list[int], unit: int) -> NDArray:
    """The kernels' rows for a register of `qubits`, lowest first, whose lowest stride is `unit`."""
    rows = [[block, *(unit << qubits.index(q) for q in pairs[block])] for block in blocks]
    return np.array(rows, np.int64).reshape(-1, 3)
