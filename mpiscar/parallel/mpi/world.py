"""The ranks of this launch, and ending all of them when one fails."""

import atexit
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import InputError
from mpiscar.parallel.mpi.launcher import launched_rank, launched_size, prepare_process

_PATIENCE = 2.0  # seconds that a failed rank waits to hear that the others failed too


@cache
def world() -> Communicator:
    """Starts MPI only if a launcher started several ranks."""
    prepare_process()
    if launched_size() == 1:
        return SERIAL
    if find_spec("mpi4py"):
        from mpi4py import MPI

        if MPI.COMM_WORLD.size > 1:
            return Communicator(MPI.COMM_WORLD.Dup())
        cause = (
            "each is a separate MPI world of one rank, and all would write the same run. Use the mpirun that "
            "belongs to mpi4py's MPI (scripts/with-env mpirun ...), or srun --mpi=pmix."
        )
    else:
        cause = "mpi4py is not installed. Run through scripts/with-env in a checkout, or without the launcher."
    if launched_rank():
        time.sleep(_PATIENCE)  # the launcher kills the rest when one exits, so let rank 0 speak first
    raise InputError(f"The launcher started {launched_size()} processes, but {cause}")


def when_all_have_ended(comm: Communicator, action: Callable[[], None]) -> None:
    """Collective. Rank 0 runs `action` at exit, once every rank's program is over."""

    def wait_and_act() -> None:
        if comm.size > 1 and not sys.modules["mpi4py.MPI"].Is_finalized():
            comm.barrier()
        if comm.rank == 0:
            action()

    atexit.register(wait_and_act)


@contextmanager
def failing_together(comm: Communicator, report: Callable[[BaseException], int]) -> Iterator[None]:
    """Collective. `report` tells the user of a failure and returns an exit status.

    Where every rank fails, as on bad input, rank 0 reports and all exit with its status. Where only some do, the
    rest would wait for them for ever, so the launch is aborted. A failed rank sends about log2(ranks) messages.
    """
    failures = comm.mpi.Dup()  # the healthy ranks may be inside any operation on `comm`
    try:
        yield
    except BaseException as error:
        notices = [failures.isend(None, dest=rank) for rank in _ranks_to_tell(comm.rank, comm.size)]
        if _completes(failures.Ibarrier()):
            status = report(error) if comm.rank == 0 else 1
            _take_notices(failures, notices)
            raise SystemExit(failures.bcast(status)) from None
        if failures.iprobe():  # a lower rank failed too, and its abort will end this one
            time.sleep(2 * _PATIENCE)
        status = report(error)
        sys.stderr.flush()
        comm.mpi.Abort(status)
    else:
        failures.Free()


def _ranks_to_tell(rank: int, size: int) -> list[int]:
    """Those 1, 2, 4, ... above, so that of a failed group or node only the lowest rank hears of no other."""
    return [rank + 2**power for power in range(size.bit_length()) if rank + 2**power < size]


def _completes(request: Any) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not request.Test():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def _take_notices(failures: Any, sent: list[Any]) -> None:
    """MPI may not end with messages under way. Rank r hears from r - 1, r - 2, r - 4, ..."""
    for _ in range(failures.rank.bit_length()):
        failures.recv()
    for request in sent:
        request.wait()
