"""Random networks and states, and their q by Qiskit: the slow twin of every engine."""

import numpy as np
from qiskit.quantum_info import Statevector

from mpiscar.qcnn.network import SHAPES, Gate, Network


def with_random_angles(network, rng):
    return network.with_angles(rng.normal(0, 1, len(network.angles)))


def random_network(rng, sites, ancillas=0, gates=25, **fields):
    """Every kind of gate, on any qubits in any order, with some angles shared."""
    qubits, angles, chosen = sites + ancillas, 40, []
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


def qiskit_scores(network, n, configurations, states, ring=False):
    circuit, width = network.to_qiskit(), network.sites
    indices = [int(f"{configuration:0{n}b}"[::-1], 2) for configuration in configurations]
    starts = range(n) if ring and network.sliding else range(n - width + 1)
    scores = np.zeros((states.shape[1], len(starts)))
    for column, state in enumerate(states.T):
        vector = np.zeros(2 ** (n + network.ancillas), complex)
        vector[indices] = state
        for start in starts:
            qubits = [(start + site) % n for site in range(width)] + list(range(n, n + network.ancillas))
            output = qubits[circuit.metadata["output_qubit"]]
            scores[column, start] = Statevector(vector).evolve(circuit, qubits).probabilities([output])[1]
    return scores.mean(axis=1)
