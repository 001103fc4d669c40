import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import CZGate, Measure, SXGate
from qiskit.quantum_info import Operator, Pauli
from qiskit.transpiler import InstructionProperties, Target

from mpiscar.errors import InputError
from mpiscar.hardware.campaign import CircuitKey
from mpiscar.hardware.circuits.amplify import NativeGate, assemble, draw_paulis, fold, two_qubit_gates
from mpiscar.hardware.circuits.device import best_chain, check_chain, check_instructions, to_native
from mpiscar.hardware.circuits.preparation import preparation
from mpiscar.qcnn.shallow import shallow_network


def unitary(segments, qubits, angles=()):
    circuit = assemble(segments, chain=range(qubits), measured=[0], device_qubits=qubits)
    return Operator(circuit.remove_final_measurements(inplace=False).assign_parameters(angles))


@pytest.mark.parametrize("layers", [1, 2])
def test_the_shallow_network_takes_two_gates_a_bond_and_layer(backend, layers):
    network = shallow_network(7, layers=layers)
    network = network.with_angles(np.random.default_rng(0).normal(size=len(network.angles)))
    target = backend("fake_fez").target
    gates = to_native(network.to_qiskit(), target, best_chain(target, 7, output=3), merge=True)
    assert two_qubit_gates(gates) == {1: 12, 2: 18}[layers]


@pytest.mark.parametrize("name", ["fake_fez", "fake_manila", "fake_brisbane"])  # cz, cx, ecr
def test_folding_keeps_the_unitary(backend, name):
    target = backend(name).target
    chain, circuit = (
        best_chain(target, 3, output=1),
        preparation(np.array([0, 0.6, 0.48, 0, -0.64, 0, 0, 0]).reshape(2, 2, 2)),
    )
    gates = to_native(circuit, target, chain, merge=False)
    local = tuple(gate._replace(qubits=tuple(map(chain.index, gate.qubits))) for gate in gates)
    for repeats in range(3):
        assert unitary(fold([local], repeats), 3).equiv(Operator(circuit))


def test_folded_circuits_hold_1_plus_2r_times_the_gates(plan, backend):
    campaign = plan(10, folds=[1, 2, 5], circuit_folds=[1, 3], checkpoints=1)
    pulses = set()
    for key in campaign.circuits():
        circuit, factor = campaign.circuit(key), 1 + 2 * key.level
        check_instructions(circuit, backend("fake_fez").target)
        expected = {"fold": 17 * factor + 18, "circuit_fold": 35 * factor, "readout": 0}[key.series]
        assert circuit.count_ops().get("cz", 0) == (34 * factor if key.echo else expected)
        if key[:2] == ("fold", 0) and key.state != "wave" and not key.echo:
            pulses.add(circuit.depth(lambda step: step.name != "rz"))
    assert len(pulses) == 1  # the sign controls have the scar's depth


def test_a_slot_holds_each_pauli_at_its_rate():
    angles = draw_paulis(50, rate=0.3, realisations=400, rng=np.random.default_rng(0)).reshape(-1, 2)
    shares = {}
    for pair, count in zip(*np.unique(angles, axis=0, return_counts=True), strict=True):
        gate = unitary([(NativeGate("pauli", (0,)),)], 1, pair)
        (name,) = [name for name in "IXYZ" if gate.equiv(Operator(Pauli(name)))]
        shares[name] = count / len(angles)
    assert shares == pytest.approx({"I": 0.7, "X": 0.1, "Y": 0.1, "Z": 0.1}, abs=0.012)


def test_pauli_realisations_repeat_on_resubmission_and_differ_between_groups(plan):
    campaign = plan(4, backend="fake_manila", pauli_rates=0.2, pauli_realisations=20, checkpoints=1)
    first, second, *_ = [planned for planned in campaign.jobs if planned.realisations == 20]
    angles = [campaign.pub(planned, CircuitKey("pauli", 0.2))[1] for planned in (first, first, second)]
    assert angles[0].shape == (20, 5 * 2 * 2)
    assert np.array_equal(angles[0], angles[1]) and not np.array_equal(angles[0], angles[2])


def grid(errors):
    target = Target(num_qubits=9)
    for gate in (SXGate(), Measure()):
        target.add_instruction(gate, {(qubit,): InstructionProperties(error=1e-4) for qubit in range(9)})
    target.add_instruction(CZGate(), {pair: InstructionProperties(error=e) for pair, e in errors.items()})
    return target


@pytest.mark.parametrize("seed", range(5))
def test_the_chosen_chain_is_the_best_by_brute_force(seed):
    rng = np.random.default_rng(seed)
    bonds = [(q, q + 1) for q in range(9) if q % 3 < 2] + [(q, q + 3) for q in range(6)]
    errors = {bond: rng.choice([rng.uniform(0.001, 0.02), 1.0], p=[0.85, 0.15]) for bond in bonds}

    def cost(chain):
        return sum(errors.get(tuple(sorted(pair)), math.inf) for pair in itertools.pairwise(chain))

    best = min(map(cost, itertools.permutations(range(9), 5)))
    assert cost(best_chain(grid(errors), 5, output=2)) == pytest.approx(best)


def test_broken_and_missing_gates_are_refused():
    target = grid({(0, 1): 0.01, (1, 2): 1.0, (2, 3): 0.01})
    with pytest.raises(InputError, match="no line of 3 working qubits"):
        best_chain(target, 3, output=1)
    for chain, message in (([0, 1, 2], "between 1 and 2"), ([0, 1], "3 different"), ([99, 0, 1], "99 and 0")):
        with pytest.raises(InputError, match=message):
            check_chain(target, chain, 3)
    with pytest.raises(InputError, match="cannot transpile"):  # this device has no rz
        to_native(preparation(np.eye(2) / np.sqrt(2)), target, [0, 1], merge=False)
    for gate, qubits in (("cz", (1, 2)), ("cz", (0, 2)), ("h", (0,))):
        circuit = QuantumCircuit(9)
        getattr(circuit, gate)(*qubits)
        with pytest.raises(InputError, match=f"no working {gate}"):
            check_instructions(circuit, target)


def test_packing_keeps_every_circuit_once_and_within_the_limits(plan):
    keys = {"backend": "fake_manila", "groups": 2, "twirling": [False, True], "pauli_rates": 0.1}
    campaign = plan(4, **keys, limits={"executions_per_job": 250_000})
    assert max(len(planned.circuits) for planned in campaign.jobs) == 25
    for group, twirling in itertools.product(range(2), (False, True)):
        jobs = [p for p in campaign.jobs if (p.group, p.suppression.twirling) == (group, twirling)]
        assert [key for planned in jobs for key in planned.circuits] == list(campaign.circuits())
    assert campaign.jobs[0].seconds == pytest.approx(2 + 0.00035 * 250_000)
    with pytest.raises(InputError, match="executions_per_job"):
        plan(4, **keys, shots=20_000_000)
