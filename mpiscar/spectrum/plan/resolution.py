"""A block's density of levels, as fine as the job needs where it looks, and no finer than pays.

A blurred density is harmless in a smooth spectrum. Next to a narrow cluster it would have the solver find thousands of
levels where a hundred were asked for. So the survey goes on while that would save more than it costs.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg

from mpiscar.spectrum import rates
from mpiscar.spectrum.density import Density, KernelPolynomial
from mpiscar.spectrum.levels import Interval
from mpiscar.spectrum.linalg.mumps import Factorization
from mpiscar.spectrum.methods import BlockSurvey
from mpiscar.spectrum.methods.dense import FragmentSpectra
from mpiscar.spectrum.methods.shift_invert import factor_seconds
from mpiscar.spectrum.plan import slices
from mpiscar.spectrum.plan.choice import cheapest_seconds, is_exhaustive
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.request import Machine, Request
from mpiscar.spectrum.setbacks import NotConverged

_EXACT_DIMENSION = 500  # up to here, all eigenvalues are the cheapest survey
_FEWEST_MOMENTS = 128
_USUAL_MOMENTS = 2048  # at most, before anything calls for more
_MOST_MOMENTS = 2**17
_USUAL_SECONDS = 0.2  # likewise
_STEP_SECONDS = 3e-5  # Python's share of each product
_FEWEST_LEVELS = 25  # fewer cost the solver no less
_SURVEY_SHARE = 0.25  # of the solve's time, that going on with the survey may take
_EIGENVALUE_SHARE = 0.5  # of a dense solve's time, without the vectors
_FEWEST_PROBES = 6  # fewer counts by inertia would settle nothing
_BLUR_REACH = 3  # resolutions
_PROBE_SHARE = 0.4713  # of a bracket; irregular, so as to miss levels


@dataclass(frozen=True)
class Focus:
    """Where a job looks. `share` is this block's part of the levels round each target."""

    request: Request
    targets: tuple[float, ...]
    share: float

    @property
    def levels(self) -> float:
        return self.share * slices.with_margin(self.request.count) if self.request.count else 0

    def intervals(self, density: Density) -> list[Interval]:
        return slices.wanted_intervals(density, self.request.window, self.targets, self.levels)


def resolved_density(problem: Problem, block: BlockSurvey, focus: Focus, machine: Machine) -> tuple[Density, bool]:
    """Collective. `block` lacks only its density and bounds. Also says whether the density is still blurred."""
    if problem.fragments is not None:
        return Density.of_levels(FragmentSpectra(problem).energies), False
    if problem.dimension <= _EXACT_DIMENSION:
        return _exact(problem), False

    estimator = KernelPolynomial(problem)
    seconds_per_moment = (_STEP_SECONDS + 8 * rates.product_seconds(*block.real_size)) / 2
    resolving = 4 * problem.dimension / max(focus.levels, _FEWEST_LEVELS) if focus.targets else _FEWEST_MOMENTS * 4
    moments = 2 * int(np.clip(min(resolving, _USUAL_SECONDS / seconds_per_moment), _FEWEST_MOMENTS, _USUAL_MOMENTS) / 2)
    while True:
        density = estimator.density(moments)
        if not is_exhaustive(focus.request) or _agree(estimator.density(moments // 2), density, focus):
            return density, False
        block = replace(block, density=density, bounds=density.bounds)
        budget = _SURVEY_SHARE * cheapest_seconds(block, _blurred(density, focus), focus.request, machine)
        exact_seconds = _EIGENVALUE_SHARE * rates.DENSE_SECONDS * problem.dimension**3
        counting_seconds = 4 * _FEWEST_PROBES * factor_seconds(block) if _factor_fits(block, machine) else np.inf
        if (
            moments * seconds_per_moment > min(budget, exact_seconds / 8, counting_seconds / 8)
            or moments > _MOST_MOMENTS
        ):
            break
        moments *= 2
    if exact_seconds < min(budget, counting_seconds) and 16 * problem.dimension**2 < machine.memory_per_rank / 2:
        return _exact(problem), False
    if counting_seconds / 4 < budget:
        return _by_inertia(problem, density, focus, probes=int(budget / factor_seconds(block))), True
    return density, True


def _exact(problem: Problem) -> Density:
    return Density.of_levels(linalg.eigvalsh(np.vstack(problem.comm.allgather(problem.matrix.toarray()))))


def _factor_fits(block: BlockSurvey, machine: Machine) -> bool:
    return block.factor is not None and block.factor.bytes < machine.memory_per_rank / 2


def _slack(levels: float) -> float:
    return 0.2 * max(levels, _FEWEST_LEVELS)


def _agree(coarse: Density, fine: Density, focus: Focus) -> bool:
    """Whether doubling the resolution has left the number of levels in the wanted intervals as it was."""
    intervals = [*focus.intervals(coarse), *focus.intervals(fine)]
    return all(abs(fine.between(*each) - coarse.between(*each)) < _slack(fine.between(*each)) for each in intervals)


def _blurred(density: Density, focus: Focus) -> list[Interval]:
    """All that the solver may have to cover, for want of resolution."""
    reach = _BLUR_REACH * density.resolution
    return slices.merged((low - reach, high + reach) for low, high in focus.intervals(density))


def _by_inertia(problem: Problem, density: Density, focus: Focus, *, probes: int) -> Density:
    """Bisect round the edges of the wanted intervals, with exact counts from Sylvester's law of inertia."""
    bottom, top = density.bounds.enclosure
    counts = {bottom: 0, top: problem.dimension}
    factorization = Factorization(problem)
    with suppress(NotConverged):  # a probe on a level, or too little memory: what is known so far must do
        for _ in range(probes):
            probe = _next_probe(density.through(counts), sorted(counts), focus)
            if probe is None:
                break
            counts[probe] = factorization.factor(probe)
    factorization.close()
    return density.through(counts)


def _next_probe(density: Density, known: Sequence[float], focus: Focus) -> float | None:
    """In the bracket round an edge that leaves the most levels in doubt."""
    reach = _BLUR_REACH * density.resolution
    narrowest = 16 * slices.GRID * density.bounds.width
    doubts = []
    for interval in focus.intervals(density):
        for edge in interval:
            place = int(np.clip(np.searchsorted(known, edge), 1, len(known) - 1))
            low = max(known[place - 1], edge - reach)
            high = min(known[place], edge + reach)
            doubt = density.between(low, high)
            if high - low > narrowest and doubt > 2 * _slack(density.between(*interval)):
                doubts.append((doubt, low + _PROBE_SHARE * (high - low)))
    return max(doubts)[1] if doubts else None
