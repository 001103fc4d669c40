"""Which stages a command runs, in what order, and which of them are already done."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from mpiscar.errors import InputError
from mpiscar.files import digest
from mpiscar.workflow.stage import Stage
from mpiscar.workflow.stages import STAGES

if TYPE_CHECKING:
    from mpiscar.store.store import Store
    from mpiscar.store.writer import StoreWriter
    from mpiscar.workflow.job import Job

SOLVER = "diagonalize"
JUDGE = "known"

EVERYTHING = "run"
"""In place of a stage's name: all the stages that the job wants."""


def stages_for(job: Job, last: str = EVERYTHING) -> list[Stage]:
    """The stage `last`, after those that it needs."""
    if last == EVERYTHING:
        goals = [stage for stage in STAGES.values() if stage.wanted(job)]
        goals.sort(key=lambda stage: stage.final)
    else:
        goals = [STAGES.named(last), *map(STAGES.named, STAGES.named(last).then)]
    ordered: list[Stage] = []
    for goal in goals:
        _add_after_its_needs(goal, job, ordered, waiting=())
    return ordered


def _add_after_its_needs(stage: Stage, job: Job, ordered: list[Stage], waiting: tuple[str, ...]) -> None:
    if stage.name in waiting:
        raise InputError(f"The stages {', '.join(waiting)} need each other. Remove one of their needs.")
    if stage not in ordered:
        for needed in needs_of(stage, job):
            _add_after_its_needs(needed, job, ordered, (*waiting, stage.name))
        ordered.append(stage)


def needs_of(stage: Stage, job: Job) -> list[Stage]:
    needed = [other for other in STAGES.values() if not other.final] if stage.final else []
    needed += [STAGES.named(name) for name in stage.needs]
    return [other for other in dict.fromkeys(needed) if other.wanted(job)]


def needs_eigenstates(stages: Iterable[Stage], job: Job) -> bool:
    """Whether any of them is the solver, or needs it directly or through others."""
    return any(stage.name == SOLVER or needs_eigenstates(needs_of(stage, job), job) for stage in stages)


def key_of(stage: Stage, job: Job, store: Store) -> str:
    """A digest of all that the stage's result depends on."""
    needed = [store.published.get(other.name) for other in needs_of(stage, job)]
    return digest(stage.name, stage.version, stage.inputs(job), needed)


def is_current(stage: Stage, job: Job, store: Store) -> bool:
    return stage.name in store.published and store.published[stage.name].get("key") == key_of(stage, job, store)


def withdraw_stale(job: Job, store: StoreWriter) -> None:
    """Take out of the table whatever was made for other settings, by other formulas or from other results."""
    for name in list(store.published):
        if name in store.published and name in STAGES and not is_current(STAGES[name], job, store):
            store.withdraw(name)
