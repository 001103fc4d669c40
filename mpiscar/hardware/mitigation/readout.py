"""Readout correction with one 2 x 2 matrix for each qubit."""

from collections.abc import Mapping

import numpy as np

Histogram = Mapping[str, int]


def _bits_and_shares(histogram: Histogram) -> tuple[np.ndarray, np.ndarray]:
    """bits[outcome, qubit], and each outcome's share of the shots."""
    outcomes = np.array([int(outcome, 2) for outcome in histogram])
    qubits = len(next(iter(histogram)))
    counts = np.array(list(histogram.values()))
    return outcomes[:, None] >> np.arange(qubits) & 1, counts / counts.sum()


def _chances_of_one(histogram: Histogram) -> np.ndarray:
    bits, shares = _bits_and_shares(histogram)
    return shares @ bits


def readout_inverse(zeros: Histogram, ones: Histogram) -> np.ndarray:
    """weights[qubit, bit read], whose mean over shots is the chance that the qubit was in |0>.

    With u = P(1 | 0) and d = P(0 | 1) they are (1 - d, -d) / (1 - u - d).
    """
    from_zero = _chances_of_one(zeros)
    from_one = _chances_of_one(ones)
    contrast = np.where(from_one > from_zero, from_one - from_zero, np.nan)
    return np.column_stack([from_one, from_one - 1]) / contrast[:, None]


def all_zeros_probability(histogram: Histogram, weights: np.ndarray) -> float:
    bits, shares = _bits_and_shares(histogram)
    return float(shares @ weights[np.arange(len(weights)), bits].prod(axis=1))
