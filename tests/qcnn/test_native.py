import numpy as np
import pytest

from mpiscar.models.pxp import pxp
from mpiscar.qcnn.engines import native
from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.layout import enhanced_qcnn
from tests.qcnn.reference import qiskit_scores, random_network, random_states, with_random_angles


def random_basis(rng, sites):
    return rng.choice(2**sites, rng.integers(1, 2**sites + 1), replace=False)


@pytest.mark.parametrize("cached_floats", [0, 1 << 17], ids=["branching", "in place"])
@pytest.mark.parametrize("seed", range(30))
def test_any_network_on_any_basis_agrees_with_qiskit(seed, cached_floats, monkeypatch):
    monkeypatch.setattr(native, "_CACHED_FLOATS", cached_floats)
    rng = np.random.default_rng(seed)
    sites = int(rng.integers(2, 8))
    network = random_network(rng, sites, int(rng.integers(3)), gates=seed)
    configurations = random_basis(rng, sites)
    states = random_states(rng, len(configurations), rng.integers(1, 11), complex_=seed % 2)
    expected = qiskit_scores(network, sites, configurations, states)
    assert native.scores(network, configurations, states) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("columns", [1, 2, 8])
def test_the_parts_of_a_state_add_up(columns, monkeypatch):
    monkeypatch.setattr(native, "_CACHED_FLOATS", 0)
    rng, configurations = np.random.default_rng(0), pxp(14).sector().configurations()
    network = with_random_angles(enhanced_qcnn(14, convolutions=1), rng)
    state = random_states(rng, len(configurations), 1)
    simulation = native.Simulation(network, configurations, columns)
    expected = qiskit_scores(network, 14, configurations, state)
    for parts in (1, 2, 2 << simulation.branchings):
        shares = [simulation.scores(state, part=part, parts=parts) for part in range(parts)]
        assert sum(shares) == pytest.approx(expected, abs=2e-6)
        assert np.count_nonzero(shares) == min(parts, 1 << simulation.branchings) >= min(parts, 2)


def test_a_28_site_pxp_state_is_planned_in_a_fraction_of_its_statevector():
    simulation = native.plan(enhanced_qcnn(28, preprocessing=2), pxp(28).sector().configurations(), 200)
    assert simulation.bytes < 8 * 2**29 / 6


@pytest.mark.parametrize("seed", range(10))
def test_gradients_agree_with_finite_differences_of_qiskit(seed):
    rng = np.random.default_rng(seed)
    network = random_network(rng, 4, seed % 2) if seed else with_random_angles(enhanced_qcnn(4), rng)
    configurations = random_basis(rng, 4)
    states = random_states(rng, len(configurations), 3 + seed, complex_=True)
    differentiator, angles = Differentiator(network, configurations, states.shape[1]), np.array(network.angles)
    # Tr(c c^+ V^+ V) is |states c|^2 times the q of that superposition, so the weights are not diagonal.
    mixing = np.zeros((differentiator.columns, 1), complex)
    mixing[: states.shape[1]] = random_states(rng, states.shape[1], 1, complex_=True)
    superposition = states @ mixing[: states.shape[1]]
    differentiator.forward(angles, states)
    gradient = differentiator.backward(mixing @ mixing.conj().T)
    for direction in rng.normal(size=(3, len(angles))):
        ahead, behind = (
            qiskit_scores(network.with_angles(angles + step * direction), 4, configurations, superposition)[0]
            for step in (1e-5, -1e-5)
        )
        assert gradient @ direction == pytest.approx((ahead - behind) / 2e-5, abs=1e-5)
