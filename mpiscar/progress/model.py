"""The progress of a command: its stages, weighted by the seconds that they take.

The time left is the running stage's, at the pace of its real steps, plus the forecasts of the stages to come. At each
real step, and only then, the share done rises to

    spent / (spent + left).

Where a longer estimate puts that behind the share that is already shown, the rest of the bar is spread evenly over the
time that is left. So the share never falls, never moves while the work stands still, and is 1 only at the end.
"""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

from mpiscar.progress.snapshot import Snapshot, StageProgress, State
from mpiscar.progress.steps import Clock, Estimate, RunningStage, running_stage
from mpiscar.text import counted

_NEARLY_DONE = 0.99
_START_UP_SECONDS = 2.0  # a stage's first run also loads libraries, which the later points of a sweep do not repeat
_STAGE_DOUBT_SECONDS = 0.1  # a stage's error at earlier points counts once they took about this long
_MACHINE_DOUBT_SECONDS = 10.0  # and likewise the error of all stages, as a sign of a slow or busy machine
_MACHINE_FACTORS = (0.5, 3.0)  # a larger error is the fault of one forecast, and says nothing of the others


@dataclass(frozen=True)
class Forecast:
    """The seconds of each stage of one run, and the stages that an earlier start finished.

    `point` describes it, if it is a point of a sweep.
    """

    seconds: Mapping[str, float]
    finished: Collection[str] = ()
    point: str = ""


@dataclass(frozen=True)
class Lane:
    """The progress of runs that follow each other. A sweep whose points are spread over ranks has one on each.

    `finished` and `totals` count each stage's runs, and the running one is `stage_share` done. `steps_taken` rises
    with every real step. `earlier_seconds` is the worth of what earlier starts did, and `Steps` explains
    `excess_seconds`.
    """

    seconds_left: float
    earlier_seconds: float
    excess_seconds: float
    steps_taken: int
    finished: dict[str, int]
    totals: dict[str, int]
    points_done: int
    points: int
    point: str
    stage: str
    stage_share: float
    steps: str


@dataclass
class _Errors:
    """The seconds that finished stages took, and those that were forecast for them."""

    taken: float = 0.0
    forecast: float = 0.0

    def factor(self, doubt: float) -> float:
        return (self.taken + doubt) / (self.forecast + doubt)


class Progress:
    """Of one command. Any thread may call its methods.

    Args:
        runs: Those that this process carries out or leads, by their numbers.
        closing: What follows when all lanes are done, such as a sweep's report. Its number is None.
        clock: Gives the time in seconds.
    """

    def __init__(
        self, runs: Mapping[int, Forecast], closing: Forecast | None = None, *, clock: Clock = time.monotonic
    ) -> None:
        self._runs: dict[int | None, Forecast] = dict([*runs.items(), (None, closing or Forecast({}))])
        self._clock = clock
        self._lock = threading.RLock()

        self._to_do = {number: set(run.seconds) - set(run.finished) for number, run in self._runs.items()}
        self._totals = Counter(name for run in self._runs.values() for name in run.seconds)
        self._finished = self._totals - Counter(name for names in self._to_do.values() for name in names)
        self._points = sum(bool(run.point) for run in runs.values())
        self._points_done = sum(bool(run.point) and not self._to_do[number] for number, run in runs.items())
        self._waiting: dict[str, float] = defaultdict(float)  # the forecasts of what has not begun, by stage
        self._earlier_seconds = 0.0
        for number, run in runs.items():
            for name, seconds in run.seconds.items():
                if name in self._to_do[number]:
                    self._waiting[name] += seconds
                else:
                    self._earlier_seconds += seconds
        self._revisions: dict[str, float] = {}  # what the run at work adds to those
        self._stage_errors: dict[str, _Errors] = {}
        self._machine_errors = _Errors()

        self._number: int | None = None
        self._name = ""
        self._stage: RunningStage | None = None
        self._steps_taken = 0
        self._others: Sequence[Lane] = ()
        self._resumed_seconds: float | None = None
        self._state: State = "running"
        self._ending = ""
        self._began = clock()
        self._spent_before = 0.0  # at the last step
        self._share = 0.0
        self._move()

    def resume(self, saved: Snapshot) -> None:
        """Go on from where the same command stopped, unless work has been lost since."""
        with self._lock:
            if self.snapshot().finished_stages >= saved.finished_stages:
                self._resumed_seconds = saved.spent
                self._spent_before = saved.spent
                self._share = min(saved.share, _NEARLY_DONE)

    @contextmanager
    def stage(self, number: int | None, name: str) -> Iterator[None]:
        """While a stage of a run is at work. It takes the steps that this thread counts."""
        with self._lock:
            is_due = name in self._to_do.get(number, ())
            forecast = self._runs[number].seconds[name] if is_due else 0.0
            if is_due and number is not None:
                self._waiting[name] -= forecast
            revision = self._revisions.pop(name, 0.0)
            stage = RunningStage(self._corrected(name, forecast, revision), self._stepped, self._revise, self._clock)
            self._number = number
            self._name = name
            self._stage = stage
        began = self._clock()
        token = running_stage.set(stage)
        try:
            yield
        finally:
            running_stage.reset(token)
        with self._lock:
            self._stage = None
            self._earlier_seconds += stage.found_seconds
            if is_due:
                self._learn(
                    name, self._clock() - began + stage.found_seconds, forecast, stage.planned or forecast + revision
                )
                self._finish(number, name)

    def hear(self, others: Sequence[Lane]) -> None:
        """Take the latest news of the other ranks' lanes."""
        with self._lock:
            has_moved = [lane.steps_taken for lane in others] != [lane.steps_taken for lane in self._others]
            self._others = others
            if has_moved:
                self._move()

    def end(self, *, done: bool, ending: str) -> None:
        with self._lock:
            self._state = "done" if done else "stopped"
            self._ending = ending
            if done:
                self._share = 1.0

    def lane(self) -> Lane:
        """This process's own."""
        with self._lock:
            stage = self._stage
            waiting = (
                self._corrected(name, each, self._revisions.get(name, 0)) for name, each in self._waiting.items()
            )
            is_due = self._name in self._to_do.get(self._number, ())
            return Lane(
                seconds_left=max(sum(waiting), 0.0) + (stage.seconds_left() if stage else 0.0),
                earlier_seconds=self._earlier_seconds + (stage.earlier_seconds() if stage else 0.0),
                excess_seconds=stage.excess_seconds() if stage else 0.0,
                steps_taken=self._steps_taken,
                finished=dict(self._finished),
                totals=dict(self._totals),
                points_done=self._points_done,
                points=self._points,
                point=self._runs[self._number].point if self._to_do.get(self._number) else "",
                stage=self._name if stage else "",
                stage_share=stage.share if stage and is_due else 0.0,
                steps=stage.text() if stage else "",
            )

    def snapshot(self) -> Snapshot:
        with self._lock:
            lanes = [self.lane(), *self._others]
            shown = _lane_to_show(lanes)
            names = dict.fromkeys(name for lane in lanes for name in lane.totals)
            has_basis = any(lane.steps_taken for lane in lanes) or bool(self._stage and self._stage.has_counted)
            return Snapshot(
                state=self._state,
                share=self._share,
                seconds_left=self._seconds_left(lanes) if has_basis else None,
                seconds=self._clock() - self._began,
                spent=self._spent(lanes),
                finished_stages=sum(sum(lane.finished.values()) for lane in lanes),
                stages=tuple(self._stage_progress(name, lanes, shown) for name in names),
                points=_points_text(lanes, shown),
                ending=self._ending,
            )

    def _stage_progress(self, name: str, lanes: Sequence[Lane], shown: Lane) -> StageProgress:
        total = sum(lane.totals.get(name, 0) for lane in lanes)
        finished = sum(lane.finished.get(name, 0) for lane in lanes)
        running = sum(min(lane.stage_share, _NEARLY_DONE) for lane in lanes if lane.stage == name)
        state: State = "done" if finished == total else "to do"
        row = StageProgress(name, state, (finished + running) / total, "")
        return replace(row, state=self._state, steps=shown.steps) if name == shown.stage else row

    def _stepped(self) -> None:
        with self._lock:
            self._steps_taken += 1
            self._move()

    def _finish(self, number: int | None, name: str) -> None:
        self._to_do[number].remove(name)
        self._finished[name] += 1
        if self._runs[number].point and not self._to_do[number]:
            self._points_done += 1
        self._stepped()

    def _move(self) -> None:
        lanes = [self.lane(), *self._others]
        spent = self._spent(lanes)
        left = self._seconds_left(lanes)
        steady = self._share + (1 - self._share) * _part(spent - self._spent_before, left)
        self._share = max(self._share, min(max(_part(spent, left), steady), _NEARLY_DONE))
        self._spent_before = max(self._spent_before, spent)

    def _seconds_left(self, lanes: Sequence[Lane]) -> float:
        closing = self._runs[None].seconds
        has_begun = self._stage is not None and self._number is None
        later = [name for name in self._to_do[None] if not (has_begun and name == self._name)]
        return max(lane.seconds_left for lane in lanes) + sum(self._corrected(name, closing[name]) for name in later)

    def _spent(self, lanes: Sequence[Lane]) -> float:
        earlier = self._resumed_seconds
        if earlier is None:
            earlier = sum(lane.earlier_seconds for lane in lanes) / len(lanes)
        return earlier + self._clock() - self._began - max(lane.excess_seconds for lane in lanes)

    def _revise(self, estimate: Estimate) -> None:
        later = self._to_do.get(self._number, set()) - {self._name}
        if later:
            first = self._runs[self._number].seconds
            revisions = {name: seconds - first[name] for name, seconds in estimate(later).items()}
            with self._lock:
                self._revisions = revisions

    def _corrected(self, name: str, forecast: float, revision: float = 0.0) -> float:
        """By how this stage went at a sweep's earlier points, or else by how the other stages have gone."""
        if errors := self._stage_errors.get(name):
            return forecast * errors.factor(_STAGE_DOUBT_SECONDS)
        lowest, highest = _MACHINE_FACTORS
        return (forecast + revision) * min(max(self._machine_errors.factor(_MACHINE_DOUBT_SECONDS), lowest), highest)

    def _learn(self, name: str, taken: float, forecast: float, revised: float) -> None:
        if name not in self._stage_errors:
            taken = max(taken - _START_UP_SECONDS, min(taken, forecast))
        errors = self._stage_errors.setdefault(name, _Errors())
        errors.taken += taken
        errors.forecast += forecast
        self._machine_errors.taken += taken
        self._machine_errors.forecast += revised


def _part(seconds: float, rest: float) -> float:
    return seconds / (seconds + rest) if seconds > 0 else 0.0


def _lane_to_show(lanes: Sequence[Lane]) -> Lane:
    """The first at work. If it counts no steps, it may be waiting for a network that another lane trains."""
    first = next((lane for lane in lanes if lane.point), lanes[0])
    return next((lane for lane in lanes if lane.stage == first.stage and lane.steps), first)


def _points_text(lanes: Sequence[Lane], shown: Lane) -> str:
    points = sum(lane.points for lane in lanes)
    if not points:
        return ""
    done = f"{sum(lane.points_done for lane in lanes):,} of {counted(points, 'point')} done"
    others = sum(bool(lane.point) for lane in lanes) - 1
    if others < 0:
        return done
    return f"{done}, now {shown.point}" + (f" and {others:,} more" if others else "")
