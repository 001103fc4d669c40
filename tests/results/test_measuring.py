from functools import reduce

import numpy as np
import pytest

from tests.analysis.test_entanglement import plain_entropy, plain_weights
from tests.brute_force import string_operator
from tests.runs import analysed

HOPPING = {"name": "custom", "n": 6, "boundary": "ring", "particles": [2, 3], "terms": ["XX + YY", "ZZ", ["ZIZ", 0.3]]}


@pytest.fixture(scope="module")
def run():
    return analysed(HOPPING, until="diagonalize")


def full_states(run):
    vectors = np.zeros((2**6, len(run.table())), complex)
    for row, vector in enumerate(vectors.T):
        configurations, amplitudes = run.state(row)
        vector[configurations] = amplitudes
    return vectors


def test_the_ground_state_of_the_pxp_ring_has_the_published_entropies():
    ring = analysed({"name": "pxp", "n": 12, "boundary": "periodic"}, until="diagonalize")
    assert ring.entropy([1, 2, 3, 7, 8, 9], 0) == pytest.approx([0.6775415742889362], abs=1e-10)
    assert ring.entropy(range(1, 7), 0, alpha=2) == pytest.approx([0.1666993773723642], abs=1e-10)
    assert ring.entropy(cut=6, rows=ring.table().loc[0]) == ring.entropy(rows=[0])


def test_spectra_and_mutual_information_agree_with_the_full_tensor(run):
    rows = [30, 2, 11, 2]
    spectra = run.entanglement_spectrum([5, 2], rows)
    information = run.mutual_information([1, 2], 4, rows)
    for row, spectrum, value in zip(rows, spectra, information, strict=True):
        state = (*run.state(row), 6)
        assert spectrum == pytest.approx(plain_weights(*state, [2, 5]), abs=1e-12)
        expected = plain_entropy(*state, [1, 2]) + plain_entropy(*state, [4]) - plain_entropy(*state, [1, 2, 4])
        assert value == pytest.approx(expected, abs=1e-11)
    assert run.entanglement_spectrum([2, 5], 30) == pytest.approx(spectra[0])


@pytest.mark.parametrize(("string", "site"), [("Z", 2), ("XZ", 6), ("Y", 1), ("+", 3), ("+-", 4)])
def test_matrix_elements_across_blocks_and_sectors(run, string, site):
    states = full_states(run)
    expected = states.conj().T @ string_operator(string, site, 6) @ states
    assert np.abs(expected).max() > 0.1
    assert run.matrix_elements(string, sites=site) == pytest.approx(expected, abs=1e-12)
    rows, columns = [7, 0, 7, 20], [34, 3]
    picked = run.matrix_elements({"operators": string, "sites": site, "coupling": 2}, rows, columns)
    assert picked == pytest.approx(2 * expected[np.ix_(rows, columns)], abs=1e-12)


def test_the_tensors_multiply_to_the_state(run):
    for row, vector in enumerate(full_states(run).T):
        tensors = run.to_mps(row)
        assert reduce(lambda left, right: np.tensordot(left, right, 1), tensors).ravel() == pytest.approx(
            vector, abs=1e-11
        )
    assert max(tensor.shape[2] for tensor in run.to_mps(17, max_bond=2)) == 2


def test_tenpy_reads_the_tensors(run):
    tenpy = pytest.importorskip("tenpy")
    site = tenpy.networks.site.SpinHalfSite(conserve=None)
    tensors = [tensor.transpose(1, 0, 2) for tensor in run.to_mps(9)]
    state = tenpy.networks.mps.MPS.from_Bflat([site] * 6, tensors, form=None, unit_cell_width=6)
    state.canonical_form()
    assert state.entanglement_entropy() == pytest.approx([run.entropy(cut, 9)[0] for cut in range(1, 6)], abs=1e-10)
