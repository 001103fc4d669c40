"""The evenly spaced peaks in a reviving state's spectral function, and the approximate scar under each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.scars.named import exact_scar_energies
from mpiscar.spectrum.blocks import block_labels, block_problem, is_chiral
from mpiscar.spectrum.density import spectral_function

NO_OVERLAP = 1e-12
_STEPS = 300  # of Lanczos: enough to tell the peaks apart
_TARGET_STEPS = 2000  # and enough to place each among the levels near it
_MERGING = 0.25  # of the mean distance between Lanczos's nodes. Nearer ones are one level, or one split peak
_TIE_BREAK = 1e-3  # of a node's own weight, which picks the highest of those that were merged
_SPREADS = 30  # how long the fidelity is followed, in units of 1 / (the state's spread in energy)
_TIMES = 1500
_CLEAR_REVIVAL = 0.7  # of the highest one's amplitude


@dataclass(frozen=True)
class Peak:
    """A peak at `energy`. It owns the energies from `low` to `high`, which hold at most `weight` of the state."""

    energy: float
    low: float
    high: float
    weight: float


def has_towers(model: Model, sector: Sector) -> bool:
    """Whether the model names a reference state in this sector, and takes its scars from that."""
    return model.towers != 0 and model.reference is not None and model.reference in sector


def names_towers(model: Model) -> bool:
    return any(has_towers(model, sector) for sector in model.sectors)


def reference_spectrum(
    model: Model, sector: Sector, steps: int = _STEPS, comm: Communicator = SERIAL
) -> tuple[np.ndarray, np.ndarray]:
    """The reference state's spectral function, as ascending energies and weights, from the blocks it lies in."""
    parts = []
    for symmetry in block_labels(model, sector):
        if not Block.build(sector, symmetry, orbit_of=model.reference).dimension:
            continue
        block = Block.build(sector, symmetry, comm=comm)
        state = block.project(np.array([model.reference]), np.ones(1))
        if np.vdot(state, state).real > NO_OVERLAP:
            problem = block_problem(model, block, comm)
            parts.append(spectral_function(problem, state[problem.rows.start : problem.rows.stop], steps))
    energies, weights = np.concatenate(parts, axis=1)
    order = np.argsort(energies)
    return energies[order], weights[order]


def find_peaks(
    model: Model, sector: Sector, energies: np.ndarray, weights: np.ndarray, *, steps: int = _STEPS
) -> list[Peak]:
    """Walk outwards from the central peak, taking the highest one about one spacing further each time.

    The ascending `energies` and their `weights` are the reference state's spectral function, exact or from so many
    `steps`. Peaks own the energies up to halfway to the next.
    """
    width = np.ptp(energies)
    if not width:
        return [Peak(float(energies[0]), -np.inf, np.inf, 1.0)]
    spacing = width / (2 * model.towers) if model.towers else _revival_frequency(energies, weights)
    heights = _merged(energies, weights, _MERGING * width / steps)
    if is_chiral(model, sector):
        upper = _walk(energies, weights, heights, 0.0, spacing)
        tops = [*(-top for top in reversed(upper)), 0.0, *upper]
    else:
        centre = float(energies[np.argmax(heights)])
        lower = _walk(energies, weights, heights, centre, -spacing)
        tops = [*reversed(lower), centre, *_walk(energies, weights, heights, centre, spacing)]

    edges = [-np.inf, *(np.add(tops[1:], tops[:-1]) / 2).tolist(), np.inf]
    slack = 2 * width / steps  # the quadrature places weight only to within the spacing of its nodes
    return [
        Peak(top, low, high, float(weights[(low - slack < energies) & (energies < high + slack)].sum()))
        for top, low, high in zip(tops, edges, edges[1:], strict=False)
    ]


def _merged(energies: np.ndarray, weights: np.ndarray, reach: float) -> np.ndarray:
    """The weight within `reach` of each node."""
    below = np.r_[0, np.cumsum(weights)]
    near = below[np.searchsorted(energies, energies + reach)] - below[np.searchsorted(energies, energies - reach)]
    return near + _TIE_BREAK * weights


def _walk(energies: np.ndarray, weights: np.ndarray, heights: np.ndarray, start: float, step: float) -> list[float]:
    """The peaks from `start` to the end of the spectrum that `step` points to."""
    tops = []
    latest = start
    while np.any((energies - latest) / step > 1 / 2):
        latest += step
        near = np.flatnonzero(np.abs(energies - latest) <= abs(step) / 2)
        if weights[near].sum() > NO_OVERLAP:
            latest = float(energies[near[np.argmax(heights[near])]])
            tops.append(latest)
    return tops


def _revival_frequency(energies: np.ndarray, weights: np.ndarray) -> float:
    """2 pi over the time of the first clear revival."""
    spread = np.sqrt(np.cov(energies, aweights=weights, bias=True))
    times = np.linspace(0, _SPREADS / spread, _TIMES)
    amplitude = np.abs(np.exp(-1j * np.outer(times, energies)) @ weights)
    maxima = 1 + np.flatnonzero((amplitude[1:-1] > amplitude[:-2]) & (amplitude[1:-1] >= amplitude[2:]))
    first = maxima[amplitude[maxima] >= _CLEAR_REVIVAL * amplitude[maxima].max()][0] if len(maxima) else -1
    return float(2 * np.pi / times[first])


def scar_energies(model: Model, sector: Sector, comm: Communicator = SERIAL) -> list[float]:
    """Where to look for scars: the reference state's peaks, or failing those the exact scars' own energies."""
    if has_towers(model, sector):
        spectrum = reference_spectrum(model, sector, _TARGET_STEPS, comm)
        return [peak.energy for peak in find_peaks(model, sector, *spectrum, steps=_TARGET_STEPS)]
    return exact_scar_energies(model, sector)


def scar_levels(
    peaks: list[Peak],
    energies: np.ndarray,
    levels: np.ndarray,
    overlaps: np.ndarray,
    *,
    tolerance: float,
    covers: Callable[[float, float], bool],
) -> list[int]:
    """Under each peak, the one of the states' `levels` that has the largest overlap with the reference state.

    A peak at E = 0 takes the zero modes. Any other level counts only if the states cover all of the peak's
    energies, or if what is left of the peak's weight could not beat it.
    """
    level_overlaps = np.bincount(levels, overlaps)[levels]
    winners = []
    for peak in peaks:
        inside = np.abs(energies) <= tolerance if peak.energy == 0 else (peak.low <= energies) & (energies < peak.high)
        best = np.argmax(np.where(inside, level_overlaps, -1))
        unbeatable = peak.energy == 0 or level_overlaps[best] >= peak.weight - overlaps[inside].sum()
        if inside[best] and level_overlaps[best] > NO_OVERLAP and (unbeatable or covers(peak.low, peak.high)):
            winners.append(int(levels[best]))
    return winners
