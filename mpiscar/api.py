"""The Python API's front door. It imports little until it is called, since `import mpiscar` loads it."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from mpiscar.errors import InputError
from mpiscar.hardware.stage import HardwareStage
from mpiscar.store.paths import RunPaths
from mpiscar.workflow.stages import STAGES

if TYPE_CHECKING:
    from mpiscar.models import ModelTable
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep
    from mpiscar.workflow.job import Job

STAGES.add(HardwareStage())  # its folder lies above the registry's

GC_THRESHOLD = 100_000
"""Objects between two runs of the garbage collector. The default spends a fifth of start-up on fresh modules."""


@contextmanager
def _collecting_rarely() -> Iterator[None]:
    users = gc.get_threshold()
    gc.set_threshold(users[0] and max(users[0], GC_THRESHOLD))  # 0 is never
    try:
        yield
    finally:
        gc.set_threshold(*users)


def model(
    name: str,
    *,
    n: int | None = None,
    boundary: Literal["open", "periodic"] | None = None,
    terms: Sequence[Any] | None = None,
    reference: str | None = None,
    **own_keys: Any,
) -> ModelTable:
    """A Hamiltonian with its sectors, from the keys of a job's `[model]` table.

    Args:
        name: A preset from `mpiscar.MODELS`, or "custom".
        n: The number of sites.
        boundary: "open" or "periodic", for the models that have the choice.
        terms: What H = sum of terms holds, or adds to a preset: "XX + YY", or ("ZZ", 0.5), or a dictionary of keys.
        reference: A product state whose revivals mark the scars, such as "10".
        **own_keys: The keys that differ from preset to preset: couplings, sectors and lattices. `lambda` is spelled
            `lambda_`. `help(mpiscar.MODELS[name].settings)` lists them.

    Returns:
        The checked model. `matrix()` and `basis()` give its Hamiltonian as a SciPy array, and `solve` takes it.

    >>> xxz = mpiscar.model("custom", n=8, particles=4, terms=["XX + YY", ("ZZ", 0.5)])
    >>> xxz.matrix().shape
    (70, 70)
    """
    from mpiscar.models.table import model_table

    keys = _given(name=name, n=n, boundary=boundary, terms=terms, reference=reference)
    return model_table(keys | own_keys, source="model")


def solve(
    model: ModelTable | Mapping[str, Any],
    *,
    out: str | Path | None = None,
    window: Sequence[float] | None = None,
    target: float | Literal["scars"] | None = None,
    count: int | None = None,
    symmetries: Literal["auto", "none"] | None = None,
    blocks: Sequence[Mapping[str, int]] | Mapping[str, int] | None = None,
    method: str | None = None,
    prove: bool | None = None,
    memory: str | None = None,
    device: Literal["auto", "cpu", "gpu"] | None = None,
    petsc_options: str | None = None,
) -> Run:
    """Find the eigenstates H v = E v, measure them, and say which are scars. Under mpirun, call it on every rank.

    With neither a window nor a target, it takes the whole spectrum. The options are the keys of a job's `[spectrum]`
    table, and None leaves one at its default.

    Args:
        model: What `mpiscar.model` gives, or a dictionary of its keys.
        out: The folder to write, or to resume. By default a temporary one, which goes when the result does.
        window: (low, high): every level in it, edges included.
        target: An energy, or "scars": the `count` levels nearest to it in each sector.
        count: By default 100. A degenerate level is never cut, so there may be more.
        symmetries: "none" solves each sector as one block.
        blocks: Only the symmetry blocks with these labels, such as {"k": 0}.
        method: A name from `mpiscar.METHODS`. By default the quickest that fits in memory.
        prove: Whether inertia must prove that no level is missed.
        memory: The limit for each node, such as "16GB".
        device: Whether to solve on the CPU or on a GPU.
        petsc_options: For the method "krylov-schur".

    Returns:
        The run, whose `table()` has a row for each eigenstate.

    >>> ising = mpiscar.model("custom", n=4, terms=["ZZ"])
    >>> mpiscar.solve(ising, window=(-4, 0)).table()["energy"].round(6).tolist()
    [-3.0, -3.0, -1.0, -1.0, -1.0, -1.0, -1.0, -1.0]
    """
    spectrum = _given(
        window=window,
        target=target,
        count=count,
        symmetries=symmetries,
        blocks=blocks,
        method=method,
        prove=prove,
        memory=memory,
        device=device,
        petsc_options=petsc_options,
    )
    return cast("Run", run({"model": model, "spectrum": spectrum}, out, until="analyze"))


@_collecting_rarely()
def run(
    job: Job | Mapping[str, Any] | str | Path, out: str | Path | None = None, *, until: str = "report"
) -> Run | Sweep:
    """Run what is not done yet of a job. Under mpirun, call it on every rank.

    Args:
        job: A job file, a dictionary of its tables, or a `Job`.
        out: The folder to write, or to resume. For a job file it defaults to runs/ and the file's name. For a job
            built in Python it is a temporary one, which goes when the result does.
        until: A stage from `mpiscar.STAGES`. Only it runs, after the stages that it needs.

    Returns:
        The run, or the sweep if the job has a `[sweep]` table.

    >>> job = {"model": {"name": "xorx", "n": 6, "n_dw": 1}, "sweep": {"model.delta": [0.1, 0.2]}}
    >>> len(mpiscar.run(job, until="diagonalize").table())
    20
    """
    import shutil
    import tempfile
    import weakref

    from mpiscar.parallel.mpi.world import failing_together, when_all_have_ended, world
    from mpiscar.settings import validated
    from mpiscar.workflow.job import Job, default_folder
    from mpiscar.workflow.pipeline import run_job

    if not isinstance(until, str) or until not in STAGES:
        raise InputError(f"There is no stage {until!r}. Choose from {', '.join(STAGES)}.")
    named = _path(out, "out") if out else None
    if isinstance(job, str | os.PathLike):
        named = named or default_folder(job)
        job = Job.load(job)
    elif not isinstance(job, Job):
        job = validated(Job, job, source="job")

    comm = world()
    folder = named or Path(comm.bcast(tempfile.mkdtemp(prefix="mpiscar-") if comm.rank == 0 else ""))
    remove = partial(shutil.rmtree, folder, ignore_errors=True)
    if not named:
        when_all_have_ended(comm, remove)
    with failing_together(comm, _print_traceback) if comm.size > 1 else nullcontext():
        run_job(job, folder, until, comm)
    result = open_run(folder)
    if not named and comm.size == 1:  # among several ranks, another may still be reading
        weakref.finalize(result, remove)
    return result


def open_run(folder: str | Path) -> Run | Sweep:
    """Open what `run` wrote. It reads only what is asked of it, and never starts MPI.

    Args:
        folder: A run's or a sweep's folder, finished or not.

    Returns:
        The run or the sweep.

    >>> _ = mpiscar.run({"model": {"name": "pxp", "n": 8}}, "my-run", until="diagonalize")
    >>> len(mpiscar.open_run("my-run").table())
    21
    """
    from mpiscar.files import visible
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep

    paths = RunPaths(_path(folder, "folder"))
    return Sweep(paths.folder) if visible(paths.manifest) else Run(paths.folder)


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _path(value: Any, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} must be the path of a folder, and not {value!r}.")
    return Path(value).expanduser()


def _print_traceback(error: BaseException) -> int:
    import traceback

    traceback.print_exception(error)
    return getattr(error, "exit_status", 1)
