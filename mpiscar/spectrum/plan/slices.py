"""From the levels that a job asks for to slices: half-open intervals of energy, solved and stored one by one."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from mpiscar.spectrum.density import Density
from mpiscar.spectrum.levels import Interval, SpectralBounds

# Edges sit on a grid, so that rounding cannot make them depend on the number of ranks, and off its points
# by an irrational part of a step, so that they miss the round energies where degenerate levels lie.
GRID = 2.0**-22  # of the spectrum's width
_OFF_GRID = np.sqrt(0.19)
_FINEST_GRID = 2.0**-30  # some forty tolerances
_STEPS_PER_LEVEL = 8
_LEAST_PADDING = 4  # steps
_PADDING_SPACINGS = 0.2  # of the mean level spacing
_PADDING_LEVELS = 0.02  # the share of further levels that padding may bring in


def _grid(density: Density) -> float:
    """Finer for a huge sector, so that a step holds far less than one level."""
    return float(
        np.clip(2.0 ** -np.ceil(np.log2(_STEPS_PER_LEVEL * max(density.levels, 1)) + _OFF_GRID), _FINEST_GRID, GRID)
    )


def _snapped(edge: float, bounds: SpectralBounds, grid: float = GRID) -> float:
    step = grid * 2.0 ** np.round(np.log2(bounds.width) + _OFF_GRID)
    return float(np.copysign((np.floor(abs(edge) / step + _OFF_GRID) + _OFF_GRID) * step, edge))


def everything(bounds: SpectralBounds) -> Interval:
    return _snapped(bounds.enclosure[0], bounds), _snapped(bounds.enclosure[1], bounds)


def padded(low: float, high: float, density: Density) -> Interval:
    """A little more than [low, high], which keeps edges and shifts clear of any level that the job aims at."""
    bounds = density.bounds
    bottom, top = everything(bounds)
    low, high = np.clip([low, high], bottom, top)
    grid = _grid(density)
    least = _LEAST_PADDING * grid * bounds.width
    usual = _PADDING_SPACINGS * bounds.width / max(density.levels, 50)
    spare_levels = 2 + _PADDING_LEVELS * density.between(low, high)  # a dense cluster next door must stay outside
    below = np.clip(low - density.energy_at(density.below(low) - spare_levels), least, max(least, usual))
    above = np.clip(density.energy_at(density.below(high) + spare_levels) - high, least, max(least, usual))
    return max(bottom, _snapped(low - below, bounds, grid)), min(top, _snapped(high + above, bounds, grid))


def around(target: float, levels: float, density: Density) -> Interval:
    """The interval centred on `target` that is expected to hold so many levels."""
    if levels >= density.levels:
        return everything(density.bounds)
    radii = np.sort(np.r_[0, np.abs(density.energies - target)])
    radius = np.interp(levels, density.below(target + radii) - density.below(target - radii), radii)
    return padded(target - radius, target + radius, density)


def with_margin(count: int) -> float:
    """Enough more than `count` that the survey's noise seldom calls for a second round."""
    return 1.03 * count + 1.7 * np.sqrt(count) + 3


def wanted_intervals(
    density: Density, window: Interval | None, targets: Sequence[float], count: float
) -> list[Interval]:
    """For a window, or for so many levels round each target, or else for the whole spectrum."""
    bottom, top = everything(density.bounds)
    if window is not None:
        return [padded(*window, density)] if window[0] < top and window[1] > bottom else []
    if count:
        return [around(target, count, density) for target in np.clip(targets, bottom, top)]
    return [(bottom, top)]


def with_edge_moved(slices: Sequence[Interval], edge: float, bounds: SpectralBounds) -> list[Interval]:
    """For an edge that has hit a level. An outer edge moves outwards, so that all that was covered stays so."""
    above = [high - low for low, high in slices if low == edge]
    below = [high - low for low, high in slices if high == edge]
    direction = np.sign(edge) if above and below else -1 if above else 1  # mirrored edges stay mirrored
    others = [abs(other - edge) for interval in slices for other in interval if other != edge]
    moved = edge + direction * _OFF_GRID * min(GRID * bounds.width, min(others) / 2)
    return [(moved if low == edge else low, moved if high == edge else high) for low, high in slices]


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    union: list[Interval] = []
    for low, high in sorted(intervals):
        if union and low <= union[-1][1]:
            union[-1] = (union[-1][0], max(high, union[-1][1]))
        else:
            union.append((low, high))
    return union


def _pieces(intervals: Sequence[Interval], breaks: Iterable[float]) -> list[Interval]:
    edges = sorted({*breaks, *(edge for interval in intervals for edge in interval)})
    return [piece for piece in pairwise(edges) if covers(intervals, *piece)]


def covers(intervals: Iterable[Interval], low: float, high: float) -> bool:
    return any(start <= low and high <= end for start, end in merged(intervals))


def new_slices(
    wanted: Iterable[Interval], existing: Sequence[Interval], density: Density, levels: float, *, chiral: bool
) -> list[Interval]:
    """Cut what `existing` leaves of `wanted` into slices of about `levels` levels at most.

    In a `chiral` spectrum slices mirror each other where they can, so that one solve serves two.
    """
    wanted = merged(wanted)
    breaks = [edge for interval in existing for edge in interval]
    mirrored = [(-high, -low) for low, high in wanted] if chiral else []
    mirror_breaks = [edge for interval in mirrored for edge in interval]
    if sum(density.between(*p) for p in _pieces(wanted, mirror_breaks) if covers(mirrored, *p)) > 1.5 * levels:
        breaks += mirror_breaks
    slices: list[Interval] = []
    for low, high in _pieces(wanted, breaks):
        if covers(existing, low, high):
            continue
        if chiral and high < 0:
            edges = [-edge for edge in reversed(_cuts(-high, -low, density, levels, chiral))]
        else:
            edges = _cuts(low, high, density, levels, chiral)
        slices += pairwise(edges)
    return slices


def _cuts(low: float, high: float, density: Density, levels: float, chiral: bool) -> list[float]:
    symmetric = chiral and low == -high
    pieces = max(1, int(np.ceil(density.between(low, high) / levels)))
    pieces += symmetric and pieces % 2 == 0  # no edge on the zero modes
    counts = density.below(low) + density.between(low, high) * np.arange(1, pieces) / pieces
    cuts = density.energy_at(counts)
    # Cuts pile up on a highly degenerate level, which no edge can divide.
    narrowest = 0.1 * levels * density.bounds.width / density.levels
    edges = [0.0 if symmetric else low]
    for cut in cuts:
        if edges[-1] + narrowest < cut < high - narrowest and not (chiral and abs(cut) < narrowest):
            edges.append(_snapped(cut, density.bounds, _grid(density)))
    inner = edges[1:]
    return [low, *(-edge for edge in reversed(inner) if symmetric), *inner, high]


def _covered_radius(target: float, slices: Sequence[Interval], bounds: SpectralBounds) -> float:
    bottom, top = everything(bounds)
    low, high = next(part for part in merged(slices) if part[0] <= target <= part[1])
    return min(target - low if low > bottom else np.inf, high - target if high < top else np.inf)


def wider(target: float, missing: int, slices: Sequence[Interval], density: Density) -> Interval:
    """An interval round `target` that reaches past the slices, by well over `missing` expected levels."""
    radius = _covered_radius(target, slices, density.bounds)
    low, high = around(target, density.between(target - radius, target + radius) + 2 * missing + 8, density)
    least = padded(target - radius, target + radius, density)
    return min(low, least[0]), max(high, least[1])


def shortfall(
    energies: np.ndarray, slices: Sequence[Interval], bounds: SpectralBounds, target: float, count: int
) -> int:
    """How many of the `count` levels nearest the target could still lie outside the slices."""
    radius = _covered_radius(target, slices, bounds)
    if radius == np.inf:
        return 0
    return max(0, count - int(np.count_nonzero(np.abs(energies - target) < radius - 2 * bounds.tolerance)))
