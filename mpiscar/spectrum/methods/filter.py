"""Block Lanczos on a Chebyshev polynomial of H. It needs only products, so its memory grows as the dimension."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mpiscar.spectrum import rates
from mpiscar.spectrum.levels import Interval, SpectralBounds
from mpiscar.spectrum.linalg import step_filter
from mpiscar.spectrum.linalg.columns_apart import WIDTH_OVER_NODES, ColumnProduct
from mpiscar.spectrum.linalg.lanczos import (
    POLE_SHARES,
    SPARE_ROOM,
    BlockLanczos,
    Transform,
    is_clear_of_pole,
    krylov_cost,
)
from mpiscar.spectrum.linalg.ritz import RitzPairs, reach
from mpiscar.spectrum.linalg.tall_products import combined
from mpiscar.spectrum.methods.method import BlockSurvey, Cost, Method, Resources
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.request import Request
from mpiscar.spectrum.setbacks import Crowded, NotConverged

# The size of the basis, from the number of levels within 1 / degree of the step in theta. Measured on a uniform
# random spectrum.
_VECTORS_PER_LEVEL = 2.45
_FEWEST_STEPS = 35
_DEGREE_RATIO = 1.1  # between the degrees that are compared
_AS_FAST = 1.03  # among degrees that take this nearly the same time, the lowest needs the fewest products
_DEGREE_GROWTH = 3  # after a degree has proved too low
_HIGHEST_DEGREE = 2_000_000  # rounding in the recurrence grows with the degree, and here reaches the residual limit
_SUBLATTICE_WORK = 0.55
_END_POINTS = (0.0, 0.013, 0.029)  # of the interval
_RESIDUAL_PER_REACH = 0.04  # seen from 0.01 to 0.4 on three chains
_HIDDEN_CLUSTERS = 4  # where the density is blurred, levels lie closer than it shows, and need a higher degree


@dataclass(frozen=True)
class Design:
    """A degree, and the size of the basis that it is expected to need. `even` filters work on one sublattice."""

    degree: int
    vectors: int
    even: bool


class Filter(Method):
    name = "filter"
    runs_on_gpu = True
    slice_levels = 400  # its cost hardly depends on their number

    def __init__(self, problem: Problem, block: BlockSurvey, request: Request) -> None:
        super().__init__(problem, block, request)
        self._too_low: list[tuple[float, float, int]] = []  # intervals, and the degrees that failed on them

    @classmethod
    def costs(
        cls, block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
    ) -> list[Cost] | None:
        return [_cost(block, interval, design(block, *interval, resources), resources) for interval in slices]

    def solve(self, low: float, high: float, monitor: Monitor) -> Eigenpairs:
        low, high = self.with_margin(low, high)
        bottom, top = self.block.density.bounds.enclosure
        if high <= bottom or top <= low:
            return self.problem.no_pairs()
        resources = Resources(monitor.most_vectors, self.problem.gpu, self.product.block_width)
        planned = design(self.block, low, high, resources)
        highest = _highest_degree(self.block, low, high, planned.even)
        failed = [degree for start, end, degree in self._too_low if start < (low + high) / 2 < end]
        degree = min(max([planned.degree, *failed]), highest)
        degree = int(monitor.saved_setting((low, high)) or degree)
        while True:
            transform = ChebyshevStep(self, low, high, degree, even=planned.even)
            try:
                return BlockLanczos(self.problem, transform, self.block.bounds, monitor, vectors=planned.vectors).run()
            except Crowded:
                if degree >= _HIGHEST_DEGREE:
                    raise NotConverged(f"No polynomial resolves the levels from {low:.9g} to {high:.9g}.") from None
                if _DEGREE_GROWTH * degree > 2 * highest:
                    self._too_low.append((low, high, _DEGREE_GROWTH * degree))
                    raise
            degree = min(_DEGREE_GROWTH * degree, highest)

    def take_sent_bytes(self) -> int:
        sent = self.product.sent_bytes
        self.product.sent_bytes = 0
        return sent

    @cached_property
    def product(self) -> Any:
        """Nodes take their own columns wherever each can hold the matrix."""
        problem = self.problem
        nodes = len(problem.comm.node_starts()) - 1
        if problem.matrix_on_each_node and 1 < nodes <= WIDTH_OVER_NODES:
            return ColumnProduct(problem.matrix, problem.comm, signs=problem.signs)
        return problem.product


def design(block: BlockSurvey, low: float, high: float, resources: Resources) -> Design:
    """The cheapest degree. A lower one needs fewer products in all, but a longer basis."""
    even = block.chiral and _is_far_from_zero(low, high, block.density.bounds)
    bottom, top = _enclosure(block, even)
    highest = _highest_degree(block, low, high, even)
    degrees = np.unique((highest / _DEGREE_RATIO ** np.arange(np.log(highest) / np.log(_DEGREE_RATIO) + 1)).astype(int))
    degrees = np.maximum(degrees, 1)
    middle = step_filter.angles(np.array([low, high]), (bottom, top)).mean()
    upper, lower = (np.cos(np.clip(middle + side / degrees, 0, np.pi)) for side in (-1, 1))
    centre, radius = (bottom + top) / 2, (top - bottom) / 2
    levels = block.density.below(centre + radius * upper) - block.density.below(centre + radius * lower)
    vectors = np.minimum(_VECTORS_PER_LEVEL * levels + _FEWEST_STEPS * resources.block_width, block.dimension).astype(
        int
    )
    designs = [Design(int(degree), int(size), even) for degree, size in zip(degrees, vectors, strict=True)]
    fitting = [each for each in designs if each.vectors <= resources.most_vectors / SPARE_ROOM] or designs[-1:]
    times = [_cost(block, (low, high), each, resources).work.seconds() for each in fitting]
    return next(each for each, seconds in zip(fitting, times, strict=True) if seconds <= _AS_FAST * min(times))


def _cost(block: BlockSurvey, interval: Interval, chosen: Design, resources: Resources) -> Cost:
    share = _SUBLATTICE_WORK if chosen.even else 1.0
    products = chosen.vectors * (chosen.degree + 1) * share * rates.product_seconds(*block.real_size, gpu=resources.gpu)
    products *= _HIDDEN_CLUSTERS if block.blurred else 1
    work, room = krylov_cost(share * block.dimension, chosen.vectors, resources.most_vectors, block.is_complex)
    basis_bytes = share * room * block.vector_bytes
    common = block.common_bytes(block.density.between(*interval))
    small_matrices = 16 * room**2
    if resources.gpu:
        on_gpu = products + work.basis / rates.GPU_ORTHOGONALISATION_GAIN
        work = rates.Work(serial=on_gpu, lapack=work.lapack)
        return Cost(work, common, small_matrices, gpu_bytes=common + basis_bytes, vectors=room)
    return Cost(work + rates.Work(products=products), common + basis_bytes, small_matrices, vectors=room)


def _is_far_from_zero(low: float, high: float, bounds: SpectralBounds) -> bool:
    """An even polynomial cannot tell E from -E, and errors grow as 1 / |E| on the way back from one sublattice."""
    return low * high > 0 and min(abs(low), abs(high)) > max(4 * (high - low), 0.005 * bounds.width)


def _enclosure(block: BlockSurvey, even: bool) -> Interval:
    bounds = block.density.bounds
    return (SpectralBounds(-bounds.radius, bounds.radius) if even else bounds).enclosure


def _highest_degree(block: BlockSurvey, low: float, high: float, even: bool) -> int:
    return min(step_filter.highest_degree(low, high, _enclosure(block, even)), _HIGHEST_DEGREE)


class ChebyshevStep(Transform):
    """F = p(H), for the polynomial of `step_filter`. Its levels lie inside F's spectrum, so Ritz pairs are harmonic."""

    def __init__(self, method: Filter, low: float, high: float, degree: int, *, even: bool) -> None:
        super().__init__(low, high)
        problem = self._problem = method.problem
        block = method.block
        self._product = method.product
        self._series = step_filter.step_series(low, high, _enclosure(block, even), degree, even=even)
        ends = step_filter.values_at(self._series, np.array([low, high]))
        self._rising = ends[0] < ends[1]
        self._values = np.sort(ends)
        self.xp = self._product.xp
        self.block_width = self._product.block_width
        self.setting = degree
        self.rows = np.arange(len(problem.rows))
        product_seconds = rates.product_seconds(*block.real_size, gpu=problem.gpu)
        self.seconds_per_vector = len(self._series.coefficients) * product_seconds
        # A residual in F is an error along states all over the spectrum, whose values of F are about 1 away.
        width = block.density.bounds.width
        self.error_per_residual = width / 4
        if even:
            assert problem.signs is not None
            self.rows = np.flatnonzero(problem.signs > 0)
            self.seconds_per_vector *= _SUBLATTICE_WORK
            self.error_per_residual *= max(1, width / 8 / min(abs(low), abs(high)))

    def apply(self, columns: Any) -> Any:
        if not self._series.even:
            return self._product.series(self._series, columns)
        return self._product.series(self._series, self._on_all_rows(columns))[self.rows]

    def ritz_pairs(self, projection: np.ndarray) -> tuple[RitzPairs, Interval]:
        for share in POLE_SHARES:
            pole = self._values[0] + share * np.ptp(self._values)
            interval = (self._values[0] - pole, self._values[1] - pole)
            ritz = RitzPairs.harmonic(projection, pole)
            if is_clear_of_pole(ritz, interval):
                return ritz, interval
        raise NotConverged(f"The levels from {self.low:.9g} to {self.high:.9g} leave no room for a pole.")

    def least_residual(self, projection: np.ndarray) -> float:
        """The ends converge last. Each gets several points, since one that lies near a level reads too high."""
        inwards = np.ptp(self._values) * np.array(_END_POINTS)
        ends = (self._values[0] + inwards, self._values[1] - inwards)
        return max(reach(projection, points).min() for points in ends) * _RESIDUAL_PER_REACH

    def energy(self, share: float) -> float:
        return self.low + (share if self._rising else 1 - share) * (self.high - self.low)

    def lifted(self, columns: Any) -> Any:
        """On a sublattice, an eigenvector u of H^2 gives the eigenvector u +- H u / |E| of H."""
        if not self._series.even:
            return columns
        comm = self._problem.comm
        whole = self._on_all_rows(columns)
        images = self._problem.times(whole)
        squares, axes = comm.bcast(np.linalg.eigh(comm.inner(images, images)))
        whole += combined(images, np.sign(self.low) * axes / np.sqrt(squares) @ axes.conj().T, self.xp)
        return whole

    def _on_all_rows(self, columns: Any) -> Any:
        whole = self.xp.zeros((len(self._problem.rows), columns.shape[1]), columns.dtype)
        whole[self.rows] = columns
        return whole
