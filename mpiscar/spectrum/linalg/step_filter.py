"""The filter's polynomial: a step in the middle of the slice, smoothed over a few times its width.

With x = cos(theta) the energy scaled to [-1, 1], the step at theta_0 has the Chebyshev coefficients
sin(k theta_0) / k. Cut off at degree d, it falls from 1 to -1 over about 4 / d in theta, and ripples near those values
everywhere else. So the slice is spread out inside a wide gap. A polynomial that peaks on the slice would fold its two
sides onto each other, and need twice the products.
"""

import numpy as np
from scipy import fft

from mpiscar.spectrum.linalg.product import Series

SHARPEST = 0.9
"""The most degree times the slice's half-width in theta. Much further out, the ripples reach the slice's values."""

# An oscillation at the highest degree steepens the step, at the price of a narrower gap. It is shared among the last
# few terms so that it dies out away from the step. The amplitude was fitted on a uniform random spectrum, and is
# lowered where the slice needs the whole gap.
_STEEPENINGS = (0.15, 0.07, 0.0)
_STEEPENING_TERMS = 1 / 16

_GRID_POINTS_PER_DEGREE = 8
_LEAST_CLEARANCE = 0.1  # between the slice's values and the ripples


def angles(energies: np.ndarray, enclosure: tuple[float, float]) -> np.ndarray:
    bottom, top = enclosure
    return np.arccos(np.clip((2 * np.asarray(energies) - bottom - top) / (top - bottom), -1, 1))


def highest_degree(low: float, high: float, enclosure: tuple[float, float]) -> int:
    lower, upper = angles(np.array([low, high]), enclosure)
    return max(1, int(2 * SHARPEST / max(lower - upper, np.finfo(float).eps)))


def step_series(low: float, high: float, enclosure: tuple[float, float], degree: int, *, even: bool) -> Series:
    """Of at most this degree, monotonic through the slice and nowhere else near its values. Its range is about 2.

    An `even` series has a second step at the opposite energy.
    """
    ends = angles(np.array([low, high]), enclosure)
    coefficients = _isolating_coefficients(ends, degree, even)
    values = _on_grid(coefficients)
    bottom, top = enclosure
    return Series(2 * coefficients / np.ptp(values), (bottom + top) / 2, (top - bottom) / 2, even)


def values_at(series: Series, energies: np.ndarray) -> np.ndarray:
    thetas = angles(energies, (series.centre - series.radius, series.centre + series.radius))
    orders = np.arange(len(series.coefficients))
    return np.array([np.cos(theta * orders) @ series.coefficients for theta in thetas])


def _isolating_coefficients(ends: np.ndarray, degree: int, even: bool) -> np.ndarray:
    least = 2 if even else 1
    while degree > least:
        for steepening in _STEEPENINGS:
            coefficients = _coefficients(ends.mean(), degree, steepening, even)
            if _isolates(coefficients, ends, even):
                return coefficients
        degree = int(0.85 * degree)
    return np.eye(least + 1)[least]  # H itself, or its square


def _coefficients(theta: float, degree: int, steepening: float, even: bool) -> np.ndarray:
    stride = 2 if even else 1
    orders = np.arange(stride, degree + 1, stride)
    weights = stride / orders
    last = int(_STEEPENING_TERMS * len(orders))
    if last:
        weights[-last:] += steepening * np.pi / 2 / last
    coefficients = np.zeros(orders[-1] + 1)
    coefficients[orders] = 4 / np.pi * weights * np.sin(orders * theta)
    return coefficients


def _on_grid(coefficients: np.ndarray) -> np.ndarray:
    """The values at evenly spaced theta from 0 to pi."""
    points = fft.next_fast_len(_GRID_POINTS_PER_DEGREE * len(coefficients), real=True)
    return fft.rfft(coefficients, 2 * points).real


def _isolates(coefficients: np.ndarray, ends: np.ndarray, even: bool) -> bool:
    """Whether the series is monotonic across the slice, and keeps clear of its values outside that monotonic run."""
    values = _on_grid(coefficients)
    spacing = np.pi / (len(values) - 1)
    if even:  # the second half mirrors the first
        values = values[: (len(values) + 1) // 2]
        ends = np.minimum(ends, np.pi - ends)
    first = int(ends.min() / spacing)
    last = min(int(ends.max() / spacing) + 1, len(values) - 1)
    falls = np.diff(values) < 0
    run_of_step = np.r_[0, np.cumsum(falls[1:] != falls[:-1])]
    if run_of_step[min(first, last - 1)] != run_of_step[last - 1]:
        return False
    elsewhere = values[:-1][run_of_step != run_of_step[last - 1]]
    clearance = _LEAST_CLEARANCE * np.ptp(values) / 2
    lowest, highest = sorted([values[first], values[last]])
    return not np.any((lowest - clearance < elsewhere) & (elsewhere < highest + clearance))
