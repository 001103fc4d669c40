"""The Python API's front door."""

from __future__ import annotations

import shutil
import tempfile
import traceback
import weakref
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from mpiscar.errors import InputError
from mpiscar.hardware.stage import HardwareStage
from mpiscar.store.paths import RunPaths
from mpiscar.workflow.stages import STAGES

if TYPE_CHECKING:
    from mpiscar.models.table import ModelTable
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep
    from mpiscar.workflow.job import Job

STAGES.add(HardwareStage())  # its folder lies above the registry's


def open_run(folder: str | Path) -> Run | Sweep:
    """Open what `run` wrote: read-only, lazy, and without MPI."""
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep

    return Sweep(folder) if RunPaths(folder).is_sweep else Run(folder)


def model(name: str, **keys: Any) -> ModelTable:
    """A model from the keys of a job's `[model]` table. `lambda` is spelled `lambda_`."""
    from mpiscar.models.table import model_table

    return model_table({"name": name, **keys}, source="model")


def run(
    job: Job | Mapping[str, Any] | str | Path, out: str | Path | None = None, *, until: str = "report"
) -> Run | Sweep:
    """Run what is not done yet of a job, up to the stage `until`. Under mpirun, call it on every rank.

    A job file's folder defaults to runs/ and its name. For a job built in Python it is a temporary one, which
    goes when the result does.
    """
    from mpiscar.parallel.mpi.world import failing_together, when_all_have_ended, world
    from mpiscar.settings import validated
    from mpiscar.workflow.job import Job, default_folder
    from mpiscar.workflow.pipeline import run_job

    if until not in STAGES:
        raise InputError(f"There is no stage {until!r}. Choose from {', '.join(STAGES)}.")
    if isinstance(job, str | Path):
        out = out or default_folder(job)
        job = Job.load(job)
    elif not isinstance(job, Job):
        job = validated(Job, job, source="job")
    comm = world()
    folder = Path(out or comm.bcast(tempfile.mkdtemp(prefix="mpiscar-") if comm.rank == 0 else ""))
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    if not out:
        when_all_have_ended(comm, remove)
    with failing_together(comm, _print_traceback) if comm.size > 1 else nullcontext():
        run_job(job, folder, until, comm)
    result = open_run(folder)
    if not out and comm.size == 1:  # among several ranks, another may still be reading
        weakref.finalize(result, remove)
    return result


def solve(model: ModelTable | Mapping[str, Any], *, out: str | Path | None = None, **spectrum: Any) -> Run:
    """Find and analyse eigenstates. The other keywords are those of a job's `[spectrum]` table."""
    result = run({"model": model, "spectrum": spectrum}, out, until="analyze")
    return cast("Run", result)


def _print_traceback(error: BaseException) -> int:
    traceback.print_exception(error)
    return getattr(error, "exit_status", 1)
