"""Energies alone: a sector's bounds, which energies are one level, and which a job asked for."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

RESIDUAL_LIMIT = 1e-10
"""No pair is stored whose |H v - E v| is above this times the spectral radius."""

ORTHONORMALITY_LIMIT = 1e-10
"""No slice is stored whose vectors' overlaps differ from 0 and 1 by more than this."""

ENCLOSURE_MARGIN = 0.0117
"""The share of the width by which the true ends of a spectrum may lie beyond the estimated ones."""

Interval = tuple[float, float]


@dataclass(frozen=True)
class SpectralBounds:
    """The lowest and the highest level of a sector, approached from inside, and the tolerances they set."""

    lowest: float
    highest: float

    @property
    def radius(self) -> float:
        return max(abs(self.lowest), abs(self.highest))

    @property
    def width(self) -> float:
        """Never zero, so that a wholly degenerate sector still has a scale."""
        return max(self.highest - self.lowest, 1e-9 * self.radius) or 1.0

    @property
    def enclosure(self) -> tuple[float, float]:
        """An interval that holds every level."""
        return self.lowest - ENCLOSURE_MARGIN * self.width, self.highest + ENCLOSURE_MARGIN * self.width

    @property
    def tolerance(self) -> float:
        """Energies closer than this are one level. A large constant in H widens it only to its rounding."""
        return max(0.25 * RESIDUAL_LIMIT * (self.highest - self.lowest), 1e-14 * (self.radius or 1.0))


def level_numbers(energies: np.ndarray, tolerance: float) -> np.ndarray:
    """Number the levels from 0 upwards, and give each energy (in any order) its level's number."""
    order, numbers = np.argsort(energies), np.zeros(len(energies), int)
    numbers[order[1:]] = np.cumsum(np.diff(energies[order]) > tolerance)
    return numbers


def selected(
    energies: np.ndarray,
    bounds: SpectralBounds,
    *,
    window: tuple[float, float] | None,
    targets: Sequence[float],
    count: int,
) -> np.ndarray:
    """Which of a sector's energies are asked for. Edges are included, and no level is cut in two."""
    tolerance = bounds.tolerance
    if window is not None:
        chosen = (window[0] - tolerance <= energies) & (energies <= window[1] + tolerance)
    else:
        chosen = np.full(len(energies), not count)
        for target in targets if len(energies) else ():
            distances = np.abs(energies - target)
            chosen |= distances <= np.sort(distances)[:count][-1] + tolerance
    numbers = level_numbers(energies, tolerance)
    return np.isin(numbers, numbers[chosen])
