"""Cheap surveys of a spectrum: its ends, its density of levels, and one state's spectral function."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg

from mpiscar.communicator import Communicator
from mpiscar.spectrum.levels import ENCLOSURE_MARGIN, SpectralBounds
from mpiscar.spectrum.linalg.completeness import RISK
from mpiscar.spectrum.problem import Problem

_RANDOM_VECTORS = 8
_STEP_WIDTH = 1e-6  # of the spectrum's: a known level is a ramp this wide, so that counts can be interpolated
_BREAKDOWN = 1e-14  # a Lanczos vector this short, relative to the matrix, ends the Krylov space
_POINTS_PER_MOMENT = 4
_GAP_QUANTILES = 12  # coarse, so that the tails of a blurred cluster do not fill a gap
_FEWEST_BESIDE_GAP = 3  # levels; fewer may be no more than the survey's noise
_GAP_SHARE = 0.75  # of an interval
_GAP_MARGIN = 0.002
_GAP_DEPTH = 2
_GAUSSIAN_REACH = 4.0  # standard deviations, beyond which a sampled block is taken to have no levels


@dataclass(frozen=True, eq=False)
class Density:
    """An estimate of the number of levels below each of a grid of energies. It blurs them over `resolution`."""

    bounds: SpectralBounds
    energies: np.ndarray
    counts: np.ndarray
    resolution: float = 0.0

    @property
    def levels(self) -> float:
        return float(self.counts[-1])

    def below(self, energy: ArrayLike) -> Any:
        return np.interp(energy, self.energies, self.counts)  # type: ignore[arg-type]

    def between(self, low: float, high: float) -> float:
        return float(self.below(high) - self.below(low))

    def energy_at(self, count: ArrayLike) -> Any:
        return np.interp(count, self.counts, self.energies)  # type: ignore[arg-type]

    def gap_cuts(self, low: float, high: float, depth: int = _GAP_DEPTH) -> list[float]:
        """Ascending energies that part the levels between `low` and `high` from any wide gaps among them.

        An iteration converges by the spacing of levels relative to its interval, so a gap must be an interval of its
        own. Each run of levels keeps a margin as wide as itself.
        """
        levels = self.between(low, high)
        if depth == 0 or levels < _FEWEST_BESIDE_GAP:
            return []
        shares = (np.arange(_GAP_QUANTILES) + 0.5) / _GAP_QUANTILES
        points = np.r_[low, self.energy_at(self.below(low) + levels * shares).clip(low, high), high]
        widest = int(np.argmax(np.diff(points)))
        start, end = points[widest : widest + 2]
        if end - start < _GAP_SHARE * (high - low):
            return []
        least_margin = max(_GAP_MARGIN * (high - low), 16 * _STEP_WIDTH * self.bounds.width)
        below = start + max(start - low, least_margin) if widest > 0 else low
        above = end - max(high - end, least_margin) if widest < _GAP_QUANTILES else high
        if above - below < (high - low) / 2:
            return []
        lower = [*self.gap_cuts(low, below, depth - 1), float(below)] if below > low else []
        upper = [float(above), *self.gap_cuts(above, high, depth - 1)] if above < high else []
        return lower + upper

    def mirrored(self) -> "Density":
        bounds = SpectralBounds(-self.bounds.highest, -self.bounds.lowest)
        return Density(bounds, -self.energies[::-1], self.levels - self.counts[::-1], self.resolution)

    def through(self, exact: Mapping[float, int]) -> "Density":
        """Stretched so as to pass through exact counts, of which the first and the last enclose the spectrum."""
        known = np.array(sorted(exact))
        energies = np.union1d(self.energies, known)
        rising = self.below(energies) + (energies - known[0]) / self.bounds.width  # strictly, also across gaps
        counts = np.interp(rising, rising[np.searchsorted(energies, known)], [exact[energy] for energy in known])
        return Density(self.bounds, energies, counts, self.resolution)

    @classmethod
    def total(cls, parts: Sequence["Density"]) -> "Density":
        bounds = SpectralBounds(min(part.bounds.lowest for part in parts), max(part.bounds.highest for part in parts))
        energies = np.unique(np.concatenate([part.energies for part in parts]))
        return cls(bounds, energies, reduce(np.add, (part.below(energies) for part in parts)))

    @classmethod
    def of_levels(cls, levels: np.ndarray) -> "Density":
        levels = np.sort(levels)
        bounds = SpectralBounds(float(levels[0]), float(levels[-1]))
        half = _STEP_WIDTH * bounds.width / 2
        energies = np.unique(np.r_[levels - half, levels + half])
        below = np.searchsorted(levels + half, energies, side="right")
        return cls(bounds, energies, below.astype(float))

    @classmethod
    def gaussian(cls, dimension: int, mean: float, variance: float) -> "Density":
        """What the central limit theorem gives a local Hamiltonian on many sites."""
        deviations = np.linspace(-_GAUSSIAN_REACH, _GAUSSIAN_REACH, 1001)
        energies = mean + math.sqrt(variance) * deviations
        weights = np.cumsum(np.exp(-(deviations**2) / 2))
        return cls(SpectralBounds(energies[0], energies[-1]), energies, dimension * weights / weights[-1])


def spectral_function(problem: Problem, state: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Energies and weights w with <state| f(H) |state> = sum w f(E) for polynomials f of degree < 2 steps.

    This is Lanczos in three vectors. Without reorthogonalisation a level may come twice, sharing its weight.
    """
    (diagonal,), (links,) = tridiagonals(problem.times, problem.comm, state[:, None], steps)
    energies, vectors = linalg.eigh_tridiagonal(diagonal, links)
    return energies, (problem.comm.norms(state[:, None]) * vectors[0]) ** 2


def find_bounds(problem: Problem) -> SpectralBounds:
    """The ends of the spectrum, from inside. The chance that a level lies outside their enclosure is below `RISK`.

    k Lanczos steps from a random vector miss an end by more than a share e of the width with a chance below
    1.648 sqrt(D) exp(-sqrt(e) (2k - 1)), for any spectrum (Kuczynski and Wozniakowski, SIAM J. Matrix Anal. Appl. 13,
    1094 (1992)). Independent vectors multiply their chances.
    """
    share = ENCLOSURE_MARGIN / (1 + 2 * ENCLOSURE_MARGIN)
    exponent = math.log(1.648 * math.sqrt(2 * problem.dimension)) - math.log(RISK / 2) / _RANDOM_VECTORS
    steps = math.ceil((exponent / math.sqrt(share) + 1) / 2)
    product = problem.product
    start = product.xp.asarray(problem.random(_RANDOM_VECTORS, seed=0))
    runs = zip(*tridiagonals(product.__matmul__, problem.comm, start, steps, product.xp), strict=True)
    values = np.concatenate([linalg.eigvalsh_tridiagonal(diagonal, links) for diagonal, links in runs])
    return SpectralBounds(float(values.min()), float(values.max()))


def tridiagonals(
    times: Callable[[Any], Any], comm: Communicator, start: Any, steps: int, xp: Any = np
) -> tuple[np.ndarray, np.ndarray]:
    """A separate Lanczos run from each column. Returns a row of diagonal and of off-diagonal entries for each."""
    current = start / xp.asarray(comm.norms(start))
    previous = xp.zeros_like(current)
    diagonals = []
    links = [np.zeros(start.shape[1])]
    for _ in range(steps):
        image = times(current) - previous * xp.asarray(links[-1])
        diagonals.append(comm.dots(current, image).real)
        image -= current * xp.asarray(diagonals[-1])
        links.append(comm.norms(image))
        if links[-1].min() <= _BREAKDOWN * max(np.abs(diagonals[-1]).max(), links[-2].max()):
            break
        previous = current
        current = image / xp.asarray(links[-1])
    return np.transpose(diagonals), np.transpose(links)[:, 1:-1]


class KernelPolynomial:
    """The kernel polynomial method (Weisse et al., Rev. Mod. Phys. 78, 275 (2006)), on eight random vectors."""

    def __init__(self, problem: Problem) -> None:
        self._dimension = problem.dimension
        self._bounds = find_bounds(problem)
        bottom, top = self._bounds.enclosure
        self._centre = (bottom + top) / 2
        self._radius = (top - bottom) / 2
        random = problem.random(_RANDOM_VECTORS, seed=1)
        if problem.is_complex:
            random = np.stack([random.real, random.imag], axis=1).reshape(-1, _RANDOM_VECTORS)
        self._moments = problem.product.moments(np.sign(random), self._centre, self._radius)

    def density(self, moments: int) -> Density:
        """Asking for more moments continues from those that are there."""
        traces = self._moments.up_to(moments)[:moments]
        orders = np.arange(moments)
        phase = np.pi / (moments + 1)
        jackson = ((moments - orders + 1) * np.cos(phase * orders) + np.sin(phase * orders) / np.tan(phase)) / (
            moments + 1
        )
        # Integrating T_k(cos theta) over theta gives sin(k theta) / k, and one FFT sums those.
        terms = np.r_[0, (jackson * traces / traces[0])[1:] / orders[1:]]
        points = _POINTS_PER_MOMENT * moments
        thetas = np.pi * np.arange(points + 1) / points
        share_above = (thetas - 2 * np.fft.rfft(terms, 2 * points).imag) / np.pi
        energies = self._centre + self._radius * np.cos(thetas[::-1])
        counts = np.maximum.accumulate(self._dimension * (1 - share_above[::-1]))
        return Density(self._bounds, energies, counts, resolution=np.pi * self._radius / moments)
