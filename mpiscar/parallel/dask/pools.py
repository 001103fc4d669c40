"""The ways to get Dask workers. Each function starts what its mode needs, and leaves the ending to `stack`."""

import logging
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

from distributed import Client
from threadpoolctl import threadpool_limits

from mpiscar.errors import InputError, MpiscarError
from mpiscar.parallel.cores import CoreShare, on_node_cores, usable_cores
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.servers import (
    LOOPBACK,
    OwnScheduler,
    in_background,
    new_worker,
    reachable_host,
    scheduler_options,
)
from mpiscar.parallel.mpi.launcher import users_environment
from mpiscar.parallel.settings import DaskTable
from mpiscar.parallel.stopping import tasks_unwanted

log = logging.getLogger(__name__)

WORKER_MODULE = "mpiscar.parallel.dask.worker_process"


@dataclass(frozen=True)
class Pool:
    """`expected` workers are waited for before the first task. `revive` replaces dead ones and counts them."""

    client: Client
    scheduler: OwnScheduler | None
    expected: int = 1
    revive: Callable[[], int] = lambda: 0
    advice: str = "Their own messages, if any, are above."


def connect(stack: ExitStack, scheduler: OwnScheduler) -> Client:
    port = scheduler.http_server.port
    log.info(f"dask: dashboard at http://{LOOPBACK}:{port}/status")
    host, login = socket.gethostname(), os.environ.get("SLURM_SUBMIT_HOST")
    jump = f"-J {login} " if login not in (None, host) else ""
    log.info(f"dask: to see it from another machine, ssh -N {jump}-L {port}:{LOOPBACK}:{port} {host}")
    return stack.enter_context(Client(scheduler.address, security=scheduler.security, set_as_default=False))


def _start_scheduler(stack: ExitStack, settings: DaskTable, *, single_node: bool) -> tuple[OwnScheduler, str]:
    host, credentials = LOOPBACK if single_node else reachable_host(settings.interface), tls.new_credentials()
    options = scheduler_options(host, credentials, settings.dashboard_port)
    return stack.enter_context(in_background(partial(OwnScheduler, **options))), credentials


def host_worker(stack: ExitStack, address: str, credentials: str, *, threads: int, rank: int) -> None:
    """A worker inside this process. Its tasks share the cores, so BLAS gets one thread."""
    stack.enter_context(threadpool_limits(1))
    stack.callback(tasks_unwanted.clear)
    stack.enter_context(in_background(partial(new_worker, address, credentials, threads=threads, name=f"rank {rank}")))
    stack.callback(tasks_unwanted.set)


def within_cores(wanted: int, cores: int, what: str) -> int:
    if wanted > cores:
        log.warning(f"dask: using {cores} {what}, not {wanted}, since there are no more cores")
    return min(wanted, cores)


def in_process(stack: ExitStack, settings: DaskTable, core_share: CoreShare) -> Pool:
    scheduler, credentials = _start_scheduler(stack, settings, single_node=True)
    cores = min(core_share.share, usable_cores())
    threads = within_cores(settings.threads or cores, cores, "threads")
    host_worker(stack, scheduler.address, credentials, threads=threads, rank=0)
    return Pool(connect(stack, scheduler), scheduler)


def rank_threads(settings: DaskTable, core_share: CoreShare) -> int:
    return min(settings.threads or int(os.environ.get("SLURM_CPUS_PER_TASK", 1)), core_share.share)


def on_ranks(
    stack: ExitStack, settings: DaskTable, core_share: CoreShare, ranks: int, call: Callable[[object], None]
) -> Pool:
    """`call` sends the other ranks what they need to join."""
    scheduler, credentials = _start_scheduler(stack, settings, single_node=core_share.single_node)
    call((scheduler.address, credentials))
    host_worker(stack, scheduler.address, credentials, threads=rank_threads(settings, core_share), rank=0)
    return Pool(connect(stack, scheduler), scheduler, ranks)


def local(stack: ExitStack, settings: DaskTable) -> Pool:
    threads = within_cores(settings.threads or 1, usable_cores(), "threads")
    most = usable_cores() // threads
    count = within_cores(settings.workers or most, most, "workers")
    scheduler, credentials = _start_scheduler(stack, settings, single_node=True)
    revive = _keep_running(stack, [_worker_command(scheduler, threads)] * count, credentials)
    return Pool(connect(stack, scheduler), scheduler, count, revive)


def through_srun(stack: ExitStack, settings: DaskTable) -> Pool:
    """A worker for each task of the allocation. It needs no MPI, and outlives the loss of any of them."""
    if "SLURM_JOB_ID" not in os.environ:
        raise InputError('dask.mode = "srun" works inside a SLURM job. Use sbatch or salloc, or leave the mode out.')
    tasks, cores = (int(os.environ.get(name, 1)) for name in ("SLURM_NTASKS", "SLURM_CPUS_PER_TASK"))
    count = within_cores(settings.workers or tasks, tasks, "workers")
    threads = within_cores(settings.threads or cores, cores, "threads")
    scheduler, credentials = _start_scheduler(stack, settings, single_node=False)
    srun = ["srun", f"--ntasks={count}", f"--cpus-per-task={cores}", "--overlap", "--mpi=none", "--export=ALL"]
    command = [*srun, "--kill-on-bad-exit=0", "--wait=0", "--quiet", *_worker_command(scheduler, threads)]
    # Closing the scheduler ends the workers, and srun after them. Killing srun would leave them running.
    revive = _keep_running(stack, [command], credentials, grace=5)
    stack.callback(lambda: scheduler.loop.add_callback(scheduler.close))
    return Pool(connect(stack, scheduler), scheduler, 1, revive)


def _worker_command(scheduler: OwnScheduler, threads: int) -> list[str]:
    return [sys.executable, "-P", "-m", WORKER_MODULE, scheduler.address, f"--nthreads={threads}"]


def _keep_running(
    stack: ExitStack, commands: list[list[str]], credentials: str, *, grace: float = 0
) -> Callable[[], int]:
    environment = users_environment() | {
        tls.VARIABLE: credentials,
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }

    def start(command: list[str]) -> subprocess.Popen[bytes]:
        with on_node_cores():
            return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)

    def revive() -> int:
        dead = [number for number, process in enumerate(processes) if process.poll() is not None]
        for number in dead:
            processes[number] = start(commands[number])
        return len(dead)

    def end() -> None:
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and any(process.poll() is None for process in processes):
            time.sleep(0.02)
        for process in processes:
            process.terminate()
        for process in processes:
            process.wait()

    processes: list[subprocess.Popen[bytes]] = []
    stack.callback(end)
    processes.extend(map(start, commands))
    return revive


def existing(stack: ExitStack, settings: DaskTable) -> Pool:
    """Without TLS files in the job, Dask's own configuration supplies any credentials."""
    files = {
        "tls_ca_file": settings.tls_ca_file,
        "tls_client_cert": settings.tls_cert,
        "tls_client_key": settings.tls_key,
    }
    for path in (path for path in files.values() if path and not os.access(path, os.R_OK)):
        raise InputError(f"Cannot read the TLS file {path}. Correct its path in [dask].")
    try:
        security = tls.Credentials(**{key: str(path) for key, path in files.items() if path})
        client = stack.enter_context(Client(settings.scheduler, security=security, set_as_default=False, timeout=10))
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise MpiscarError(
            f"Cannot connect to the Dask scheduler at {settings.scheduler}: {error.__cause__ or error}. Check that it "
            "runs, and that dask.tls_ca_file, dask.tls_cert and dask.tls_key are its credentials."
        ) from None
    log.info(f"dask: dashboard at {client.dashboard_link}")
    return Pool(client, None)
