"""Ratios of consecutive level spacings, r = min(s_i, s_i+1) / max(s_i, s_i+1), which need no unfolding.

The means and the surmises are those of Atas, Bogomolny, Giraud and Roux, Phys. Rev. Lett. 110, 084101 (2013).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpiscar.spectrum.levels import SpectralBounds

EDGE = 0.15
"""The share of a sector's energy range, at each end, that counts as its edge."""


@dataclass(frozen=True)
class Ensemble:
    """The statistics of one kind of spectrum. `density` is that of r, on 0 <= r <= 1."""

    name: str
    mean_ratio: float
    density: Callable[[np.ndarray], np.ndarray]


def _poisson_density(r: np.ndarray) -> np.ndarray:
    return 2 / (1 + r) ** 2


def _goe_density(r: np.ndarray) -> np.ndarray:
    return 27 / 4 * (r + r**2) / (1 + r + r**2) ** 2.5


def _gue_density(r: np.ndarray) -> np.ndarray:
    return 81 * np.sqrt(3) / (2 * np.pi) * (r + r**2) ** 2 / (1 + r + r**2) ** 4


def _gse_density(r: np.ndarray) -> np.ndarray:
    return 729 * np.sqrt(3) / (2 * np.pi) * (r + r**2) ** 4 / (1 + r + r**2) ** 7


POISSON = Ensemble("Poisson", 2 * np.log(2) - 1, _poisson_density)
"""Independent levels: an integrable or localised model."""

GOE = Ensemble("GOE", 0.5307, _goe_density)
"""A chaotic block with an antiunitary symmetry, such as any real one."""

GUE = Ensemble("GUE", 0.5996, _gue_density)
"""A chaotic block with none."""

GSE = Ensemble("GSE", 0.6744, _gse_density)
"""A chaotic block whose antiunitary symmetry squares to -1. Each of its pairs of levels counts once."""

ENSEMBLES = {"orthogonal": GOE, "unitary": GUE, "symplectic": GSE}
"""By the name that a block's label gives."""


def at_edge(energies: np.ndarray, bounds: SpectralBounds, edge: float = EDGE) -> np.ndarray:
    return np.minimum(energies - bounds.lowest, bounds.highest - energies) < edge * bounds.width


def spacing_ratios(runs: list[np.ndarray], bounds: SpectralBounds, *, edge: float = EDGE) -> np.ndarray:
    """The ratios of one fully resolved block, from ascending runs of levels with none missing.

    Edges and zero modes are left out, and no spacing reaches across E = 0 where a level lies there. A degenerate
    level counts once, and so does each half of a spectrum that is symmetric about 0.

    >>> spacing_ratios([np.array([1.0, 2.0, 4.0, 12.0])], SpectralBounds(-100, 100))
    array([0.5 , 0.25])
    """
    tolerance = bounds.tolerance
    every = np.concatenate([np.empty(0), *runs])
    is_symmetric = np.allclose(every, -every[::-1], rtol=0, atol=tolerance)
    ratios = [np.empty(0)]
    for run in runs:
        is_new_level = np.diff(run, prepend=-np.inf) > tolerance
        levels = run[is_new_level & ~at_edge(run, bounds, edge)]
        positive = levels[levels > tolerance]
        negative = levels[levels < -tolerance]
        if is_symmetric:
            ratios.append(_consecutive_ratios(positive))
        elif len(positive) + len(negative) < len(levels):
            ratios += [_consecutive_ratios(negative), _consecutive_ratios(positive)]
        else:
            ratios.append(_consecutive_ratios(levels))
    return np.concatenate(ratios)


def _consecutive_ratios(levels: np.ndarray) -> np.ndarray:
    gaps = np.diff(levels)
    return np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1])
