"""Dask's scheduler and worker as we run them: TLS only, HTTP on loopback only, and quiet.

Both always get an explicit host. Without one Dask listens everywhere, and guesses its address from a public one.
"""

import asyncio
import logging
import os
import socket
import threading
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from distributed import Scheduler, Worker
from distributed.comm import get_address_host
from distributed.utils import get_ip, get_ip_interface
from tornado import web

from mpiscar.errors import InputError, MpiscarError
from mpiscar.parallel.dask import tls

LOOPBACK = "127.0.0.1"
START_SECONDS = 120

_CONFIG = {
    "distributed.admin.large-graph-warning-threshold": "1GB",
    "distributed.comm.timeouts.connect": f"{START_SECONDS}s",
    "distributed.scheduler.worker-ttl": "1h",  # a library call that holds the GIL also holds up the heartbeat
    "distributed.worker.http.routes": ["distributed.http.health"],
    "distributed.worker.profile.interval": "50ms",
}


@contextmanager
def quiet_dask() -> Iterator[None]:
    """Dask logs a traceback for each failed task and closed connection. MPISCAR_DASK_LOG=1 shows them."""
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        if not os.environ.get("MPISCAR_DASK_LOG"):
            for name in (
                "distributed",
                "distributed.client",
                "dask_jobqueue",
                "tornado.application",
                "tornado.general",
            ):
                logger = logging.getLogger(name)
                stack.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL + 1)
        yield


def reachable_host(interface: str | None) -> str:
    """The address at which other nodes reach this one."""
    try:
        return get_ip_interface(interface) if interface else socket.gethostbyname(socket.gethostname())
    except (ValueError, OSError) as error:
        names = ", ".join(name for _, name in socket.if_nameindex())
        problem = f"The interface {interface!r} has no address" if interface else f"The host has no address ({error})"
        raise InputError(f"{problem} on {socket.gethostname()}. Set dask.interface to one of {names}.") from None


class OwnScheduler(Scheduler):
    """Loads Bokeh when the dashboard is first visited, since that takes longer than all the rest of the start.

    The progress bars count only results that workers still hold, so ours are held after they have been `collected`.
    Those are not worth computing again.
    """

    def __init__(self, **options: Any) -> None:
        self.collected: set[Any] = set()
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use")  # it takes a free one
            super().__init__(dashboard=False, **options)
        applications = self.http_application.applications
        scheduler = self

        class FirstVisit(web.RequestHandler):
            def get(self) -> None:
                from distributed.dashboard.scheduler import connect

                if stand_in in applications:
                    applications.remove(stand_in)
                    connect(scheduler.http_application, scheduler.http_server, scheduler, prefix="/")
                self.redirect("/" + self.request.path.lstrip("/\\"))

        stand_in = web.Application([(r"/.*", FirstVisit)])
        applications.append(stand_in)

    async def remove_worker(self, address: str, **options: Any) -> Any:
        held = self.workers[address].has_what if address in self.workers else ()
        for task in [task for task in held if task.key in self.collected]:
            for client in list(task.who_wants or ()):
                self.client_releases_keys([task.key], client.client_key, options.get("stimulus_id"))
        return await super().remove_worker(address, **options)


def scheduler_options(host: str, credentials: str, dashboard_port: int) -> dict[str, Any]:
    return {
        "host": host,
        "port": 0,
        "protocol": "tls",
        "security": tls.security(credentials),
        "dashboard_address": f"{LOOPBACK}:{dashboard_port}",
    }


def new_worker(address: str, credentials: str, *, threads: int, name: str | None) -> Worker:
    return Worker(
        address,
        host=get_ip(get_address_host(address)),  # our end of the route to the scheduler
        protocol="tls",
        security=tls.security(credentials),
        nthreads=threads,
        name=name,
        memory_limit=0,  # results are tiny, so there is nothing to spill
        dashboard_address=f"{LOOPBACK}:0",
        death_timeout=START_SECONDS,
    )


@contextmanager
def in_background(make: Callable[[], Any]) -> Iterator[Any]:
    """Run a scheduler or worker on a thread of its own, which also works inside a notebook's event loop."""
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
        try:
            server = call(make)
        except (OSError, RuntimeError) as error:
            raise MpiscarError(
                f"Dask could not start on {socket.gethostname()}: {error.__cause__ or error}. "
                "If the nodes cannot reach each other by name, set dask.interface."
            ) from None
        stack.callback(call, server.close)
        yield server


async def _cancel_leftovers() -> None:
    if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks, timeout=2)
