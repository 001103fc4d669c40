"""The native engine against Aer and qsim, and its gradient against PennyLane-Lightning's adjoint.

One thread and single precision for all. The simulators get the same fused 4 x 4 gates, may fuse them further,
and keep their best setting. States are random, over the largest xorX sector or over all 2^n strings (the native
engine's worst case). Every result is checked against ours. With the argument 28, it compares one PXP state of
28 sites with qsim instead, for which qsim holds several statevectors of 4 GB. Needs the peers of requirements.txt.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
import time

import cirq
import numpy as np
import pennylane as qml
import qsimcirq
from harness import print_header, print_row
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from mpiscar.models.pxp import pxp
from mpiscar.models.xorx import xorx
from mpiscar.qcnn.engines import native
from mpiscar.qcnn.engines.fusion import fuse, fused_circuit
from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.placement import reversed_bits

TOLERANCES = {"qsim": 1e-5, "Lightning": 1e-4, "Aer": 1e-3}  # Aer adds up its probabilities in single precision


def per_state(run, states, repeats):
    """The best time per state in ms, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run(states)
        times.append(time.perf_counter() - start)
    return 1e3 * min(times) / len(states), np.array(result)


def aer(network, fusion):
    simulator = AerSimulator(method="statevector", precision="single", max_parallel_threads=1, **fusion)
    gates = fused_circuit(network)

    def run(vectors):
        circuits = [QuantumCircuit(network.qubits) for _ in vectors]
        for circuit, vector in zip(circuits, vectors, strict=True):
            circuit.set_statevector(vector)
            circuit.compose(gates, inplace=True)
            circuit.save_probabilities([network.output])
        result = simulator.run(circuits, shots=1).result()
        return [result.data(index)["probabilities"][1] for index in range(len(vectors))]

    return run


def qsim(network, fused_size):
    blocks, line = fuse(network), cirq.LineQubit.range(network.qubits)
    matrices = blocks.matrices(blocks.factors(network.angles))
    gates = [cirq.MatrixGate(m).on(line[b], line[a]) for (a, b), m in zip(blocks.pairs, matrices, strict=True)]
    circuit, z = qsimcirq.QSimCircuit(cirq.Circuit(gates)), [cirq.Z(line[network.output])]
    options = qsimcirq.QSimOptions(max_fused_gate_size=fused_size, cpu_threads=1)
    simulator = qsimcirq.QSimSimulator(options, circuit_memoization_size=1)

    def q(vector):
        mean = simulator.simulate_expectation_values(circuit, z, qubit_order=line[::-1], initial_state=vector)
        return (1 - mean[0].real) / 2

    return lambda vectors: [q(vector) for vector in vectors]


def lightning_gradient(network):
    """Lightning differentiates only gates with one angle, so it gets the elementary gates."""
    kinds = {"ry": qml.RY, "rz": qml.RZ, "cry": qml.CRY, "crz": qml.CRZ}
    kinds |= {"rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ}
    parts = [part for gate in network.gates for part in gate.elementary()]
    indices, top = [part.parameters[0] for part in parts], network.qubits - 1
    gates = [kinds[p.kind](network.angles[p.parameters[0]], [top - q for q in p.qubits]) for p in parts]
    device = qml.device("lightning.qubit", wires=network.qubits, c_dtype=np.complex64)

    def slopes(vector):
        start, z = qml.StatePrep(vector, range(network.qubits)), qml.expval(qml.Z(top - network.output))
        tape = qml.tape.QuantumScript([start, *gates], [z], trainable_params=list(range(1, len(gates) + 1)))
        return -np.array(device.compute_derivatives(tape)) / 2

    return lambda vectors: np.bincount(indices, sum(map(slopes, vectors)))


def native_gradient(network):
    differentiator = Differentiator(network, np.arange(1 << network.sites), 8)

    def run(states):
        differentiator.forward(np.array(network.angles), states.T)
        return differentiator.backward(np.eye(8))

    return run


def compare(task, ours, states, peers, vectors, repeats):
    our_time, expected = per_state(ours, states, repeats + 1)
    for name, settings in peers.items():
        runs = [per_state(run, vectors, repeats) for run in settings]
        error = max(np.abs(result - expected[: len(result)]).max() for _, result in runs)
        assert error < TOLERANCES[name], (name, error)
        best = min(milliseconds for milliseconds, _ in runs)
        print_row(task, name, best, our_time, f"{best / our_time:.1f}x", f"{error:.0e}")


def problem(sites, basis, count, peer_count):
    """The default network with random angles, real states for us, and the first few as statevectors."""
    rng, network = np.random.default_rng(0), enhanced_qcnn(sites, preprocessing=2)
    states = rng.normal(size=(len(basis), count))
    states = (states / np.linalg.norm(states, axis=0)).T
    vectors = np.zeros((peer_count, 1 << network.qubits), np.complex64)
    vectors[:, reversed_bits(basis, sites)] = states[:peer_count]
    return network.with_angles(rng.normal(0, 0.2, len(network.angles))), states, vectors


def compare_scores(label, sites, basis, count, peer_count, repeats, with_aer=True):
    """`count` is what a stored batch holds. Our time includes planning."""
    network, states, vectors = problem(sites, basis, count, peer_count)
    fusions = [{"fusion_enable": False}, {"fusion_threshold": 1, "fusion_max_qubit": 3}]
    peers = {"Aer": [aer(network, fusion) for fusion in fusions]} if with_aer else {}
    peers["qsim"] = [qsim(network, size) for size in ((2, 3, 4) if sites < 28 else (3,))]
    task = f"q, {network.qubits} qubits, {label}"
    compare(task, lambda batch: native.scores(network, basis, batch.T), states, peers, vectors, repeats)


def main():
    print_header("task", "peer", "peer, ms a state", "native, ms a state", "ratio", "difference")
    if sys.argv[1:] == ["28"]:
        compare_scores("PXP", 28, pxp(28).sector().configurations(), 1, 1, repeats=1, with_aer=False)
        return
    compare_scores("xorX sector", 12, xorx(12, n_dw=[3]).sector().configurations(), 256, 64, repeats=3)
    compare_scores("all strings", 12, np.arange(1 << 12), 256, 64, repeats=3)
    compare_scores("xorX sector", 20, xorx(20, n_dw=[5]).sector().configurations(), 48, 1, repeats=2)
    compare_scores("all strings", 20, np.arange(1 << 20), 16, 2, repeats=2, with_aer=False)
    network, states, vectors = problem(12, np.arange(1 << 12), 8, 8)
    peers = {"Lightning": [lightning_gradient(network)]}
    compare("gradient, 13 qubits, all strings", native_gradient(network), states, peers, vectors, 3)


if __name__ == "__main__":
    main()
