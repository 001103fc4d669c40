"""Whether a product state revives, and the search for those that do.

A product state signals scars only if all of these hold:

- It lies in the bulk of the spectrum, by count of levels. Near the edges any model has few states, and recurs.
- Its fidelity F(t) collapses and comes back within a few natural times. Since F falls off exponentially with the
  number of sites n, what counts is the loss per site, -ln F / n.
- Other product states of its energy do not do the same, as they would in a strong field or a localised model.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import linalg, sparse, special
from scipy.sparse.csgraph import connected_components

from mpiscar.basis.block import Block
from mpiscar.basis.lattice import DIGITS, Lattice
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.communicator import SERIAL
from mpiscar.dynamics.revivals import first_revival
from mpiscar.scars.eigenstates import EDGE_SHARE, FEWEST_STATES
from mpiscar.spectrum.density import tridiagonals

_MOST_LOSS = 0.1  # per site: F = 0.30 on 12 sites, and 0.14 on 20
_MOST_LOSS_IN_A_SEARCH = 0.075  # the best of many states must do better
_CONTRAST = 1 / 3  # the loss must be at most this share of the rivals'
_RIVALS = 12  # product states of about the same energy
_RIVAL_QUANTILE = 0.75
_COLLAPSE = 0.1  # of the revival's height, which F must first fall below
_LEAST_ACTIVITY = 0.25  # of a typical product state's energy variance. With less, only a few sites move
_NATURAL_TIMES = 6  # a natural time is sqrt(n) / (the state's spread in energy); a free spin revives after pi of them
_TIMES = 300
_LONGEST_PERIOD = 4
_MOST_PATTERNS = 81
_MOST_STEPS = 400
_SPARE_STEPS = 20
_FINGERPRINT_STEPS = 4  # of Lanczos, which tell apart any two states that no symmetry relates
_FINGERPRINT_DECIMALS = 8
_STATES_AT_ONCE = 16


@dataclass(frozen=True)
class ProductState:
    """What a quench from one configuration showed.

    `position` is the share of the levels below its energy. `fidelity` is that of its first revival, at the time
    `period`, or 0 if it has none. `rival_fidelity` is the upper quartile of other product states' at its energy.
    """

    configuration: int
    sites: int
    position: float
    period: float | None
    fidelity: float
    rival_fidelity: float | None = None

    @property
    def fault(self) -> str | None:
        """Why it signals no scars, or None if it does."""
        if not EDGE_SHARE <= self.position <= 1 - EDGE_SHARE:
            side = "below" if self.position < 1 / 2 else "above"
            beyond = min(self.position, 1 - self.position)
            return f"lies at the edge of the spectrum, with about {beyond:.1%} of the levels {side} it"
        least = np.exp(-_MOST_LOSS * self.sites)
        if self.fidelity < least:
            return f"does not revive: its fidelity comes back to {self.fidelity:.2f}, and a scar's passes {least:.2f}"
        if self.rival_fidelity and self.fidelity < self.rival_fidelity**_CONTRAST:
            return (
                f"revives to {self.fidelity:.2f}, which does not stand out from other product states of its energy "
                f"({self.rival_fidelity:.2f})"
            )
        return None


def _quenched(
    configuration: int, sites: int, position: float, energies: np.ndarray, weights: np.ndarray
) -> ProductState:
    """From the state's spectral function, on `sites` free sites."""
    spread = np.sqrt(np.cov(energies, aweights=weights, bias=True))
    if spread <= np.finfo(float).eps ** 0.5 * np.abs(energies).max():  # an eigenstate
        return ProductState(configuration, sites, position, None, 0.0)
    times = np.linspace(0, _NATURAL_TIMES * np.sqrt(sites) / spread, _TIMES)
    fidelity = np.abs(np.exp(-1j * np.outer(times, energies)) @ weights) ** 2
    revival = first_revival(times, fidelity)
    if revival is None or fidelity[times < revival.period].min() > _COLLAPSE * revival.height:
        return ProductState(configuration, sites, position, None, 0.0)
    return ProductState(configuration, sites, position, revival.period, revival.height)


def periodic_states(lattice: Lattice) -> list[int]:
    """The configurations that repeat a short pattern over the free sites, and those that fill one sublattice."""
    free = np.array(lattice.free_sites) - 1
    fillings = []
    for period in range(1, _LONGEST_PERIOD + 1):
        closes = not lattice.ring or len(free) % period == 0
        if closes and lattice.levels**period <= _MOST_PATTERNS:
            fillings += [np.resize(pattern, len(free)) for pattern in _descending_patterns(lattice.levels, period)]
    if sublattice := lattice.sublattice():
        inside = np.isin(lattice.free_sites, sublattice)
        fillings += [np.where(inside, *pair) for pair in _descending_patterns(lattice.levels, 2)]
    digits = np.zeros((len(fillings), lattice.n), int)
    digits[:, free] = fillings
    return list(dict.fromkeys(lattice.configuration(digits).tolist()))


def _descending_patterns(levels: int, period: int) -> list[tuple[int, ...]]:
    return list(product(reversed(range(levels)), repeat=period))


def pattern_of(lattice: Lattice, configuration: int) -> str:
    """The shortest string that repeats to give the free sites' levels, the last time perhaps in part."""
    text = "".join(DIGITS[level] for level in lattice.digits(configuration)[np.array(lattice.free_sites) - 1])
    periods = (period for period in range(1, len(text) // 2 + 1) if text[period:] == text[:-period])
    return text[: next(periods, len(text))]


class Quenches:
    """Quenches of product states in one sector, in the site basis."""

    def __init__(self, model: Model, sector: Sector) -> None:
        self._sites = len(model.lattice.free_sites)
        self._configurations = sector.configurations()
        self._matrix = build_matrix(model.operator, Block.build(sector))
        self._energies = self._matrix.diagonal().real
        self._variances = abs(self._matrix - sparse.diags_array(self._energies)).power(2).sum(axis=1)
        self._components = connected_components(abs(self._matrix), directed=False)[1]

    def examine(self, configuration: int) -> ProductState:
        """The whole test of one state."""
        index = int(np.searchsorted(self._configurations, configuration))
        return self._with_rivals(self._quench([index])[0], index)

    def reviving(self, configurations: list[int]) -> list[ProductState]:
        """Those of some configurations that pass, best first. Of states that a symmetry relates, only the first."""
        indices = [
            index
            for index in np.searchsorted(self._configurations, configurations).tolist()
            if len(self._connected(index)) >= FEWEST_STATES
            and EDGE_SHARE <= self._position(index) <= 1 - EDGE_SHARE
            and self._variances[index] > _LEAST_ACTIVITY * np.median(self._variances[self._connected(index)])
        ]
        indices = self._unrelated(indices)
        least = np.exp(-_MOST_LOSS_IN_A_SEARCH * self._sites)
        quenches = zip(self._quench(indices), indices, strict=True)
        tested = [self._with_rivals(state, index) for state, index in quenches if state.fidelity >= least]
        return sorted((state for state in tested if not state.fault), key=lambda state: -state.fidelity)

    def _connected(self, index: int) -> np.ndarray:
        return np.flatnonzero(self._components == self._components[index])

    def _spread(self, index: int) -> float:
        """The standard deviation of the levels that H connects to this configuration."""
        connected = self._connected(index)
        return float(np.sqrt(self._energies[connected].var() + self._variances[connected].mean()))

    def _position(self, index: int) -> float:
        """A local Hamiltonian's density of levels is close to a Gaussian."""
        offset = self._energies[index] - self._energies[self._connected(index)].mean()
        return float(special.ndtr(offset / (self._spread(index) or 1.0)))

    def _unrelated(self, indices: list[int]) -> list[int]:
        firsts: dict[tuple, int] = {}
        for index, run in zip(indices, self._lanczos(indices, _FINGERPRINT_STEPS) if indices else (), strict=True):
            fingerprint = (np.concatenate(run) / self._spread(index)).round(_FINGERPRINT_DECIMALS)
            firsts.setdefault(tuple(fingerprint), index)
        return list(firsts.values())

    def _with_rivals(self, state: ProductState, index: int) -> ProductState:
        connected = self._connected(index)
        if state.fault or len(connected) < FEWEST_STATES:
            return state
        others = np.random.default_rng(0).permutation(connected[connected != index])
        # Rounding the distance keeps the choice random among all that are about as near.
        distances = np.round(2 * np.abs(self._energies[others] - self._energies[index]) / self._spread(index))
        rivals = self._quench(others[np.argsort(distances, kind="stable")[:_RIVALS]].tolist())
        return replace(state, rival_fidelity=float(np.quantile([r.fidelity for r in rivals], _RIVAL_QUANTILE)))

    def _quench(self, indices: list[int]) -> list[ProductState]:
        states = []
        for first in range(0, len(indices), _STATES_AT_ONCE):
            batch = indices[first : first + _STATES_AT_ONCE]
            for index, run in zip(batch, self._lanczos(batch, max(map(self._steps, batch))), strict=True):
                energies, vectors = linalg.eigh_tridiagonal(*run)
                configuration = int(self._configurations[index])
                states.append(_quenched(configuration, self._sites, self._position(index), energies, vectors[0] ** 2))
        return states

    def _steps(self, index: int) -> int:
        """Each step adds two exact moments, and a time t needs t times the spectrum's half width of them."""
        if not self._variances[index]:
            return 1
        duration = _NATURAL_TIMES * np.sqrt(self._sites / self._variances[index])
        half_width = np.sqrt(self._sites) * self._spread(index)
        return min(int(duration * half_width / 2) + _SPARE_STEPS, _MOST_STEPS)

    def _lanczos(self, indices: list[int], steps: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each configuration, the diagonal and the links of its own tridiagonal matrix."""
        start = np.zeros((len(self._energies), len(indices)), self._matrix.dtype)
        start[indices, np.arange(len(indices))] = 1
        diagonals, links = tridiagonals(self._matrix.dot, SERIAL, start, steps)
        if diagonals.shape[1] < steps and len(indices) > 1:  # one ran out of states, which stopped them all
            return [self._lanczos([index], steps)[0] for index in indices]
        return list(zip(diagonals, links, strict=True))
