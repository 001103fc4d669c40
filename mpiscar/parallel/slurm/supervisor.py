"""The batch script's own process: it passes on SLURM's warning, and requeues a job that was stopped."""

import logging
import math
import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence

from mpiscar.errors import InputError, MpiscarError, Stopped
from mpiscar.parallel.mpi.launcher import users_environment
from mpiscar.parallel.slurm import commands as slurm

log = logging.getLogger(__name__)

_KILL_SECONDS = 10
_SIGNALLED = 128  # a shell adds this to the number of the signal that ended a command


def supervise(command: Sequence[str], progress: Callable[[], object], *, grace: float, idle_requeues: int) -> int:
    """Run `command`, and return its exit status. `progress` changes whenever work has been saved.

    A start that saves nothing is requeued only among the job's first `idle_requeues` starts.
    """
    restarts = int(os.environ.get("SLURM_RESTART_COUNT", 0))
    before = progress()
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
    received: list[int] = []
    for number in (signal.SIGUSR1, signal.SIGTERM):
        signal.signal(number, lambda caught, _: received.append(caught))
    try:
        child = subprocess.Popen(command, env=users_environment())
    except OSError as error:
        raise InputError(
            f"Cannot run {command[0]}: {error.strerror}. Check slurm.launcher and slurm.modules."
        ) from None
    deadline = math.inf
    while child.poll() is None and time.monotonic() < deadline and signal.SIGTERM not in received:
        if received and deadline == math.inf:
            deadline = time.monotonic() + grace
            child.send_signal(signal.SIGUSR1)
        time.sleep(0.1)
    if signal.SIGTERM in received:  # cancelled, or pre-empted, in which case SLURM does the requeueing
        child.terminate()
        return _SIGNALLED + signal.SIGTERM
    if child.poll() is None:
        log.info("slurm: the time limit is near, so the unit of work in hand is given up")
        child.terminate()
        try:
            child.wait(_KILL_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
        return Stopped.exit_status
    status = child.returncode if child.returncode >= 0 else _SIGNALLED - child.returncode
    # The warning kills a rank that is still starting, and has yet to listen for it.
    return Stopped.exit_status if received and status > _SIGNALLED else status
