"""Block Lanczos for every level in an interval of energy, on a transform of H that resolves that interval.

A block of b random vectors finds at most b copies of a level. So the work goes in passes: each starts from a new
block, and locks what it finds. The last pass either meets a count that inertia has given, or bounds the chance that
a level is still missing. This follows Grimes, Lewis and Simon, SIAM J. Matrix Anal. Appl. 15, 228 (1994).
"""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import linalg

from mpiscar.communicator import to_host
from mpiscar.spectrum.checkpoints import Snapshot
from mpiscar.spectrum.levels import RESIDUAL_LIMIT, SpectralBounds
from mpiscar.spectrum.linalg.completeness import is_complete, most_copies
from mpiscar.spectrum.linalg.krylov import KrylovBasis
from mpiscar.spectrum.linalg.ritz import RitzPairs
from mpiscar.spectrum.linalg.tall_products import combined
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.rates import Work, orthogonalisation_seconds, ritz_seconds
from mpiscar.spectrum.setbacks import Crowded, NotConverged

POLE_SHARES = (0.53655, 0.43135, 0.61455, 0.32415, 0.75565)
"""Where in an interval to try the pole. They are irregular, because targets and centres often are levels."""

SPARE_ROOM = 1.25
"""A basis gets this much more room than it is expected to need."""

_CLOSEST_LEVEL = 1.5e-5  # of the interval; a level nearer the pole drowns the others in its rounding
_WIDEST_BLOCK = 64  # products and solves gain nothing beyond it
_FEWEST_STEPS = 12  # that a pass must have room for
_LOCKING_MARGIN = 0.1  # locked vectors never improve, so they must beat the goal by this factor
_MOST_IDLE_CYCLES = 6  # restarts or passes in a row that find nothing new
_MOST_REJECTIONS = 3  # of results whose true residuals were larger than predicted
_ROTATION_MARGIN = 0.5  # of the residual limit, left for choosing a basis inside degenerate levels
_NARROWEST_CUT = 1 / 200  # of the interval, on each side of a spot that did not converge
_COMPLEX_WORK = 4
_DEAR_CHECK = 200  # vectors
_STEPS_PER_DECADE = 3  # by which errors usually fall near the end
_CONVERGING = 1e7  # errors within this factor of the goal fall steadily enough to extrapolate


class Transform(ABC):
    """A function F of H that takes the interval from `low` to `high`, and nothing else, to an interval of values.

    It acts on `rows` of this rank's rows. `setting` is the shift or degree that it was made with.
    """

    xp: Any = np
    rows: np.ndarray
    block_width: int
    setting: float
    seconds_per_vector: float
    error_per_residual: float  # the residual in H to expect from a unit residual in F

    def __init__(self, low: float, high: float) -> None:
        self.low = low
        self.high = high

    @abstractmethod
    def apply(self, columns: Any) -> Any:
        """The operator whose Krylov space is built: F, or (F - pole)^-1."""

    @abstractmethod
    def ritz_pairs(self, projection: np.ndarray) -> tuple[RitzPairs, tuple[float, float]]:
        """The Ritz pairs of that space, and the offsets of the interval's ends from their pole, ascending."""

    @abstractmethod
    def energy(self, share: float) -> float:
        """Roughly which energy lies this share of the way through the interval of offsets."""

    def least_residual(self, projection: np.ndarray) -> float:
        """A quick guess, on the low side, at the worst residual in F of an unrestarted basis. It spares checks."""
        return 0.0

    def polished(self, columns: Any) -> Any:
        """Converged vectors, with less of the rounding that the basis has gathered, if the transform can do that."""
        return columns

    def lifted(self, columns: Any) -> Any:
        """From an invariant subspace of F to one of H, on all of this rank's rows."""
        return columns


@dataclass
class Progress:
    """All of a run's state but its basis."""

    goal: float  # for the residuals in H
    next_check: int
    seeds_used: int = 0
    rejections: int = 0
    idle_cycles: int = 0
    most_seen: int = 0
    last_error: tuple[int, float] = (0, 0.0)  # at which size of the basis, and in units of the goal


@dataclass(frozen=True, eq=False)
class Decision:
    """What a look at the Ritz pairs calls for. `seen` counts the wanted values, and `error` is the worst of them."""

    action: Literal["finish", "extend", "lock", "restart", "divide"]
    seen: int
    error: float
    coordinates: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    trouble: tuple[float, ...] = ()  # energies at which to divide the interval, if it comes to that
    saturated: bool = False  # whether a level may have more copies than the block has vectors


class BlockLanczos:
    """One run. `count` is the number of levels in the interval where that is known, and `vectors` a guess at the size
    of the basis that they need.
    """

    def __init__(
        self, problem: Problem, transform: Transform, bounds: SpectralBounds, monitor: Monitor, *, vectors: int,
        count: int | None = None,
    ) -> None:  # fmt: skip
        self._problem = problem
        self._transform = transform
        self._bounds = bounds
        self._monitor = monitor
        self._count = count
        self._expected_vectors = vectors
        self._progress = Progress(goal=bounds.tolerance / 2, next_check=0)
        capacity = max(monitor.most_vectors, 2 * _FEWEST_STEPS * transform.block_width)
        dtype = problem.matrix.dtype
        # Not a method: the basis would refer back to this run, and its memory would wait for the garbage collector.
        random = partial(_random_block, problem, transform.rows, self._progress)
        self._basis = KrylovBasis(len(transform.rows), capacity, dtype, problem.comm, random, transform.xp)

    def run(self) -> Eigenpairs:
        """Every eigenpair in the interval, and perhaps some just outside it."""
        if not self._resume():
            self._start_pass(self._transform.block_width)
        while True:
            self._extend_to_next_check()
            decision = self._decide_on_root()
            if decision.action == "finish":
                pairs = self._eigenpairs(decision.coordinates)
                if is_accurate(self._problem, pairs, self._bounds):
                    return pairs
                del pairs
                self._tighten_goal()
            elif decision.action != "extend":
                self._begin_cycle(decision)
            self._schedule_check(decision)

    def _start_pass(self, width: int) -> None:
        self._basis.start_afresh(width)
        self._progress.next_check = 4 * width

    def _extend_to_next_check(self) -> None:
        basis = self._basis
        while basis.can_extend and basis.done < self._progress.next_check:
            columns = basis.size + basis.locked.shape[1]
            seconds = self._transform.seconds_per_vector + orthogonalisation_seconds(basis.dimension, columns)
            self._monitor.before_step(basis.width * seconds, basis.done / self._expected_vectors, self._snapshot)
            basis.extend(self._transform.apply)

    def _decide_on_root(self) -> Decision:
        """One rank holds the small dense matrices, and ranks on unlike CPUs cannot drift apart."""
        comm = self._problem.comm
        with comm.led_by_root():
            decision = self._decide() if comm.rank == 0 else None
        return comm.bcast(decision)  # type: ignore[return-value]

    def _decide(self) -> Decision:
        basis = self._basis
        if (guess := self._guessed_error()) > 1:
            return Decision("extend", 0, guess)
        ritz, interval = self._transform.ritz_pairs(basis.projection)
        errors = ritz.residuals * self._transform.error_per_residual / self._progress.goal
        wanted = np.flatnonzero((interval[0] <= ritz.offsets) & (ritz.offsets <= interval[1]))
        seen = basis.locked.shape[1] + len(wanted)
        error = float(errors[wanted].max(initial=0))
        if error <= 1 and self._has_found_all(ritz, wanted, interval):
            return Decision("finish", seen, error, ritz.improved(wanted))

        lockable = wanted[errors[wanted] <= _LOCKING_MARGIN]
        saturated = 2 * most_copies(ritz, lockable) >= basis.width
        settled = len(lockable) == len(wanted)
        certifiable = basis.start is not None and not saturated
        if basis.can_extend and (not settled or certifiable):
            return Decision("extend", seen, error)

        trouble = self._trouble_spots(ritz, errors, interval)
        if saturated or (settled and len(lockable)):
            return Decision("lock", seen, error, ritz.improved(lockable), trouble, saturated)
        if settled or 2 * len(wanted) > basis.done:
            return Decision("divide", seen, error, trouble=trouble)
        distances = np.abs(ritz.offsets - np.mean(interval))
        kept = np.argsort(distances)[: (len(wanted) + basis.done) // 2]
        return Decision("restart", seen, error, ritz.restart_frame(kept), trouble)

    def _guessed_error(self) -> float:
        """Only where checks are dear, and the run is going as planned. Elsewhere it may well end before the guess."""
        basis = self._basis
        as_planned = self._expected_vectors / 2 < basis.done < 2 * self._expected_vectors
        if basis.start is None or not basis.can_extend or basis.done < _DEAR_CHECK or not as_planned:
            return 0.0
        transform = self._transform
        return transform.least_residual(basis.projection) * transform.error_per_residual / self._progress.goal

    def _has_found_all(self, ritz: RitzPairs, wanted: np.ndarray, interval: tuple[float, float]) -> bool:
        basis = self._basis
        if basis.width == 0:  # the basis fills the whole space
            return True
        if self._count is not None and basis.locked.shape[1] + len(wanted) >= self._count:
            return True
        return basis.start is not None and is_complete(ritz, wanted, basis.start, interval, basis.dimension)

    def _trouble_spots(self, ritz: RitzPairs, errors: np.ndarray, interval: tuple[float, float]) -> tuple[float, ...]:
        """Energies that bracket, on each side of the middle, the innermost Ritz value that has not converged."""
        length = interval[1] - interval[0]
        shares = (ritz.offsets - interval[0]) / length
        cuts = []
        for side in (shares < 0.5, shares >= 0.5):
            open_values = np.flatnonzero(side & (errors > 1))
            if len(open_values):
                innermost = open_values[np.argmin(np.abs(shares[open_values] - 0.5))]
                outside = abs(shares[innermost] - 0.5) - 0.5
                radius = max(_NARROWEST_CUT, 4 * ritz.residuals[innermost] / length, 4 * outside)
                cuts += [shares[innermost] - radius, shares[innermost] + radius]
        inner = [share for share in cuts if _NARROWEST_CUT / 2 < share < 1 - _NARROWEST_CUT / 2]
        return tuple(sorted(map(self._transform.energy, inner or [0.5])))

    def _begin_cycle(self, decision: Decision) -> None:
        """Restart, or lock and start a new pass, unless that has stopped paying."""
        basis = self._basis
        progress = self._progress
        progress.idle_cycles = 0 if decision.seen > progress.most_seen else progress.idle_cycles + 1
        progress.most_seen = max(progress.most_seen, decision.seen)
        if decision.action == "divide" or progress.idle_cycles > _MOST_IDLE_CYCLES:
            raise Crowded(decision.trouble)
        if decision.action == "restart":
            basis.restart(decision.coordinates)
            return
        basis.lock(decision.coordinates)
        width = basis.start.shape[1] if basis.start is not None else self._transform.block_width
        if decision.saturated:
            width = max(width, min(2 * width, _WIDEST_BLOCK, basis.capacity // (2 * _FEWEST_STEPS)))
        self._start_pass(width)

    def _schedule_check(self, decision: Decision) -> None:
        """A check costs the cube of the basis's size, so they thin out as it grows, until the end is in sight."""
        basis = self._basis
        progress = self._progress
        if basis.done == 0:
            return
        interval = basis.done // (3 if 2 * basis.done < self._expected_vectors else 8)
        last_done, last_error = progress.last_error
        if 1 < decision.error < _CONVERGING:
            vectors_per_decade = _STEPS_PER_DECADE * basis.width
            if decision.error < last_error / 10 and last_done < basis.done:
                vectors_per_decade = (basis.done - last_done) / np.log10(last_error / decision.error)
            interval = min(interval, int(basis.done / 100 + 0.8 * vectors_per_decade * np.log10(decision.error)))
        progress.last_error = (basis.done, decision.error)
        progress.next_check = basis.done + max(interval, 1)

    def _tighten_goal(self) -> None:
        self._progress.rejections += 1
        self._progress.goal /= 4
        if self._progress.rejections > _MOST_REJECTIONS:
            raise NotConverged(
                f"The residuals stalled between {self._transform.low:.6g} and {self._transform.high:.6g}."
            )

    def _eigenpairs(self, coordinates: np.ndarray) -> Eigenpairs:
        basis = self._basis
        columns = basis.combine(coordinates)
        if basis.locked.shape[1]:
            columns = basis.xp.hstack([basis.locked, columns])
        if not columns.shape[1]:
            return self._problem.no_pairs()
        for _ in range(self._progress.rejections):
            columns = self._transform.polished(columns)
        return rayleigh_ritz(self._problem, self._transform.lifted(columns), basis.xp)

    def _snapshot(self) -> Snapshot:
        spread, common = self._basis.saved()
        transform = self._transform
        return Snapshot((transform.low, transform.high), transform.setting, asdict(self._progress), spread, common)

    def _resume(self) -> bool:
        transform = self._transform
        snapshot = self._monitor.resume((transform.low, transform.high), transform.setting, len(transform.rows))
        if snapshot is None or len(snapshot.common["projection"]) > self._basis.capacity:
            return False
        self._basis.restore(snapshot.spread | snapshot.common)
        vars(self._progress).update(snapshot.progress)
        return True


def _random_block(problem: Problem, rows: np.ndarray, progress: Progress, width: int) -> np.ndarray:
    progress.seeds_used += 1
    return problem.random(width, progress.seeds_used)[rows]


def is_clear_of_pole(ritz: RitzPairs, interval: tuple[float, float]) -> bool:
    return bool(np.abs(ritz.offsets).min() > _CLOSEST_LEVEL * (interval[1] - interval[0]))


def krylov_cost(rows: float, vectors: int, most_vectors: int, is_complex: bool) -> tuple[Work, int]:
    """The work on the basis itself, and the room to give it. Too long a run is done as several that fit."""
    room = min(int(SPARE_ROOM * vectors) + 2 * _WIDEST_BLOCK, most_vectors)
    each = min(vectors, room)
    work = Work(basis=orthogonalisation_seconds(rows, each / 2) * each, lapack=ritz_seconds(each))
    return work * (vectors / each * (_COMPLEX_WORK if is_complex else 1)), room


def rayleigh_ritz(problem: Problem, columns: Any, xp: Any = np) -> Eigenpairs:
    """The best approximations to eigenpairs of H in the span of nearly orthonormal columns."""
    if not columns.shape[1]:
        return problem.no_pairs()
    comm = problem.comm
    projected = comm.inner(columns, problem.times(columns))
    try:
        energies, rotation = comm.bcast(linalg.eigh(projected, comm.inner(columns, columns)))
    except (linalg.LinAlgError, ValueError):
        raise NotConverged("The converged vectors are not independent.") from None
    return Eigenpairs(energies, to_host(combined(columns, rotation, xp)))


def is_accurate(problem: Problem, pairs: Eigenpairs, bounds: SpectralBounds) -> bool:
    """By true residuals."""
    return bool(np.all(problem.residuals(pairs) <= _ROTATION_MARGIN * RESIDUAL_LIMIT * bounds.radius))
