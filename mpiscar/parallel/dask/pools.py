"""The ways to get Dask workers. Each function starts what its mode needs."""

import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

from distributed import Client, SpecCluster
from threadpoolctl import threadpool_limits

from mpiscar.errors import InputError, MpiscarError
from mpiscar.parallel.cores import CoreShare, on_node_cores, usable_cores
from mpiscar.parallel.dashboard.link import LOOPBACK, Dashboard
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.pages import DaskPages
from mpiscar.parallel.dask.servers import allow_connections, in_background, local_cluster, new_worker, reachable_host
from mpiscar.parallel.mpi.launcher import users_environment
from mpiscar.parallel.settings import DaskTable
from mpiscar.parallel.stopping import tasks_unwanted

log = logging.getLogger(__name__)

WORKER_MODULE = "mpiscar.parallel.dask.worker_process"

_SRUN_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Pool:
    """`expected` workers are waited for before the first task. `revive` replaces dead ones and counts them."""

    client: Client
    expected: int = 1
    revive: Callable[[], int] = lambda: 0
    advice: str = "Their own messages, if any, are above."


@dataclass(frozen=True)
class Launch:
    """What every mode starts from. `stack` ends all that the mode has started."""

    stack: ExitStack
    settings: DaskTable
    core_share: CoreShare
    folder: Path
    dashboard: Dashboard | None = None

    def connect(self, cluster: SpecCluster, pages: DaskPages) -> Client:
        self.stack.enter_context(cluster)
        if self.dashboard:
            self.stack.enter_context(self.dashboard.with_dask(pages.port, pages.prefix))
        return self.stack.enter_context(Client(cluster, set_as_default=False))

    def start_cluster(self, credentials: str, *, workers: int, single_node: bool, threads: int = 0) -> Client:
        """A scheduler that is ready for so many workers. With `threads`, one of them is in this process."""
        allow_connections(workers)
        host = LOOPBACK if single_node else reachable_host(self.settings.interface)
        pages = DaskPages()
        if not threads:
            return self.connect(local_cluster(host, credentials, pages), pages)
        _before_own_worker(self.stack)
        client = self.connect(local_cluster(host, credentials, pages, threads=threads), pages)
        self.stack.callback(tasks_unwanted.set)
        return client


def _before_own_worker(stack: ExitStack) -> None:
    """The tasks of a worker inside this process share its cores, so BLAS gets one thread."""
    stack.enter_context(threadpool_limits(1))
    stack.callback(tasks_unwanted.clear)


def _within_cores(wanted: int, cores: int, what: str) -> int:
    if wanted > cores:
        log.warning(f"dask: using {cores} {what}, not {wanted}, since there are no more cores")
    return min(wanted, cores)


def in_process(launch: Launch) -> Pool:
    cores = min(launch.core_share.share, usable_cores())
    threads = _within_cores(launch.settings.threads or cores, cores, "threads")
    return Pool(launch.start_cluster(tls.new_credentials(), workers=1, single_node=True, threads=threads))


def on_ranks(launch: Launch, ranks: int, invite: Callable[[tuple[str, str]], None]) -> Pool:
    """`invite` sends the other ranks what they need to `join`."""
    credentials = tls.new_credentials()
    single_node = launch.core_share.single_node
    client = launch.start_cluster(credentials, workers=ranks, single_node=single_node, threads=_rank_threads(launch))
    invite((client.cluster.scheduler_address, credentials))
    return Pool(client, ranks)


def join(launch: Launch, address: str, credentials: str, *, rank: int) -> None:
    """Make this rank a worker of rank 0's scheduler."""
    _before_own_worker(launch.stack)
    worker = partial(new_worker, address, credentials, threads=_rank_threads(launch), name=f"rank {rank}")
    launch.stack.enter_context(in_background(worker))
    launch.stack.callback(tasks_unwanted.set)


def _rank_threads(launch: Launch) -> int:
    granted = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    return min(launch.settings.threads or granted, launch.core_share.share)


def local(launch: Launch) -> Pool:
    """The workers are fresh processes. Dask's nannies would run the user's script again in each of them."""
    threads = _within_cores(launch.settings.threads or 1, usable_cores(), "threads")
    most = usable_cores() // threads
    count = _within_cores(launch.settings.workers or most, most, "workers")
    credentials = tls.new_credentials()
    client = launch.start_cluster(credentials, workers=count, single_node=True)
    processes = launch.stack.enter_context(_Processes(credentials))
    for _ in range(count):
        processes.start(_worker_command(client, threads))
    return Pool(client, count, processes.revive)


def through_srun(launch: Launch) -> Pool:
    """A worker for each task of the allocation. It needs no MPI, and outlives the loss of any of them."""
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError('dask.mode = "srun" works inside a SLURM job. Use sbatch or salloc, or leave the mode out.')
    tasks = int(os.environ.get("SLURM_NTASKS", 1))
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 1))
    count = _within_cores(launch.settings.workers or tasks, tasks, "workers")
    threads = _within_cores(launch.settings.threads or cores, cores, "threads")
    credentials = tls.new_credentials()
    # Closing the scheduler ends the workers, and srun after them. Killing srun would leave them running.
    step = launch.stack.enter_context(_Processes(credentials, grace=_SRUN_GRACE_SECONDS))
    client = launch.start_cluster(credentials, workers=count, single_node=False)
    srun = ["srun", f"--ntasks={count}", f"--cpus-per-task={cores}", "--overlap", "--mpi=none", "--export=ALL"]
    step.start([*srun, "--kill-on-bad-exit=0", "--wait=0", "--quiet", *_worker_command(client, threads)])
    return Pool(client, 1, step.revive)


def _worker_command(client: Client, threads: int) -> list[str]:
    return [sys.executable, "-P", "-m", WORKER_MODULE, client.cluster.scheduler_address, f"--nthreads={threads}"]


def worker_variables(credentials: str) -> dict[str, str]:
    """Other users can read a process's arguments, but not its environment."""
    return {tls.VARIABLE: credentials, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


class _Processes(AbstractContextManager):
    """Commands that are kept running. At the end they get `grace` seconds to finish by themselves."""

    def __init__(self, credentials: str, *, grace: float = 0) -> None:
        self._environment = users_environment() | worker_variables(credentials)
        self._grace = grace
        self._running: dict[subprocess.Popen[bytes], list[str]] = {}

    def start(self, command: list[str]) -> None:
        with on_node_cores():
            process = subprocess.Popen(command, env=self._environment, stdin=DEVNULL, stdout=DEVNULL)
        self._running[process] = command

    def revive(self) -> int:
        dead = [process for process in self._running if process.poll() is not None]
        for process in dead:
            self.start(self._running.pop(process))
        return len(dead)

    def __exit__(self, *error: object) -> None:
        deadline = time.monotonic() + self._grace
        for process in self._running:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.terminate()
        for process in self._running:
            process.wait()


def existing(launch: Launch) -> Pool:
    """Without TLS files in the job, Dask's own configuration supplies any credentials."""
    settings = launch.settings
    named = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    files = {key: str(path) for key, path in named.items() if path}
    for path in files.values():
        if not os.access(path, os.R_OK):
            raise InputError(f"Cannot read the TLS file {path}. Correct its path in [dask].")
    try:
        client = Client(settings.scheduler, security=tls.Credentials(**files), set_as_default=False, timeout=10)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise MpiscarError(
            f"Cannot connect to the Dask scheduler at {settings.scheduler}: {error.__cause__ or error}. Check that it "
            "runs, and that dask.tls_ca_file, dask.tls_cert and dask.tls_key are its credentials."
        ) from None
    launch.stack.enter_context(client)
    log.info(f"dask: your scheduler's own pages are at {client.dashboard_link}")
    return Pool(client)
