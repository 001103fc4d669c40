"""The quench of a job: its plan, its checkpoints, and the files that show it."""

import hashlib
import io
import logging
import time
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.dynamics.costs import choose_resources, estimate
from mpiscar.dynamics.quench import Checkpoint, evolve
from mpiscar.dynamics.records import QuenchRecord
from mpiscar.dynamics.settings import QuenchTable, RowsTable
from mpiscar.errors import Stopped
from mpiscar.files import write_atomically
from mpiscar.parallel.stopping import check_stop
from mpiscar.progress.steps import Steps, count_steps
from mpiscar.results.quench import quench_of, summary
from mpiscar.results.run import Run
from mpiscar.results.sweep import Sweep
from mpiscar.spectrum.request import Machine
from mpiscar.store.paths import RunPaths
from mpiscar.text import counted, size_text, time_text
from mpiscar.workflow.context import Context
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import machine_for

if TYPE_CHECKING:
    import pandas as pd

    from mpiscar.report.page import Picture
    from mpiscar.report.style import CaptionedFigure

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 60
_CHECKPOINTS = "quench"
_FIGURE = "quench"


def settings_of(job: Job) -> QuenchTable:
    """`mpiscar quench` takes a job with no `[quench]` too."""
    return job.quench or QuenchTable.model_construct()


def check(job: Job, machine: Machine) -> None:
    choose_resources(quench_of(job.model, settings_of(job)), machine, settings_of(job).device)


def plan(job: Job, machine: Machine) -> str:
    quench = quench_of(job.model, settings_of(job))
    costs = estimate(quench, machine.ranks)
    return (
        f"Quench: {counted(len(quench.times), 'time')} in a space of about {counted(costs.dimension, 'state')}, with "
        f"at least {size_text(costs.memory)} on each rank. It takes {time_text(costs.seconds / machine.ranks)} at one "
        "core a rank."
    )


def inputs(job: Job) -> Any:
    """Rows of another run count by their amplitudes, since that run may be solved again."""
    settings = settings_of(job)
    record = {key: value for key, value in settings.record().items() if key != "device"}
    if isinstance(settings.state, RowsTable):
        state = quench_of(job.model, settings).state
        record["state"] = hashlib.sha256(state.configurations.tobytes() + state.amplitudes.tobytes()).hexdigest()
    return record


def run(context: Context, name: str) -> QuenchRecord | None:
    """Collective. `name` is that of its checkpoints and of its curves in the store."""
    job, store, comm = context.job, context.store, context.comm
    settings = settings_of(job)
    quench = quench_of(job.model, settings)
    machine = machine_for(job, context.folder, comm)
    resources = choose_resources(quench, machine, settings.device)
    folder = comm.bcast(store.checkpoint_folder(_CHECKPOINTS) if comm.rank == 0 else Path())
    checkpoints = _Checkpoints(folder, name, comm)
    checkpoint, percent = checkpoints.latest()
    times = len(quench.times)
    unit = "times" if quench.needs_states else ""  # a fidelity alone comes at all times at once, from its moments
    with count_steps(times, unit, done=times * percent // 100) as steps:
        curves = evolve(
            quench,
            comm,
            gpu=resources.gpu,
            workspace_bytes=resources.workspace_bytes,
            checkpoint=checkpoint,
            progress=partial(_on_progress, steps, checkpoints),
        )
    with comm.led_by_root():
        if comm.rank == 0:
            store.write_frame(name, {"time": quench.times, **curves.columns})
            store.remove_checkpoint(_CHECKPOINTS)
    return QuenchRecord(data=[name], found=summary(quench, curves))


def _on_progress(
    steps: Steps, checkpoints: "_Checkpoints", share: float, snapshot: Callable[[], Checkpoint | None]
) -> None:
    steps.reach(round(share * steps.total), share=share)
    checkpoints.save_if_due(share, snapshot)


class _Checkpoints:
    """A file in `folder`, named by the percentage done and the quench. It is saved each minute, and before a stop."""

    def __init__(self, folder: Path, name: str, comm: Communicator) -> None:
        self._folder = folder
        self._ending = f".{name}.npz"
        self._comm = comm
        self._saved_at = time.monotonic()

    def latest(self) -> tuple[Checkpoint | None, int]:
        """With its percentage. None also where it is damaged, which the checksums of its archive show."""
        saved = self._folder.glob(f"*{self._ending}") if self._comm.rank == 0 else []
        path = self._comm.bcast(max(saved, default=None))
        if path is None:
            return None, 0
        try:
            with np.load(path, allow_pickle=False) as archive:
                checkpoint = dict(archive)
        except (OSError, ValueError, EOFError, NotImplementedError, zipfile.BadZipFile):
            checkpoint = {}
        if not all(self._comm.allgather(bool(checkpoint))):
            log.warning("quench: its checkpoint is damaged, so it starts again")
            return None, 0
        percent = int(path.name[:3])
        log.info(f"quench: resuming at {percent}%")
        return checkpoint, percent

    def save_if_due(self, share: float, snapshot: Callable[[], Checkpoint | None]) -> None:
        try:
            check_stop(self._comm)
        except Stopped:
            self._save(share, snapshot)
            raise
        if self._comm.bcast(time.monotonic() - self._saved_at > CHECKPOINT_SECONDS):
            self._save(share, snapshot)

    def _save(self, share: float, snapshot: Callable[[], Checkpoint | None]) -> None:
        checkpoint: Any = snapshot()
        with self._comm.led_by_root():
            if self._comm.rank == 0 and checkpoint:
                archive = io.BytesIO()
                np.savez(archive, **checkpoint)
                path = self._folder / f"{int(100 * share):03d}{self._ending}"
                write_atomically(path, archive.getvalue())
                for earlier in set(self._folder.glob("*.npz")) - {path}:
                    earlier.unlink()
        self._saved_at = time.monotonic()


def export(context: Context) -> None:
    """The points of a sweep get no figure of their own, which would take longer than most of them."""
    run = context.run
    if context.networks.resolve() != context.paths.networks.resolve():  # it shares them with other points
        _export(context.paths, run.quench_table(), None)
        return
    _export(context.paths, run.quench_table(), lambda: picture(run))
    for label, text in facts(run).items():
        log.info(f"{label.lower()}: {text}")
    log.info(f"quench: the curves are in {context.paths.quench}")


def export_sweep(sweep: Sweep) -> None:
    _export(RunPaths(sweep.folder), sweep.quench(), lambda: sweep_picture(sweep))


def _export(paths: RunPaths, table: "pd.DataFrame", draw: "Callable[[], Picture] | None") -> None:
    """The table goes last, since an unchanged one says that the figure is up to date."""
    text = table.to_csv(index=False).encode()
    is_new = not paths.quench.is_file() or paths.quench.read_bytes() != text
    png, pdf = (paths.figures / f"{_FIGURE}.{kind}" for kind in ("png", "pdf"))
    if draw and (is_new or not png.is_file() or not pdf.is_file()):
        drawn = draw()
        write_atomically(png, drawn.png)
        write_atomically(pdf, drawn.pdf)
    if is_new:
        write_atomically(paths.quench, text)


def facts(run: Run) -> dict[str, str]:
    from mpiscar.report import quench

    return quench.facts(run.quench_table(), _recorded(run))


def picture(run: Run) -> "Picture":
    from mpiscar.report import quench

    return _drawn(lambda: quench.figure(run.quench_table(), run.model, _recorded(run)))


def sweep_picture(sweep: Sweep) -> "Picture":
    from mpiscar.report import quench
    from mpiscar.report.style import plain_text
    from mpiscar.report.trends import MAX_LINES

    tables = {}
    for number, point in enumerate(sweep.points[:MAX_LINES]):
        values = ", ".join(f"{key} = {plain_text(value)}" for key, value in point.values.items())
        tables[f"{number}: {values}"] = sweep[number].quench_table()
    return _drawn(lambda: quench.sweep_figure(tables, sweep[0].model, _recorded(sweep[0])))


def _recorded(run: Run) -> dict[str, Any]:
    return run.store.job.get("quench") or {}


def _drawn(make: "Callable[[], CaptionedFigure]") -> "Picture":
    from matplotlib import style

    from mpiscar.report.page import Picture
    from mpiscar.report.style import RC

    with style.context(["default", RC]):
        return Picture.of(_FIGURE, make())
