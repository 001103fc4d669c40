"""Measuring states that are given in a block's basis."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mpiscar.analysis.columns import Column, SiteStates
from mpiscar.analysis.lane_eigenvalues import LANES

if TYPE_CHECKING:
    from mpiscar.basis.block import Block
    from mpiscar.basis.model import Model

Measure = Callable[[SiteStates], dict[str, np.ndarray]]
"""Gives named arrays, whose first axis runs over the states."""

_AMPLITUDES_AT_ONCE = 1 << 18  # stays in cache, and still spreads Python's overhead over many small states


def measure_block(measure: Measure, model: "Model", block: "Block", amplitudes: np.ndarray) -> dict[str, np.ndarray]:
    """Measure the columns of `amplitudes`, expanding only a few to the site basis at a time."""
    step = max(1, _AMPLITUDES_AT_ONCE // block.sector.dimension)
    if step > LANES // 2:  # whole groups for `density_eigenvalues`
        step = LANES * round(step / LANES)
    parts = []
    for first in range(0, amplitudes.shape[1], step):
        in_sites = block.to_sites(amplitudes[:, first : first + step])
        parts.append(measure(SiteStates(model, block.sector, np.ascontiguousarray(in_sites.T))))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def column_values(columns: Sequence[Column], states: SiteStates) -> dict[str, np.ndarray]:
    """With its first argument bound, this is the `Measure` of these columns."""
    return {column.name: column.values(states) for column in columns}
