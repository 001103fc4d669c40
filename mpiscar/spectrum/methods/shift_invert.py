"""Block Lanczos on (H - shift)^-1, through SLEPc's spectral transform and MUMPS, with counts proved by inertia."""

from collections.abc import Sequence

import numpy as np

from mpiscar.spectrum import rates
from mpiscar.spectrum.levels import Interval
from mpiscar.spectrum.linalg.factor_copies import FactorCopies
from mpiscar.spectrum.linalg.lanczos import POLE_SHARES, BlockLanczos, Transform, is_clear_of_pole, krylov_cost
from mpiscar.spectrum.linalg.mumps import DEFAULT_PIVOTING, Factorization, SingularShift, slepc_obstacle
from mpiscar.spectrum.linalg.ritz import RitzPairs
from mpiscar.spectrum.methods.method import BlockSurvey, Cost, Method, Resources
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.request import Request
from mpiscar.spectrum.setbacks import Crowded, LevelOnEdge, NotConverged

_VECTORS_PER_LEVEL = 2.2
_FEWEST_VECTORS = 200
_LEVELS_FOR_WIDE_BLOCK = 100
_JUST_OUTSIDE = 0.05  # of an interval's width
_GAP_CONTRAST = 8
_START_SECONDS = 0.1  # for each block: handing over the matrix, and ordering it
_SOLVE_OVERHEAD = 60  # a row costs a solve as much as this many entries of the factor
_BYTES_PER_NONZERO = 46  # in PETSc's matrix, its shifted copy and MUMPS's
_TOUCHED_FACTOR = 0.92  # of the memory that MUMPS reserves


class ShiftInvert(Method):
    name = "shift-invert"
    can_prove = True

    def __init__(self, problem: Problem, block: BlockSurvey, request: Request) -> None:
        super().__init__(problem, block, request)
        self.factorization = FactorCopies(problem) if problem.factor_on_each_rank else Factorization(problem)
        self._counting = request.prove
        self._below: dict[float, int] = {}  # neighbours share their edges' counts

    @classmethod
    def obstacle(cls, dimension: int) -> str | None:
        return slepc_obstacle()

    @classmethod
    def costs(
        cls, block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
    ) -> list[Cost] | None:
        if block.factor is None:
            return None
        counts = 1 + 1 / len(slices) if request.prove else 0  # for each slice, since neighbours share an edge
        side_by_side = counts if len(slices) == 1 else 0
        costs = []
        for interval in slices:
            levels = block.density.between(*interval)
            vectors = 1 if _is_gap(block, *interval) else _expected_vectors(block, levels)
            work, room = krylov_cost(block.dimension, vectors, resources.most_vectors, block.is_complex)
            work += rates.Work(
                factor=(max(1 + counts, vectors / room) - side_by_side) * factor_seconds(block),
                edges=side_by_side * factor_seconds(block),
                solves=vectors * solve_seconds(block),
                serial=_START_SECONDS / len(slices),
            )
            matrices = _BYTES_PER_NONZERO * block.real_size[1]
            spread = block.common_bytes(levels) + matrices + room * block.vector_bytes
            own = 16 * room**2
            costs.append(Cost(work, spread, own, _TOUCHED_FACTOR * block.factor.bytes, vectors=room))
        return costs

    @property
    def proves_count(self) -> bool:
        return self._counting

    def count(self, low: float, high: float) -> int:
        unknown = [edge for edge in (low, high) if edge not in self._below]
        chiral = self.problem.signs is not None
        if chiral and low == -high:
            unknown = unknown[:1]
        try:
            counts = self.factorization.counts_below(unknown)
        except SingularShift as singular:
            raise LevelOnEdge(singular.shift) from None
        for edge, count in zip(unknown, counts, strict=True):
            self._below[edge] = count
            if chiral:
                self._below[-edge] = self.problem.dimension - count
        return self._below[high] - self._below[low]

    def solve(self, low: float, high: float, monitor: Monitor) -> Eigenpairs:
        count = self.count(low, high) if self._counting or _is_gap(self.block, low, high) else None
        if count == 0:
            return self.problem.no_pairs()
        low, high = self.with_margin(low, high)
        for attempt, share in enumerate(POLE_SHARES):
            monitor.spend(factor_seconds(self.block))
            monitor.check_stop()
            try:
                return self._solve_at(low + share * (high - low), attempt, low, high, count, monitor)
            except Crowded:
                self._counting = (
                    True  # the pieces that it is divided into are mostly empty, which inertia shows at once
                )
                raise
            except NotConverged as error:
                failure = error.with_traceback(None)  # its frames hold the Krylov basis
        raise failure

    def close(self) -> None:
        self.factorization.close()

    def _solve_at(
        self, shift: float, attempt: int, low: float, high: float, count: int | None, monitor: Monitor
    ) -> Eigenpairs:
        """Later attempts pivot more carefully."""
        self.factorization.factor(shift, pivoting=DEFAULT_PIVOTING * attempt**2)
        levels = self.block.density.between(low, high) if count is None else count
        transform = Inverse(self, low, high, shift, levels)
        vectors = _expected_vectors(self.block, levels)
        return BlockLanczos(self.problem, transform, self.block.bounds, monitor, vectors=vectors, count=count).run()


def factor_seconds(block: BlockSurvey) -> float:
    """Small fronts run far below the processor's speed, so the entries count as well as the flops."""
    if block.factor is None:
        return 0.0
    return block.factor.flops * rates.FLOP_SECONDS + 30 * solve_seconds(block)


def solve_seconds(block: BlockSurvey) -> float:
    """For each vector."""
    entries = block.factor.entries if block.factor else 0
    return (entries + _SOLVE_OVERHEAD * block.real_size[0]) * rates.SOLVE_SECONDS


def _is_gap(block: BlockSurvey, low: float, high: float) -> bool:
    """Whether far more levels lie just outside than inside. An iteration is slow to show that there are none."""
    reach = _JUST_OUTSIDE * (high - low)
    inside = block.density.between(low, high)
    return block.density.between(low - reach, high + reach) > _GAP_CONTRAST * (inside + 1)


def _expected_vectors(block: BlockSurvey, levels: float) -> int:
    return int(min(_VECTORS_PER_LEVEL * levels + _FEWEST_VECTORS, block.dimension))


class Inverse(Transform):
    """F = H, with the shift as its pole."""

    error_per_residual = 1.0

    def __init__(self, method: ShiftInvert, low: float, high: float, shift: float, levels: float) -> None:
        super().__init__(low, high)
        self._comm = method.problem.comm
        self._factorization = method.factorization
        self.setting = shift
        self.rows = np.arange(len(method.problem.rows))
        self.seconds_per_vector = solve_seconds(method.block)
        # A wider block makes each vector's solve cheaper, above all under MPI, but needs more vectors.
        self.block_width = 8 if levels < _LEVELS_FOR_WIDE_BLOCK and self._comm.size == 1 else 16
        if method.problem.factor_on_each_rank:
            self.block_width = 8 * self._comm.size

    def apply(self, columns: np.ndarray) -> np.ndarray:
        return self._factorization.solve(columns)

    def ritz_pairs(self, projection: np.ndarray) -> tuple[RitzPairs, Interval]:
        ritz = RitzPairs.of_inverse(projection)
        interval = (self.low - self.setting, self.high - self.setting)
        if not is_clear_of_pole(ritz, interval):
            raise SingularShift(self.setting)
        return ritz, interval

    def energy(self, share: float) -> float:
        return self.low + share * (self.high - self.low)

    def polished(self, columns: np.ndarray) -> np.ndarray:
        images = self.apply(columns)
        return images / self._comm.norms(images)
