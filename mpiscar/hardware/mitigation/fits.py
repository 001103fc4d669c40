"""Extrapolations to zero noise, with errors over groups. Arrays have a row per group."""

from collections.abc import Callable

import numpy as np

from mpiscar.hardware.mitigation.summary import Estimate, Fit

FULLY_MIXED = 0.5
# The share of the contrast that a point must keep. An exponential follows the bend, so it may go further.
KEPT_CONTRAST = 0.5
KEPT_BY_EXPONENTIAL = 0.25


def jackknife(statistic: Callable[..., float], *samples: np.ndarray) -> Estimate:
    """A function of the means over groups. For a plain mean the error is the standard error."""
    groups = len(samples[0])
    value = float(statistic(*(sample.mean(axis=0) for sample in samples)))
    if groups < 2:
        return Estimate(value=value, error=np.nan)
    without = []
    for group in range(groups):
        means = [np.delete(sample, group, axis=0).mean(axis=0) for sample in samples]
        without.append(statistic(*means))
    return Estimate(value=value, error=float(np.std(without) * np.sqrt(groups - 1)))


def unsaturated(p1: np.ndarray, plain: float, *, kept: float = KEPT_CONTRAST) -> np.ndarray:
    """Which points of a series, in order of rising noise, come before saturation.

    Noise takes P1 from `plain`, its value without amplification, towards 1/2. The first point that has
    less than the share `kept` of that way still to go is saturated, and so is every later one.
    """
    contrast = plain - FULLY_MIXED
    return np.logical_and.accumulate((p1 - FULLY_MIXED) * contrast >= kept * contrast**2)


def linear_fit(folds: np.ndarray, p1: np.ndarray) -> Fit | None:
    """P1 = a + b (1 + 2r). Zero noise is r = -1/2, where P1 = a."""
    return _fit(lambda p: _line(1 + 2 * folds, p), p1)


def power_fit(fidelity_squared: np.ndarray, p1: np.ndarray) -> Fit | None:
    """ln P1 = a + b ln F. A perfect input is F = 1, where P1 = e^a."""

    def solve(p: np.ndarray, echo: np.ndarray) -> tuple[float, float]:
        intercept, slope = _line(np.log(echo) / 2, np.log(p))
        return np.exp(intercept), slope

    return _fit(solve, p1, fidelity_squared)


def exponential_fit(folds: np.ndarray, p1: np.ndarray) -> Fit | None:
    """P1 = 1/2 + (a - 1/2) exp(b (1 + 2r)), as under depolarising noise."""

    def solve(p: np.ndarray) -> tuple[float, float]:
        side = np.sign(p[0] - FULLY_MIXED)
        intercept, slope = _line(1 + 2 * folds, np.log(side * (p - FULLY_MIXED)))
        return FULLY_MIXED + side * np.exp(intercept), slope

    return _fit(solve, p1)


def _line(x: np.ndarray, y: np.ndarray) -> tuple[float, float]:
    slope = np.dot(x - x.mean(), y) / np.sum((x - x.mean()) ** 2)
    return y.mean() - slope * x.mean(), slope


def _fit(solve: Callable[..., tuple[float, float]], *samples: np.ndarray) -> Fit | None:
    """None with fewer than two points, or where the model has no value, as for the logarithm of 0."""
    if samples[0].shape[1] < 2:
        return None
    with np.errstate(all="ignore"):
        zero_noise = jackknife(lambda *means: solve(*means)[0], *samples)
        slope = float(solve(*(sample.mean(axis=0) for sample in samples))[1])
    if not np.isfinite([zero_noise.value, slope]).all():
        return None
    unphysical = not 0 <= zero_noise.value <= 1
    return Fit(zero_noise=zero_noise, slope=slope, points=samples[0].shape[1], unphysical=unphysical)
