import tomllib

import numpy as np
import pytest
from scipy import stats

import mpiscar
from mpiscar.analysis.densities import difference_density, energy_density
from mpiscar.dynamics.fidelity import fidelity
from mpiscar.dynamics.quench import pattern_fidelity
from tests.brute_force import sector_hamiltonian
from tests.support import ROOT


def first_revival(table, earliest, latest):
    model, times = table.build(), np.linspace(earliest, latest, 2001)
    curve = pattern_fidelity(model, model.reference, times)
    return times[curve.argmax()], curve.max()


def test_the_scars_of_xorx_revive_perfectly(xorx_run):
    energies, times = xorx_run.table()["energy"], np.linspace(0.01, 5, 77)
    rows = [(energies - (9.8 - 3.8 * m)).abs().idxmin() for m in range(6)]
    expected = (np.sin(6 * 1.9 * times) / (6 * np.sin(1.9 * times))) ** 2
    assert xorx_run.fidelity(times, rows) == pytest.approx(expected, abs=1e-9)


def test_many_states_are_summed_in_parts():
    rng, times = np.random.default_rng(0), np.linspace(0, 3, 1000)
    energies, weights = rng.normal(size=2500), rng.dirichlet(np.ones(2500))
    expected = np.abs(np.exp(-1j * np.outer(times, energies)) @ weights) ** 2
    assert fidelity(energies, times, weights) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("keys", "state"),
    [
        ({"name": "pxp", "n": 12, "boundary": "periodic"}, "100100000100"),
        ({"name": "xorx", "n": 12, "n_dw": 2, "J": 40.0}, "001110001000"),
        ({"name": "xorx", "n": 6, "n_dw": 0}, "000000"),
        ({"name": "ssh", "n": 10, "terms": [["Z", {"uniform": [-3, 3]}]]}, "1111100000"),
    ],
)
def test_evolution_agrees_with_full_diagonalisation_at_long_times(keys, state):
    model, times = mpiscar.model(**keys).build(), np.linspace(-5, 60, 40)
    energies, vectors = np.linalg.eigh(sector_hamiltonian(model, model.sector()))
    weights = vectors[list(model.sector().configurations()).index(int(state, 2))] ** 2
    expected = np.abs(np.exp(-1j * np.outer(times, energies)) @ weights) ** 2
    assert pattern_fidelity(model, int(state, 2), times) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("factor", "expected", "digits"), [(0, 0.756, 3), (1, 0.9988, 4), (-1, 0.448, 3)])
def test_the_shipped_pxpz_term_gives_quspins_revivals(factor, expected, digits):
    keys = tomllib.loads((ROOT / "jobs/pxp-pxpz.toml").read_text())["model"] | {"n": 20}
    keys["terms"][0]["coupling"] *= factor
    assert first_revival(mpiscar.model(**keys), 3, 7)[1] == pytest.approx(expected, abs=10**-digits)


@pytest.mark.parametrize(
    ("J_o", "J_nn", "frequency", "height"),
    [(1.5, -0.1, 3.23, 0.654), (1.5, 0.1, 3.38, 0.329), (1.3, -0.1, 2.86, 0.516), (1.2, 0.1, 2.89, 0.132)],
)
def test_ssh_revivals(J_o, J_nn, frequency, height):
    time, revival = first_revival(mpiscar.model("ssh", n=12, J_o=J_o, J_nn=J_nn), 1.5, 2.7)
    assert 2 * np.pi / time == pytest.approx(frequency, abs=0.015)
    assert revival == pytest.approx(height, abs=1e-3)


def test_densities_are_sums_of_gaussians():
    energies, width = np.random.default_rng(0).normal(3, 2, 40), 0.2
    differences = (energies[:, None] - energies)[~np.eye(40, dtype=bool)]
    for density, centres in ((energy_density, energies), (difference_density, differences)):
        grid, values = density(energies, width)
        expected = stats.norm.pdf(grid[:, None], centres, width).sum(axis=1)
        assert values == pytest.approx(expected, abs=0.01 * expected.max())
        assert np.trapezoid(values, grid) == pytest.approx(len(centres))
