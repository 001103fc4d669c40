"""The states that a campaign prepares: the xorX scar S_1 and its controls.

Each has one excitation on the free sites 2..n-1, so it is a real vector with an amplitude per qubit.
The frozen ends get no qubit: qubit i is site i + 2.
"""

import numpy as np
from qiskit import QuantumCircuit

SCAR = "scar"


def campaign_states(qubits: int, *, random_controls: int, seed: int) -> dict[str, np.ndarray]:
    """S_1, with amplitudes (-1)^i, and then the controls, which take the same gates to prepare.

    `positive` and `random-k` are S_1 with other signs, so no count in the Z basis tells them from it. The
    random signs agree with the scar's on half of the sites; others would be partly the scar. `wave` is the
    standing magnon nearest to the scar in momentum that is orthogonal to it.
    """
    rng, sites = np.random.default_rng(seed), np.arange(qubits)
    scar = (-1.0) ** sites
    states = {SCAR: scar, "positive": np.ones(qubits)}
    for index in range(1, random_controls + 1):
        states[f"random-{index}"] = scar * rng.permutation(scar)
    states["wave"] = scar * np.cos(np.pi * (sites + 0.5) / qubits)
    return {name: amplitudes / np.linalg.norm(amplitudes) for name, amplitudes in states.items()}


def one_excitation_configurations(qubits: int) -> np.ndarray:
    """The bit string of each amplitude, with qubit 0 as the top bit."""
    return 1 << np.arange(qubits - 1, -1, -1, dtype=np.int64)


def preparation(amplitudes: np.ndarray) -> QuantumCircuit:
    """The exact circuit for sum_i a_i |1 on qubit i>, in 2 (qubits - 1) CNOTs between neighbours.

    The excitation starts in the middle and spreads both ways at once, which halves the depth and with it the
    dephasing. A step keeps the amplitude k on its qubit and passes p to the next, by Ry(t) CNOT Ry(-t) and a
    CNOT back, with t = pi/2 + arctan(p / k). That alternates the signs; a last layer of Z gates, which a
    device applies for free, sets them.
    """
    qubits, middle = len(amplitudes), (len(amplitudes) - 1) // 2
    steps = [(middle, middle + 1, amplitudes[: middle + 1], amplitudes[middle + 1 :])]
    steps += [(i, i + 1, amplitudes[i], amplitudes[i + 1 :]) for i in range(middle + 1, qubits - 1)]
    steps += [(i, i - 1, amplitudes[i], amplitudes[:i]) for i in range(middle, 0, -1)]
    circuit = QuantumCircuit(qubits)
    circuit.x(middle)
    for source, sink, kept, passed in steps:
        angle = np.pi / 2 + np.arctan2(np.linalg.norm(passed), np.linalg.norm(kept))
        circuit.ry(angle, sink)
        circuit.cx(source, sink)
        circuit.ry(-angle, sink)
        circuit.cx(sink, source)
    for qubit, amplitude in enumerate(amplitudes):
        if amplitude * (-1) ** qubit < 0:
            circuit.z(qubit)
    return circuit
