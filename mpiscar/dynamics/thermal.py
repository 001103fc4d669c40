"""The values that a quench reaches if it thermalises: those of exp(-beta H) at the state's energy.

They come from typical states exp(-beta H / 2) r with random r (Sugiura and Shimizu, Phys. Rev. Lett. 111, 010401
(2013)), whose means are the ensemble's to about one part in the root of the number of states that it holds. Each
conserved part of the space keeps the weight that the state gives it.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpiscar.communicator import to_host
from mpiscar.dynamics.measurements import Measurements
from mpiscar.dynamics.propagator import Propagator
from mpiscar.dynamics.space import Space
from mpiscar.spectrum.linalg.product import Series

_RANDOM_ENTRIES = 1 << 15  # in all the typical states together: three digits. A space of up to 181 states is exact
_ENERGY_TOLERANCE = 1e-3  # as a share of the spread of the energies at infinite temperature
_SAME_LEVEL = 1e-9  # relative. With no more spread than this, beta changes nothing
_LONGEST_STEP = 8.0  # of beta times the radius. It keeps Newton's method from overshooting
_MOST_STEPS = 40
_SPARE_DEGREE = 12  # beyond the step, this leaves less than 1e-9 of the series


@dataclass(frozen=True)
class Thermal:
    """`energy` is None under a periodic drive, which heats a thermalising system to beta = 0."""

    energy: float | None
    beta: float
    values: dict[str, float]


def thermal_values(space: Space, measurements: Measurements, state: Any, propagator: Propagator | None) -> Thermal:
    """Collective. At the energy of `state` under the propagator's Hamiltonian, or without one at beta = 0."""
    ensemble = _TypicalStates(space, to_host(state))
    energy = None
    beta = 0.0
    if propagator:
        column = to_host(state)[:, None]
        energy = float(space.comm.inner(column, propagator.product @ column)[0, 0].real)
        beta = ensemble.cool_to(energy, propagator)
    weights = space.comm.norms(ensemble.columns) ** 2
    states = np.ascontiguousarray((ensemble.columns / np.sqrt(weights)).T)
    means = weights @ measurements.of(measurements.xp.asarray(states))
    values = dict(zip(measurements.names, means.tolist(), strict=True))
    del values["fidelity"]  # the overlap with one typical state is as large as its own fluctuation
    return Thermal(energy, beta, values)


class _TypicalStates:
    """The ensemble is the sum of the projectors on `columns`."""

    def __init__(self, space: Space, state: np.ndarray) -> None:
        self._comm = space.comm
        self._parts = space.conserved_parts
        self._part_count = max(self._comm.allgather(self._parts.max())) + 1
        self._weights = self._by_part(np.abs(state) ** 2)
        count = min(space.dimension, math.ceil(_RANDOM_ENTRIES / space.dimension))
        phases = np.exp(2j * np.pi * np.random.default_rng(0).random((count, space.dimension)))
        if count == space.dimension:
            phases = np.linalg.qr(phases)[0]
        self.columns = self._reweighted(space.own(phases).T)

    def cool_to(self, energy: float, propagator: Propagator) -> float:
        """Newton's method on E(beta), whose slope is minus the variance of H within the parts. Returns beta."""
        beta = 0.0
        mean, variance = self._moments(propagator)
        tolerance = _ENERGY_TOLERANCE * math.sqrt(variance)
        for _ in range(_MOST_STEPS):
            is_one_level = math.sqrt(variance) <= _SAME_LEVEL * propagator.size
            if abs(mean - energy) <= tolerance or is_one_level:
                break
            step = np.clip((mean - energy) / variance * propagator.radius, -_LONGEST_STEP, _LONGEST_STEP)
            series = Series(_half_boltzmann(step), propagator.centre, propagator.radius)
            self.columns = self._reweighted(propagator.product.series(series, self.columns))
            beta += step / propagator.radius
            mean, variance = self._moments(propagator)
        return float(beta)

    def _moments(self, propagator: Propagator) -> tuple[float, float]:
        images = propagator.product @ self.columns
        energies = self._by_part(np.vecdot(self.columns, images).real)
        means = np.divide(energies, self._weights, out=np.zeros_like(energies), where=self._weights > 0)
        deviations = images - means[self._parts, None] * self.columns
        return energies.sum(), float(np.sum(self._comm.norms(deviations) ** 2))

    def _reweighted(self, columns: np.ndarray) -> np.ndarray:
        present = self._by_part(np.vecdot(columns, columns).real)
        factors = np.divide(self._weights, present, out=np.zeros_like(present), where=present > 0)
        return columns * np.sqrt(factors)[self._parts, None]

    def _by_part(self, values: np.ndarray) -> np.ndarray:
        return self._comm.sum(np.bincount(self._parts, values, self._part_count))


def _half_boltzmann(step: float) -> np.ndarray:
    """The Chebyshev coefficients of exp(-step x / 2)."""
    degree = math.ceil(abs(step)) + _SPARE_DEGREE
    return np.polynomial.chebyshev.chebinterpolate(lambda x: np.exp(-step * x / 2), degree)
