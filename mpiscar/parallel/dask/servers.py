"""Dask's scheduler and worker as we run them: TLS only, private pages, and quiet.

Both always get an explicit host. Without one Dask listens everywhere, and guesses its address from a public one.
"""

import asyncio
import ipaddress
import logging
import os
import resource
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import psutil
from distributed import LocalCluster, Worker
from distributed.comm import get_address_host
from distributed.utils import get_ip, get_ip_interface

from mpiscar.errors import InputError, MpiscarError
from mpiscar.parallel.dashboard.link import LOOPBACK
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.pages import DaskPages

START_SECONDS = 120

# The scheduler keeps a stream, a heartbeat and a pooled connection for each worker, and the client fetches from each.
_FILES_PER_WORKER = 4
_SPARE_FILES = 256  # for the store, MPI and the libraries
_MOST_FILES = 2**20  # Linux's own ceiling, where the hard limit is "unlimited"

_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.comm.timeouts.connect": f"{START_SECONDS}s",
    "distributed.scheduler.worker-ttl": "1h",  # a library call that holds the GIL also holds up the heartbeat
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.interval": "50ms",
}
_LOGGERS = (
    "bokeh",
    "dask_jobqueue",
    "distributed",
    "distributed.client",
    "tornado.access",
    "tornado.application",
    "tornado.general",
)


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each failed task and closed connection. MPISCAR_DASK_LOG=1 shows them."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        if not os.environ.get("MPISCAR_DASK_LOG"):
            for logger in map(logging.getLogger, _LOGGERS):
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)
        yield


def network_addresses() -> dict[str, str]:
    """The IPv4 address of each interface that is up and leads to other hosts."""
    states = psutil.net_if_stats()
    found: dict[str, str] = {}
    for name, addresses in psutil.net_if_addrs().items():
        is_up = name in states and states[name].isup
        for address in addresses:
            if is_up and address.family == socket.AF_INET and not _is_loopback(address.address):
                found.setdefault(name, address.address)
    return found


def _is_loopback(address: str) -> bool:
    return ipaddress.ip_address(address).is_loopback


def reachable_host(interface: str | None) -> str:
    """The address at which other nodes reach this one."""
    addresses = network_addresses()
    if interface:
        try:
            return get_ip_interface(interface)
        except ValueError:
            raise InputError(
                f"The interface {interface!r} has no address on {socket.gethostname()}. "
                f"Set dask.interface to one of {', '.join(addresses) or 'lo'}."
            ) from None
    with suppress(OSError):
        named = socket.gethostbyname(socket.gethostname())
        if not _is_loopback(named):  # as many a hosts file makes it
            return named
    return next(iter(addresses.values()), LOOPBACK)


def allow_connections(workers: int) -> None:
    """Raise this process's limit on open files, often 1,024, to what a scheduler of so many workers needs."""
    needed = _SPARE_FILES + _FILES_PER_WORKER * workers
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_FILES if hard == resource.RLIM_INFINITY else hard
    if needed > most:
        raise InputError(
            f"A Dask scheduler of {workers:,} workers needs about {needed:,} open files, but this node allows {most:,} "
            f"(ulimit -Hn). Run the stages after the solver on at most {(most - _SPARE_FILES) // _FILES_PER_WORKER:,} "
            "ranks or workers, with more dask.threads for each."
        )
    if soft != resource.RLIM_INFINITY and soft < most:
        with suppress(OSError, ValueError):  # macOS has a lower ceiling than it reports
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


@contextmanager
def starting_dask() -> Iterator[None]:
    """Turns a failure to start into one message."""
    try:
        yield
    except (OSError, RuntimeError) as error:
        raise MpiscarError(
            f"Dask could not start on {socket.gethostname()}: {error.__cause__ or error}. "
            "If the nodes cannot reach each other by name, set dask.interface."
        ) from None


def scheduler_options(pages: DaskPages) -> dict[str, Any]:
    """Dask's own dashboard is off, since `pages` adds the plots when they are first asked for."""
    return {"dashboard": False, "dashboard_address": f"{LOOPBACK}:0", "plugins": [pages]}


def local_cluster(host: str, credentials: str, pages: DaskPages, *, threads: int = 0) -> LocalCluster:
    """A scheduler in this process, and with `threads` a worker too. Others may join it."""
    with starting_dask():
        return LocalCluster(
            host=host,
            security=tls.security(credentials),
            scheduler_kwargs=scheduler_options(pages),
            worker_class=WorkerWithoutPages,
            n_workers=1 if threads else 0,
            threads_per_worker=max(threads, 1),
            memory_limit=0,
            silence_logs=False,  # quiet_dask decides that
        )


class WorkerWithoutPages(Worker):
    """Dask has no option to leave out a worker's HTTP server, so its port is closed before it can take a request."""

    def start_http_server(self, routes: Any, dashboard_address: Any, *arguments: Any, **options: Any) -> None:
        super().start_http_server(routes, f"{LOOPBACK}:0", *arguments, **options)
        self.services.pop("dashboard").stop()


def new_worker(address: str, credentials: str, *, threads: int, name: str | None) -> Worker:
    return WorkerWithoutPages(
        address,
        host=get_ip(get_address_host(address)),  # our end of the route to the scheduler
        protocol="tls",
        security=tls.security(credentials),
        nthreads=threads,
        name=name,
        memory_limit=0,  # results are tiny, so there is nothing to spill
        death_timeout=START_SECONDS,
    )


@contextmanager
def in_background(make: Callable[[], Worker]) -> Iterator[Worker]:
    """Run a worker on a thread of its own, for a rank whose main thread waits for MPI."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, name="dask", daemon=True)
    thread.start()

    def call(function: Callable[[], Awaitable[Any]]) -> Any:
        async def awaited() -> Any:
            return await function()

        return asyncio.run_coroutine_threadsafe(awaited(), loop).result()

    with ExitStack() as stack:
        stack.callback(loop.close)
        stack.callback(thread.join)
        stack.callback(loop.call_soon_threadsafe, loop.stop)
        stack.callback(call, _cancel_leftovers)
        with starting_dask():
            worker = call(make)
        stack.callback(call, worker.close)
        yield worker


async def _cancel_leftovers() -> None:
    tasks = asyncio.all_tasks() - {asyncio.current_task()}
    for task in tasks:
        task.cancel()
    if tasks:
        await asyncio.wait(tasks, timeout=2)
