"""Solve a slice whatever its spectrum turns out to be: divide it where it is crowded, and change method if need be."""

import logging
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mpiscar.errors import MpiscarError
from mpiscar.spectrum.linalg.lanczos import rayleigh_ritz
from mpiscar.spectrum.methods import Method
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.plan.planner import Attempt, Task
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.request import Request
from mpiscar.spectrum.setbacks import Crowded, LevelOnEdge, NotConverged, OverBudget

log = logging.getLogger(__name__)

# Under "auto" a method gives way once it has used this much of its own estimate, and of the next method's.
_OWN_OVERRUN = 1.5
_SHARE_OF_NEXT = 0.6
_SLACK_SECONDS = 0.3
_PATIENCE_WHEN_NAMED = 30  # times as much, for a method that the job names
_MOST_DIVISIONS = 60  # in a row, with no level found. Each narrows a trouble spot at least threefold
_GAP_TOLERANCES = 4  # the narrowest gap in which a slice is divided


@dataclass(frozen=True, eq=False)
class SliceSolution:
    """Ascending, mutually orthogonal parts, and the last method that worked on them."""

    parts: list[Eigenpairs]
    method: str
    count_proved: bool
    sent_bytes: int


class SliceSolver:
    """For the slices of one block. A method that has had to stand in stays for the later slices."""

    def __init__(self, problem: Problem, request: Request) -> None:
        self._problem = problem
        self._request = request
        self._method: Method | None = None
        self._given_up: set[type[Method]] = set()

    def solve(self, task: Task, monitor: Monitor) -> SliceSolution:
        """Collective. Raises `LevelOnEdge` if one of the slice's own edges must move."""
        parts: list[Eigenpairs] = []
        proved = True
        low = task.low
        divisions = 0
        method = self._current_method(task, monitor)
        tops = _tops(method, task, low)
        while tops:
            try:
                pairs, low = self._solve_interval(method, task, low, tops[-1], monitor)
            except Crowded as crowded:
                divisions += 1
                cuts = [cut for cut in crowded.cuts if _is_inside(cut, low, tops[-1], task)]
                tops += sorted(cuts, reverse=True)
                if not cuts or divisions > _MOST_DIVISIONS:
                    method = self._next_method(task, monitor, crowded)
                    tops = _tops(method, task, low)
                continue
            except (NotConverged, OverBudget) as setback:
                method = self._next_method(task, monitor, setback)
                tops = _tops(method, task, low)
                continue
            tops.pop()
            proved &= method.proves_count
            if len(pairs.energies):
                divisions = 0
                pairs = self._orthogonal_to(parts, pairs)
                parts.append(_on_disk(pairs, monitor.folder) if tops else pairs)
            del pairs
        sent_bytes = sum(self._problem.comm.allgather(method.take_sent_bytes()))
        return SliceSolution(parts or [self._problem.no_pairs()], method.name, proved, sent_bytes)

    def count(self, task: Task, monitor: Monitor) -> int:
        return self._current_method(task, monitor).count(task.low, task.high)

    def close(self) -> None:
        if self._method is not None:
            self._method.close()
            self._method = None

    def _solve_interval(
        self, method: Method, task: Task, low: float, high: float, monitor: Monitor
    ) -> tuple[Eigenpairs, float]:
        """The pairs from `low` up to an edge that is clear of levels, and that edge. It is `high`, or just below."""
        try:
            found = method.solve(low, high, monitor)
        except LevelOnEdge as conflict:
            if conflict.edge in (task.low, task.high):
                raise
            return self._problem.no_pairs(), low  # the next interval takes this one in
        tolerance = task.block.bounds.tolerance
        energies = found.energies
        if low == task.low and np.any(np.abs(energies - low) <= tolerance):
            raise LevelOnEdge(low)
        if np.any(np.abs(energies - high) <= tolerance):
            if high == task.high:
                raise LevelOnEdge(high)
            high = _last_gap(low, energies[energies >= low], _GAP_TOLERANCES * tolerance)
        pairs = found.within(low, high)
        if method.proves_count and high > low and len(pairs.energies) != method.count(low, high):
            raise NotConverged(f"The levels found from {low:.9g} to {high:.9g} are not as many as inertia counts.")
        return pairs, high

    def _attempts(self, task: Task) -> list[Attempt]:
        return [attempt for attempt in task.attempts if attempt.method not in self._given_up]

    def _current_method(self, task: Task, monitor: Monitor) -> Method:
        """Also sets the monitor's limits for it."""
        attempts = self._attempts(task)
        monitor.most_vectors = attempts[0].cost.vectors
        monitor.budget = monitor.spent + self._budget(attempts)
        if self._method is None:
            problem = self._problem
            if problem.gpu and not attempts[0].gpu:
                problem = replace(problem, gpu=False)
            self._method = attempts[0].method(problem, task.block, self._request)
        return self._method

    def _next_method(self, task: Task, monitor: Monitor, setback: MpiscarError) -> Method:
        failed = self._attempts(task)[0].method
        self._given_up.add(failed)
        if not self._attempts(task):
            raise MpiscarError(
                f"Block '{task.symmetry.name}' of sector {task.sector.label} could not be solved by {failed.name}. "
                f"{setback} No other method can take over: raise spectrum.memory, use more nodes, or install SLEPc."
            ) from None
        self.close()
        method = self._current_method(task, monitor)
        log.info(f"diagonalize: {method.name} takes over from {failed.name} in {task.symmetry.name}. {setback}")
        return method

    def _budget(self, attempts: Sequence[Attempt]) -> float:
        """Waiting about as long as the alternative would take costs at most about twice the better of the two."""
        own, *others = attempts
        if not others or (own.method.can_prove and not others[0].method.can_prove):
            return np.inf
        alternative = others[0].cost.work.seconds()
        budget = max(_OWN_OVERRUN * own.cost.work.seconds(), _SHARE_OF_NEXT * alternative) + _SLACK_SECONDS
        return budget * _PATIENCE_WHEN_NAMED if own.method.name == self._request.method else budget

    def _orthogonal_to(self, parts: list[Eigenpairs], pairs: Eigenpairs) -> Eigenpairs:
        """Separate solves overlap by their residuals over their distance in energy, which in a cluster is too much."""
        if not parts:
            return pairs
        vectors = pairs.vectors
        for part in parts:
            vectors = vectors - part.vectors @ self._problem.comm.inner(part.vectors, vectors)
        return rayleigh_ritz(self._problem, vectors)


def _tops(method: Method, task: Task, low: float) -> list[float]:
    """The upper edges of the intervals that are still to be solved, the nearest last."""
    return [high for _, high in reversed(method.intervals(task.block, low, task.high))]


def _is_inside(cut: float, low: float, high: float, task: Task) -> bool:
    clearance = 4 * _GAP_TOLERANCES * task.block.bounds.tolerance
    return low + clearance < cut < high - clearance


def _last_gap(low: float, energies: np.ndarray, width: float) -> float:
    """The middle of the highest gap of this width between `low` and the energies, or else `low`."""
    points = np.r_[low, energies]
    gaps = np.flatnonzero(np.diff(points) > width)
    return float(points[gaps[-1] : gaps[-1] + 2].mean()) if len(gaps) else low


def _on_disk(pairs: Eigenpairs, folder: Path | None) -> Eigenpairs:
    """So that a slice with far more levels than planned takes no more memory. The file has no name to leave behind."""
    if not pairs.vectors.size:
        return pairs
    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as file:
        pairs.vectors.T.tofile(file)
        file.flush()
        vectors = np.memmap(file, pairs.vectors.dtype, "r", shape=pairs.vectors.shape, order="F")
    return Eigenpairs(pairs.energies, vectors)
