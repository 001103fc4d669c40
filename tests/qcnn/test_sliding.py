import numpy as np
import pytest

import mpiscar
from mpiscar.basis.graphs import Graph
from mpiscar.basis.lattice import Lattice
from mpiscar.errors import InputError
from mpiscar.qcnn.engines import sliding
from mpiscar.qcnn.engines.choice import Engine
from mpiscar.qcnn.placement import SiteBasis, require_fit, windows
from tests.qcnn.reference import qiskit_scores, random_network, random_states

MODELS = [
    {"name": "xorx", "n": 8, "n_dw": 2},
    {"name": "pxp", "n": 9},
    {"name": "pxp", "n": 8, "boundary": "periodic"},
    {"name": "ssh", "n": 7},
    {"name": "pxp", "n": 4, "boundary": "periodic"},
]
# 1 - 2 - 3
# |   |   |
# 4 - 5 - 6
LADDER = Graph("ladder", 6, ((1, 2), (2, 3), (4, 5), (5, 6), (1, 4), (2, 5), (3, 6)))


def basis_of(keys):
    model = mpiscar.model(**keys)
    return SiteBasis(model.build().lattice, model.basis())


@pytest.mark.parametrize(("ancillas", "complex_"), [(0, False), (2, True)])
@pytest.mark.parametrize("keys", MODELS, ids=lambda keys: f"{keys['name']}{keys['n']}")
def test_q_is_the_mean_of_qiskits_over_the_windows(keys, ancillas, complex_):
    rng, basis = np.random.default_rng(keys["n"] + ancillas), basis_of(keys)
    network = random_network(rng, 4, ancillas, sliding=True)
    states = random_states(rng, len(basis.configurations), 2, complex_)
    expected = qiskit_scores(network, keys["n"], basis.configurations, states, basis.lattice.ring)
    assert sliding.scores([network], basis, states)[0] == pytest.approx(expected, abs=2e-6)
    rho = sliding.mean_window_state(network, basis, states)
    assert np.trace(sliding.readout(network) @ rho) == pytest.approx(expected.sum(), abs=4e-6)


@pytest.mark.parametrize("engine", ["native", "aer"])
@pytest.mark.parametrize(("levels", "n", "sites"), [(3, 4, 2), (3, 3, 3), (4, 4, 2), (5, 3, 2)])
def test_every_engine_reads_complex_states_of_many_levels(engine, levels, n, sites):
    rng, lattice = np.random.default_rng(levels + n), Lattice(n, ring=True, levels=levels)
    networks = [random_network(rng, sites, 1, sliding=sites < n, site_qubits=lattice.bits) for _ in range(2)]
    configurations = np.sort(rng.choice(levels**n, levels**n // 2, replace=False))
    states = random_states(rng, len(configurations), 2, complex_=True)
    expected = [qiskit_scores(network, n, configurations, states, True, levels) for network in networks]
    scores = Engine(engine).scores(networks, SiteBasis(lattice, configurations), states)
    np.testing.assert_allclose(scores, expected, atol=2e-6)


def test_a_window_on_a_graph_is_a_compact_patch():
    lattice = Lattice(6, graph=LADDER)
    patches = windows(lattice, 4)
    assert [patch[0] for patch in patches] == [1, 2, 3, 4, 5, 6]
    assert {frozenset(patch) for patch in patches} <= {frozenset({1, 2, 4, 5}), frozenset({2, 3, 5, 6})}
    rng = np.random.default_rng(0)
    network, states = random_network(rng, 4, 1, sliding=True), random_states(rng, 64, 2, complex_=True)
    expected = qiskit_scores(network, 6, range(64), states, windows=patches)
    assert sliding.scores([network], SiteBasis(lattice, np.arange(64)), states)[0] == pytest.approx(expected, abs=2e-6)


def test_symmetries_change_no_score():
    rng, n = np.random.default_rng(0), 6
    shifts = [np.roll(np.arange(n), steps) for steps in range(0, n, 2)]
    group = shifts + [shift[::-1] for shift in shifts]
    tensor = random_states(rng, 2**n, 1, complex_=True).reshape([2] * n)
    state = sum(tensor.transpose(order) for order in group).reshape(-1, 1)
    network, basis = random_network(rng, 4, 1, sliding=True), SiteBasis(Lattice(n, ring=True), np.arange(2**n))
    expected = sliding.scores([network], basis, state)
    assert sliding.scores([network], basis, state, symmetries=[(p + 1).tolist() for p in group]) == pytest.approx(
        expected, rel=1e-5
    )


def test_pattern_counts_are_the_window_state_of_the_whole_basis():
    basis, network = basis_of(MODELS[2]), random_network(np.random.default_rng(0), 4, sliding=True)
    rho = sliding.mean_window_state(network, basis, np.eye(len(basis.configurations)))
    assert np.allclose(rho, np.diag(sliding.pattern_counts(network, basis)))


def test_a_62_site_chain_of_product_states():
    rng = np.random.default_rng(0)
    network = random_network(rng, 3, 1, sliding=True)
    by_pattern = qiskit_scores(network, 3, range(8), np.eye(8))
    configurations = np.sort(rng.integers(2**62, size=5))
    strings = [f"{configuration:062b}" * 2 for configuration in configurations]
    expected = [np.mean([by_pattern[int(bits[j : j + 3], 2)] for j in range(62)]) for bits in strings]
    scores = sliding.scores([network], SiteBasis(Lattice(62, ring=True), configurations), np.eye(5))
    assert scores[0] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(
    ("is_sliding", "lattice", "complaint"),
    [
        (True, Lattice(3), "takes 4 sites, but the chain has 3"),
        (False, Lattice(5), "takes 4 sites, but the chain has 5"),
        (True, Lattice(5, levels=3), "a site of 3 levels takes 2"),
    ],
)
def test_a_network_that_does_not_fit_is_refused(is_sliding, lattice, complaint):
    with pytest.raises(InputError, match=complaint):
        require_fit(random_network(np.random.default_rng(0), 4, sliding=is_sliding), lattice)
