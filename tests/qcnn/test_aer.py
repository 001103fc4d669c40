"""The Aer engines against Qiskit's Statevector and DensityMatrix."""

import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, Kraus, pauli_basis

from mpiscar.basis.lattice import Lattice
from mpiscar.errors import InputError
from mpiscar.qcnn.engines import aer, aer_mpi
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.placement import Noise, SiteBasis
from tests.qcnn.reference import qiskit_scores, random_network, random_states

NOISE = Noise(one_qubit=0.01, two_qubit=0.03, readout=0.05)

needs_aer_mpi = pytest.mark.skipif(not aer_mpi.is_built(), reason="needs Aer with MPI: run scripts/build-aer-mpi")


def case(seed, n, *, sites=None, ring=False, count=3):
    rng = np.random.default_rng(seed)
    network = random_network(rng, sites or n, ancillas=1, sliding=sites is not None)
    configurations = np.sort(rng.choice(2**n, 2**n // 3, replace=False))
    return network, SiteBasis(Lattice(n, ring), configurations), random_states(rng, len(configurations), count, True)


def noisy_score(network, chain, state, noise):
    vector = np.zeros(2**network.qubits, complex)
    vector[[int(f"{c:0{chain.lattice.n}b}"[::-1], 2) for c in chain.configurations]] = state
    rho, circuit = DensityMatrix(vector), network.to_qiskit()
    for gate in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in gate.qubits]
        p, paulis = (noise.one_qubit, noise.two_qubit)[len(qubits) - 1], pauli_basis(len(qubits)).to_matrix()
        channel = Kraus([np.sqrt(1 - p) * paulis[0]] + [np.sqrt(p / len(paulis)) * pauli for pauli in paulis])
        rho = rho.evolve(gate.operation, qubits).evolve(channel, qubits)
    zero, one = rho.probabilities([network.output])
    return one * (1 - noise.readout) + zero * noise.readout


@pytest.mark.parametrize(("sites", "ring"), [(None, False), (3, False), (3, True)])
def test_exact_scores_match_the_statevector(sites, ring):
    network, chain, states = case(1, 6, sites=sites, ring=ring)
    expected = qiskit_scores(network, 6, chain.configurations, states, ring)
    np.testing.assert_allclose(aer.scores(network, chain, states), expected, atol=1e-10)


@pytest.mark.parametrize("noise", [NOISE, Noise(readout=0.2)])
def test_noise_matches_a_density_matrix(noise):
    network, chain, states = case(2, 4)
    expected = [noisy_score(network, chain, state, noise) for state in states.T]
    np.testing.assert_allclose(aer.scores(network, chain, states, noise=noise), expected, atol=1e-10)
    sampled = aer.scores(network, chain, states, noise=noise, shots=100_000, seed=1)
    np.testing.assert_allclose(sampled, expected, atol=4 * 0.5 / 100_000**0.5)


def test_few_shots_sample_the_noise_and_follow_the_seed():
    network, chain, states = case(3, 4, count=1)
    copies, noise = np.repeat(states, 200, axis=1), Noise(0.001, 0.003, 0.1)
    assert aer.method(network.qubits, 20, noise) == "statevector"
    q, expected = (
        aer.scores(network, chain, copies, noise=noise, shots=20),
        noisy_score(network, chain, states[:, 0], noise),
    )
    spread = np.sqrt(expected * (1 - expected) / 20)
    assert q.mean() == pytest.approx(expected, abs=4 * spread / 200**0.5)
    assert q.std() == pytest.approx(spread, rel=0.25)  # so the copies' shots are independent
    again, other = (aer.scores(network, chain, copies[:, :9], shots=20, seed=seed) for seed in (5, 6))
    assert list(again) == list(aer.scores(network, chain, copies[:, :9], shots=20, seed=5)) != list(other)


def test_what_cannot_fit_is_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"statevector of 45 qubits.*native"):
        aer.check(enhanced_qcnn(44), 44)
    with pytest.raises(InputError, match=r"density matrix of 23 qubits.*shots"):
        aer.check(enhanced_qcnn(22), 22, noise=NOISE)
    with pytest.raises(InputError, match="at most 8 ranks"):
        aer_mpi.check(enhanced_qcnn(4), 4, ranks=9)


def test_a_stock_aer_takes_one_rank_and_refuses_more(tmp_path, monkeypatch):
    monkeypatch.setenv("MPISCAR_AER_MPI", str(tmp_path))
    network, chain, states = case(4, 5)
    with pytest.raises(InputError, match="scripts/build-aer-mpi"):
        aer_mpi.check(network, 5, ranks=2)
    expected = qiskit_scores(network, 5, chain.configurations, states)
    np.testing.assert_allclose(aer_mpi.scores(network, chain, states, ranks=1), expected, atol=1e-10)


@needs_aer_mpi
@pytest.mark.slow
def test_a_stock_aer_in_place_of_the_build_is_found_out(tmp_path, monkeypatch):
    import qiskit_aer

    (tmp_path / "packages").mkdir()
    for name in ("qiskit_aer", "qiskit_aer.libs"):
        (tmp_path / "packages" / name).symlink_to(qiskit_aer.__path__[0].removesuffix("qiskit_aer") + name)
    monkeypatch.setenv("MPISCAR_AER_MPI", str(tmp_path))
    with pytest.raises(InputError, match=r"built without MPI.*scripts/build-aer-mpi"):
        aer_mpi.probe(2)


@needs_aer_mpi
@pytest.mark.parametrize(
    ("ranks", "sites"),
    [pytest.param(1, None, marks=pytest.mark.slow), pytest.param(2, None, marks=pytest.mark.slow), (3, 3)],
)
def test_groups_match_the_statevector(ranks, sites):
    network, chain, states = case(ranks, 7, sites=sites, ring=True)
    expected = qiskit_scores(network, 7, chain.configurations, states, ring=True)
    np.testing.assert_allclose(aer_mpi.scores(network, chain, states, ranks=ranks), expected, atol=1e-10)


@needs_aer_mpi
@pytest.mark.slow
@pytest.mark.parametrize(("shots", "copies"), [(None, 1), (40_000, 1), (30, 100)])
def test_groups_take_shots_and_noise(shots, copies):
    network, chain, states = case(5, 4, count=2)
    expected = [noisy_score(network, chain, state, NOISE) for state in states.T]
    q = aer_mpi.scores(network, chain, np.repeat(states, copies, axis=1), ranks=2, shots=shots, noise=NOISE)
    tolerance = 2 / (shots * copies) ** 0.5 if shots else 1e-10
    np.testing.assert_allclose(q.reshape(2, -1).mean(axis=1), expected, atol=tolerance)
