"""Arguments that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mpiscar.workflow.job import Job

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="A job file; `mpiscar init` prints one.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder that a run wrote.")]
Out = Annotated[Path | None, typer.Option(metavar="RUN", help="The run's folder. Default: runs/ and the job's name.")]


def load(job_file: Path, out: Path | None) -> tuple["Job", Path]:
    from mpiscar.workflow.job import Job, default_folder

    return Job.load(job_file), out or default_folder(job_file)
