"""The fidelity F(t) = |<psi(0)|psi(t)>|^2 = |sum_a w_a exp(-i E_a t)|^2, with hbar = 1."""

import numpy as np

_PHASES_AT_ONCE = 1 << 20


def fidelity(energies: np.ndarray, times: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For a superposition of eigenstates with these probabilities, which are by default equal.

    >>> fidelity(np.array([-1.0, 1.0]), np.array([0, np.pi / 4, np.pi])).round(9)
    array([1. , 0.5, 1. ])
    """
    weights = np.ones(len(energies)) if weights is None else weights
    real = np.zeros(len(times))
    imaginary = np.zeros(len(times))
    step = _PHASES_AT_ONCE // (len(times) + 1) + 1
    for first in range(0, len(energies), step):
        phases = np.outer(times, energies[first : first + step])
        real += np.cos(phases) @ weights[first : first + step]
        imaginary += np.sin(phases) @ weights[first : first + step]
    return (real**2 + imaginary**2) / weights.sum() ** 2
