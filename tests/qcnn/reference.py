"""Random networks and states, and their q by Qiskit: the slow twin of every engine."""

import numpy as np
from qiskit.quantum_info import Statevector

from mpiscar.qcnn.network import SHAPES, Gate, Network


def with_random_angles(network, rng):
    return network.with_angles(rng.normal(0, 1, len(network.angles)))


def random_network(rng, sites, ancillas=0, gates=25, **fields):
    """Every kind of gate, on any qubits in any order, with some angles shared."""
    qubits, angles, chosen = sites * fields.get("site_qubits", 1) + ancillas, 40, []
    for kind in rng.choice(list(SHAPES), gates).tolist():
        width, count = SHAPES[kind]
        places = rng.choice(qubits, width, replace=False).tolist()
        chosen.append(Gate(kind, tuple(places), tuple(rng.integers(angles, size=count).tolist())))
    output, zeros = int(rng.integers(qubits)), (0.0,) * angles
    blank = Network(sites=sites, ancillas=ancillas, output=output, gates=tuple(chosen), angles=zeros, **fields)
    return with_random_angles(blank, rng)


def random_states(rng, dimension, count, complex_=False):
    states = rng.normal(size=(dimension, count))
    if complex_:
        states = states + 1j * rng.normal(size=states.shape)
    return states / np.linalg.norm(states, axis=0)


def qiskit_scores(network, n, configurations, states, ring=False, levels=2, windows=None):
    """`windows` are lists of sites from 1. By default they are those of a chain."""
    circuit, bits = network.to_qiskit(), network.site_qubits
    digits = [np.base_repr(configuration, levels).zfill(n) for configuration in configurations]
    indices = [int("".join(f"{int(digit):0{bits}b}" for digit in text)[::-1], 2) for text in digits]
    if windows is None:
        starts = range(n) if ring and network.sliding else range(n - network.sites + 1)
        windows = [[(start + site) % n + 1 for site in range(network.sites)] for start in starts]
    ancillas = list(range(n * bits, n * bits + network.ancillas))
    scores = np.zeros((states.shape[1], len(windows)))
    for column, state in enumerate(states.T):
        vector = np.zeros(2 ** (n * bits + network.ancillas), complex)
        vector[indices] = state
        for number, window in enumerate(windows):
            qubits = [(site - 1) * bits + bit for site in window for bit in range(bits)] + ancillas
            output = qubits[circuit.metadata["output_qubit"]]
            scores[column, number] = Statevector(vector).evolve(circuit, qubits).probabilities([output])[1]
    return scores.mean(axis=1)
