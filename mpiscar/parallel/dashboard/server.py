"""The dashboard's HTTP server. It serves the page and its stream of snapshots, and passes all else on to Dask."""

import asyncio
import json
import socket
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from typing import Any

from tornado import httpserver, iostream, netutil, tcpclient, web

from mpiscar.parallel.dashboard.link import LOOPBACK
from mpiscar.parallel.dashboard.secret import SecretRouter, quiet_application

Shown = Callable[[], dict[str, Any]]
DaskPages = Callable[[], tuple[int, str] | None]
"""Gives the port and the secret path of the scheduler's own pages, while there is one."""

_PAGE = Path(__file__).with_name("page.html")
_UPDATE_SECONDS = 0.25
_FAREWELL_SECONDS = 1.0  # at most, for open pages to get the last snapshot
_CHUNK_BYTES = 1 << 16


@contextmanager
def serving(port: int, shown: Shown, dask_pages: DaskPages) -> Iterator[tuple[int, str]]:
    """Serve on a thread of its own. Yields the port that it got, and the secret path."""
    sockets = _bind(port)
    is_over = asyncio.Event()
    streams: set[asyncio.Task] = set()
    pages = quiet_application(
        [
            ("/status", _Page),
            ("/progress", _Snapshots, {"shown": shown, "is_over": is_over, "streams": streams}),
            (".*", _ToDask, {"dask_pages": dask_pages}),
        ]
    )
    router = SecretRouter(lambda: pages)
    loop: Future[asyncio.AbstractEventLoop] = Future()

    async def serve() -> None:
        loop.set_result(asyncio.get_running_loop())
        server = httpserver.HTTPServer(router)
        server.add_sockets(sockets)
        await is_over.wait()
        server.stop()
        if streams:
            await asyncio.wait(streams, timeout=_FAREWELL_SECONDS)
        await server.close_all_connections()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), name="dashboard", daemon=True)
    thread.start()
    try:
        yield sockets[0].getsockname()[1], router.prefix
    finally:
        loop.result().call_soon_threadsafe(is_over.set)
        thread.join()


def _bind(port: int) -> list[socket.socket]:
    with suppress(OSError):
        return netutil.bind_sockets(port, LOOPBACK)
    return netutil.bind_sockets(0, LOOPBACK)


class _Page(web.RequestHandler):
    def get(self) -> None:
        self.set_header("Referrer-Policy", "no-referrer")
        self.write(_PAGE.read_bytes())


class _Snapshots(web.RequestHandler):
    """Server-sent events. A page that asked at intervals would miss the last, which says where the report is."""

    def initialize(self, shown: Shown, is_over: asyncio.Event, streams: set[asyncio.Task]) -> None:
        self._shown = shown
        self._is_over = is_over
        self._streams = streams

    async def get(self) -> None:
        task = asyncio.current_task()
        assert task
        self._streams.add(task)
        task.add_done_callback(self._streams.discard)
        self.set_header("Content-Type", "text/event-stream")
        self.set_header("Cache-Control", "no-store")
        with suppress(iostream.StreamClosedError, asyncio.CancelledError):
            while not self._is_over.is_set():
                await self._send()
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._is_over.wait(), _UPDATE_SECONDS)
            await self._send()

    async def _send(self) -> None:
        self.write(f"data: {json.dumps(self._shown())}\n\n")
        await self.flush()


class _ToDask(web.RequestHandler):
    """Joins the connection to the scheduler's own server, so that one tunnel reaches both. Websockets pass too.

    Dask's pages also stand under /dask/, since the progress has the path of its first one.
    """

    def initialize(self, dask_pages: DaskPages) -> None:
        self._dask_pages = dask_pages

    async def get(self) -> None:
        with suppress(asyncio.CancelledError):  # which tornado would log, when the command ends with a page open
            await self._pass_on()

    async def _pass_on(self) -> None:
        scheduler = None
        if pages := self._dask_pages():
            with suppress(OSError):
                scheduler = await tcpclient.TCPClient().connect(LOOPBACK, pages[0])
        if not (pages and scheduler):
            self.set_status(HTTPStatus.SERVICE_UNAVAILABLE)
            self.write("Dask is not running now. Its pages appear during the stages that it works on.")
            return
        headers = self.request.headers.copy()
        if "Upgrade" not in headers:
            headers["Connection"] = "close"  # the browser's next request may be for our own page
        path = (self.request.uri or "").removeprefix("/").removeprefix("dask/")
        lines = [f"GET {pages[1]}{path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.get_all())]
        browser = self.detach()
        try:
            with suppress(OSError):
                await scheduler.write("\r\n".join([*lines, "", ""]).encode("latin-1"))
                await asyncio.gather(_copy(browser, scheduler), _copy(scheduler, browser))
        finally:
            scheduler.close()
            browser.close()


async def _copy(source: iostream.IOStream, target: iostream.IOStream) -> None:
    with suppress(OSError):
        while True:
            await target.write(await source.read_bytes(_CHUNK_BYTES, partial=True))
    if source.closed():
        target.close()
