"""The native engine against Aer and qsim, and its gradient against PennyLane-Lightning's adjoint.

One thread and single precision for all. The simulators get the same fused 4 x 4 gates, may fuse them further,
and keep their best setting. States are random over all 2^n strings, which is the native engine's worst case.
Every result is checked against ours. Needs the peers of requirements.txt.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import time

import cirq
import numpy as np
import pennylane as qml
import qsimcirq
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from mpiscar.qcnn import native
from mpiscar.qcnn.fusion import fuse, fused_circuit
from mpiscar.qcnn.gradient import Differentiator
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.placement import qiskit_indices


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
        for _, result in runs:
            np.testing.assert_allclose(result, expected[: len(result)], atol=1e-4)  # the peers sum in float32
        best = min(milliseconds for milliseconds, _ in runs)
        print(f"| {task} | {name} | {best:.3g} | {our_time:.3g} | {best / our_time:.1f}x |", flush=True)


def problem(sites, count):
    """The default network with random angles, real states for us, and the same as statevectors for the peers."""
    rng, network = np.random.default_rng(0), enhanced_qcnn(sites, preprocessing=2)
    states = rng.normal(size=(count, 1 << sites))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    vectors = np.zeros((count, 1 << network.qubits), np.complex64)
    vectors[:, qiskit_indices(np.arange(1 << sites), sites)] = states
    return network.with_angles(rng.normal(size=len(network.angles))), states, vectors


def compare_scores(sites, count, peer_count, repeats):
    network, states, vectors = problem(sites, count)
    fusions = [{"fusion_enable": False}, {"fusion_threshold": 1, "fusion_max_qubit": 3}]
    peers = {"Aer": [aer(network, f) for f in fusions], "qsim": [qsim(network, size) for size in (2, 3, 4)]}

    def ours(batch):  # planning included
        return native.scores(network, np.arange(1 << sites), batch.T)

    compare(f"q, {network.qubits} qubits", ours, states, peers, vectors[:peer_count], repeats)


if __name__ == "__main__":
    print("| task | peer | peer, ms a state | native, ms a state | ratio |\n|---|---|---|---|---|")
    compare_scores(12, 512, 64, repeats=3)
    compare_scores(20, 16, 1, repeats=2)
    network, states, vectors = problem(12, 8)
    peers = {"Lightning": [lightning_gradient(network)]}
    compare("gradient, 13 qubits", native_gradient(network), states, peers, vectors, 3)
