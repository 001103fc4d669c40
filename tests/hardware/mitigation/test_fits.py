import numpy as np
import pytest

from mpiscar.hardware.mitigation.fits import exponential_fit, jackknife, linear_fit, power_fit, unsaturated
from mpiscar.hardware.mitigation.readout import all_zeros_probability, readout_inverse

FOLDS = np.arange(3)
SCALE = 1 + 2 * FOLDS


def test_each_fit_recovers_its_own_model():
    fidelity = np.array([0.9, 0.7, 0.5])
    fits = {
        (0.63, -0.02): linear_fit(FOLDS, np.array([0.63 - 0.02 * SCALE])),
        (0.67, 0.4): power_fit(np.array([fidelity**2]), np.array([0.67 * fidelity**0.4])),
        (0.98, -0.2): exponential_fit(FOLDS, np.array([0.5 + 0.48 * np.exp(-0.2 * SCALE)])),
        (0.03, -0.1): exponential_fit(FOLDS, np.array([0.5 - 0.47 * np.exp(-0.1 * SCALE)])),
    }
    for expected, fit in fits.items():
        assert (fit.zero_noise.value, fit.slope) == pytest.approx(expected)
        assert np.isnan(fit.zero_noise.error) and not fit.unphysical


def test_errors_are_standard_errors_over_groups():
    p1 = 0.9 - 0.03 * SCALE + np.random.default_rng(0).normal(0, 0.01, (12, 3))
    assert jackknife(float, p1[:, 0]).error == pytest.approx(p1[:, 0].std(ddof=1) / 12**0.5)
    intercepts = np.polyfit(SCALE, p1.T, 1)[1]
    estimate = linear_fit(FOLDS, p1).zero_noise
    assert (estimate.value, estimate.error) == pytest.approx((intercepts.mean(), intercepts.std(ddof=1) / 12**0.5))


def test_a_fit_outside_the_unit_interval_is_flagged_and_kept():
    fit = linear_fit(FOLDS, np.array([1.04 - 0.05 * SCALE]))
    assert fit.unphysical and fit.zero_noise.value == pytest.approx(1.04)


def test_no_fit_from_one_point_or_from_a_logarithm_of_zero():
    assert linear_fit(FOLDS[:1], np.array([[0.9], [0.8]])) is None
    assert power_fit(np.array([[0.9, 0.5]]), np.array([[0.0, 0.1]])) is None


def test_saturation_ends_the_sweep_for_good():
    assert unsaturated(np.array([0.9, 0.8, 0.71, 0.69, 0.75]), 0.9).tolist() == [True] * 3 + [False] * 2
    assert unsaturated(np.array([0.6, 0.3]), 0.6).tolist() == [True, False]


def test_readout_correction_inverts_independent_flips():
    flips = np.kron([[0.9, 0.2], [0.1, 0.8]], [[0.97, 0.05], [0.03, 0.95]])

    def read(probabilities):
        return {f"{outcome:02b}": round(1e9 * p) for outcome, p in enumerate(flips @ probabilities)}

    weights = readout_inverse(read([1, 0, 0, 0]), read([0, 0, 0, 1]))
    assert all_zeros_probability(read([0.6, 0.1, 0.05, 0.25]), weights) == pytest.approx(0.6)
