"""Dask workers for the stages after the solver, started when first needed."""

import logging
import queue
import signal
import threading
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from itertools import islice
from operator import call
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mpiscar.communicator import Communicator
from mpiscar.errors import MpiscarError
from mpiscar.parallel.cores import CoreShare, usable_cores
from mpiscar.parallel.mpi.groups import GroupFailed
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.parallel.stopping import check_stop

if TYPE_CHECKING:
    from mpiscar.parallel.dask.pools import Pool

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

REPORT_NAME = "dask-performance.html"

_MOST_THREADS = 8  # past this, the Python between the kernels would hold threads back
_LEAST_IN_FLIGHT = 256
_MOST_SHOWN = 10_000
_MOST_LOSSES = 3  # for each worker, with no task finished in between
_CALL_TAG = 7520


class Workers:
    """What rank 0 hands its tasks to."""

    def __init__(
        self,
        stack: ExitStack,
        comm: Communicator,
        core_share: CoreShare,
        dask: DaskTable,
        slurm: SlurmTable,
        folder: Path,
    ):
        self._stack, self._comm, self._core_share = stack, comm, core_share
        self._dask, self._slurm, self._folder = dask, slurm, folder
        self._losses = 0

    @cached_property
    def mode(self) -> str:
        settings = self._dask
        if settings.mode != "auto":
            return settings.mode
        if settings.scheduler:
            return "existing"
        if self._comm.size > 1:
            return "mpi"
        return "local" if settings.workers or usable_cores() > _MOST_THREADS else "threads"

    @property
    def count(self) -> int:
        """How many tasks can run at once."""
        return 1 if self.mode == "serial" else max(1, sum(self._pool.client.nthreads().values()))

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], *, name: str
    ) -> Iterator[tuple[Item, Result]]:
        """Yield (item, function(item)) as each finishes. `name` is what the dashboard shows.

        A task's error is raised at once, as it is. A failed MPI group's is raised after the other tasks are done.
        """
        task: Callable[[Item], Result | GroupFailed] = partial(_attempt, function)
        serial = ((item, task(item)) for item in items)
        failure, in_a_row = None, 0
        for item, result in serial if self.mode == "serial" or not items else self._map_on_dask(task, items, name):
            if isinstance(result, GroupFailed):
                failure, in_a_row = result, in_a_row + 1
                if in_a_row == _MOST_LOSSES:
                    break
            else:
                in_a_row = 0
                yield item, result
            check_stop()
        if failure:
            raise failure

    def _map_on_dask(
        self, function: Callable[[Item], Result], items: Sequence[Item], name: str
    ) -> Iterator[tuple[Item, Result]]:
        client, limit = self._pool.client, max(_LEAST_IN_FLIGHT, 4 * self.count)
        waiting, group = iter(range(len(items))), f"{name}-{uuid.uuid4().hex}"
        running: dict[Any, int] = {}
        shown: list[Any] = []  # finished futures, kept for the dashboard's progress bar
        scheduler = self._pool.scheduler
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            for _ in items:
                if len(running) <= limit // 2 and (numbers := list(islice(waiting, limit // 2))):
                    # Dask would search bare items for tasks and collections.
                    tasks = [partial(function, items[number]) for number in numbers]
                    futures = client.map(call, tasks, key=[(group, number) for number in numbers])
                    for future, number in zip(futures, numbers, strict=True):
                        running[future] = number
                        future.add_done_callback(finished.put)
                future, result = self._next_result(finished, name)
                number = running.pop(future)
                if scheduler and len(shown) < _MOST_SHOWN:
                    scheduler.collected.add(future.key)
                    shown.append(future)
                else:
                    future.release()
                yield items[number], result
        finally:
            for future in (*running, *shown):
                future.release()
            if scheduler:
                scheduler.collected.difference_update(future.key for future in shown)

    def _next_result(self, finished: "queue.SimpleQueue[Any]", name: str) -> tuple[Any, Any]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        while True:
            self._tend(self._pool)
            try:
                future = finished.get(timeout=0.1)
            except queue.Empty:
                continue
            try:
                result = future.result(timeout=5)
            except KilledWorker:
                raise MpiscarError(
                    f"A task of the {name} stage killed each worker that tried it, most likely by running out of "
                    "memory. Finished work is saved: use fewer dask.workers or more memory, and run again."
                ) from None
            except FutureCancelledError:
                raise _scheduler_lost() from None
            except TimeoutError:
                if future.status == "error":
                    raise
                future.add_done_callback(finished.put)  # its worker died holding the result, so it is being redone
            else:
                self._losses = 0
                return future, result

    def _tend(self, pool: "Pool") -> None:
        check_stop()
        if pool.client.status != "running":
            raise _scheduler_lost()
        if lost := pool.revive():
            self._losses += lost
            if self._losses > _MOST_LOSSES * max(2, pool.expected, self._dask.workers or 0):
                raise MpiscarError(f"The Dask workers keep dying. {pool.advice} Finished work is saved.")
            log.warning(f"dask: replacing {lost} lost worker{'s' * (lost > 1)}")

    @cached_property
    def _pool(self) -> "Pool":
        from distributed import performance_report

        from mpiscar.parallel.dask.servers import quiet_dask

        self._stack.enter_context(quiet_dask())
        pool, said = self._start(), time.monotonic()
        while len(threads := pool.client.nthreads()) < pool.expected:
            self._tend(pool)
            time.sleep(0.02 if self.mode in ("mpi", "local") else 0.3)
            if time.monotonic() > said + 10:
                log.info(f"dask: waiting for workers, with {len(threads)} of {pool.expected} here")
                said = time.monotonic() + 290
        log.info(f"dask: mode {self.mode}, workers {len(threads)}, threads {sum(threads.values())}")
        if self._dask.performance_report:
            self._stack.enter_context(pool.client.as_current())
            self._stack.enter_context(performance_report(str(self._folder / REPORT_NAME), stacklevel=0))
        return pool

    def _start(self) -> "Pool":
        from mpiscar.parallel.dask import pools

        stack, settings, core_share = self._stack, self._dask, self._core_share
        if self.mode == "slurm":
            from mpiscar.parallel.dask.jobqueue import on_queued_jobs

            return on_queued_jobs(stack, settings, self._slurm, self._folder)
        if self.mode == "mpi":
            return pools.on_ranks(stack, settings, core_share, self._comm.size, partial(_call_ranks, self._comm))
        if self.mode == "existing":
            return pools.existing(stack, settings)
        if self.mode == "threads":
            return pools.in_process(stack, settings, core_share)
        return pools.local(stack, settings) if self.mode == "local" else pools.through_srun(stack, settings)


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | GroupFailed:
    try:
        return function(item)
    except GroupFailed as failure:
        return failure


def _scheduler_lost() -> MpiscarError:
    return MpiscarError("The connection to the Dask scheduler was lost. Finished work is saved: run again.")


@contextmanager
def open_workers(comm: Communicator, dask: DaskTable, slurm: SlurmTable, folder: Path) -> Iterator[Workers | None]:
    """Collective. Rank 0 gets the workers; the other ranks serve it, and get None once it is done."""
    core_share = CoreShare.of(comm)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # Dask needs it, and a script that starts PETSc itself undoes it
    with ExitStack() as stack:
        if comm.rank == 0:
            stack.callback(_call_ranks, comm, None)
            yield Workers(stack, comm, core_share, dask, slurm, folder)
            return
        if invitation := _await_call(comm):
            from mpiscar.parallel.dask.pools import host_worker, rank_threads
            from mpiscar.parallel.dask.servers import quiet_dask

            stack.enter_context(quiet_dask())
            host_worker(stack, *invitation, threads=rank_threads(dask, core_share), rank=comm.rank)
            _await_call(comm)
    yield None


def _call_ranks(comm: Communicator, message: object) -> None:
    for rank in range(1, comm.size):
        comm.mpi.send(message, dest=rank, tag=_CALL_TAG)


def _await_call(comm: Communicator) -> Any:
    """A blocking receive would spin on the core that the worker needs."""
    while not comm.mpi.iprobe(source=0, tag=_CALL_TAG):
        time.sleep(0.02)
    return comm.mpi.recv(source=0, tag=_CALL_TAG)
