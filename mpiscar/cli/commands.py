"""The commands. Each parses its arguments, calls one function and prints."""

import sys
from dataclasses import replace
from importlib import resources
from typing import Annotated

import typer

from mpiscar.cli import hardware
from mpiscar.cli.arguments import JobFile, Out, RunFolder, load
from mpiscar.errors import InputError
from mpiscar.version import __version__

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.add_typer(hardware.app, name="hardware")

_STAGE_HELP = {
    "run": "Run every stage that is not done yet. The same command resumes.",
    "diagonalize": "Find the eigenstates and store them.",
    "analyze": "Measure entropies and observables of the stored states.",
    "train": "Train the QCNN on the known scars.",
    "classify": "Score every stored state with the trained QCNN.",
    "report": "Draw the figures and write the HTML report.",
}


@app.callback(invoke_without_command=True)
def front_door(context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Find quantum many-body scars in spin chains. Any command also runs under mpirun."""
    if context.invoked_subcommand is None:
        print(f"mpiscar {__version__}" if version else context.get_help())


@app.command()
def init(model: Annotated[str, typer.Argument(help="xorx, pxp, ssh or custom.")] = "xorx") -> None:
    """Print a commented job file."""
    templates = {file.name.removesuffix(".toml"): file for file in (resources.files("mpiscar") / "templates").iterdir()}
    if model.lower() not in templates:
        raise InputError(f"There is no model '{model}'. Choose from {', '.join(sorted(templates))}.")
    print(templates[model.lower()].read_text(encoding="utf-8"), end="")


@app.command()
def plan(
    job_file: JobFile,
    out: Out = None,
    ranks: Annotated[int | None, typer.Option(min=1, help="Plan for this many ranks on one node.")] = None,
) -> None:
    """Show blocks, methods, memory, disk and rough time, before any heavy work."""
    job, folder = load(job_file, out)
    from mpiscar.cluster.mpi import world
    from mpiscar.stages.planning import describe, machine_for, make_plan

    machine = machine_for(job, folder, world())
    machine = replace(machine, ranks=ranks, ranks_per_node=ranks) if ranks else machine
    print(describe(make_plan(job, machine, world())))


def _add_stage(name: str) -> None:
    @app.command(name, help=_STAGE_HELP[name])
    def stage(job_file: JobFile, out: Out = None) -> None:
        job, folder = load(job_file, out)
        from mpiscar.cluster.mpi import world
        from mpiscar.pipeline import run_stages

        run_stages(job, folder, "report" if name == "run" else name, world())


for _name in _STAGE_HELP:
    _add_stage(_name)


@app.command()
def table(run: RunFolder) -> None:
    """Print a CSV row for each eigenstate, by ascending energy."""
    from mpiscar.run_folder import Run

    Run(run).table().to_csv(sys.stdout, index=False, lineterminator="\n")


@app.command()
def verify(run: RunFolder) -> None:
    """Check a run's checksums, counts and residuals, read back from disk."""
    from mpiscar.cluster.mpi import world
    from mpiscar.stages.verify import verify

    print(verify(run, world()))
