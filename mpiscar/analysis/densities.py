"""Densities of a set of energies and of their differences, broadened by a Gaussian of standard deviation `width`.

Energies are binned far below the width, so that the differences of N of them cost N log N, not N^2.
"""

import numpy as np
from scipy import fft

_BINS_PER_WIDTH = 32
_MAX_BINS = 1 << 17
_REACH = 6  # widths. The Gaussian is below 1e-7 there


def energy_density(energies: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid, and the states per unit energy on it."""
    grid, counts = _binned(energies, width)
    return grid, _broadened(counts, grid[1] - grid[0], width)


def difference_density(energies: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    """A grid, and on it the ordered pairs of different states per unit of E_a - E_b."""
    grid, counts = _binned(energies, width)
    step = grid[1] - grid[0]
    pairs = _convolved(counts, counts[::-1]).round()
    pairs[len(grid) - 1] -= len(energies)  # each state with itself
    return step * np.arange(1 - len(grid), len(grid)), _broadened(pairs, step, width)


def _binned(energies: np.ndarray, width: float) -> tuple[np.ndarray, np.ndarray]:
    low = energies.min() - _REACH * width
    span = np.ptp(energies) + 2 * _REACH * width
    step = max(width / _BINS_PER_WIDTH, span / _MAX_BINS)
    counts = np.bincount(np.rint((energies - low) / step).astype(int), minlength=int(span / step) + 2)
    return low + step * np.arange(len(counts)), counts.astype(float)


def _broadened(counts: np.ndarray, step: float, width: float) -> np.ndarray:
    reach = int(_REACH * width / step)
    gaussian = np.exp(-0.5 * (np.arange(-reach, reach + 1) * step / width) ** 2)
    return _convolved(counts, gaussian / (step * gaussian.sum()))[reach : reach + len(counts)].clip(0)


def _convolved(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """scipy.signal would do, but importing it takes longer than a figure."""
    length = len(a) + len(b) - 1
    size = fft.next_fast_len(length, real=True)
    return fft.irfft(fft.rfft(a, size) * fft.rfft(b, size), size)[:length]
