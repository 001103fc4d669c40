"""The loop over restarts. They advance in rounds, so that they can be spread over workers and saved between rounds."""

import logging
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mpiscar.errors import MpiscarError
from mpiscar.files import read_json, write_json
from mpiscar.parallel.stopping import check_stop
from mpiscar.parallel.task_steps import in_turn, report_steps
from mpiscar.progress.steps import count_steps
from mpiscar.qcnn.network import FORMAT_VERSION, Network
from mpiscar.qcnn.training.examples import Examples
from mpiscar.qcnn.training.schedule import Schedule
from mpiscar.qcnn.training.trainer import Progress, Seed, Trained, Trainer

log = logging.getLogger(__name__)

ROUND_SECONDS = 15.0  # the most work that a crash loses
_STEPS_BETWEEN_LOOKS = 5  # at the clock and for a request to stop, and between reports of the steps
_VECTORS = ("angles", "mean_gradient", "mean_square")


class Map(Protocol):
    """Gives (item, function(item)) for each item, in any order. It may tell `on_steps` how far a task has got."""

    def __call__(
        self, function: Callable[[Any], Any], items: Sequence[Any], *, on_steps: Callable[[Any, int], None]
    ) -> Iterable[tuple[Any, Any]]: ...


@dataclass(frozen=True, eq=False)
class Restart:
    """One training from random angles. `snapshots` are the steps at which its network is kept."""

    network: Network
    examples: Examples
    schedule: Schedule
    seed: Seed
    snapshots: tuple[int, ...] = ()


def train(
    network: Network,
    examples: Examples,
    schedule: Schedule,
    *,
    seed: int = 0,
    restarts: int = 4,
    snapshots: Collection[int] = (),
) -> Trained:
    """The best of several restarts, run one after another.

    Args:
        network: its angles are the centre of the random starts.
        examples: the two classes.
        schedule: the objective and the steps.
        seed: of the starting angles and the draws.
        restarts: how many to run.
        snapshots: the steps at which the result also holds the network as it then was.

    >>> from mpiscar.qcnn.layout import enhanced_qcnn
    >>> examples = Examples(configurations=np.arange(4), scars=np.eye(4)[:, :1])
    >>> train(enhanced_qcnn(2), examples, Schedule(steps=200), restarts=1).quality.lowest_scar_q > 0.99
    True
    """
    runs = [Restart(network, examples, schedule, (seed, number), tuple(snapshots)) for number in range(restarts)]
    return min(run_restarts(runs).values(), key=lambda trained: trained.quality.cost(schedule))


def run_restarts(
    restarts: Sequence[Restart], *, spread: Map = in_turn, checkpoints: Path | None = None
) -> dict[Seed, Trained]:
    """Run each restart to its end, from its checkpoint in the folder `checkpoints` if it has one."""
    by_seed = {restart.seed: restart for restart in restarts}
    running = {restart.seed: _read_checkpoint(checkpoints, restart) if checkpoints else None for restart in restarts}
    total = sum(restart.schedule.steps for restart in restarts)
    reached = {seed: progress.step if progress else 0 for seed, progress in running.items()}
    resumed = sum(reached.values())
    if resumed:
        log.info(f"train: resuming after {resumed:,} of {total:,} steps")
    results: dict[Seed, Trained] = {}
    task = partial(_advance, by_seed, ROUND_SECONDS)
    with count_steps(total, "steps", done=resumed) as steps:

        def on_steps(item: tuple[Seed, Progress | None], step: int) -> None:
            seed, _ = item
            reached[seed] = max(reached[seed], step)
            steps.reach(sum(reached.values()))

        while running:
            for item, (progress, trained) in spread(task, list(running.items()), on_steps=on_steps):
                if checkpoints:
                    _write_checkpoint(checkpoints, progress)
                on_steps(item, progress.step)
                running[progress.seed] = progress
                if trained:
                    results[progress.seed] = trained
                    del running[progress.seed]
    return {seed: results[seed] for seed in by_seed}


def _advance(
    restarts: Mapping[Seed, Restart], seconds: float, item: tuple[Seed, Progress | None]
) -> tuple[Progress, Trained | None]:
    """Train until the round is over, or to the end."""
    seed, saved = item
    restart = restarts[seed]
    steps = restart.schedule.steps
    trainer = Trainer(restart.network, restart.examples, restart.schedule, restart.snapshots)
    progress = saved or trainer.start(*seed)
    deadline = time.monotonic() + seconds
    while progress.step < steps:
        progress = trainer.advance(progress, min(progress.step + _STEPS_BETWEEN_LOOKS, steps))
        report_steps(progress.step)
        check_stop()
        if time.monotonic() > deadline:
            break
    return progress, trainer.result(progress) if progress.step >= steps else None


def _checkpoint_file(folder: Path, seed: Seed) -> Path:
    return folder / f"{'-'.join(map(str, seed))}.json"


def _write_checkpoint(folder: Path, progress: Progress) -> None:
    saved = {"step": progress.step, **{name: getattr(progress, name).tolist() for name in _VECTORS}}
    write_json(_checkpoint_file(folder, progress.seed), saved, version=FORMAT_VERSION)


def _read_checkpoint(folder: Path, restart: Restart) -> Progress | None:
    """A checkpoint only saves time, so one that cannot be read is started over."""
    try:
        saved = read_json(_checkpoint_file(folder, restart.seed), newest=FORMAT_VERSION)
    except (OSError, MpiscarError):
        return None
    angles, mean_gradient, mean_square = (np.array(saved[name]) for name in _VECTORS)
    return Progress(restart.seed, saved["step"], angles, mean_gradient, mean_square)
