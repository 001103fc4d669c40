"""The batch script's own process: it passes on SLURM's warning, and requeues a job that was stopped."""

import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

from mpiscar.cluster import slurm
from mpiscar.cluster.launcher import users_environment
from mpiscar.errors import InputError, MpiscarError, Stopped

log = logging.getLogger(__name__)

_KILL_SECONDS = 10


def supervise(command: Sequence[str], progress: Callable[[], object], *, grace: float, idle_requeues: int) -> int:
    """Run `command`, and return its exit status. `progress` changes whenever work has been saved.

    A start that saves nothing is requeued only among the job's first `idle_requeues` starts.
    """
    restarts, before = int(os.environ.get("SLURM_RESTART_COUNT", 0)), progress()
    log.info(f"slurm: start {restarts + 1} of job {_own_job()}, on {time.strftime('%Y-%m-%d at %H:%M:%S')}")
    status = _run(command, grace)
    if status != Stopped.exit_status or not _own_job():
        return status
    if progress() == before and restarts >= idle_requeues:
        raise MpiscarError(
            f"This job saved nothing in start {restarts + 1}, so it is not requeued. One unit of work takes longer "
            "than the time limit: raise slurm.time, and submit again."
        )
    log.info(f"slurm: requeueing job {_own_job()}")
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the requeue sends it
    slurm.call("scontrol", "requeue", _own_job())
    return status


def _own_job() -> str:
    """The last task of an array has the array's own number, which would requeue all of its tasks."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        return "{SLURM_ARRAY_JOB_ID}_{SLURM_ARRAY_TASK_ID}".format_map(os.environ)
    return os.environ.get("SLURM_JOB_ID", "")


def _run(command: Sequence[str], grace: float) -> int:
    """A unit of work that outlasts `grace` is given up, or the job would reach its limit and not be requeued."""
    try:
        child = subprocess.Popen(command, env=users_environment())
    except OSError as error:
        raise InputError(
            f"Cannot run {command[0]}: {error.strerror}. Check slurm.launcher and slurm.modules."
        ) from None
    deadlines: list[float] = []

    def warned(*_: object) -> None:
        deadlines.append(time.monotonic() + grace)
        child.send_signal(signal.SIGUSR1)

    def cancelled(*_: object) -> None:
        child.terminate()
        raise SystemExit(128 + signal.SIGTERM)

    signal.signal(signal.SIGUSR1, warned)
    signal.signal(signal.SIGTERM, cancelled)
    while child.poll() is None and not (deadlines and time.monotonic() > deadlines[0]):
        time.sleep(0.1)
    if child.poll() is None:
        log.info("slurm: the time limit is near, so the unit of work in hand is given up")
        child.terminate()
        try:
            child.wait(_KILL_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
        return Stopped.exit_status
    status = child.returncode if child.returncode >= 0 else 128 - child.returncode
    # The warning kills a rank that is still starting, and has yet to listen for it.
    return Stopped.exit_status if deadlines and status > 128 else status
