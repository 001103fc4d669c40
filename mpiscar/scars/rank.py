"""Exact scars, by the rank of their windows.

A thermal state's reduced density matrix on a few neighbouring sites has all the rank that its sector allows. An exact
scar is annihilated by local operators, so its matrix has a kernel. That needs no basis and no training. The rank
counts only where the eigenvalues fall off a cliff: those of a localised state, or of one at the spectrum's edge, decay
smoothly through any threshold.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from mpiscar.analysis.columns import SiteStates
from mpiscar.analysis.lane_eigenvalues import density_eigenvalues
from mpiscar.analysis.windows import window
from mpiscar.basis.sector import Sector
from mpiscar.qcnn.placement import SiteBasis, Sites, windows
from mpiscar.scars.eigenstates import Eigenstates, Series

RESULT = "windows-2"
"""The name under which `window_columns` are kept. Raise its number when they change, to have them measured again."""

MOST_PATTERNS = 81  # in a window: six spins 1/2, or four spins 1
_SAMPLES = 4096  # configurations that show how many patterns a window has
_CHECKED_WINDOWS = 4
_ROUNDING = 1e-16
_NOISE = 1e-14  # the most that rounding makes of a zero
_SOFTENING = 1e-6  # hides the few tiny eigenvalues that a thermal state has by chance
_ZERO = 1e-11  # an eigenvalue of the kernel: the square of a solver's error in a vector, with room to spare
_CLIFF = 1e5  # the least ratio of the last eigenvalue that counts to the first that does not
SUSPECT = 0.9  # of a thermal state's rank, in one window
_LOW = 0.75  # of it, over all the windows that are checked
_FEWEST_FOR_A_MEDIAN = 9


@lru_cache(maxsize=64)
def checked_windows(sector: Sector) -> list[Sites]:
    """A few windows, from the middle outwards. They are as wide as `MOST_PATTERNS` and half the sites allow."""
    lattice = sector.lattice
    sample = SiteBasis(lattice, np.random.default_rng(0).choice(sector.configurations(), _SAMPLES))
    chosen = windows(lattice, 1)
    for width in range(2, lattice.n // 2 + 1):
        wider = windows(lattice, width)
        if len(np.unique(sample.patterns(wider[len(wider) // 2]))) > MOST_PATTERNS:
            break
        chosen = wider
    middle = len(chosen) // 2
    return [chosen[place] for place in sorted(range(len(chosen)), key=lambda p: abs(p - middle))[:_CHECKED_WINDOWS]]


def window_weights(sector: Sector, sites: Sites, states: np.ndarray) -> np.ndarray:
    """For each row of `states`, the descending eigenvalues of its reduced density matrix."""
    return density_eigenvalues(window(sector, sites).density_matrices(states))[:, ::-1].clip(_ROUNDING)


def ranks(weights: np.ndarray, *, strict: bool = False) -> np.ndarray:
    """How many of each row's descending weights lie above a cliff.

    Where there is no cliff, that is as many as lie above rounding, or with `strict` all of them.

    >>> weights = np.array([[0.5, 0.5, 1e-16, 1e-16, 1e-16], [1.0, 1e-4, 1e-8, 1e-12, 1e-16]])
    >>> ranks(weights), ranks(weights, strict=True)
    (array([2, 4]), array([2, 5]))
    """
    is_cliff = (weights[:, 1:] < _ZERO) & (weights[:, :-1] > _CLIFF * weights[:, 1:])
    above_cliff = 1 + np.argmax(np.column_stack([is_cliff, np.ones(len(weights), bool)]), axis=1)
    return above_cliff if strict else np.minimum(above_cliff, np.sum(weights > _NOISE, axis=1))


def window_columns(states: SiteStates) -> dict[str, np.ndarray]:
    """The middle window's rank, its entropy, and ln det(rho + `_SOFTENING`), which is a rank that changes smoothly."""
    weights = window_weights(states.sector, checked_windows(states.sector)[0], states.amplitudes)
    return {
        "window_rank": ranks(weights),
        "window_entropy": special.entr(weights).sum(axis=1),
        "window_log_det": np.log(weights + _SOFTENING).sum(axis=1),
    }


def checked_ranks(sector: Sector, states: np.ndarray, *, strict: bool = False) -> np.ndarray:
    """For each of the checked windows, a row of the ranks of the columns of `states`."""
    rows = np.ascontiguousarray(states.T)
    return np.array([ranks(window_weights(sector, sites, rows), strict=strict) for sites in checked_windows(sector)])


class Windows:
    """The middle window of every eigenstate, set against that of a thermal state with the same quantum numbers."""

    def __init__(self, eigenstates: Eigenstates) -> None:
        self._eigenstates = eigenstates
        columns = eigenstates.measure(RESULT, window_columns)
        self._ranks = columns["window_rank"]
        self._entropies = columns["window_entropy"]
        self._thermal_ranks: dict[Series, np.ndarray] = {}

    def suspects(self, series: Series) -> np.ndarray:
        """The states whose middle window has a low rank."""
        ranks = self._ranks[series.states]
        if len(ranks) >= _FEWEST_FOR_A_MEDIAN and ranks.min() > SUSPECT * np.median(ranks):
            return series.states[:0]
        is_low = ranks <= SUSPECT * self._thermal(series)[0]
        return series.states[is_low & self._eigenstates.has_vector[series.states]]

    def are_low(self, series: Sequence[Series], states: np.ndarray) -> np.ndarray:
        """Whether each column, over the sector's configurations, has a low rank in all the checked windows together."""
        thermal = np.median([self._thermal(each).sum() for each in series])
        return checked_ranks(series[0].sector, states, strict=True).sum(axis=0) <= _LOW * thermal

    def relative_entropies(self, series: Series, states: np.ndarray) -> np.ndarray:
        """These states' window entropies, as shares of a random state's."""
        weights = window_weights(series.sector, checked_windows(series.sector)[0], self._random_state(series).T)
        return self._entropies[states] / special.entr(weights).sum()

    def _thermal(self, series: Series) -> np.ndarray:
        """The rank in each checked window.

        A random state of the block has what its symmetries allow. A typical eigenstate may have less: it also has
        a total spin, and obeys whatever is conserved and was not found.
        """
        if series not in self._thermal_ranks:
            states = self._random_state(series)
            alike = np.concatenate([each.states for each in self._eigenstates.series if each.charges == series.charges])
            typical = alike[(self._ranks[alike] >= np.median(self._ranks[alike])) & self._eigenstates.has_vector[alike]]
            if len(alike) >= _FEWEST_FOR_A_MEDIAN and len(typical):
                states = np.hstack([states, self._eigenstates.in_sites([typical[self._ranks[typical].argmin()]])])
            self._thermal_ranks[series] = checked_ranks(series.sector, states).min(axis=1)
        return self._thermal_ranks[series]

    def _random_state(self, series: Series) -> np.ndarray:
        block = self._eigenstates.block(series.block)
        amplitudes = np.random.default_rng(0).normal(size=(block.dimension, 1))
        if block.fragments is not None:
            amplitudes[block.fragments != series.fragment] = 0
        return block.to_sites(amplitudes / np.linalg.norm(amplitudes))
