import numpy as np
import pytest

from mpiscar.errors import InputError
from mpiscar.models.pxp import pxp
from mpiscar.models.ssh import ssh
from mpiscar.models.xorx import xorx
from mpiscar.qcnn.engines import sliding
from mpiscar.qcnn.placement import SiteBasis, placements
from tests.qcnn.reference import qiskit_scores, random_network, random_states

MODELS = [xorx(8, n_dw=[2]), pxp(9), pxp(8, ring=True), ssh(7), pxp(4, ring=True)]


def chain_of(model):
    return SiteBasis(model.n, model.chain.ring, model.sector().configurations())


@pytest.mark.parametrize("ancillas", [0, 2])
@pytest.mark.parametrize("model", MODELS, ids=lambda model: f"{model.name}{model.n}")
def test_q_is_the_mean_of_qiskits_over_the_windows(model, ancillas):
    rng, chain = np.random.default_rng(model.n + ancillas), chain_of(model)
    network, states = random_network(rng, 4, ancillas, sliding=True), random_states(rng, len(chain.configurations), 2)
    expected = qiskit_scores(network, chain.n, chain.configurations, states, chain.ring)
    assert sliding.scores(network, chain, states) == pytest.approx(expected, abs=2e-6)
    rho = sliding.mean_window_state(network, chain, states)
    assert np.sum(sliding.readout(network) * rho) == pytest.approx(expected.sum(), abs=4e-6)


def test_pattern_counts_are_the_window_state_of_the_whole_basis():
    chain, network = chain_of(MODELS[2]), random_network(np.random.default_rng(0), 4, sliding=True)
    rho = sliding.mean_window_state(network, chain, np.eye(len(chain.configurations)))
    assert np.allclose(rho, np.diag(sliding.pattern_counts(network, chain)))


def test_a_62_site_chain_of_product_states():
    rng = np.random.default_rng(0)
    network = random_network(rng, 3, 1, sliding=True)
    by_pattern = qiskit_scores(network, 3, range(8), np.eye(8))
    configurations = np.sort(rng.integers(2**62, size=5))
    strings = [f"{configuration:062b}" * 2 for configuration in configurations]
    expected = [np.mean([by_pattern[int(bits[j : j + 3], 2)] for j in range(62)]) for bits in strings]
    assert sliding.scores(network, SiteBasis(62, True, configurations), np.eye(5)) == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize(("is_sliding", "n"), [(True, 3), (False, 3), (False, 5)])
def test_a_network_that_does_not_fit_is_refused(is_sliding, n):
    with pytest.raises(InputError, match=f"takes 4 sites, but the chain has {n}"):
        placements(random_network(np.random.default_rng(0), 4, sliding=is_sliding), n, False)
