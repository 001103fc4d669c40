"""Noise amplification on circuits that are already transpiled, so that nothing can cancel the added gates."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector

REGISTER = "bits"
SELF_INVERSE = frozenset({"x", "cz", "cx", "ecr"})
NATIVE = SELF_INVERSE | {"rz", "sx"}


class Op(NamedTuple):
    """A gate of `NATIVE` on physical qubits, or a "pauli" slot. Only rz has an angle."""

    name: str
    qubits: tuple[int, ...]
    angle: float = 0.0


Piece = tuple[Op, ...]


def two_qubit_gates(piece: Piece) -> int:
    return sum(len(op.qubits) == 2 for op in piece)


def inverse(piece: Piece) -> Piece:
    """The inverse in the same pulses. Devices lack sx^dag, which is rz(pi) sx rz(pi) up to a phase."""
    ops: list[Op] = []
    for op in reversed(piece):
        if op.name == "sx":
            half_turn = Op("rz", op.qubits, math.pi)
            ops += [half_turn, op, half_turn]
        else:
            ops.append(op if op.name in SELF_INVERSE or op.name == "pauli" else op._replace(angle=-op.angle))
    return tuple(ops)


def undo(pieces: Sequence[Piece]) -> list[Piece]:
    return [inverse(piece) for piece in reversed(pieces)]


def fold(pieces: Sequence[Piece], repeats: int) -> list[Piece]:
    """U (U^dag U)^r, which has 1 + 2r times the gates of U."""
    return [*pieces, *[*undo(pieces), *pieces] * repeats]


def with_pauli_slots(piece: Piece) -> Piece:
    """A slot for a Pauli gate on both qubits after each two-qubit gate."""
    ops: list[Op] = []
    for op in piece:
        ops.append(op)
        if len(op.qubits) == 2:
            ops += [Op("pauli", (qubit,)) for qubit in op.qubits]
    return tuple(ops)


def draw_paulis(slots: int, *, rate: float, realisations: int, rng: np.random.Generator) -> np.ndarray:
    """Angles (realisation, 2 slots) that fill each slot with X, Y or Z, each with probability rate / 3.

    A slot is sx rz(a) sx rz(b): the identity at (pi, pi), X at (0, 0), Y at (0, pi) and Z at (pi, 0).
    """
    angles = np.pi * np.array([[1, 1], [0, 0], [0, 1], [1, 0]])
    drawn = rng.choice(4, size=(realisations, slots), p=[1 - rate, rate / 3, rate / 3, rate / 3])
    return angles[drawn].reshape(realisations, 2 * slots)


def assemble(
    pieces: Sequence[Piece], *, chain: Sequence[int], measured: Sequence[int], device_qubits: int
) -> QuantumCircuit:
    """The pieces between barriers, then the measurements.

    Pauli slots become parameters, so a thousand realisations travel as one circuit and a table of angles.
    """
    circuit = QuantumCircuit(device_qubits)
    circuit.add_register(ClassicalRegister(len(measured), REGISTER))
    slots = sum(op.name == "pauli" for piece in pieces for op in piece)
    parameters = iter(ParameterVector("pauli", 2 * slots))
    for piece in pieces:
        for op in piece:
            if op.name == "pauli":
                for _ in range(2):
                    circuit.sx(*op.qubits)
                    circuit.rz(next(parameters), *op.qubits)
            elif op.name == "rz":
                circuit.rz(op.angle, *op.qubits)
            else:
                getattr(circuit, op.name)(*op.qubits)
        circuit.barrier(*chain)
    circuit.measure(measured, range(len(measured)))
    return circuit
