"""The exact outcome probabilities of a noisy circuit on a line of qubits.

This is the density-matrix evolution, with all the gates that meet on a pair merged into one 16 x 16 block.
The blocks are contracted either in order of time or bond by bond along the line, whichever keeps the
running tensor smaller. An unfolded circuit then needs hundreds of numbers instead of 4^qubits, which is what
makes it affordable to simulate each Pauli realisation and each twirl on its own.

Every array has a first axis over the rows of angles, of length 1 where it does not depend on them.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from mpiscar.hardware.fakes.noise import ChainNoise, ideal_gate, z_rotations

# In the basis I, X, Y, Z.
_ZERO_STATE = np.array([[[1.0], [0.0], [0.0], [1.0]]])
_TRACE = np.array([[1.0, 0.0, 0.0, 0.0]])
_IDENTITY = np.eye(4)[None]

_CACHED_ENTRIES = 1 << 18  # realisations are contracted together up to this size
_NO_GATE = ("barrier", "delay")


@dataclass(frozen=True)
class _Tensor:
    """Each axis after the first has a name in `legs`. `position` is its bond's place along the line."""

    data: np.ndarray
    legs: tuple[Hashable, ...]
    position: int = 0


class _Step(NamedTuple):
    """An instruction, its qubits, and the seconds that each of them then waits."""

    instruction: CircuitInstruction
    qubits: tuple[int, ...]
    waits: list[float]


def outcome_probabilities(
    circuit: QuantumCircuit,
    noise: ChainNoise,
    angles: np.ndarray | None = None,
    *,
    perfect_input: bool = False,
) -> np.ndarray:
    """Probabilities (row of `angles`, outcome), with classical bit 0 as the outcome's lowest bit.

    `perfect_input` leaves out the noise before the first barrier.
    """
    angles = np.zeros((1, 0)) if angles is None else angles
    in_time = _merged(circuit, noise, angles, noiseless=perfect_input).tensors()
    along_line = sorted(in_time, key=lambda tensor: tensor.position)
    tensors = min(along_line, in_time, key=_largest_size)
    rows = max(1, _CACHED_ENTRIES // _largest_size(tensors))
    parts = []
    for start in range(0, len(angles), rows):
        total = _Tensor(np.ones(1), ())
        for tensor in tensors:
            data = tensor.data if len(tensor.data) == 1 else tensor.data[start : start + rows]
            total = _contract(total, _Tensor(data, tensor.legs))
        bits = [1 + total.legs.index(bit) for bit in reversed(range(circuit.num_clbits))]
        parts.append(total.data.transpose(0, *bits).reshape(len(total.data), -1))
    probabilities = np.concatenate(parts).clip(min=0)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def _scheduled(circuit: QuantumCircuit, noise: ChainNoise) -> list[_Step]:
    """With each gate run as late as possible, as a device does."""
    number = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    before_end: defaultdict[int, float] = defaultdict(float)
    steps = []
    for instruction in reversed(circuit.data):
        qubits = tuple(number[qubit] for qubit in instruction.qubits)
        end = max(before_end[qubit] for qubit in qubits)
        if instruction.name == "delay":
            end += instruction.params[0] * noise.target.dt
        steps.append(_Step(instruction, qubits, [end - before_end[qubit] for qubit in qubits]))
        if instruction.name not in _NO_GATE:
            end += noise.target[instruction.name][qubits].duration or 0.0
        before_end.update(dict.fromkeys(qubits, end))
    return steps[::-1]


def _merged(circuit: QuantumCircuit, noise: ChainNoise, angles: np.ndarray, *, noiseless: bool) -> "_Blocks":
    """`noiseless` holds until the first barrier."""
    column = {parameter: index for index, parameter in enumerate(circuit.parameters)}
    blocks = _Blocks(noise)
    for instruction, qubits, waits in _scheduled(circuit, noise):
        name = instruction.name
        if name == "measure":
            blocks.bits[qubits[0]] = circuit.find_bit(instruction.clbits[0]).index
        elif name == "barrier":
            noiseless = False
        elif name == "rz":
            angle = instruction.params[0]
            values = angles[:, column[angle]] if angle in column else np.array([float(angle)])
            blocks.apply(z_rotations(values), qubits)
        elif name != "delay":
            blocks.apply(ideal_gate(name) if noiseless else noise.gate(name, qubits), qubits)
        for qubit, seconds in zip(qubits, waits, strict=True):
            if seconds and not noiseless and qubit in noise.chain and qubit not in blocks.bits:
                blocks.apply(noise.wait(qubit, seconds), (qubit,))
    return blocks


class _Blocks:
    """Transfer matrices on pairs of qubits, in order of time, gathered gate by gate."""

    def __init__(self, noise: ChainNoise) -> None:
        self.bits: dict[int, int] = {}  # of the measured qubits
        self._noise = noise
        self._pairs: list[tuple[int, int]] = []
        self._matrices: list[np.ndarray] = []
        self._latest: dict[int, int] = {}  # each qubit's last block
        self._pending = dict.fromkeys(noise.chain, _ZERO_STATE)  # what each qubit has met since that block

    def apply(self, gate: np.ndarray, qubits: tuple[int, ...]) -> None:
        if len(qubits) == 1:
            self._pending[qubits[0]] = gate @ self._pending[qubits[0]]
            return
        low, high = sorted(qubits)
        if qubits[0] == high:
            gate = gate.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
        matrix = gate @ _kron(self._pending[high], self._pending[low])
        self._pending[low] = self._pending[high] = _IDENTITY
        latest = self._latest.get(low)
        if latest is not None and latest == self._latest.get(high):
            self._matrices[latest] = matrix @ self._matrices[latest]
            return
        self._latest[low] = self._latest[high] = len(self._pairs)
        self._pairs.append((low, high))
        self._matrices.append(matrix)

    def tensors(self) -> list[_Tensor]:
        """A wire is named (qubit, blocks so far), and a measured leg by its bit."""
        alone = [qubit for qubit in self.bits if qubit not in self._latest]
        tensors = [_Tensor(self._ending(qubit)[:, :, 0], (self.bits[qubit],)) for qubit in alone]
        met = dict.fromkeys(self._noise.chain, 0)
        for index, pair in enumerate(self._pairs):
            tensors.append(self._tensor(index, met))
            for qubit in pair:
                met[qubit] += 1
        return tensors

    def _ending(self, qubit: int) -> np.ndarray:
        """All that follows a qubit's last block, up to its readout or its trace."""
        last = self._noise.readout(qubit) if qubit in self.bits else _TRACE
        return last @ self._pending[qubit]

    def _tensor(self, index: int, met: dict[int, int]) -> _Tensor:
        """A block takes in the start or the ending of its qubits. The legs of size 1 that this leaves are dropped."""
        qubits = self._pairs[index][::-1]
        after = []
        legs: list[tuple[Hashable, int]] = []
        for qubit in qubits:
            is_last = self._latest[qubit] == index
            after.append(self._ending(qubit) if is_last else _IDENTITY)
            name = self.bits.get(qubit) if is_last else (qubit, met[qubit] + 1)
            legs.append((name, after[-1].shape[1]))
        legs += [((qubit, met[qubit]), 4) for qubit in qubits if met[qubit]]
        sizes = {name: size for name, size in legs if size > 1}
        data = (_kron(*after) @ self._matrices[index]).reshape(-1, *sizes.values())
        return _Tensor(data, tuple(sizes), min(map(self._noise.chain.index, qubits)))


def _kron(high: np.ndarray, low: np.ndarray) -> np.ndarray:
    product = high[:, :, None, :, None] * low[:, None, :, None, :]
    return product.reshape(len(product), high.shape[1] * low.shape[1], -1)


def _largest_size(tensors: list[_Tensor]) -> int:
    open_legs: set[tuple[Hashable, int]] = set()
    largest = 1
    for tensor in tensors:
        open_legs ^= set(zip(tensor.legs, tensor.data.shape[1:], strict=True))
        largest = max(largest, prod(size for _, size in open_legs))
    return largest


def _contract(total: _Tensor, tensor: _Tensor) -> _Tensor:
    """Sum over the shared legs. The new legs go first, where the next block is likely to need them."""
    shared = [leg for leg in total.legs if leg in tensor.legs]
    old = [leg for leg in total.legs if leg not in shared]
    new = [leg for leg in tensor.legs if leg not in shared]
    left = tensor.data.transpose(0, *(1 + tensor.legs.index(leg) for leg in new + shared))
    right = total.data.transpose(0, *(1 + total.legs.index(leg) for leg in shared + old))
    inner = 4 ** len(shared)
    product = left.reshape(len(left), -1, inner) @ right.reshape(len(right), inner, -1)
    shape = (*left.shape[1 : 1 + len(new)], *right.shape[1 + len(shared) :])
    return _Tensor(product.reshape(len(product), *shape), (*new, *old))
