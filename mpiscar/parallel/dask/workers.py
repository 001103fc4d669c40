"""Dask workers for the stages after the solver, started when first needed."""

import logging
import queue
import signal
import threading
import time
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from mpiscar.communicator import Communicator
from mpiscar.errors import MpiscarError
from mpiscar.parallel.cores import CoreShare, usable_cores
from mpiscar.parallel.dashboard.link import Dashboard
from mpiscar.parallel.mpi.groups import GroupFailed
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.parallel.stopping import check_stop
from mpiscar.parallel.task_steps import in_turn, steps_sent_to
from mpiscar.progress.steps import count_steps

if TYPE_CHECKING:
    from distributed import Client, Future

    from mpiscar.parallel.dask.pools import Pool

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

REPORT_NAME = "dask-performance.html"

_MOST_THREADS = 8  # past this, the Python between the kernels would hold threads back
_LEAST_IN_FLIGHT = 256
_IN_FLIGHT_PER_THREAD = 4
_MOST_LOSSES = 3  # for each worker, with no task finished in between
_POLL_SECONDS = 0.1
_FETCH_SECONDS = 5
_FIRST_NOTICE_SECONDS = 10
_NOTICE_SECONDS = 300
_CALL_TAG = 7520

_this_thread = threading.local()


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
        dashboard: Dashboard | None,
    ):
        self._stack = stack
        self._comm = comm
        self._core_share = core_share
        self._dask = dask
        self._slurm = slurm
        self._folder = folder
        self._dashboard = dashboard
        self._topic = f"mpiscar-steps-{uuid.uuid4().hex}"
        self._listeners: dict[str, Callable[[int, int], None]] = {}  # for each group of tasks that is running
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
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        *,
        name: str,
        on_steps: Callable[[Item, int], None] = lambda item, done: None,
    ) -> Iterator[tuple[Item, Result]]:
        """Yield (item, function(item)) as each finishes. `name` labels the tasks in Dask's plots.

        The tasks count as the stage's steps, unless the caller counts its own. `on_steps` gets what a running task
        gives to `report_steps`, perhaps on another thread and late.

        A task's error is raised at once, as it is. A failed MPI group's is raised after the other tasks are done.
        """
        if not items:
            return
        task: Callable[[Item], Result | GroupFailed] = partial(_attempt, function)
        if self.mode == "serial":
            outcomes = in_turn(task, items, on_steps=on_steps)
        else:
            outcomes = self._map_on_dask(self._pool.client, task, items, name, on_steps)
        failure = None
        in_a_row = 0
        with count_steps(len(items), "tasks") as steps, closing(outcomes):
            for item, result in outcomes:
                steps.advance()
                if isinstance(result, GroupFailed):
                    failure = result
                    in_a_row += 1
                    if in_a_row == _MOST_LOSSES:
                        break
                else:
                    in_a_row = 0
                    yield item, result
                check_stop()
        if failure:
            raise failure

    def _map_on_dask(
        self,
        client: "Client",
        function: Callable[[Item], Result],
        items: Sequence[Item],
        name: str,
        on_steps: Callable[[Item, int], None],
    ) -> Generator[tuple[Item, Result], None, None]:
        """Tasks are sent in waves, so that the scheduler never holds a whole large stage."""
        wave = max(_LEAST_IN_FLIGHT, _IN_FLIGHT_PER_THREAD * self.count) // 2
        group = f"{name}-{uuid.uuid4().hex}"
        waiting = iter(range(len(items)))
        running: dict[Future, int] = {}
        finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._listeners[group] = lambda number, done: on_steps(items[number], done)
        try:
            for _ in items:
                numbers = list(islice(waiting, wave)) if len(running) <= wave else []
                if numbers:
                    keys = [(group, number) for number in numbers]
                    # Dask would search bare items for tasks and collections.
                    tasks = [partial(_on_worker, function, items[key[1]], self._topic, key) for key in keys]
                    # It hashes pure tasks by pickling them several times, and fails if the pickles differ.
                    futures = client.map(_on_one_core, tasks, key=keys, pure=False)
                    for future, number in zip(futures, numbers, strict=True):
                        running[future] = number
                        future.add_done_callback(finished.put)
                future, result = self._next_result(finished, name)
                number = running.pop(future)
                future.release()
                yield items[number], result
        finally:
            del self._listeners[group]
            for future in running:
                future.release()

    def _hear(self, event: tuple[float, Any]) -> None:
        _, (group, number, done) = event
        if listener := self._listeners.get(group):
            listener(number, done)

    def _next_result(self, finished: "queue.SimpleQueue[Future]", name: str) -> "tuple[Future, Any]":
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        while True:
            self._tend(self._pool)
            try:
                future = finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                continue
            try:
                result = future.result(timeout=_FETCH_SECONDS)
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
        lost = pool.revive()
        if not lost:
            return
        self._losses += lost
        if self._losses > _MOST_LOSSES * max(2, pool.expected, self._dask.workers or 0):
            raise MpiscarError(f"The Dask workers keep dying. {pool.advice} Finished work is saved.")
        log.warning(f"dask: replacing lost workers: {lost}")

    @cached_property
    def _pool(self) -> "Pool":
        if self._dashboard:  # first, since two threads must not both load Tornado
            self._dashboard.open()
        from distributed import performance_report

        from mpiscar.parallel.dask.servers import quiet_dask

        self._stack.enter_context(quiet_dask())
        pool = self._start()
        pool.client.subscribe_topic(self._topic, self._hear)
        threads = self._wait_for_workers(pool)
        log.info(f"dask: mode {self.mode}, workers {len(threads)}, threads {sum(threads)}")
        if self._dask.performance_report:
            self._stack.enter_context(pool.client.as_current())
            self._stack.enter_context(performance_report(str(self._folder / REPORT_NAME), stacklevel=0))
        return pool

    def _wait_for_workers(self, pool: "Pool") -> list[int]:
        """Returns the number of threads of each."""
        next_notice = time.monotonic() + _FIRST_NOTICE_SECONDS
        while True:
            threads = list(pool.client.nthreads().values())
            if len(threads) >= pool.expected:
                return threads
            self._tend(pool)
            time.sleep(_POLL_SECONDS / 4)
            if time.monotonic() > next_notice:
                log.info(f"dask: waiting for workers, with {len(threads)} of {pool.expected} here")
                next_notice = time.monotonic() + _NOTICE_SECONDS

    def _start(self) -> "Pool":
        from mpiscar.parallel.dask import pools

        launch = pools.Launch(self._stack, self._dask, self._core_share, self._folder, self._dashboard)
        match self.mode:
            case "slurm":
                from mpiscar.parallel.dask.jobqueue import on_queued_jobs

                return on_queued_jobs(launch, self._slurm)
            case "mpi":
                return pools.on_ranks(launch, self._comm.size, partial(_call_ranks, self._comm))
            case "existing":
                return pools.existing(launch)
            case "threads":
                return pools.in_process(launch)
            case "local":
                return pools.local(launch)
        return pools.through_srun(launch)


def _on_worker(function: Callable[[Item], Result], item: Item, topic: str, key: tuple[str, int]) -> Result:
    """The task's steps travel as Dask's events."""
    from distributed import get_worker

    with steps_sent_to(lambda done: get_worker().log_event(topic, [*key, done])):
        return function(item)


def _on_one_core(task: Callable[[], Result]) -> Result:
    """OpenMP keeps its number of threads for each thread apart, so each of a worker's threads must set its own."""
    if not hasattr(_this_thread, "limits"):
        import numpy  # noqa: F401  # only a library that is loaded can be limited
        from threadpoolctl import threadpool_limits

        _this_thread.limits = threadpool_limits(1)
    return task()


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | GroupFailed:
    try:
        return function(item)
    except GroupFailed as failure:
        return failure


def _scheduler_lost() -> MpiscarError:
    return MpiscarError("The connection to the Dask scheduler was lost. Finished work is saved: run again.")


@contextmanager
def open_workers(
    comm: Communicator, dask: DaskTable, slurm: SlurmTable, folder: Path, dashboard: Dashboard | None = None
) -> Iterator[Workers | None]:
    """Collective. Rank 0 gets the workers; the other ranks serve it, and get None once it is done."""
    core_share = CoreShare.of(comm)
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)  # Dask needs it, and a script that starts PETSc itself undoes it
    with ExitStack() as stack:
        if comm.rank == 0:
            stack.callback(_call_ranks, comm, None)
            yield Workers(stack, comm, core_share, dask, slurm, folder, dashboard)
            return
        invitation = _await_call(comm)
        if invitation:
            from mpiscar.parallel.dask.pools import Launch, join
            from mpiscar.parallel.dask.servers import quiet_dask

            stack.enter_context(quiet_dask())
            join(Launch(stack, dask, core_share, folder), *invitation, rank=comm.rank)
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
