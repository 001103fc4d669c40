"""A lane: runs that follow each other on one group of ranks. A sweep whose points are spread has one on each rank.

Its time left is the running stage's, at the pace of its real steps, plus the forecasts of the stages to come. Those
are corrected by how long the stages so far really took.
"""

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from mpiscar.progress.steps import Clock, Estimate, RunningStage, running_stage

_START_UP_SECONDS = 2.0  # a stage's first run also loads libraries, which the later points of a sweep do not repeat
_STAGE_DOUBT_SECONDS = 0.1  # a stage's error at earlier points counts once they took about this long
_MACHINE_DOUBT_SECONDS = 2.0  # and likewise the error of all stages, as a sign of a slow or busy machine
# A larger error is the fault of one forecast. The range leans to slow, since a share that ran ahead cannot go back.
_MACHINE_FACTORS = (0.7, 6.0)


@dataclass(frozen=True)
class Forecast:
    """The seconds of each stage of one run, and the stages that an earlier start finished.

    `point` describes the run, if it is a point of a sweep.
    """

    seconds: Mapping[str, float]
    finished: Collection[str] = ()
    point: str = ""


@dataclass(frozen=True, kw_only=True)
class LaneNews:
    """A lane at one moment, in JSON values.

    Attributes:
        seconds_left: Until its last stage ends.
        earlier_seconds: The worth of what earlier starts did.
        excess_seconds: See `Steps.excess_seconds`.
        steps_taken: It rises with every real step.
        totals: How many of its runs have each stage.
        finished: How many have finished it.
        points: How many of its runs are points of a sweep.
        points_done: How many of those are done.
        point: The one at work.
        stage: The running stage.
        stage_share: The part of it that is done.
        steps: Its steps, as text.
    """

    seconds_left: float
    earlier_seconds: float
    excess_seconds: float
    steps_taken: int
    totals: dict[str, int]
    finished: dict[str, int]
    points: int
    points_done: int
    point: str
    stage: str
    stage_share: float
    steps: str


@dataclass(frozen=True)
class _Errors:
    """The seconds that finished stages took, and those that were forecast for them."""

    taken: float = 0.0
    forecast: float = 0.0

    def plus(self, taken: float, forecast: float) -> "_Errors":
        return _Errors(self.taken + taken, self.forecast + forecast)

    def factor(self, doubt: float) -> float:
        return (self.taken + doubt) / (self.forecast + doubt)


class Lane:
    """`runs` are given by their numbers. `on_step` is called after each real step. Any thread may ask for `news`."""

    def __init__(self, runs: Mapping[int, Forecast], on_step: Callable[[], None], clock: Clock) -> None:
        self._runs = runs
        self._on_step = on_step
        self._clock = clock
        self._lock = threading.Lock()

        self._to_do = {number: set(run.seconds) - set(run.finished) for number, run in runs.items()}
        self._totals = Counter(name for run in runs.values() for name in run.seconds)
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

        self._revisions: dict[str, float] = {}  # what the run at work adds to the forecasts of its later stages
        self._stage_errors: dict[str, _Errors] = {}
        self._machine_errors = _Errors()

        self._number = next(iter(runs), 0)
        self._name = ""
        self._stage: RunningStage | None = None
        self._began = clock()
        self._expected = 0.0  # for the running stage, revised but not corrected
        self._steps_taken = 0

    @contextmanager
    def stage(self, number: int, name: str) -> Iterator[None]:
        """While a stage of a run is at work. It takes the steps that this thread counts."""
        with self._lock:
            self._number = number
            self._name = name
            is_due = name in self._left_of_this_run
            forecast = self._runs[number].seconds[name] if is_due else 0.0
            revision = self._revisions.pop(name, 0.0)
            self._waiting[name] -= forecast
            self._began = self._clock()
            self._expected = forecast + revision
            corrected = self._corrected(name, forecast, revision, self._machine_errors)
            stage = RunningStage(corrected, self._stepped, self._revise, self._clock)
            self._stage = stage
        token = running_stage.set(stage)
        try:
            yield
        finally:
            running_stage.reset(token)
        with self._lock:
            self._stage = None
            self._earlier_seconds += stage.found_seconds
            if is_due:
                taken, expected = self._outcome(stage, left=0.0)
                self._machine_errors = self._machine_errors.plus(taken, expected)
                self._stage_errors[name] = self._stage_errors.get(name, _Errors()).plus(taken, forecast)
                self._finish(name)
        if is_due:
            self._stepped()

    def news(self) -> LaneNews:
        with self._lock:
            stage = self._stage or RunningStage(0.0, clock=lambda: 0.0)
            left = stage.seconds_left()
            machine = self._machine_errors
            if self._stage and self._expected:
                machine = machine.plus(*self._outcome(stage, left=left))
            for name, forecast in self._waiting.items():
                left += self._corrected(name, forecast, self._revisions.get(name, 0.0), machine)
            return LaneNews(
                seconds_left=max(left, 0.0),
                earlier_seconds=self._earlier_seconds + stage.earlier_seconds(),
                excess_seconds=stage.excess_seconds(),
                steps_taken=self._steps_taken,
                totals=dict(self._totals),
                finished=dict(self._finished),
                points=self._points,
                points_done=self._points_done,
                point=self._runs[self._number].point if self._left_of_this_run else "",
                stage=self._name if self._stage else "",
                stage_share=stage.share if self._name in self._left_of_this_run else 0.0,
                steps=stage.text(),
            )

    @property
    def _left_of_this_run(self) -> set[str]:
        return self._to_do.get(self._number, set())

    def _stepped(self) -> None:
        with self._lock:
            self._steps_taken += 1
        self._on_step()

    def _finish(self, name: str) -> None:
        self._left_of_this_run.remove(name)
        self._finished[name] += 1
        if self._runs[self._number].point and not self._left_of_this_run:
            self._points_done += 1

    def _revise(self, estimate: Estimate) -> None:
        if later := self._left_of_this_run - {self._name}:
            first = self._runs[self._number].seconds
            self._revisions = {name: seconds - first[name] for name, seconds in estimate(later).items()}

    def _corrected(self, name: str, forecast: float, revision: float, machine: _Errors) -> float:
        """By how this stage went at a sweep's earlier points, or else by how the other stages have gone."""
        if errors := self._stage_errors.get(name):
            return forecast * errors.factor(_STAGE_DOUBT_SECONDS)
        lowest, highest = _MACHINE_FACTORS
        factor = machine.factor(_MACHINE_DOUBT_SECONDS)
        return (forecast + revision) * min(max(factor, lowest), highest)

    def _outcome(self, stage: RunningStage, *, left: float) -> tuple[float, float]:
        """The seconds that the running stage takes in all, without its start-up, and those that it should take."""
        expected = stage.planned or self._expected
        taken = stage.earlier_seconds() + self._clock() - self._began + left
        if self._name not in self._stage_errors:
            taken = max(taken - _START_UP_SECONDS, min(taken, expected))
        return taken, expected
