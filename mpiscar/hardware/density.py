"""The exact outcome probabilities of a noisy circuit on a line of qubits.

This is the density-matrix evolution, with all the gates that meet on a pair merged into one 16 x 16 block.
The blocks are contracted either in order of time or bond by bond along the line, whichever keeps the
running tensor smaller. An unfolded circuit then needs hundreds of numbers instead of 4^qubits, which is what
makes it affordable to simulate each Pauli realisation and each twirl on its own.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction

from mpiscar.hardware.noise import ChainNoise, ideal_gate, z_rotations

ZERO_STATE = np.array([[[1.0], [0.0], [0.0], [1.0]]])
TRACE = np.array([[1.0, 0.0, 0.0, 0.0]])
CACHED_ENTRIES = 1 << 18  # realisations are contracted together up to this size


@dataclass(frozen=True)
class _Tensor:
    """Axis 0 runs over the rows of angles, or has length 1. Each other axis has a name in `legs`."""

    data: np.ndarray
    legs: tuple[Hashable, ...]
    position: int = 0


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
    in_time = _tensors(circuit, noise, angles, perfect_input)
    along_line = sorted(in_time, key=lambda tensor: tensor.position)
    tensors = min(along_line, in_time, key=_largest_size)
    rows = max(1, CACHED_ENTRIES // _largest_size(tensors))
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


def _scheduled(
    circuit: QuantumCircuit, noise: ChainNoise
) -> Iterator[tuple[CircuitInstruction, tuple[int, ...], list[float]]]:
    """Each step with its qubits and the seconds that each then waits, when gates run as late as possible."""
    number = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    before_end: defaultdict[int, float] = defaultdict(float)
    steps = []
    for step in reversed(circuit.data):
        qubits = tuple(number[qubit] for qubit in step.qubits)
        end = max(before_end[qubit] for qubit in qubits)
        if step.name == "delay":
            end += step.params[0] * noise.target.dt
        steps.append((step, qubits, [end - before_end[qubit] for qubit in qubits]))
        if step.name not in ("barrier", "delay"):
            end += noise.target[step.name][qubits].duration or 0.0
        before_end.update(dict.fromkeys(qubits, end))
    return reversed(steps)


def _tensors(circuit: QuantumCircuit, noise: ChainNoise, angles: np.ndarray, perfect: bool) -> list[_Tensor]:
    """The blocks in order of time. A wire is named (qubit, blocks so far), and a measured leg by its bit."""
    column = {parameter: index for index, parameter in enumerate(circuit.parameters)}
    pending = dict.fromkeys(noise.chain, ZERO_STATE)  # what each qubit has met since its last block
    blocks: list[tuple[tuple[int, ...], np.ndarray]] = []
    latest: dict[int, int] = {}
    bits: dict[int, int] = {}
    for step, qubits, waits in _scheduled(circuit, noise):
        first = qubits[0]
        if step.name == "measure":
            bits[first] = circuit.find_bit(step.clbits[0]).index
            continue
        if step.name == "rz":
            angle = step.params[0]
            values = angles[:, column[angle]] if angle in column else np.array([float(angle)])
            pending[first] = z_rotations(values) @ pending[first]
        elif step.name not in ("barrier", "delay"):
            gate = ideal_gate(step.name) if perfect else noise.gate(step.name, qubits)
            if len(qubits) == 1:
                pending[first] = gate @ pending[first]
            else:
                pair = tuple(sorted(qubits))
                if pair != qubits:
                    gate = gate.reshape(4, 4, 4, 4).transpose(1, 0, 3, 2).reshape(16, 16)
                block = gate @ _kron(pending[pair[1]], pending[pair[0]])
                if latest.get(pair[0], -1) == latest.get(pair[1], -2):
                    blocks[latest[first]] = (pair, block @ blocks[latest[first]][1])
                else:
                    latest.update(dict.fromkeys(pair, len(blocks)))
                    blocks.append((pair, block))
                pending.update(dict.fromkeys(pair, np.eye(4)[None]))
        perfect = perfect and step.name != "barrier"
        for qubit, seconds in zip(qubits, waits, strict=True):
            if seconds and qubit in pending and qubit not in bits and not perfect:
                pending[qubit] = noise.wait(qubit, seconds) @ pending[qubit]

    ends = {q: (noise.readout(q) if q in bits else TRACE) @ matrix for q, matrix in pending.items()}
    tensors = [_Tensor(ends[qubit][:, :, 0], (bit,)) for qubit, bit in bits.items() if qubit not in latest]
    met = dict.fromkeys(noise.chain, 0)
    for index, ((low, high), block) in enumerate(blocks):
        after = [ends[qubit] if latest[qubit] == index else np.eye(4)[None] for qubit in (high, low)]
        legs: list[Hashable] = [
            bits.get(qubit) if latest[qubit] == index else (qubit, met[qubit] + 1) for qubit in (high, low)
        ]
        legs += [(qubit, met[qubit]) for qubit in (high, low)]
        sizes = [matrix.shape[1] for matrix in after] + [4 if met[qubit] else 1 for qubit in (high, low)]
        data = (_kron(*after) @ block).reshape(-1, *(size for size in sizes if size > 1))
        kept = tuple(leg for leg, size in zip(legs, sizes, strict=True) if size > 1)
        tensors.append(_Tensor(data, kept, min(map(noise.chain.index, (low, high)))))
        met[low], met[high] = met[low] + 1, met[high] + 1
    return tensors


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
    old, new = ([leg for leg in side.legs if leg not in shared] for side in (total, tensor))
    left = tensor.data.transpose(0, *(1 + tensor.legs.index(leg) for leg in new + shared))
    right = total.data.transpose(0, *(1 + total.legs.index(leg) for leg in shared + old))
    inner = 4 ** len(shared)
    product = left.reshape(len(left), -1, inner) @ right.reshape(len(right), inner, -1)
    shape = (*left.shape[1 : 1 + len(new)], *right.shape[1 + len(shared) :])
    return _Tensor(product.reshape(len(product), *shape), (*new, *old))
