"""Which stage runs when."""

from importlib import import_module
from pathlib import Path

from mpiscar.job.job import Job
from mpiscar.stages import diagonalize
from mpiscar.stages.opening import open_for_writing
from mpiscar.store.writer import StoreWriter
from mpiscar.team import Team

# For each command, the modules of mpiscar.stages that run after the solver, in order.
STAGES = {
    "diagonalize": (),
    "analyze": ("analyze",),
    "train": ("known", "train"),
    "classify": ("known", "train", "classify"),
    "report": ("analyze", "known", "train", "classify", "hardware_step", "report"),
}


def run_stages(job: Job, folder: Path, last: str, team: Team) -> None:
    """Collective. Runs what is not done yet of stage `last` and of those that it needs."""
    with open_for_writing(job, folder, team) as store:
        diagonalize.execute(job, store, team)
        if STAGES[last]:
            _run_on_workers(job, store, STAGES[last], team)
        team.barrier()


def _run_on_workers(job: Job, store: StoreWriter, names: tuple[str, ...], team: Team) -> None:
    from mpiscar.cluster.workers import open_workers
    from mpiscar.stages.context import Context

    with team.led(), open_workers(team) as workers:
        if workers is not None:
            context = Context(job, store, workers, store.folder / "networks")
            for name in names:
                import_module(f"mpiscar.stages.{name}").execute(context)
