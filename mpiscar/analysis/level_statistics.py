"""Ratios of consecutive level spacings, r = min(s_i, s_i+1) / max(s_i, s_i+1), which need no unfolding."""

import numpy as np

from mpiscar.spectrum.levels import SpectralBounds

GOE, POISSON = 0.5307, 2 * np.log(2) - 1
EDGE = 0.15
"""The share of a sector's energy range, at each end, that counts as its edge."""


def at_edge(energies: np.ndarray, bounds: SpectralBounds, edge: float = EDGE) -> np.ndarray:
    return np.minimum(energies - bounds.lowest, bounds.highest - energies) < edge * bounds.width


def spacing_ratios(runs: list[np.ndarray], bounds: SpectralBounds, *, edge: float = EDGE) -> np.ndarray:
    """The ratios of one symmetry block, from ascending runs of levels with none missing.

    Edges and zero modes are left out, and no spacing reaches across E = 0 where a level lies there. A degenerate
    level counts once, and so does each half of a spectrum that is symmetric about 0.
    """
    tolerance, every = bounds.tolerance, np.concatenate([np.empty(0), *runs])
    symmetric = np.allclose(every, -every[::-1], rtol=0, atol=tolerance)
    ratios = [np.empty(0)]
    for run in runs:
        levels = run[(np.diff(run, prepend=-np.inf) > tolerance) & ~at_edge(run, bounds, edge)]
        positive, negative = levels[levels > tolerance], levels[levels < -tolerance]
        has_zero_modes = len(positive) + len(negative) < len(levels)
        for part in [positive] if symmetric else [negative, positive] if has_zero_modes else [levels]:
            gaps = np.diff(part)
            ratios.append(np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1]))
    return np.concatenate(ratios)


def goe_density(r: np.ndarray) -> np.ndarray:
    """The surmise from 3 x 3 matrices, on 0 <= r <= 1."""
    return 27 / 4 * (r + r**2) / (1 + r + r**2) ** 2.5


def poisson_density(r: np.ndarray) -> np.ndarray:
    return 2 / (1 + r) ** 2
