import numpy as np
import pytest
from scipy import stats

from mpiscar.scars.significance import false_discovery_rates, significance


def test_a_smooth_trend_earns_nothing_and_the_unit_is_the_local_scatter():
    rng = np.random.default_rng(0)
    energies = np.sort(rng.normal(size=4000))
    noise = rng.normal(size=4000)
    values = 3 * energies - energies**2 + 0.05 * (1 + energies**2) * noise
    z = significance(energies, values)[200:-200]
    assert z.std() == pytest.approx(1, abs=0.1)
    assert np.corrcoef(z, noise[200:-200])[0, 1] > 0.95


def test_outliers_side_by_side_do_not_hide_each_other():
    energies = np.linspace(0, 1, 300)
    values = np.random.default_rng(1).normal(size=300)
    values[[150, 151, 153]] = 10
    assert np.flatnonzero(significance(energies, values) > 6).tolist() == [150, 151, 153]


def test_few_levels_and_equal_values_show_nothing():
    assert np.isnan(significance(np.arange(20.0), np.arange(20.0) ** 2)).all()
    assert np.abs(significance(np.zeros(50), np.ones(50))).max() < 1e-6


def test_the_rates_are_scipys():
    z = np.r_[np.random.default_rng(2).standard_t(8, 500), 6, 9, 12]
    expected = stats.false_discovery_control(stats.t.sf(z, 8))
    np.testing.assert_allclose(false_discovery_rates(np.r_[np.nan, z], 8), np.r_[np.nan, expected])
