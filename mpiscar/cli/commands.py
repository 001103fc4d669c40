"""The commands. Each parses its arguments, calls one function and prints."""

import sys
from contextlib import suppress
from typing import Annotated

import typer

from mpiscar.cli import cluster
from mpiscar.errors import InputError
from mpiscar.hardware import commands as hardware
from mpiscar.version import __version__
from mpiscar.workflow.arguments import JobFile, Out, RunFolder, load
from mpiscar.workflow.ordering import EVERYTHING
from mpiscar.workflow.stages import STAGES

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(cluster.app)
app.add_typer(hardware.app, name="hardware")


@app.callback(invoke_without_command=True)
def front_door(context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Find quantum many-body scars. Any command also runs under mpirun."""
    if context.invoked_subcommand is None:
        print(f"mpiscar {__version__}" if version else context.get_help())


@app.command()
def init(model: Annotated[str | None, typer.Argument(help="A preset's name; a wrong one lists them.")] = None) -> None:
    """Print a commented job file."""
    from mpiscar.models import FIRST_EXAMPLE, MODELS

    name = (model or FIRST_EXAMPLE).lower().replace("_", "-")
    if name not in MODELS:
        raise InputError(f"There is no model '{model}'. Choose from {', '.join(sorted(MODELS))}.")
    print(MODELS[name].template, end="")


@app.command()
def plan(
    job_file: JobFile,
    out: Out = None,
    ranks: Annotated[int | None, typer.Option(min=1, help="Plan for this many ranks, on nodes like this one.")] = None,
    ranks_per_node: Annotated[int | None, typer.Option(min=1, help="Default: all of them, up to 128.")] = None,
    only_quench: Annotated[bool, typer.Option("--only-quench", help="Leave out the eigenstates.")] = False,
) -> None:
    """Show blocks, methods, memory, disk, files and rough time, before any heavy work."""
    job, folder = load(job_file, out)
    from mpiscar.parallel.mpi.world import world
    from mpiscar.workflow.checks import plan_text
    from mpiscar.workflow.planning import imagined, machine_for

    machine = imagined(machine_for(job, folder, world()), ranks, ranks_per_node)
    print(plan_text(job, folder, "quench" if only_quench else EVERYTHING, machine, world()))


def _add_stage(name: str, help: str) -> None:
    @app.command(name, help=help)
    def stage(
        job_file: JobFile,
        out: Out = None,
        point: Annotated[int | None, typer.Option(min=0, help="Only this point of the job's sweep, from 0.")] = None,
        every: Annotated[int | None, typer.Option(min=1, help="With --point I: also I + N, I + 2N, ...")] = None,
    ) -> None:
        job, folder = load(job_file, out)
        from mpiscar.parallel.mpi.world import world
        from mpiscar.workflow.pipeline import run_job

        run_job(job, folder, name, world(), point=point, every=every)


_add_stage(EVERYTHING, "Run every stage that is not done yet. The same command resumes.")
for _stage in STAGES.values():
    if _stage.help:
        _add_stage(_stage.name, _stage.help)


@app.command()
def table(
    run: RunFolder,
    summary: Annotated[bool, typer.Option("--summary", help="For a sweep: means, with errors over seeds.")] = False,
) -> None:
    """Print a CSV row for each eigenstate, by ascending energy."""
    from mpiscar.api import open_run
    from mpiscar.results.sweep import Sweep

    opened = open_run(run)
    if summary and not isinstance(opened, Sweep):
        raise InputError(f"--summary averages over a sweep, and {run} is a single run. Leave it out.")
    frame = opened.summary() if summary and isinstance(opened, Sweep) else opened.table()
    with suppress(BrokenPipeError):  # as in `mpiscar table RUN | head`, which typer would call a failure
        frame.to_csv(sys.stdout, index=False, lineterminator="\n")


@app.command()
def verify(run: RunFolder) -> None:
    """Check a run's checksums, counts and residuals, read back from disk."""
    from mpiscar.parallel.mpi.world import world
    from mpiscar.store.manifest import Manifest
    from mpiscar.store.paths import RunPaths
    from mpiscar.workflow.verify import verify

    for folder in [point.folder for point in Manifest.read(run).points] if RunPaths(run).is_sweep else [run]:
        print(verify(folder, world()))
