"""The progress of a command: its stages, weighted by the seconds that they take.

The time left is that of the slowest lane (lane.py), and of what closes the command after it. At each real step, and
only then, the share done rises to

    spent / (spent + left).

Where a longer estimate puts that behind the share that is already shown, the rest of the bar is spread evenly over the
time that is left. So the share never falls, never moves while the work stands still, and is 1 only at the end.
"""

import threading
import time
from collections.abc import Mapping, Sequence

from mpiscar.progress.lane import Forecast, Lane, LaneNews
from mpiscar.progress.snapshot import Snapshot, StageProgress, State
from mpiscar.progress.steps import Clock
from mpiscar.text import counted

_NEARLY_DONE = 0.99


class Progress:
    """Of one command. Any thread may call its methods.

    Args:
        runs: Those that this process carries out or leads, by their numbers.
        closing: What follows when all lanes are done, such as a sweep's report.
        clock: Gives the time in seconds.

    Attributes:
        lane: Of `runs`.
        closing: The lane of that, as the run with number 0.
    """

    def __init__(
        self, runs: Mapping[int, Forecast], closing: Forecast | None = None, *, clock: Clock = time.monotonic
    ) -> None:
        self.lane = Lane(runs, self._move, clock)
        self.closing = Lane({0: closing} if closing else {}, self._move, clock)
        self._others: Sequence[LaneNews] = ()
        self._clock = clock
        self._began = clock()
        self._lock = threading.RLock()
        self._resumed_seconds: float | None = None
        self._spent_before = 0.0  # at the last step
        self._share = 0.0
        self._state: State = "running"
        self._ending = ""
        self._move()

    def resume(self, saved: Snapshot) -> None:
        """Go on from where the same command stopped, unless work has been lost since."""
        with self._lock:
            if self.snapshot().finished_stages >= saved.finished_stages:
                self._resumed_seconds = saved.spent
                self._spent_before = saved.spent
                self._share = min(saved.share, _NEARLY_DONE)

    def hear(self, others: Sequence[LaneNews]) -> None:
        """Take the latest news of the other ranks' lanes."""
        with self._lock:
            has_moved = [news.steps_taken for news in others] != [news.steps_taken for news in self._others]
            self._others = others
            if has_moved:
                self._move()

    def end(self, *, done: bool, ending: str) -> None:
        with self._lock:
            self._state = "done" if done else "stopped"
            self._ending = ending
            if done:
                self._share = 1.0

    def snapshot(self) -> Snapshot:
        with self._lock:
            lanes = [self.lane.news(), *self._others]
            closing = self.closing.news()
            every = [*lanes, closing]
            shown = closing if closing.stage else _lane_to_show(lanes)
            names = dict.fromkeys(name for news in every for name in news.totals)
            has_begun = any(news.steps_taken or news.steps for news in every)
            return Snapshot(
                state=self._state,
                share=self._share,
                seconds_left=_seconds_left(lanes, closing) if has_begun else None,
                seconds=self._clock() - self._began,
                spent=self._spent(lanes, closing),
                finished_stages=sum(sum(news.finished.values()) for news in lanes),
                stages=tuple(self._stage_progress(name, every, shown) for name in names),
                points=_points_text(lanes, shown),
                ending=self._ending,
            )

    def _stage_progress(self, name: str, lanes: Sequence[LaneNews], shown: LaneNews) -> StageProgress:
        total = sum(news.totals.get(name, 0) for news in lanes)
        finished = sum(news.finished.get(name, 0) for news in lanes)
        running = sum(min(news.stage_share, _NEARLY_DONE) for news in lanes if news.stage == name)
        share = (finished + running) / total
        if name == shown.stage:
            return StageProgress(name, self._state, share, shown.steps)
        return StageProgress(name, "done" if finished == total else "to do", share, "")

    def _move(self) -> None:
        with self._lock:
            lanes = [self.lane.news(), *self._others]
            closing = self.closing.news()
            spent = self._spent(lanes, closing)
            left = _seconds_left(lanes, closing)
            estimated = _part(spent, left)
            steady = self._share + (1 - self._share) * _part(spent - self._spent_before, left)
            self._share = max(self._share, min(max(estimated, steady), _NEARLY_DONE))
            self._spent_before = max(self._spent_before, spent)

    def _spent(self, lanes: Sequence[LaneNews], closing: LaneNews) -> float:
        earlier = self._resumed_seconds
        if earlier is None:
            earlier = sum(news.earlier_seconds for news in lanes) / len(lanes)
        excess = max(news.excess_seconds for news in (*lanes, closing))
        return earlier + self._clock() - self._began - excess


def _seconds_left(lanes: Sequence[LaneNews], closing: LaneNews) -> float:
    return max(news.seconds_left for news in lanes) + closing.seconds_left


def _part(seconds: float, rest: float) -> float:
    return seconds / (seconds + rest) if seconds > 0 else 0.0


def _lane_to_show(lanes: Sequence[LaneNews]) -> LaneNews:
    """The first at work. If it counts no steps, it may be waiting for a network that another lane trains."""
    first = next((news for news in lanes if news.point), lanes[0])
    return next((news for news in lanes if news.stage == first.stage and news.steps), first)


def _points_text(lanes: Sequence[LaneNews], shown: LaneNews) -> str:
    points = sum(news.points for news in lanes)
    if not points:
        return ""
    text = f"{sum(news.points_done for news in lanes):,} of {counted(points, 'point')} done"
    if shown.point:
        text += f", now {shown.point}"
        if others := sum(bool(news.point) for news in lanes) - 1:
            text += f" and {others:,} more"
    return text
