import itertools
import math

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit.library import CZGate, Measure, SXGate
from qiskit.quantum_info import Operator, Pauli, Statevector
from qiskit.transpiler import InstructionProperties, Target

from mpiscar.errors import InputError
from mpiscar.hardware.amplify import Op, assemble, draw_paulis, fold, two_qubit_gates
from mpiscar.hardware.campaign import Point
from mpiscar.hardware.device import best_chain, check_chain, check_instructions, to_native
from mpiscar.hardware.states import campaign_states, preparation
from mpiscar.qcnn.shallow import shallow_network


def unitary(pieces, qubits, angles=()):
    circuit = assemble(pieces, chain=range(qubits), measured=[0], device_qubits=qubits)
    return Operator(circuit.remove_final_measurements(inplace=False).assign_parameters(angles))


@pytest.mark.parametrize("qubits", [3, 4, 7, 10])
def test_preparation_is_exact_and_between_neighbours(qubits):
    arbitrary = np.random.default_rng(qubits).normal(size=qubits) * (np.arange(qubits) != 2)
    states = campaign_states(qubits, random_controls=2, seed=1)
    for amplitudes in [*states.values(), arbitrary / np.linalg.norm(arbitrary)]:
        circuit = preparation(amplitudes)
        assert abs(Statevector(circuit).data[1 << np.arange(qubits)] @ amplitudes) == pytest.approx(1, abs=1e-12)
        pairs = [[circuit.find_bit(q).index for q in step.qubits] for step in circuit.get_instructions("cx")]
        assert [abs(a - b) for a, b in pairs] == [1] * 2 * (qubits - 1)


def test_the_scar_is_the_chains_s1_and_the_controls_are_orthogonal_to_it():
    from mpiscar.models.xorx import xorx

    scar, *controls = campaign_states(10, random_controls=3, seed=0).values()
    model = xorx(n=12)
    sector = model.sector(1)
    exact = dict(zip(sector.configurations(), model.exact_scars(sector)[:, 0], strict=True))
    assert abs(sum(exact[1 << (10 - qubit)] * scar[qubit] for qubit in range(10))) == pytest.approx(1)
    assert np.array(controls) @ scar == pytest.approx(0, abs=1e-12)
    assert np.abs(controls[:-1]) == pytest.approx(10**-0.5)


@pytest.mark.parametrize("layers", [1, 2])
def test_the_shallow_network_takes_two_gates_a_bond_and_layer(backend, layers):
    network = shallow_network(7, layers=layers)
    network = network.with_angles(np.random.default_rng(0).normal(size=len(network.angles)))
    target = backend("fake_fez").target
    piece = to_native(network.to_qiskit(), target, best_chain(target, 7, output=3), merge=True)
    assert two_qubit_gates(piece) == {1: 12, 2: 18}[layers]


@pytest.mark.parametrize("name", ["fake_fez", "fake_manila", "fake_brisbane"])  # cz, cx, ecr
def test_folding_keeps_the_unitary(backend, name):
    target = backend(name).target
    chain, circuit = best_chain(target, 3, output=1), preparation(np.array([0.6, 0.48, -0.64]))
    piece = to_native(circuit, target, chain, merge=False)
    local = tuple(op._replace(qubits=tuple(map(chain.index, op.qubits))) for op in piece)
    for repeats in range(3):
        assert unitary(fold([local], repeats), 3).equiv(Operator(circuit))


def test_folded_circuits_hold_1_plus_2r_times_the_gates(plan, backend):
    campaign = plan(10, folds=[1, 2, 5], circuit_folds=[1, 3], checkpoints=1)
    pulses = set()
    for point in campaign.points():
        circuit, factor = campaign.circuit(point), 1 + 2 * point.level
        check_instructions(circuit, backend("fake_fez").target)
        expected = {"fold": 18 * factor + 18, "circuit_fold": 36 * factor, "readout": 0}[point.sweep]
        assert circuit.count_ops().get("cz", 0) == (36 * factor if point.echo else expected)
        if point[:2] == ("fold", 0) and point.state != "wave" and not point.echo:
            pulses.add(circuit.depth(lambda step: step.name != "rz"))
    assert len(pulses) == 1  # the sign controls have the scar's depth


def test_a_slot_holds_each_pauli_at_its_rate():
    angles = draw_paulis(50, rate=0.3, realisations=400, rng=np.random.default_rng(0)).reshape(-1, 2)
    shares = {}
    for pair, count in zip(*np.unique(angles, axis=0, return_counts=True), strict=True):
        gate = unitary([(Op("pauli", (0,)),)], 1, pair)
        (name,) = [name for name in "IXYZ" if gate.equiv(Operator(Pauli(name)))]
        shares[name] = count / len(angles)
    assert shares == pytest.approx({"I": 0.7, "X": 0.1, "Y": 0.1, "Z": 0.1}, abs=0.012)


def test_pauli_realisations_repeat_on_resubmission_and_differ_between_groups(plan):
    campaign = plan(4, backend="fake_manila", pauli_rates=0.2, pauli_realisations=20, checkpoints=1)
    first, second, *_ = [parcel for parcel in campaign.parcels if parcel.realisations == 20]
    angles = [campaign.pub(parcel, Point("pauli", 0.2))[1] for parcel in (first, first, second)]
    assert angles[0].shape == (20, 6 * 2 * 2)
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
    for gate, qubits in (("cz", (1, 2)), ("cz", (0, 2)), ("h", (0,))):
        circuit = QuantumCircuit(9)
        getattr(circuit, gate)(*qubits)
        with pytest.raises(InputError, match=f"no working {gate}"):
            check_instructions(circuit, target)


def test_packing_keeps_every_circuit_once_and_within_the_limits(plan):
    keys = {"backend": "fake_manila", "groups": 2, "twirling": [False, True], "pauli_rates": 0.1}
    campaign = plan(4, **keys, limits={"executions_per_job": 250_000})
    assert max(len(parcel.points) for parcel in campaign.parcels) == 25
    for group, twirling in itertools.product(range(2), (False, True)):
        parcels = [p for p in campaign.parcels if (p.group, p.variant.twirling) == (group, twirling)]
        assert [point for parcel in parcels for point in parcel.points] == list(campaign.points())
    assert campaign.parcels[0].seconds == pytest.approx(2 + 0.00035 * 250_000)
    with pytest.raises(InputError, match="executions_per_job"):
        plan(4, **keys, shots=20_000_000)
