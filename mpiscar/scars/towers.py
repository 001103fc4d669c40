"""Towers of large overlap with the reference state, and the numerical scars in them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import chiral_sites
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.scars.named import mean_value
from mpiscar.spectrum.blocks import block_labels, block_problem
from mpiscar.spectrum.levels import level_numbers
from mpiscar.spectrum.plan.density import spectral_function

NO_OVERLAP = 1e-12


@dataclass(frozen=True)
class Tower:
    """The energies from `low` to `high`, which hold at most `weight` of the reference state."""

    peak: float
    low: float
    high: float
    weight: float


def has_towers(model: Model, sector: Sector) -> bool:
    return model.towers != 0 and model.reference is not None and model.reference in sector


def reference_spectrum(
    model: Model, sector: Sector, steps: int, comm: Communicator = SERIAL
) -> tuple[np.ndarray, np.ndarray]:
    """The reference state's spectral function, as ascending energies and weights, from the blocks it lies in."""
    parts = []
    for symmetry in block_labels(model, sector):
        if not Block.build(sector, symmetry, orbit_of=model.reference).dimension:
            continue
        block = Block.build(sector, symmetry)
        state = block.from_sites(model.reference_vector(sector))[:, 0]
        if state @ state > NO_OVERLAP:
            problem = block_problem(model, block, comm)
            parts.append(spectral_function(problem, state[problem.rows.start : problem.rows.stop], steps))
    energies, weights = np.concatenate(parts, axis=1)
    order = np.argsort(energies)
    return energies[order], weights[order]


def find_towers(model: Model, sector: Sector, *, steps: int = 300, comm: Communicator = SERIAL) -> list[Tower]:
    """Walk outwards from the central peak, taking the highest peak about one spacing further each time.

    Towers meet halfway between their peaks. More `steps` place the peaks more precisely.
    """
    energies, weights = reference_spectrum(model, sector, steps, comm)
    chiral, width = chiral_sites(model) is not None, np.ptp(energies)
    if not width:
        return [Tower(float(energies[0]), -np.inf, np.inf, 1.0)]
    spacing = width / (2 * model.towers) if model.towers else _revival_frequency(energies, weights)
    # Lanczos may return a level twice, or split a peak over neighbours, so sum over a narrow range.
    below = np.r_[0, np.cumsum(weights)]
    reach = 0.25 * width / steps
    heights = below[np.searchsorted(energies, energies + reach)] - below[np.searchsorted(energies, energies - reach)]
    heights += 1e-3 * weights

    peaks = [0.0 if chiral else float(energies[np.argmax(heights)])]
    for direction in (1,) if chiral else (1, -1):
        latest = peaks[0]
        while np.any(direction * (energies - latest) > spacing / 2):
            latest += direction * spacing
            near = np.flatnonzero(np.abs(energies - latest) <= spacing / 2)
            if weights[near].sum() > NO_OVERLAP:
                latest = float(energies[near[np.argmax(heights[near])]])
                peaks.append(latest)
    peaks = sorted([*peaks, *(-peak for peak in peaks[1:] if chiral)])

    edges = [-np.inf, *(np.add(peaks[1:], peaks[:-1]) / 2).tolist(), np.inf]
    slack = 2 * width / steps  # the quadrature places weight only to within the spacing of its nodes
    return [
        Tower(peak, low, high, float(weights[(low - slack < energies) & (energies < high + slack)].sum()))
        for peak, low, high in zip(peaks, edges, edges[1:], strict=False)
    ]


def _revival_frequency(energies: np.ndarray, weights: np.ndarray) -> float:
    """2 pi over the time of the first clear revival."""
    spread = np.sqrt(np.cov(energies, aweights=weights, bias=True))
    times = np.linspace(0, 30 / spread, 1500)
    fidelity = np.abs(np.exp(-1j * np.outer(times, energies)) @ weights)
    maxima = 1 + np.flatnonzero((fidelity[1:-1] > fidelity[:-2]) & (fidelity[1:-1] >= fidelity[2:]))
    first = maxima[fidelity[maxima] >= 0.7 * fidelity[maxima].max()][0] if len(maxima) else -1
    return float(2 * np.pi / times[first])


def scar_energies(model: Model, sector: Sector, comm: Communicator = SERIAL) -> list[float]:
    """Where to look for scars: the towers' peaks, or failing those the exact scars' own energies."""
    if has_towers(model, sector):
        return [tower.peak for tower in find_towers(model, sector, steps=2000, comm=comm)]
    configurations = sector.configurations()
    return [mean_value(model.operator, (configurations, scar)) for scar in model.exact_scars(sector).T]


def numerical_scars(
    towers: list[Tower],
    energies: np.ndarray,
    overlaps: np.ndarray,
    tolerance: float,
    solved: Callable[[float, float], bool],
) -> np.ndarray:
    """Which states span the reference state's projection on the level of largest overlap in each tower.

    A tower that peaks at E = 0 takes the zero modes. Any other level counts only if the whole tower is
    `solved`, or if what is left of the tower's weight could not beat it.
    """
    numbers = level_numbers(energies, tolerance)
    level_overlaps = np.bincount(numbers, overlaps)[numbers]
    scars = np.zeros(len(energies), bool)
    for tower in towers:
        inside = (tower.low <= energies) & (energies < tower.high)
        if tower.peak == 0:
            scars |= np.abs(energies) <= tolerance
        elif inside.any():
            best = np.argmax(np.where(inside, level_overlaps, -1))
            if solved(tower.low, tower.high) or level_overlaps[best] >= tower.weight - overlaps[inside].sum():
                scars |= numbers == numbers[best]
    return scars & (overlaps > NO_OVERLAP)
