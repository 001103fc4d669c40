"""How work reports its real steps. Like logging it needs no argument passed down, and outside a run it does nothing."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from mpiscar.errors import InputError

Item = TypeVar("Item")

Clock = Callable[[], float]
Estimate = Callable[[Collection[str]], dict[str, float]]
"""Gives the seconds of the stages with these names."""

# The measured pace weighs as much as the forecast once it has been seen over this share of the steps, or this long.
_TELLING_SHARE = 0.02
_TELLING_SECONDS = 5.0
_LEAST_SECONDS = 1e-6  # keeps a geometric mean of times above zero


class Steps:
    """One count of a stage's work, such as its slices. Any thread may advance it.

    Attributes:
        done: How many of `total` are done.
        share: The part of the work that is done, which differs from done / total where steps are unequal.
        found: The part of `share` that an earlier start did, and which so says nothing of the pace.
    """

    def __init__(self, total: int, unit: str, done: int, on_step: Callable[[], None], clock: Clock) -> None:
        self.total = total
        self.unit = unit
        self.done = done
        self.share = done / total if total else 1.0
        self.found = self.share
        self._on_step = on_step
        self._clock = clock
        self._began = clock()
        self._worked = 0.0  # seconds, up to the last step

    def advance(self, steps: int = 1) -> None:
        self.reach(self.done + steps)

    def reach(self, done: int, *, share: float | None = None, found: float = 0.0) -> None:
        """Say how many are done in all. A late message, with less than is known already, changes nothing."""
        if share is None:
            share = done / self.total if self.total else 1.0
        if done <= self.done and share <= self.share:
            return
        self.done = max(self.done, done)
        self.share = max(self.share, min(share, 1.0))
        self.found = max(self.found, found)
        self._worked = self._clock() - self._began
        self._on_step()

    def seconds(self, forecast: float) -> float:
        """What all the steps take: a geometric mean of the forecast and the measured pace, which soon prevails."""
        seen = self.share - self.found
        if seen <= 0:
            return forecast
        evidence = seen / _TELLING_SHARE + self._worked / _TELLING_SECONDS
        trust = evidence / (1 + evidence)
        measured = self._worked / seen
        return max(forecast, _LEAST_SECONDS) ** (1 - trust) * max(measured, _LEAST_SECONDS) ** trust

    def excess_seconds(self, forecast: float) -> float:
        """How much longer the steps so far took than `seconds` yet allows them. That time earns no share."""
        return max(self._worked - (self.share - self.found) * self.seconds(forecast), 0.0)

    def text(self) -> str:
        return f"{self.done:,} of {self.total:,} {self.unit}" if self.unit else f"{int(100 * self.share)}%"


@dataclass
class RunningStage:
    """The stage at work. Each of its counts in turn fills a `portion` of what is left of it.

    Attributes:
        forecast: The seconds that it was expected to take.
        on_step: Called after each real step.
        revise: Takes a better forecast for the later stages.
        share: The part of it that is done, which never falls.
        found_seconds: What the steps that an earlier start did are worth.
        planned: The seconds that its counts expected, where they knew better than the forecast.
    """

    forecast: float
    on_step: Callable[[], None] = lambda: None
    revise: Callable[[Estimate], None] = lambda _: None
    clock: Clock = time.monotonic
    share: float = 0.0
    portion: float = 1.0
    found_seconds: float = 0.0
    planned: float = 0.0
    _count: "_Count | None" = None
    _stepped_at: float = field(init=False)

    def __post_init__(self) -> None:
        self._stepped_at = self.clock()

    @contextmanager
    def counting(self, total: int, unit: str, done: int, seconds: float | None) -> Iterator[Steps]:
        if self._count or done >= total:  # what happens within a step is part of that step
            yield _unwatched(total, unit, done)
            return
        width = self.portion * (1 - self.share)
        steps = Steps(total, unit, done, self._stepped, self.clock)
        count = _Count(steps, self.share, width, width * self.forecast if seconds is None else seconds)
        self._count = count
        self._stepped_at = self.clock()
        self.planned += seconds or 0.0
        if done:
            self._stepped()
        try:
            yield steps
        finally:
            self._count = None
            self.found_seconds += count.found_seconds

    def _stepped(self) -> None:
        if count := self._count:
            self.share = max(self.share, count.start + count.width * count.steps.share)
            self._stepped_at = self.clock()
            self.on_step()

    def seconds_left(self) -> float:
        """It counts down between steps. Work that is overdue is taken to need as long again as it is late."""
        if count := self._count:
            after = (1 - count.start - count.width) * self.forecast
            due = (1 - count.steps.share) * count.steps.seconds(count.forecast) + after
        else:
            due = (1 - self.share) * self.forecast
        return abs(due - (self.clock() - self._stepped_at))

    def earlier_seconds(self) -> float:
        count = self._count
        return self.found_seconds + (count.found_seconds if count else 0.0)

    def excess_seconds(self) -> float:
        count = self._count
        return count.steps.excess_seconds(count.forecast) if count else 0.0

    def text(self) -> str:
        count = self._count
        return count.steps.text() if count else ""


@dataclass(frozen=True)
class _Count:
    """Steps that take their stage from the share `start` to `start + width`, in about `forecast` seconds."""

    steps: Steps
    start: float
    width: float
    forecast: float

    @property
    def found_seconds(self) -> float:
        return self.steps.found * self.steps.seconds(self.forecast)


running_stage: ContextVar[RunningStage | None] = ContextVar("running_stage", default=None)


def _unwatched(total: int, unit: str, done: int) -> Steps:
    return Steps(total, unit, done, lambda: None, time.monotonic)


@contextmanager
def count_steps(total: int, unit: str, *, done: int = 0, seconds: float | None = None) -> Iterator[Steps]:
    """Count the running stage's work. A count inside another is not shown.

    Args:
        total: How many steps there are.
        unit: What they are, in the plural. Without one, only their share is shown.
        done: How many an earlier start has done.
        seconds: What all of them should take, where that is better known than the stage's forecast.
    """
    stage = running_stage.get()
    if stage is None:
        yield _unwatched(total, unit, done)
        return
    with stage.counting(total, unit, done, seconds) as steps:
        yield steps


def track(items: Collection[Item], unit: str = "steps") -> Iterator[Item]:
    """Loop over items in a stage's `run`, and show each as a step of the run's progress.

    Args:
        items: A list, a range or anything else with a length.
        unit: What they are, in the plural, as in "3 of 40 temperatures".

    Returns:
        An iterator over the items. Each counts as done when the next is asked for.

    >>> [beta**2 for beta in mpiscar.track([1, 2, 3], "temperatures")]
    [1, 4, 9]
    """
    if not isinstance(items, Collection):
        raise InputError(f"track needs items with a length, and got a {type(items).__name__}. Put them in a list.")
    if not isinstance(unit, str):
        raise InputError(f'The unit of track must be text, such as "steps", and not {unit!r}.')
    return _tracked(items, unit)


def _tracked(items: Collection[Item], unit: str) -> Iterator[Item]:
    with count_steps(len(items), unit) as steps:
        for item in items:
            yield item
            steps.advance()


@contextmanager
def portion(share: float) -> Iterator[None]:
    """Each count inside fills only this share of what is left of the stage, since more work follows it."""
    stage = running_stage.get() or RunningStage(0.0)
    outer = stage.portion
    stage.portion = outer * share
    try:
        yield
    finally:
        stage.portion = outer


def revise_forecast(estimate: Estimate) -> None:
    """Say what the later stages of this run will take, now that more is known."""
    if stage := running_stage.get():
        stage.revise(estimate)
