"""Stopping on request (SIGUSR1) between units of work, with all that is finished saved."""

import signal
import threading

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import Stopped

_requested = threading.Event()
tasks_unwanted = threading.Event()  # set while this process's worker closes, so that its long tasks give up


def listen_for_stop() -> None:
    signal.signal(signal.SIGUSR1, lambda *_: _requested.set())


def check_stop(comm: Communicator = SERIAL) -> None:
    """Collective: raises on every rank of the communicator if any of them got the signal."""
    if any(comm.allgather(_requested.is_set() or tasks_unwanted.is_set())):
        raise Stopped("Stopped on request, with the finished work saved. Run the same command to resume.")
