"""How far a state stands out from its neighbours in energy, and which of many states do so beyond chance.

In a thermal spectrum the entropy, or any local observable, is a smooth function of the energy plus small
fluctuations. A line through a state's neighbours estimates the first, and the scatter about such lines the second:

    significance = (value - line at the state's energy) / scatter
"""

import numpy as np
from scipy import special

NEIGHBOURS = 24  # on the line: enough to place it to a fifth of the scatter, and few enough to ignore curvature
_IGNORED = 3  # neighbours that fit worst, since some of them may be scars too
_SCATTER_NEIGHBOURS = 120  # a scatter from fewer is itself so noisy that it makes false outliers
FEWEST_LEVELS = 30
_MAD_TO_SIGMA = 1.4826  # for a normal distribution
_LEAST_SCATTER = 1e-6  # below this the values are all one, but for rounding

# Thermal states of small systems have heavier tails than a normal distribution, most of all in their entropy. They
# follow Student's t with these degrees of freedom, in the calibration set of scripts/benchmarks/discovery.py.
ENTROPY_FREEDOM = 4
LOG_DET_FREEDOM = 5
Q_FREEDOM = 8

LEAST_ENTROPY_SIGNIFICANCE = 2.5
"""What stands out in another way must also have less entropy than its neighbours, by this much."""


def significance(energies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's excess over its neighbours', in standard deviations. NaN where there are too few levels.

    Args:
        energies: ascending, of one fully resolved block.
        values: one for each energy.

    >>> energies = np.linspace(-1, 1, 200)
    >>> values = energies + np.random.default_rng(0).normal(0, 0.01, 200)
    >>> values[77] += 0.1
    >>> np.flatnonzero(significance(energies, values) > 5)
    array([77])
    """
    if len(energies) < FEWEST_LEVELS:
        return np.full(len(energies), np.nan)
    excess = values - _trend(energies, values)
    scatter = _MAD_TO_SIGMA * np.median(np.abs(excess[_nearest(len(energies), _SCATTER_NEIGHBOURS)]), axis=1)
    return excess / np.maximum(scatter, _LEAST_SCATTER)


def _nearest(count: int, wanted: int) -> np.ndarray:
    """For each of `count` levels, a row of others: as many on each side as the ends allow."""
    wanted = min(wanted, count - 1)
    levels = np.arange(count)[:, None]
    others = (levels - wanted // 2).clip(0, count - 1 - wanted) + np.arange(wanted)
    return others + (others >= levels)


def _trend(energies: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The value at each energy of a line through its neighbours, by trimmed least squares."""
    neighbours = _nearest(len(energies), NEIGHBOURS)
    offsets = energies[neighbours] - energies[:, None]
    heights = values[neighbours]
    intercepts, slopes = _lines(offsets, heights)
    misfits = np.abs(heights - intercepts[:, None] - slopes[:, None] * offsets)
    kept = np.argsort(misfits, axis=1)[:, :-_IGNORED]
    return _lines(np.take_along_axis(offsets, kept, axis=1), np.take_along_axis(heights, kept, axis=1))[0]


def _lines(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intercept and the slope of each row's least-squares line."""
    centred = x - x.mean(axis=1, keepdims=True)
    spread = np.sum(centred**2, axis=1)
    slopes = np.divide(np.sum(centred * y, axis=1), spread, out=np.zeros(len(x)), where=spread > 0)
    return y.mean(axis=1) - slopes * x.mean(axis=1), slopes


def false_discovery_rates(significances: np.ndarray, freedom: int) -> np.ndarray:
    """For each state, the lowest false discovery rate at which it would be accepted. NaN stands for no test.

    This is the procedure of Benjamini and Hochberg, J. R. Stat. Soc. B 57, 289 (1995).

    >>> false_discovery_rates(np.array([0.3, np.nan, 12.0, -1.0]), Q_FREEDOM) < 0.05
    array([False, False,  True, False])
    """
    tested = np.flatnonzero(~np.isnan(significances))
    order = tested[np.argsort(significances[tested], kind="stable")]  # the weakest first
    accepted_with_it = np.arange(len(order), 0, -1)
    rates = np.full(len(significances), np.nan)
    chances = special.stdtr(freedom, -significances[order])  # that a thermal state does as well
    rates[order] = np.minimum.accumulate(chances * len(order) / accepted_with_it)
    return rates
