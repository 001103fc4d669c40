"""The contraction against Aer's density matrix, with Qiskit's own scheduling."""

import numpy as np
import pytest
from qiskit import transpile
from qiskit.quantum_info import Statevector
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from mpiscar.hardware.campaign import CircuitKey
from mpiscar.hardware.circuits.amplify import assemble
from mpiscar.hardware.fakes.density import outcome_probabilities
from mpiscar.hardware.fakes.noise import ChainNoise


@pytest.fixture(scope="module")
def manila(backend, plan):
    device = backend("fake_manila")
    campaign = plan(4, backend="fake_manila", qubits=[4, 3, 2, 1], pauli_rates=0.3, pauli_realisations=2)
    return campaign, ChainNoise(device, campaign.chain), device, NoiseModel.from_backend(device)


def aer_probabilities(circuit, device, model, *, start=None):
    measured = [circuit.find_bit(step.qubits[0]).index for step in circuit.get_instructions("measure")]
    bare = circuit.copy_empty_like()
    if start is not None:
        bare.set_density_matrix(start)
    scheduled = transpile(circuit, device, optimization_level=0, scheduling_method="alap", layout_method="trivial")
    steps = list(scheduled.data)
    for step in steps[: max(i for i, step in enumerate(steps) if step.name == "barrier")]:
        bare.append(step)
    bare.save_probabilities(measured)
    simulator = AerSimulator(method="density_matrix", noise_model=model, max_parallel_threads=1)
    readout = np.eye(1)
    for qubit in measured:
        up, down = (device.properties().qubit_property(qubit, f"prob_meas{1 - b}_prep{b}")[0] for b in (0, 1))
        readout = np.kron([[1 - up, down], [up, 1 - down]], readout)
    return readout @ simulator.run(bare, shots=1).result().data()["probabilities"]


@pytest.mark.parametrize(
    "key",
    [
        CircuitKey("fold", 0),
        CircuitKey("fold", 2, "positive"),
        CircuitKey("fold", 1, echo=True),
        CircuitKey("circuit_fold", 1, "wave"),
        CircuitKey("pauli", 0.3),
        CircuitKey("pauli", 0.3, echo=True),
        CircuitKey("readout", 1),
    ],
    ids=lambda key: key.label,
)
def test_probabilities_equal_aers(manila, key):
    campaign, noise, device, model = manila
    circuit, angles = campaign.pub(campaign.jobs[1], key)
    bound = [circuit] if angles is None else [circuit.assign_parameters(row) for row in angles]
    expected = np.array([aer_probabilities(each, device, model) for each in bound])
    assert outcome_probabilities(circuit, noise, angles) == pytest.approx(expected, abs=1e-8)


def test_the_perfect_input_equals_aers_from_the_exact_state(manila):
    campaign, noise, device, model = manila
    state = np.zeros(32)
    state[1 << np.array(campaign.chain)] = [0.5, -0.5, 0.5, -0.5]
    segments = [campaign.networks[campaign.final_step]]
    network = assemble(segments, chain=campaign.chain, measured=[campaign.output], device_qubits=5)
    expected = aer_probabilities(network, device, model, start=Statevector(state).to_operator().data)
    ours = outcome_probabilities(campaign.circuit(CircuitKey("fold", 0)), noise, perfect_input=True)
    assert ours[0] == pytest.approx(expected, abs=1e-5)  # the fitted angles leave amplitudes of 1e-6
