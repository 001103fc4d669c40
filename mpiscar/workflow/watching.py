"""Show a command's progress while it runs: on standard error, on the dashboard, and in a file for `mpiscar status`."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpiscar.communicator import Communicator
from mpiscar.files import digest
from mpiscar.parallel.dashboard.link import Dashboard
from mpiscar.progress.model import Progress
from mpiscar.progress.relay import repeating
from mpiscar.progress.snapshot import SavedProgress
from mpiscar.progress.terminal import log_line, shown_on_stderr
from mpiscar.store.paths import RunPaths
from mpiscar.text import path_text
from mpiscar.workflow.job import Job
from mpiscar.workflow.ordering import stages_for

DASHBOARD_SECONDS = 3.0  # a command that is over sooner, and starts no Dask, opens no dashboard
_SAVE_SECONDS = 1.0


@contextmanager
def watching(
    progress: Progress, job: Job, folder: Path, last: str, comm: Communicator, *, whole: bool = True
) -> Iterator[Dashboard | None]:
    """Collective. Rank 0 shows the progress, and gets the dashboard if there is to be one.

    The caller holds the folder's lock. A command that is not the `whole` of a sweep shares it with others.
    """
    single_node = len(set(comm.allgather(socket.gethostname()))) == 1
    if comm.rank:
        yield None
        return
    with ExitStack() as stack:
        if whole:
            stack.enter_context(_saved(progress, RunPaths(folder).progress, digest(job.record(), last)))
        else:
            _remove(RunPaths(folder).progress)  # of a whole command that stopped, which this work outdates
        dashboard = None
        if job.dask.mode != "serial":
            port = job.dask.dashboard_port
            dashboard = Dashboard(progress.snapshot, path_text(folder), folder, port=port, single_node=single_node)
            stack.enter_context(dashboard)
        try:
            with shown_on_stderr(progress.snapshot), ExitStack() as while_running:
                if dashboard:
                    while_running.enter_context(repeating(dashboard.open, DASHBOARD_SECONDS))
                yield dashboard
        except BaseException:
            progress.end(done=False, ending="The run's log says why. The same command resumes it.")
            raise
        progress.end(done=True, ending=_where_results_are(job, folder, last, whole=whole))
        log_line(progress.snapshot())


@contextmanager
def _saved(progress: Progress, path: Path, command: str) -> Iterator[None]:
    """The file outlasts a command that stops, so that the next start's share goes on from there."""
    earlier = SavedProgress.read(path)
    if earlier and earlier.command == command:
        progress.resume(earlier.snapshot)

    def save() -> None:
        SavedProgress(command, progress.snapshot()).write(path)

    save()
    try:
        with repeating(save, _SAVE_SECONDS):
            yield
    except BaseException:
        if progress.snapshot().share:
            save()
        else:
            _remove(path)
        raise
    _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


def _where_results_are(job: Job, folder: Path, last: str, *, whole: bool) -> str:
    report = RunPaths(folder).report
    if whole and any(stage.final for stage in stages_for(job, last)) and report.is_file():
        return f"The report is {path_text(report)}"
    return f"The results are in {path_text(folder)}"
