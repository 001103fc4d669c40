"""Preparations against Qiskit's Statevector, and the controls that go with each scar."""

import numpy as np
import pytest
from qiskit.quantum_info import Statevector

import mpiscar
from mpiscar.errors import InputError
from mpiscar.hardware.circuits.preparation import preparation
from mpiscar.hardware.circuits.states import sign_controls, standing_wave
from mpiscar.hardware.scar import exact_scar


def scar_of(name, n, number):
    return exact_scar(mpiscar.model(name, n=n).build(), number)


def checked_cz_count(state):
    circuit = preparation(state)
    assert abs(np.vdot(Statevector(circuit.reverse_bits()).data, state.ravel())) ** 2 == pytest.approx(1, abs=1e-7)
    pairs = [[circuit.find_bit(qubit).index for qubit in step.qubits] for step in circuit.get_instructions("cz")]
    assert all(abs(first - second) == 1 for first, second in pairs)
    return len(pairs)


@pytest.mark.parametrize(
    ("name", "n", "number", "most_czs"),
    [("xorx", 12, 1, 17), ("xorx", 7, 1, 7), ("xorx", 10, 2, 36), ("pxp", 10, 1, 18), ("pxp", 10, 2, 18)],
)
def test_the_presets_scars_are_prepared_exactly(name, n, number, most_czs):
    scar = scar_of(name, n, number)
    assert checked_cz_count(scar.dense(scar.amplitudes)) <= most_czs


@pytest.mark.parametrize(
    ("bond", "imaginary"), [(1, 1j), (2, 0), (2, 1j), (3, 0), pytest.param(6, 0, marks=pytest.mark.slow)]
)
def test_random_matrix_product_states(bond, imaginary):
    rng = np.random.default_rng(bond)
    state = np.ones(bond)
    for _ in range(max(6, bond + 1)):
        state = np.tensordot(state, rng.normal(size=(bond, 2, bond)) + imaginary * rng.normal(size=(bond, 2, bond)), 1)
    state = state.sum(axis=-1)
    assert (checked_cz_count(state / np.linalg.norm(state)) == 0) == (bond == 1)


def test_a_thermal_state_is_refused():
    state = np.random.default_rng(0).normal(size=(2,) * 10)
    with pytest.raises(InputError, match="bond dimension above 8"):
        preparation(state / np.linalg.norm(state))


def test_the_first_scar_of_xorx_is_the_magnon_at_pi():
    scar = scar_of("xorx", 12, 1)
    expected = np.zeros(2**10)
    expected[1 << np.arange(10)] = (-1.0) ** np.arange(10) / np.sqrt(10)
    assert abs(scar.dense(scar.amplitudes).ravel() @ expected) == pytest.approx(1)
    controls = sign_controls(scar, count=3, seed=0)
    assert list(controls) == ["positive", "random-1", "random-2", "random-3"]
    assert abs(scar.with_z_gates(controls["positive"]).sum()) == pytest.approx(np.sqrt(10))
    assert standing_wave(scar) @ scar.amplitudes == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("name", "number"), [("xorx", 2), ("pxp", 1), ("pxp", 2)])
def test_no_control_is_another_scar(name, number):
    model = mpiscar.model(name, n=12).build()
    scar = exact_scar(model, number)
    all_scars = model.exact_scars(model.sector(2 if name == "xorx" else None))
    controls = sign_controls(scar, count=4, seed=1)
    assert len(set(controls.values())) == len(controls)
    for qubits in controls.values():
        assert np.abs(all_scars.T @ scar.with_z_gates(qubits)).max() ** 2 < 0.1
    assert standing_wave(scar) is None


def test_a_scar_that_the_model_lacks_is_refused():
    with pytest.raises(InputError, match="has 4 exact scars"):
        scar_of("pxp", 8, 5)
