"""The ranks of this launch, and ending all of them when one fails."""

import atexit
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import InputError
from mpiscar.parallel.mpi.launcher import launched_rank, launched_size, prepare_process

_FAILURE_TAG = 7519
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
    """`report` tells the user of a failure and returns an exit status. It runs on one rank only.

    Where every rank fails, as on bad input, the others exit quietly with that status. Where only some do, the
    rest would wait for them for ever, so the launch is aborted.
    """
    try:
        yield
    except BaseException as error:
        failed = _ranks_that_failed(comm)
        status = report(error) if comm.rank == min(failed) else 1
        if len(failed) == comm.size:
            raise SystemExit(comm.bcast(status)) from None
        sys.stderr.flush()
        if comm.rank != min(failed):
            time.sleep(2 * _PATIENCE)
        comm.mpi.Abort(status)


def _ranks_that_failed(comm: Communicator) -> set[int]:
    failed, others = {comm.rank}, set(range(comm.size)) - {comm.rank}
    notices = [comm.mpi.isend(None, dest=rank, tag=_FAILURE_TAG) for rank in others]
    deadline = time.monotonic() + _PATIENCE
    while len(failed) < comm.size and time.monotonic() < deadline:
        for rank in others - failed:
            if comm.mpi.iprobe(source=rank, tag=_FAILURE_TAG):
                comm.mpi.recv(source=rank, tag=_FAILURE_TAG)
                failed.add(rank)
        time.sleep(0.005)
    for notice in notices:
        notice.test()
    return failed
