from math import comb

import numpy as np
import pytest

import mpiscar
from mpiscar.models.effective_pxp import quasimodes, symmetric_subspace
from mpiscar.models.effective_xorx import BOUND_STATES, single_wall_levels
from mpiscar.models.pxp import pxp
from tests.brute_force import sector_hamiltonian

K = np.linspace(0, np.pi, 23)
COUPLINGS = [(1.0, 0.1), (1.0, 0.5), (-0.7, 1.3)]


@pytest.mark.parametrize(("g", "delta"), [*COUPLINGS, (1.0, -0.2)])
def test_the_single_wall_band_is_the_exact_spectrum(g, delta):
    model = mpiscar.model("xorx", n=10, n_dw=4, lambda_=g, delta=delta, J=0.8).build()
    exact = np.linalg.eigvalsh(sector_hamiltonian(model, model.sector()))
    assert single_wall_levels(10, lambda_=g, delta=delta, J=0.8) == pytest.approx(exact, abs=1e-12)


@pytest.mark.parametrize(("g", "delta"), COUPLINGS)
def test_bound_state_bands_follow_the_papers_closed_forms(g, delta):
    n, m = 12, 2
    scar = delta * (2 * m - n) + n - 1 - 4 * m

    def ferro_energy(delta):
        u = 2 * g * np.cos(K / 2) / delta
        return -delta * np.sqrt((10 + 3 * u**2 + np.sqrt(64 + 48 * u**2 + 5 * u**4)) / 2)

    ferro, antiferro = (state.band(K, n, m, lambda_=g, delta=delta, J=1) for state in BOUND_STATES.values())
    assert ferro.energy == pytest.approx(scar + 3 * delta + ferro_energy(delta))
    slope = (ferro_energy(delta + 1e-6) - ferro_energy(delta - 1e-6)) / 2e-6
    assert ferro.sz_mean == pytest.approx(2 * m - n + 5 + slope, abs=1e-6)
    # At k = pi the branch touches another, so its vector is not unique.
    energy = -np.sqrt(delta**2 + 2 * g**2 * (1 - np.cos(K / 2)))
    assert antiferro.energy == pytest.approx(scar + delta + energy)
    assert antiferro.sz_mean == pytest.approx(2 * m - n + 3 + delta / energy)
    assert antiferro.sz_variance == pytest.approx(1 - (delta / energy) ** 2, abs=1e-12)


@pytest.mark.parametrize("delta", [0.1, -0.1])
@pytest.mark.parametrize(("name", "k"), [("ferro", np.pi), ("antiferro", 0.0)])
def test_each_band_ends_on_the_scar(name, k, delta):
    band = BOUND_STATES[name].band(np.array([k]), 12, 3, lambda_=1, delta=delta, J=1)
    assert np.r_[band.energy, band.sz_mean, band.sz_variance] == pytest.approx([-6 * delta - 1, -4, 0], abs=1e-12)


@pytest.mark.parametrize(
    ("name", "m", "dimension", "median", "largest"),
    [
        ("ferro", 2, 51, 0.133, 0.621),
        ("ferro", 3, 36, 0.068, 0.417),
        ("antiferro", 2, 29, 0.071, 0.500),
        ("antiferro", 3, 42, 0.084, 0.455),
    ],
)
def test_subspace_weights(xorx_run, name, m, dimension, median, largest):
    weights = xorx_run.table().query(f"sector == {m}")[f"{name}_weight"]
    assert len(BOUND_STATES[name].configurations(12, m)) == dimension
    assert [weights.sum(), weights.median(), weights.max()] == pytest.approx([dimension, median, largest], abs=1e-3)


def test_h_in_k_has_the_closed_form_on_the_open_chain():
    h, model = 5, pxp(12)
    counts = {(a, b): comb(h - b, a) * comb(h - a, b) for a in range(h + 1) for b in range(h + 1 - a)}
    place, matrix = {key: i for i, key in enumerate(counts)}, np.zeros((len(counts),) * 2)
    for (a, b), count in counts.items():
        for ones, fewer in ((a, (a - 1, b)), (b, (a, b - 1))):
            if ones:
                matrix[place[fewer], place[a, b]] = ones * np.sqrt(count / counts[fewer])
    energies, weights = quasimodes(model)
    assert energies == pytest.approx(np.unique(np.linalg.eigvalsh(matrix + matrix.T).round(9)), abs=1e-8)
    top_band = np.sort(energies[energies > 0.1][np.argsort(weights[energies > 0.1])[-5:]])
    assert top_band == pytest.approx([1.3519, 2.6881, 3.9832, 5.1865, 6.2517], abs=1e-4)
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize(("model", "dimension"), [(pxp(14), 7 * 8 // 2), (pxp(12, ring=True), 6 * 7 // 2 + 2)])
def test_k_has_an_orthonormal_basis_of_the_known_size(model, dimension):
    basis = symmetric_subspace(model.sector())
    assert (basis @ basis.T).toarray() == pytest.approx(np.eye(dimension))


def test_pxp_scars_lie_mostly_in_k(pxp_run):
    table = pxp_run.table()
    rows = [(table["energy"] - energy).abs().idxmin() for energy in (1.3226, 2.7360, 4.0336, 5.2527)]
    assert list(table["k_weight"][rows]) == pytest.approx([0.568, 0.777, 0.877, 0.920], abs=1e-3)
    assert list(table["reference_overlap"][rows]) == pytest.approx([0.1048, 0.0873, 0.0419, 0.0120], abs=1e-4)
