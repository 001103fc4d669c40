"""Cheap surveys of a spectrum: its ends, its density of levels, and one state's spectral function."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.old_product import LANES
from mpiscar.spectrum.problem import Problem

EXACT_DIMENSION = 500
"""Up to this size a dense solve is the cheapest survey."""


@dataclass(frozen=True, eq=False)
class Density:
    """An estimate of the number of levels below each of a grid of energies."""

    bounds: SpectralBounds
    energies: np.ndarray
    counts: np.ndarray

    def below(self, energy: float | np.ndarray) -> np.ndarray:
        return np.interp(energy, self.energies, self.counts)

    def between(self, low: float, high: float) -> float:
        return float(self.below(high) - self.below(low))

    @classmethod
    def total(cls, parts: Sequence["Density"]) -> "Density":
        bounds = SpectralBounds(min(part.bounds.lowest for part in parts), max(part.bounds.highest for part in parts))
        energies = np.unique(np.concatenate([part.energies for part in parts]))
        return cls(bounds, energies, np.sum([part.below(energies) for part in parts], axis=0))


def spectral_function(problem: Problem, state: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Energies and weights w with <state| f(H) |state> = sum w f(E) for polynomials f of degree < 2 steps.

    This is Lanczos in three vectors. Without reorthogonalisation a level may come twice, sharing its weight.
    """
    comm, product = problem.comm, problem.product
    norm = comm.norms(state[:, None])[0]
    current, previous = product.vectors(), product.vectors()
    current[: product.owned, 0] = state / norm
    diagonal, links = [], [0.0]
    for _ in range(steps):
        product.step(current, previous, 1.0, 0.0, previous, 1 - links[-1])
        vector, image = current[: product.owned, :1], previous[: product.owned, :1]
        diagonal.append(comm.inner(vector, image).item())
        image -= diagonal[-1] * vector
        links.append(comm.norms(image)[0])
        if links[-1] <= 1e-14 * max(abs(diagonal[-1]), *links):
            break
        image /= links[-1]
        current, previous = previous, current
    energies, vectors = linalg.eigh_tridiagonal(diagonal, links[1:-1])
    return energies, (norm * vectors[0]) ** 2


def estimate_density(problem: Problem, moments: int) -> Density:
    """The kernel polynomial method on eight random vectors. It resolves about pi / `moments` of the radius."""
    if problem.dimension <= EXACT_DIMENSION:
        levels = linalg.eigvalsh(np.vstack(problem.comm.allgather(problem.matrix.toarray())))
        bounds = SpectralBounds(float(levels[0]), float(levels[-1]))
        steps = np.sort(np.r_[levels, levels + 1e-6 * bounds.width]) - 5e-7 * bounds.width
        return Density(bounds, steps, np.arange(1, 2 * len(levels) + 1) // 2)
    lanczos_steps = 60
    while True:
        ritz_values, _ = spectral_function(problem, problem.random(1, seed=0)[:, 0], lanczos_steps)
        bounds = SpectralBounds(float(ritz_values[0]), float(ritz_values[-1]))
        traces = _chebyshev_traces(problem, bounds, moments // 2)
        if np.all(np.abs(traces) <= 1.001 * traces[0]):  # a level outside the enclosure makes them blow up
            break
        lanczos_steps *= 4

    orders, phase = np.arange(len(traces)), np.pi / (len(traces) + 1)
    jackson = (
        ((len(traces) - orders + 1) * np.cos(phase * orders) + np.sin(phase * orders) / np.tan(phase)) * phase / np.pi
    )
    points = 4 * len(traces)
    angles = np.pi * np.arange(points + 1) / points
    sines = -np.fft.rfft(np.r_[0, (jackson * traces / traces[0])[1:] / orders[1:]], 2 * points).imag
    above = (angles + 2 * sines) / np.pi
    bottom, top = bounds.enclosure
    energies = (bottom + top) / 2 + (top - bottom) / 2 * np.cos(angles)
    return Density(bounds, energies[::-1], np.maximum.accumulate(problem.dimension * (1 - above[::-1])))


def _chebyshev_traces(problem: Problem, bounds: SpectralBounds, steps: int) -> np.ndarray:
    """Two moments for each product, from T_2k = 2 T_k^2 - T_0 and T_(2k+1) = 2 T_(k+1) T_k - T_1."""
    product, (bottom, top) = problem.product, bounds.enclosure
    current, previous = product.vectors(), product.vectors()
    current[: product.owned] = np.sign(problem.random(LANES, seed=0))
    sums = np.empty((steps, 2))
    for k in range(steps):
        product.step(current, previous, (4 if k else 2) / (top - bottom), (bottom + top) / 2, previous, 0.0)
        vector = current[: product.owned]
        sums[k] = np.vdot(vector, vector), np.vdot(vector, previous[: product.owned])
        current, previous = previous, current
    sums = problem.comm.sum(sums)
    return (2 * sums - sums[0]).ravel()
