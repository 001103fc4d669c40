"""The native engine against Aer and qsim, and its gradient against PennyLane-Lightning's adjoint.

One thread and single precision for all. The simulators get the same fused 4 x 4 gates, may fuse them further,
and keep their best setting. Both sides score the same states, which are random, over the largest xorX sector or over
all 2^n strings (the native engine's worst case). Every result is checked against ours.

Set-up is all that a side can do before it simulates: fusing gates and planning, or building circuits and statevectors.
Each comparison is given with it and without it. With the argument 28, it compares one PXP state of 28 sites with qsim
instead, for which qsim holds several statevectors of 4 GB. Needs the peers of requirements.txt.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
from functools import partial

import cirq
import numpy as np
import pennylane as qml
import qsimcirq
from harness import beside, print_header, print_row, time_with_setup
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from mpiscar.models.pxp import pxp
from mpiscar.models.xorx import xorx
from mpiscar.qcnn.engines import native
from mpiscar.qcnn.engines.fusion import fuse, fused_circuit
from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.placement import reversed_bits

SMALLEST_BATCH = 16  # of a store
TOLERANCES = {"qsim": 1e-5, "Lightning": 1e-4, "Aer": 1e-3}  # Aer adds up its probabilities in single precision


def statevectors(network, basis, states):
    vectors = np.zeros((len(states), 1 << network.qubits), np.complex64)
    vectors[:, reversed_bits(basis, network.sites)] = states
    return vectors


def native_scores(network, basis, states):
    return partial(native.plan(network, basis, len(states)).scores, states.T)


def aer(fusion, network, basis, states):
    simulator = AerSimulator(method="statevector", precision="single", max_parallel_threads=1, **fusion)
    gates = fused_circuit(network)
    circuits = [QuantumCircuit(network.qubits) for _ in states]
    for circuit, vector in zip(circuits, statevectors(network, basis, states), strict=True):
        circuit.set_statevector(vector)
        circuit.compose(gates, inplace=True)
        circuit.save_probabilities([network.output])

    def run():
        result = simulator.run(circuits, shots=1).result()
        return [result.data(index)["probabilities"][1] for index in range(len(circuits))]

    return run


def qsim(fused_size, network, basis, states):
    vectors = statevectors(network, basis, states)
    blocks, line = fuse(network), cirq.LineQubit.range(network.qubits)
    matrices = blocks.matrices(blocks.factors(network.angles))
    gates = [cirq.MatrixGate(m).on(line[b], line[a]) for (a, b), m in zip(blocks.pairs, matrices, strict=True)]
    circuit, z = qsimcirq.QSimCircuit(cirq.Circuit(gates)), [cirq.Z(line[network.output])]
    options = qsimcirq.QSimOptions(max_fused_gate_size=fused_size, cpu_threads=1)
    simulator = qsimcirq.QSimSimulator(options, circuit_memoization_size=1)

    def q(vector):
        mean = simulator.simulate_expectation_values(circuit, z, qubit_order=line[::-1], initial_state=vector)
        return (1 - mean[0].real) / 2

    return lambda: [q(vector) for vector in vectors]


def lightning_gradient(network, basis, states):
    """Lightning differentiates only gates with one angle, so it gets the elementary gates."""
    kinds = {"ry": qml.RY, "rz": qml.RZ, "cry": qml.CRY, "crz": qml.CRZ}
    kinds |= {"rxx": qml.IsingXX, "ryy": qml.IsingYY, "rzz": qml.IsingZZ}
    parts = [part for gate in network.gates for part in gate.elementary()]
    indices, top = [part.parameters[0] for part in parts], network.qubits - 1
    gates = [kinds[p.kind](network.angles[p.parameters[0]], [top - q for q in p.qubits]) for p in parts]
    device = qml.device("lightning.qubit", wires=network.qubits, c_dtype=np.complex64)

    def tape(vector):
        start, z = qml.StatePrep(vector, range(network.qubits)), qml.expval(qml.Z(top - network.output))
        return qml.tape.QuantumScript([start, *gates], [z], trainable_params=list(range(1, len(gates) + 1)))

    tapes = [tape(vector) for vector in statevectors(network, basis, states)]
    return lambda: np.bincount(indices, -np.sum([device.compute_derivatives(each) for each in tapes], axis=0) / 2)


def native_gradient(network, basis, states):
    differentiator = Differentiator(network, basis, len(states))

    def run():
        differentiator.forward(np.array(network.angles), states.T)
        return differentiator.backward(np.eye(len(states)))

    return run


AER = [partial(aer, {"fusion_enable": False}), partial(aer, {"fusion_threshold": 1, "fusion_max_qubit": 3})]
QSIM = [partial(qsim, fused_size) for fused_size in (2, 3, 4)]


def compare(task, ours, peers, sites, basis, count, repeats):
    """The default network with random angles, on `count` real states."""
    rng = np.random.default_rng(0)
    network = enhanced_qcnn(sites, preprocessing=2)
    network = network.with_angles(rng.normal(0, 0.2, len(network.angles)))
    states = rng.normal(size=(len(basis), count))
    states = (states / np.linalg.norm(states, axis=0)).T
    own = time_with_setup(partial(ours, network, basis, states), repeats)
    for name, settings in peers.items():
        timings = [time_with_setup(partial(setting, network, basis, states), repeats) for setting in settings]
        error = max(np.abs(np.array(timing.result) - own.result).max() for timing in timings)
        assert error < TOLERANCES[name], (name, error)
        yield f"{task}, {network.qubits} qubits", count, name, *beside(own, timings, count), f"{error:.0e}"


def comparisons():
    both = {"Aer": AER, "qsim": QSIM}
    lightning = {"Lightning": [lightning_gradient]}
    small = np.arange(1 << 12)
    for ours, peers in ((native_scores, both), (native_gradient, lightning)):  # every side loads its code
        list(compare("", ours, peers, 12, small, 8, repeats=1))
    if sys.argv[1:] == ["28"]:
        yield from compare("q, PXP", native_scores, {"qsim": QSIM[1:2]}, 28, pxp(28).sector().configurations(), 1, 1)
        return
    yield from compare("q, xorX sector", native_scores, both, 12, xorx(12, n_dw=[3]).sector().configurations(), 64, 2)
    yield from compare("q, all strings", native_scores, both, 12, small, 64, 2)
    sector = xorx(20, n_dw=[5]).sector().configurations()
    yield from compare("q, xorX sector", native_scores, {"Aer": AER}, 20, sector, 8, 1)  # it takes seconds for each
    yield from compare("q, xorX sector", native_scores, {"qsim": QSIM}, 20, sector, SMALLEST_BATCH, 1)
    yield from compare("q, all strings", native_scores, {"qsim": QSIM}, 20, np.arange(1 << 20), SMALLEST_BATCH, 1)
    yield from compare("gradient, all strings", native_gradient, lightning, 12, small, 8, 2)


def main():
    times = ("peer, ms a state", "native, ms a state", "ratio")
    print_header("task", "states", "peer", *(f"{each}, with set-up" for each in times), *times, "difference")
    for row in comparisons():
        print_row(*row)


if __name__ == "__main__":
    main()
