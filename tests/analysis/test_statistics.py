import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiscar.analysis import level_statistics as levels
from mpiscar.analysis.matching import distinct_partners, matched_medians, nearest_in_energy
from mpiscar.spectrum.levels import SpectralBounds
from tests.runs import analysed

WIDE = SpectralBounds(-100, 100)
DISORDERED = {"name": "ssh", "n": 12, "terms": [["+- + -+", {"uniform": [-0.2, 0.2]}]]}


def test_random_matrices_and_independent_levels_give_the_standard_ratios():
    rng = np.random.default_rng(0)
    spectra = [np.linalg.eigvalsh(a + a.T) for a in rng.normal(size=(40, 200, 200))]
    assert levels.spacing_ratios(spectra, SpectralBounds(-40, 40)).mean() == pytest.approx(0.53, abs=0.01)
    assert levels.spacing_ratios([np.sort(rng.random(9000))], SpectralBounds(0, 1)).mean() == pytest.approx(
        0.39, abs=0.01
    )
    r = np.linspace(0, 1, 1001)
    for ensemble in (*levels.ENSEMBLES.values(), levels.POISSON):
        density = ensemble.density(r)
        assert np.trapezoid([density, r * density], r) == pytest.approx([1, ensemble.mean_ratio], abs=0.006)


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([[-1, 1, 2, 6]], [1 / 2, 1 / 4]),
        ([[-99, 1, 2, 2, 4, 99]], [1 / 2]),  # edges, and a degenerate level
        ([[-5, -2, -1, 0, 0, 1, 2, 4]], [1 / 3, 1 / 2]),  # zero modes
        ([[-4, -2, -1, 1, 2, 4]], [1 / 2]),  # mirrored halves
        ([[1, 2, 4], [20, 21, 25]], [1 / 2, 1 / 4]),  # two windows
        ([], []),
    ],
)
def test_what_is_left_out(runs, expected):
    assert list(levels.spacing_ratios([np.array(run, float) for run in runs], WIDE)) == pytest.approx(expected)


def test_disordered_ssh_is_chaotic_only_with_its_spin_flip_resolved():
    resolved, missed = (
        analysed(DISORDERED, until="diagonalize", spectrum={"symmetries": symmetries})
        for symmetries in ("auto", "none")
    )
    assert list(resolved.level_statistics()["block"]) == ["flip=+1", "flip=-1"]
    assert resolved.findings.mean_spacing_ratio == pytest.approx(0.50, abs=0.04)
    assert missed.findings.mean_spacing_ratio == pytest.approx(0.405, abs=0.04)


def test_twin_momenta_count_once():
    run = analysed({"name": "pxp", "n": 16, "boundary": "periodic"}, until="diagonalize")
    momenta = [int(block.split()[0].removeprefix("k=")) for block in run.level_statistics()["block"]]
    assert {1, 7} <= set(momenta) and max(momenta) <= 8


@pytest.mark.parametrize(
    ("terms", "ensemble"),
    [([["XY", 0.7], ["Y", 0.3]], levels.GUE), ([["Y", 0.5]], levels.GOE)],
    ids=["no antiunitary symmetry", "complex, but real after a rotation"],
)
def test_a_complex_block_is_compared_with_its_own_ensemble(terms, ensemble):
    model = {"name": "custom", "n": 10, "terms": ["ZZ", ["X", 0.9], ["Z", {"uniform": [0.5, 1]}], *terms]}
    (row,) = analysed(model, until="diagonalize").level_statistics().to_dict("records")
    assert row["ensemble"] == ensemble.name
    assert row["mean_ratio"] == pytest.approx(ensemble.mean_ratio, abs=0.03)


def test_total_spins_are_kept_apart():
    model = {"name": "custom", "n": 12, "particles": 6, "terms": [["XX + YY + ZZ", {"uniform": [0.8, 1.2]}]]}
    model["terms"].append(["XIX + YIY + ZIZ", 0.5])
    run = analysed(model, until="diagonalize")
    assert {0, 1, 2} <= set(run.level_statistics()["total_spin"])
    assert run.findings.mean_spacing_ratio == pytest.approx(levels.GOE.mean_ratio, abs=0.035)


def test_no_spacing_reaches_from_one_window_to_the_next():
    model = {"name": "pxp", "n": 14}
    whole = {series.block: series.ratios for series in analysed(model, until="diagonalize").findings.level_series}
    windows = analysed(model, until="diagonalize", spectrum={"target": "scars", "count": 16}).findings.level_series
    assert sum(len(series.ratios) for series in windows) > 8
    for series in windows:
        assert np.abs(series.ratios[:, None] - whole[series.block]).min(axis=1) == pytest.approx(0, abs=1e-8)


@settings(deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 30), st.integers(1, 8))
def test_the_nearest_states_are_those_of_a_full_sort(seed, size, count):
    rng = np.random.default_rng(seed)
    energies = np.sort(rng.normal(size=size))
    states, pool = (np.flatnonzero(rng.random(size) < rng.random()) for _ in range(2))
    found = nearest_in_energy(energies, states, pool, count)
    assert found.shape[1] >= min(count, len(pool) - 1)
    for state, row in zip(states, found, strict=True):
        expected = sorted(set(pool) - {state}, key=lambda other: abs(energies[other] - energies[state]))
        assert list(row) == expected[: len(row)]


def test_no_partner_serves_twice():
    energies = np.array([0.0, 1.0, 2.0, 2.1, 2.2, 5.0])
    assert list(distinct_partners(energies, np.array([2, 3]), np.array([0, 1, 4, 5]))) == [1, 4]


def test_medians_come_from_the_states_own_group():
    groups = np.r_[np.arange(20) % 2, 2]
    chosen = np.isin(np.arange(21), [4, 7, 20])
    medians = matched_medians(np.arange(21.0), 10.0 * groups + chosen, groups, chosen, ~chosen)
    np.testing.assert_array_equal(medians[chosen], [0, 10, np.nan])
    assert np.isnan(medians[~chosen]).all()
