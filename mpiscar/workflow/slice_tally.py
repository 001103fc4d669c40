"""The solver's steps for the run's progress: the slices of all ranks, and the Lanczos steps within each."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from mpiscar.communicator import Communicator
from mpiscar.progress.relay import relayed
from mpiscar.progress.steps import Steps, count_steps
from mpiscar.spectrum.plan.planner import Task

slice_log = logging.getLogger("mpiscar.every_rank")

_NEARLY_SOLVED = 0.95  # how many Lanczos steps a slice takes is only an estimate
_SLICE_SECONDS = 0.01  # to commit one
_AMPLITUDE_SECONDS = 2e-8  # to check and store one


@contextmanager
def tallied(
    tasks: Sequence[Task], seconds: float, stored: int, comm: Communicator, folder: Path
) -> Iterator["SliceTally"]:
    """Collective. The solves of `tasks` should take `seconds`, and `stored` other slices are done already."""
    total = stored + sum(len(task.outputs) for task in tasks)
    seconds += sum(_storing_seconds(task) * len(task.outputs) for task in tasks) / comm.size
    with count_steps(total, "slices", done=stored, seconds=seconds * total / (total - stored)) as steps:
        tally = SliceTally(tasks, steps)
        with relayed(comm, folder, lambda: tally.own, tally.hear):
            yield tally


def _storing_seconds(task: Task) -> float:
    """For each slice that it fills."""
    return _SLICE_SECONDS + _AMPLITUDE_SECONDS * task.expected * task.block.dimension


@dataclass(frozen=True)
class _Done:
    """By the groups that one rank leads. Work is in planned seconds, of which checkpoints held `found`."""

    slices: int = 0
    work: float = 0.0
    found: float = 0.0


class SliceTally:
    """The first rank of each group tells it what the group does, and rank 0 hears of all."""

    def __init__(self, tasks: Sequence[Task], steps: Steps) -> None:
        self.own = _Done()
        self._others: Sequence[_Done] = ()
        self._steps = steps
        self._stored_before = steps.done
        self._share_before = steps.share
        self._all_work = sum(task.seconds() + _storing_seconds(task) * len(task.outputs) for task in tasks)
        self._task: Task | None = None
        self._solved = 0.0  # the share of that task

    def begin(self, task: Task, name: str) -> Callable[[float], None]:
        """Returns what takes the share of the task that is solved."""
        self._task = task
        self._solved = 0.0
        is_first = True

        def report(share: float) -> None:
            nonlocal is_first
            share = min(share, _NEARLY_SOLVED)
            if is_first and share > 0:
                slice_log.info(f"{name}: resuming from its checkpoint, at {share:.0%}")
                self.own = replace(self.own, found=self.own.found + share * task.seconds())
            is_first = False
            self._solve_to(share)

        return report

    def slice_stored(self) -> None:
        assert self._task
        self.own = replace(self.own, slices=self.own.slices + 1, work=self.own.work + _storing_seconds(self._task))
        self._solve_to(1.0)

    def hear(self, others: Sequence[_Done]) -> None:
        self._others = others
        self._count()

    def _solve_to(self, share: float) -> None:
        assert self._task
        gain = max(share - self._solved, 0.0)
        self._solved += gain
        self.own = replace(self.own, work=self.own.work + gain * self._task.seconds())
        self._count()

    def _count(self) -> None:
        ranks = [self.own, *self._others]
        share_of_a_second = (1 - self._share_before) / self._all_work
        self._steps.reach(
            self._stored_before + sum(done.slices for done in ranks),
            share=self._share_before + share_of_a_second * sum(done.work for done in ranks),
            found=self._share_before + share_of_a_second * sum(done.found for done in ranks),
        )
