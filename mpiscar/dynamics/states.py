"""The state that a quench starts from, as amplitudes on a list of configurations."""

import math
from dataclasses import dataclass

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.errors import InputError

MAX_CONFIGURATIONS = 1 << 26
"""The most that a product of one-site states is spread over. Listing them takes 1.6 GB."""

_ROUNDING = 1e-15  # an amplitude such as cos(pi / 2)
_NEGLIGIBLE = 1e-26  # a weight outside the sectors that is only rounding


@dataclass(frozen=True, eq=False)
class SparseState:
    """A unit vector. Its configurations ascend, and none has the amplitude 0."""

    configurations: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def of(cls, configurations: np.ndarray, amplitudes: np.ndarray) -> "SparseState":
        """Normalised, with the amplitudes of a repeated configuration added up."""
        if not np.isfinite(amplitudes).all():
            raise InputError("The state's amplitudes must all be finite.")
        distinct, places = np.unique(configurations, return_inverse=True)
        sums = np.zeros(len(distinct), complex)
        np.add.at(sums, places, amplitudes)
        if not sums.any():
            raise InputError("The state is zero. Give it at least one amplitude that is not.")
        present = sums != 0
        values = sums[present] if sums.imag.any() else sums[present].real
        values = values / np.abs(values).max()  # so that the norm can neither overflow nor underflow
        return cls(distinct[present].astype(np.int64), values / np.linalg.norm(values))

    @classmethod
    def pattern(cls, configuration: int) -> "SparseState":
        return cls(np.array([configuration], np.int64), np.ones(1))

    def by_sector(self, model: Model) -> list[np.ndarray]:
        """For each of the model's sectors, which of the configurations lie in it."""
        return [sector.index(self.configurations) >= 0 for sector in model.sectors]

    def within(self, model: Model, *, project: bool) -> "SparseState":
        """The part in the model's sectors. Unless it is to be projected, the state must have no other."""
        inside = np.any(self.by_sector(model), axis=0)
        if not inside.any():
            raise InputError("The state lies in none of the model's sectors. Choose a state that does.")
        outside = np.sum(np.abs(self.amplitudes[~inside]) ** 2)
        if outside > _NEGLIGIBLE and not project:
            raise _leak(f"A share {outside:.3g}")
        return self if inside.all() else SparseState.of(self.configurations[inside], self.amplitudes[inside])


def product_state(model: Model, site_states: np.ndarray, *, project: bool) -> SparseState:
    """The product of one-site states, given as a row of amplitudes for each site, within the model's sectors."""
    norms = np.linalg.norm(site_states, axis=1, keepdims=True)
    if not norms.all():
        raise InputError("The state of a site is zero. Give each site at least one amplitude that is not.")
    site_states = site_states / norms
    site_states[np.abs(site_states) < _ROUNDING] = 0
    support = math.prod(np.count_nonzero(site_states, axis=1).tolist())
    dimension = sum(sector.dimension for sector in model.sectors)
    if min(support, dimension) > MAX_CONFIGURATIONS:
        raise InputError(
            f"The state is spread over {min(support, dimension):,} configurations, and the limit is "
            f"{MAX_CONFIGURATIONS:,}. Lower n."
        )
    if support <= dimension:
        return _expanded(site_states).within(model, project=project)
    if not project:
        raise _leak("Part")
    configurations = np.concatenate([sector.configurations() for sector in model.sectors])
    amplitudes = np.ones(len(configurations), site_states.dtype)
    for place, site_state in enumerate(site_states[::-1]):
        amplitudes *= site_state[configurations // len(site_state) ** place % len(site_state)]
    return SparseState.of(configurations, amplitudes)


def _expanded(site_states: np.ndarray) -> SparseState:
    configurations = np.zeros(1, np.int64)
    amplitudes = np.ones(1)
    for site_state in site_states:
        levels = np.flatnonzero(site_state)
        configurations = np.add.outer(configurations * len(site_state), levels).ravel()
        amplitudes = np.outer(amplitudes, site_state[levels]).ravel()
    return SparseState.of(configurations, amplitudes)


def _leak(share: str) -> InputError:
    return InputError(
        f"{share} of the state lies outside the model's sectors. Add those sectors to the model, or set "
        "project = true to drop that part."
    )
