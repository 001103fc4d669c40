"""`mpiscar hardware`: a campaign on an IBM device or one of its fakes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mpiscar.workflow.arguments import JobFile, Out, load

if TYPE_CHECKING:
    from mpiscar.workflow.job import Job

app = typer.Typer(rich_markup_mode=None)

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.callback(invoke_without_command=True)
def front_door(context: typer.Context) -> None:
    """Run the hardware experiment on an IBM device or a fake."""
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
def plan(job_file: JobFile, out: Out = None, json: Json = False) -> None:
    """Show circuits, jobs, shots and estimated QPU seconds. Needs no account."""
    job, folder = load(job_file, out)
    from mpiscar.hardware import actions as hardware
    from mpiscar.hardware.printing import as_json, plan_record, plan_text

    campaign = hardware.plan(job, folder)
    settings = hardware.settings_of(job)
    print(as_json(plan_record(campaign, settings)) if json else plan_text(campaign, settings))


@app.command()
def submit(
    job_file: JobFile,
    out: Out = None,
    resume: Annotated[bool, typer.Option("--resume", help="Take up a cancelled campaign.")] = False,
) -> None:
    """Start the campaign, or send what it still lacks. Safe to repeat."""
    job, folder = load(job_file, out)
    from mpiscar.hardware import actions as hardware

    hardware.submit(job, folder, resume=resume)
    _show(job, folder)


@app.command()
def status(job_file: JobFile, out: Out = None, json: Json = False) -> None:
    """Show the jobs, the spending and the results so far. Never submits."""
    job, folder = load(job_file, out)
    from mpiscar.hardware import actions as hardware

    hardware.refresh(job, folder)
    _show(job, folder, json=json)


@app.command()
def collect(
    job_file: JobFile,
    out: Out = None,
    wait: Annotated[bool, typer.Option("--wait", help="Also submit what is due, until the end.")] = False,
) -> None:
    """Save the counts that have arrived, with the results and figures."""
    job, folder = load(job_file, out)
    from mpiscar.errors import MpiscarError
    from mpiscar.hardware import actions as hardware
    from mpiscar.hardware.printing import save_results

    current = hardware.status_of(job, folder)
    try:
        hardware.collect(job, folder, wait=wait)
    except MpiscarError:
        save_results(current)  # the groups that did finish are a result too
        raise
    save_results(current)
    _show(job, folder)


@app.command()
def cancel(job_file: JobFile, out: Out = None) -> None:
    """Cancel the campaign's jobs and send no more. Finished results are kept."""
    job, folder = load(job_file, out)
    from mpiscar.hardware import actions as hardware

    hardware.cancel(job, folder)
    _show(job, folder)


def _show(job: "Job", folder: Path, *, json: bool = False) -> None:
    from mpiscar.hardware.actions import status_of
    from mpiscar.hardware.printing import as_json, status_record, status_text

    current = status_of(job, folder)
    print(as_json(status_record(current)) if json else status_text(current))
