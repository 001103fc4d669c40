"""The mean and the variance of S_z, the sum of Z over the sites that are not frozen.

Z is the Pauli matrix on a site of two levels, with no factor 1/2. On d levels, level j has Z = j - (d - 1)/2.
"""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from mpiscar.analysis.columns.column import Column, SiteStates

if TYPE_CHECKING:
    from mpiscar.basis.sector import Sector


@lru_cache(maxsize=1)
def _magnetisation(sector: "Sector") -> np.ndarray:
    """S_z of each configuration."""
    lattice = sector.lattice
    digits = lattice.digits(sector.configurations())
    return sum((lattice.sz[digits[:, site - 1]] for site in lattice.free_sites), np.zeros(sector.dimension))


def _mean(states: SiteStates) -> np.ndarray:
    return states.probabilities @ _magnetisation(states.sector)


def _variance(states: SiteStates) -> np.ndarray:
    deviations = _magnetisation(states.sector) - _mean(states)[:, None]
    return np.vecdot(states.probabilities, deviations**2)


SZ_MEAN = Column(
    "sz_mean",
    "The mean of S_z, the sum of Z over the sites that are not frozen.",
    _mean,
    label="mean of $S_z$",
    version=2,
    phase_blind=True,
)
SZ_VARIANCE = Column(
    "sz_variance", "The variance of S_z.", _variance, label="variance of $S_z$", version=2, phase_blind=True
)
