"""A circuit between neighbours on a line that prepares any state of small bond dimension exactly.

A matrix product state can be made site by site (Schön et al., Phys. Rev. Lett. 95, 110503). We find that circuit
backwards. If the first k qubits have Schmidt rank at most 2^(k-1) with the rest, a unitary on those k can leave the
first in |0>, and what remains is a matrix product state of one site less. Only the Schmidt vectors constrain that
unitary, so it is fitted with as few CZ gates as will do. Taking the two ends in turn halves the depth.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from scipy.optimize import least_squares

from mpiscar.errors import InputError

MAX_BOND_DIMENSION = 8  # a site then takes some 30 CZs, which is all that today's devices can bear

_NEGLIGIBLE_SCHMIDT_VALUE = 1e-4  # each that is ignored costs 1e-8 of fidelity
_LOST_WEIGHT = 1e-11  # what a fit may leave in |1>
_ATTEMPTS = 8  # for each number of CZs
_MOST_EVALUATIONS = 60
_MOST_CZS = 100
_ALTERNATING_ATTEMPTS = 4


class _Gate(NamedTuple):
    """ry or rz on a qubit, or cz on it and the next. Qubits are counted from the end that is being emptied."""

    name: str
    qubit: int


def preparation(state: np.ndarray) -> QuantumCircuit:
    """The circuit that takes |0...0> to `state`, up to a phase.

    Args:
        state: A unit vector with an axis of length 2 for each qubit.

    Returns:
        A circuit of ry, rz and cz, the last only between neighbours.

    >>> bell = np.eye(2) / np.sqrt(2)
    >>> preparation(bell).count_ops()["cz"]
    1
    """
    refuse_a_large_bond(state)
    rng = np.random.default_rng(0)
    emptying = QuantumCircuit(state.ndim)
    qubits = list(range(state.ndim))
    while qubits:
        vectors = _schmidt_vectors(state)
        gates, angles = _fit(vectors, rng)
        _append(emptying, gates, angles, qubits)
        emptied = _apply(gates, angles[None], np.eye(len(vectors)))[0, : len(vectors) // 2]
        rest = (emptied @ state.reshape(len(vectors), -1)).reshape(state.shape[1:])
        state = rest.transpose()  # which turns to the other end
        qubits = qubits[:0:-1]
    return emptying.inverse()


def refuse_a_large_bond(state: np.ndarray) -> None:
    for width in range(1, state.ndim):
        values = np.linalg.svd(state.reshape(2**width, -1), compute_uv=False)
        if np.count_nonzero(values > _NEGLIGIBLE_SCHMIDT_VALUE) > MAX_BOND_DIMENSION:
            raise InputError(
                f"This state has a bond dimension above {MAX_BOND_DIMENSION}, so its circuit would be far too deep for "
                "a device. Choose a scar of lower entanglement."
            )


def _schmidt_vectors(state: np.ndarray) -> np.ndarray:
    """Those of the fewest first qubits that have room to free one of them, as columns scaled by their values."""
    for width in range(1, state.ndim + 1):
        matrix = state.reshape(2**width, -1)
        weights, vectors = np.linalg.eigh(matrix @ matrix.conj().T)
        kept = weights > _NEGLIGIBLE_SCHMIDT_VALUE**2
        if kept.sum() <= 2 ** (width - 1):
            break
    return vectors[:, kept] * np.sqrt(weights[kept])


def _fit(vectors: np.ndarray, rng: np.random.Generator) -> tuple[list[_Gate], np.ndarray]:
    """The first circuit found, by rising number of CZs, that leaves the first qubit of each column in |0>."""
    width = len(vectors).bit_length() - 1
    rotations = ("rz", "ry") if np.iscomplexobj(vectors) else ("ry",)
    for bonds in _layouts(width, rng):
        gates = [_Gate(name, qubit) for qubit in range(width) for name in rotations]
        for bond in bonds:
            gates.append(_Gate("cz", bond))
            gates += [_Gate(name, qubit) for qubit in (bond, bond + 1) for name in rotations]
        angles = _solve(gates, vectors, rng)
        if angles is not None:
            return gates, angles
    raise InputError("No short circuit was found for this state. Choose a scar of lower entanglement.")


def _layouts(width: int, rng: np.random.Generator) -> Iterator[list[int]]:
    """The bonds of successive CZs: sweeps towards the first qubit, or at random. The last must reach that qubit."""
    yield from ([] for _ in range(_ATTEMPTS))
    if width == 1:
        return
    for count in range(1, _MOST_CZS):
        for attempt in range(_ATTEMPTS):
            if attempt < _ALTERNATING_ATTEMPTS:
                yield [place % (width - 1) for place in reversed(range(count))]
            else:
                yield [*map(int, rng.integers(width - 1, size=count - 1)), 0]


def _solve(gates: list[_Gate], vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Least squares from a random start. Adding pi to an angle gives twice the derivative by it."""
    count = sum(gate.name != "cz" for gate in gates)

    def left_in_one(angles: np.ndarray) -> np.ndarray:
        amplitudes = _apply(gates, angles, vectors)[:, len(vectors) // 2 :].reshape(len(angles), -1)
        return np.hstack([amplitudes.real, amplitudes.imag]) if np.iscomplexobj(amplitudes) else amplitudes

    fit = least_squares(
        lambda angles: left_in_one(angles[None])[0],
        rng.uniform(-np.pi, np.pi, count),
        lambda angles: left_in_one(angles + np.pi * np.eye(count)).T / 2,
        ftol=1e-3,  # gives up on a local minimum early
        gtol=1e-14,
        max_nfev=_MOST_EVALUATIONS,
    )
    return fit.x if 2 * fit.cost < _LOST_WEIGHT else None


def _apply(gates: list[_Gate], angles: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The gates on the columns of `vectors`, for each row of `angles`. Qubit 0 is the top bit."""
    rows = len(angles)
    result = np.repeat(vectors[None], rows, axis=0)
    halves = iter(angles.T[:, :, None, None] / 2)
    for name, qubit in gates:
        if name == "cz":
            result.reshape(rows, 2**qubit, 4, -1)[:, :, 3] *= -1
            continue
        half = next(halves)
        parts = result.reshape(rows, 2**qubit, 2, -1)
        zero = parts[:, :, 0]
        one = parts[:, :, 1]
        if name == "ry":
            turned = (np.cos(half) * zero - np.sin(half) * one, np.sin(half) * zero + np.cos(half) * one)
        else:
            turned = (np.exp(-1j * half) * zero, np.exp(1j * half) * one)
        result = np.stack(turned, axis=2).reshape(result.shape)
    return result


def _append(circuit: QuantumCircuit, gates: list[_Gate], angles: np.ndarray, qubits: list[int]) -> None:
    remaining = iter(angles)
    for name, qubit in gates:
        if name == "cz":
            circuit.cz(qubits[qubit], qubits[qubit + 1])
        else:
            getattr(circuit, name)(next(remaining), qubits[qubit])
