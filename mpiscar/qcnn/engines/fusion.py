"""A network as few 4 x 4 unitaries, and the chain rule from those back to its angles.

Every elementary gate is exp(-i a G / 2) with G^3 = G, which is 1 + (cos(a/2) - 1) G^2 - i sin(a/2) G.
In a block's matrices the lower-numbered qubit is the low bit.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpiscar.jit import inline, kernel
from mpiscar.qcnn.network import Gate, Network

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_X, _Y, _Z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
_ONE, _MINUS = (np.eye(2) - _Z) / 2, (np.eye(2) - _X) / 2
_GENERATORS = {
    "rx": (_X,),
    "ry": (_Y,),
    "rz": (_Z,),
    "rxx": (_X, _X),
    "ryy": (_Y, _Y),
    "rzz": (_Z, _Z),
    "cry": (_ONE, _Y),
    "crz": (_ONE, _Z),
    "cx": (_ONE, _MINUS),
    "cz": (_ONE, _ONE),
}
_FIXED_ANGLE = 2 * np.pi  # turns a projector G into the reflection 1 - 2 G


@dataclass(frozen=True, eq=False)
class FusedGates:
    """Block b acts on `pairs[b]`, and is the product of the factors `starts[b]:starts[b + 1]`."""

    pairs: list[tuple[int, int]]
    starts: NDArray[np.int64]
    generators: NDArray[np.complex128]
    squares: NDArray[np.complex128]
    parameters: NDArray[np.int64]  # -1 for a factor without an angle

    def factors(self, angles: ArrayLike) -> NDArray[np.complex128]:
        halves = np.append(angles, _FIXED_ANGLE)[self.parameters] / 2
        return _exponentials(self.generators, self.squares, halves)

    def matrices(self, factors: NDArray[np.complex128]) -> NDArray[np.complex128]:
        return _products(factors, self.starts)

    def angle_gradient(
        self, factors: NDArray[np.complex128], environments: NDArray[np.complex128], count: int
    ) -> NDArray[np.float64]:
        """The derivatives by the `count` angles, from each block's |state><adjoint| just after it."""
        slopes = _slopes(factors, self.generators, self.starts, environments)
        return np.bincount(self.parameters + 1, slopes, count + 1)[1:].astype(float)


def fuse(network: Network) -> FusedGates:
    """Drop the gates outside the output's light cone, and merge the runs that stay on one pair of qubits."""
    runs: list[tuple[tuple[int, int], list[Gate]]] = []
    latest: dict[int, list[Gate]] = {}
    waiting: dict[int, list[Gate]] = {}  # one-qubit gates before a qubit's first block
    for gate in _light_cone(network):
        first, last = min(gate.qubits), max(gate.qubits)
        if first != last and (first not in latest or latest[first] is not latest.get(last)):
            latest[first] = latest[last] = waiting.pop(first, []) + waiting.pop(last, [])
            runs.append(((first, last), latest[first]))
        run = latest[first] if first in latest else waiting.setdefault(first, [])
        run.extend(gate.elementary())
    if not runs:
        runs.append(((0, max(network.output, 1)), waiting.get(network.output, [])))
    factors = [(pair, gate) for pair, gates in runs for gate in gates]
    generators = np.array([_generator(pair, gate) for pair, gate in factors], complex).reshape(-1, 4, 4)
    return FusedGates(
        pairs=[pair for pair, _ in runs],
        starts=np.cumsum([0, *(len(gates) for _, gates in runs)]),
        generators=generators,
        squares=generators @ generators,
        parameters=np.array([gate.parameters[0] if gate.parameters else -1 for _, gate in factors], np.int64),
    )


def fused_circuit(network: Network) -> "QuantumCircuit":
    """A circuit with the same q as `network.to_qiskit()`, in `unitary` gates."""
    from qiskit import QuantumCircuit

    blocks = fuse(network)
    circuit = QuantumCircuit(network.qubits, name="qcnn", metadata={"output_qubit": network.output})
    for pair, matrix in zip(blocks.pairs, blocks.matrices(blocks.factors(network.angles)), strict=True):
        circuit.unitary(matrix, pair)
    return circuit


def _light_cone(network: Network) -> list[Gate]:
    reached = {network.output}
    kept = []
    for gate in reversed(network.gates):
        if not reached.isdisjoint(gate.qubits):
            reached.update(gate.qubits)
            kept.append(gate)
    return kept[::-1]


def _generator(pair: tuple[int, int], gate: Gate) -> NDArray[np.complex128]:
    acting = dict(zip(gate.qubits, _GENERATORS[gate.kind], strict=True))
    low, high = (acting.get(qubit, np.eye(2)) for qubit in pair)
    return (high[:, None, :, None] * low[None, :, None, :]).reshape(4, 4)


@kernel
def _exponentials(generators: NDArray, squares: NDArray, halves: NDArray) -> NDArray:
    factors = np.empty_like(generators)
    for f in range(len(halves)):
        even, odd = np.cos(halves[f]) - 1, -1j * np.sin(halves[f])
        for i in range(4):
            for j in range(4):
                factors[f, i, j] = (i == j) + even * squares[f, i, j] + odd * generators[f, i, j]
    return factors


@inline
def _multiply_in_place(left: NDArray, f: int, right: NDArray, b: int) -> None:
    """right[b] <- left[f] @ right[b]"""
    for j in range(4):
        r0, r1, r2, r3 = right[b, 0, j], right[b, 1, j], right[b, 2, j], right[b, 3, j]
        for i in range(4):
            right[b, i, j] = left[f, i, 0] * r0 + left[f, i, 1] * r1 + left[f, i, 2] * r2 + left[f, i, 3] * r3


@kernel
def _products(factors: NDArray, starts: NDArray) -> NDArray:
    matrices = np.zeros((len(starts) - 1, 4, 4), np.complex128)
    for b in range(len(matrices)):
        for i in range(4):
            matrices[b, i, i] = 1
        for f in range(starts[b], starts[b + 1]):
            _multiply_in_place(factors, f, matrices, b)
    return matrices


@kernel
def _slopes(factors: NDArray, generators: NDArray, starts: NDArray, environments: NDArray) -> NDArray:
    """The slope of a factor F is Im Tr(G R), where R is the environment just after it. Before it, F^+ R F."""
    slopes = np.zeros(len(factors))
    half = np.empty((4, 4), np.complex128)
    for b in range(len(environments)):
        after = environments[b].copy()
        for f in range(starts[b + 1] - 1, starts[b] - 1, -1):
            for i in range(4):
                for j in range(4):
                    slopes[f] += (generators[f, i, j] * after[j, i]).imag
                    total = 0j
                    for k in range(4):
                        total += after[i, k] * factors[f, k, j]
                    half[i, j] = total
            for i in range(4):
                for j in range(4):
                    total = 0j
                    for k in range(4):
                        total += factors[f, k, i].conjugate() * half[k, j]
                    after[i, j] = total
    return slopes
