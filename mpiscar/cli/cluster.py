"""The commands for running on a cluster, and for watching a run."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from mpiscar.workflow.arguments import JobFile, Out, RunFolder, load

app = typer.Typer(rich_markup_mode=None)


@app.command()
def status(run: RunFolder) -> None:
    """Show a run's share done, time left, stages and SLURM jobs."""
    from mpiscar.workflow.status import describe

    print(describe(run))


@app.command()
def submit(
    job_file: JobFile,
    out: Out = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the scripts, and submit nothing.")] = False,
    only_quench: Annotated[bool, typer.Option("--only-quench", help="Submit the [quench], and no solve.")] = False,
) -> None:
    """Submit the stages as dependent SLURM jobs."""
    job, folder = load(job_file, out)
    from mpiscar.workflow import submit

    if dry_run:
        print(submit.preview(job, job_file, folder, only_quench=only_quench), end="")
        return
    for name, number in submit.submit(job, job_file, folder, only_quench=only_quench).jobs.items():
        print(f"{name}: job {number}")
    logging.getLogger(__name__).info(f"Follow them with: mpiscar status {folder}")


@app.command()
def doctor(
    job_file: Annotated[
        Path | None, typer.Argument(metavar="[JOB]", help="A job whose [slurm] and [dask] tables to try.")
    ] = None,
    out: Out = None,
) -> None:
    """Try MPI, SLEPc, a GPU, Dask, Aer and SLURM, and inside an allocation its nodes. Exits 1 if one is broken."""
    from mpiscar.parallel.settings import DaskTable, SlurmTable
    from mpiscar.workflow.doctor import diagnose

    logging.getLogger("mpiscar").setLevel(logging.WARNING)
    if job_file:
        job, folder = load(job_file, out)
        findings = diagnose(folder, job.slurm, job.dask)
    else:
        findings = diagnose(out or Path(), SlurmTable(), DaskTable())
    verdicts = []
    for part, verdict, detail in findings:
        print(f"{part:9}{verdict:9}{detail}", flush=True)  # as they come, since some take a while
        verdicts.append(verdict)
    raise typer.Exit(int("broken" in verdicts))


@app.command()
def supervise(
    run: RunFolder,
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    grace: Annotated[float, typer.Option(min=0, help="Seconds that the command has to stop in.")] = 225,
    idle_requeues: Annotated[int, typer.Option(min=0, help="How many starts may save nothing and be requeued.")] = 2,
    every: Annotated[int | None, typer.Option(min=1, help="The command's own --every.")] = None,
) -> None:
    """In a batch script: run a command, pass it SLURM's warning, and requeue the job if it stopped early."""
    from mpiscar.parallel.slurm.supervisor import supervise
    from mpiscar.workflow.saved import last_saved

    point = int(os.environ["SLURM_ARRAY_TASK_ID"]) if "SLURM_ARRAY_TASK_ID" in os.environ else None
    progress = partial(last_saved, run, point, every)
    raise typer.Exit(supervise(command, progress, grace=grace, idle_requeues=idle_requeues))
