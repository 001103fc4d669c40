"""Noise amplification on circuits that are already transpiled, so that nothing can cancel the added gates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector

REGISTER = "bits"
NATIVE = frozenset({"rz", "sx", "x", "cz", "cx", "ecr"})  # all but the first two are their own inverses


class NativeGate(NamedTuple):
    """A gate of `NATIVE` on physical qubits, or a "pauli" slot. Only rz has an angle."""

    name: str
    qubits: tuple[int, ...]
    angle: float = 0.0


Gates = tuple[NativeGate, ...]


def two_qubit_gates(gates: Gates) -> int:
    return sum(len(gate.qubits) == 2 for gate in gates)


def inverse(gates: Gates) -> Gates:
    """The inverse in the same pulses. Devices lack sx^dag, which is rz(pi) sx rz(pi) up to a phase."""
    result: list[NativeGate] = []
    for gate in reversed(gates):
        if gate.name == "sx":
            half_turn = NativeGate("rz", gate.qubits, math.pi)
            result += [half_turn, gate, half_turn]
        elif gate.name == "rz":
            result.append(gate._replace(angle=-gate.angle))
        else:
            result.append(gate)
    return tuple(result)


def undo(segments: Sequence[Gates]) -> list[Gates]:
    return [inverse(gates) for gates in reversed(segments)]


def fold(segments: Sequence[Gates], repeats: int) -> list[Gates]:
    """U (U^dag U)^r, which has 1 + 2r times the gates of U."""
    there_and_back = [*undo(segments), *segments]
    return [*segments, *there_and_back * repeats]


def with_pauli_slots(gates: Gates) -> Gates:
    """A slot for a Pauli gate on both qubits after each two-qubit gate."""
    result: list[NativeGate] = []
    for gate in gates:
        result.append(gate)
        if len(gate.qubits) == 2:
            result += [NativeGate("pauli", (qubit,)) for qubit in gate.qubits]
    return tuple(result)


def draw_paulis(slots: int, *, rate: float, realisations: int, rng: np.random.Generator) -> np.ndarray:
    """Angles (realisation, 2 slots) that fill each slot with X, Y or Z, each with probability rate / 3.

    A slot is sx rz(a) sx rz(b): the identity at (pi, pi), X at (0, 0), Y at (0, pi) and Z at (pi, 0).
    """
    angles = np.pi * np.array([[1, 1], [0, 0], [0, 1], [1, 0]])
    drawn = rng.choice(4, size=(realisations, slots), p=[1 - rate, rate / 3, rate / 3, rate / 3])
    return angles[drawn].reshape(realisations, 2 * slots)


def assemble(
    segments: Sequence[Gates], *, chain: Sequence[int], measured: Sequence[int], device_qubits: int
) -> QuantumCircuit:
    """The segments between barriers, then the measurements.

    Pauli slots become parameters, so a thousand realisations travel as one circuit and a table of angles.
    """
    circuit = QuantumCircuit(device_qubits)
    circuit.add_register(ClassicalRegister(len(measured), REGISTER))
    slots = sum(gate.name == "pauli" for gates in segments for gate in gates)
    parameters = iter(ParameterVector("pauli", 2 * slots))
    for gates in segments:
        for gate in gates:
            if gate.name == "pauli":
                for _ in range(2):
                    circuit.sx(*gate.qubits)
                    circuit.rz(next(parameters), *gate.qubits)
            elif gate.name == "rz":
                circuit.rz(gate.angle, *gate.qubits)
            else:
                getattr(circuit, gate.name)(*gate.qubits)
        circuit.barrier(*chain)
    circuit.measure(measured, range(len(measured)))
    return circuit
