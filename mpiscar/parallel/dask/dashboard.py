"""The dashboard, which only the holder of a run's secret link can see.

TLS does not cover Dask's HTTP server, and loopback is open to every user of the node. So each request, whether for a
page, a websocket, JSON, metrics or a static file, must begin with /SECRET/. A path serves better than a cookie, which
a browser would also send to another user's port on the same host.
"""

import hmac
import logging
import os
import secrets
import socket
from contextlib import ExitStack
from http import HTTPStatus
from pathlib import Path
from typing import Any

from distributed import Scheduler, SchedulerPlugin
from tornado import httputil, routing, web

from mpiscar.parallel.private import log_is_private, private_file

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"

_SECRET_BYTES = 24


class Dashboard(SchedulerPlugin, routing.Router):
    """Stands between a scheduler's HTTP server and its pages, from before the first worker or task arrives."""

    name = "mpiscar-dashboard"

    def __init__(self) -> None:
        self._prefix = f"/{secrets.token_urlsafe(_SECRET_BYTES)}/"
        self._refusal = web.Application([(r".*", web.ErrorHandler, {"status_code": HTTPStatus.FORBIDDEN})])
        self._has_plots = False

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.port: int = scheduler.http_server.port
        scheduler.http_server.request_callback = self

    @property
    def link(self) -> str:
        return f"http://{LOOPBACK}:{self.port}{self._prefix}status"

    def find_handler(self, request: httputil.HTTPServerRequest, **options: Any) -> httputil.HTTPMessageDelegate:
        """Dask sees the path without the secret, so that none of its logs or reports can hold it."""
        length = len(self._prefix)
        allowed = hmac.compare_digest(request.path[:length].encode(), self._prefix.encode())
        if not allowed:
            request.path = request.uri = "/"  # a mistyped link is still most of the secret
            return self._refusal.find_handler(request)
        request.path = "/" + (request.path[length:] or "status")
        request.uri = f"{request.path}?{request.query}" if request.query else request.path
        if not self._has_plots:
            self._add_plots()
        return self._scheduler.http_application.find_handler(request, **options)

    def _add_plots(self) -> None:
        """At the first visit, since loading Bokeh takes longer than all the rest of Dask's start."""
        # Bokeh takes pandas from sys.modules, past the import lock, and would meet it half loaded when a stage imports
        # it on another thread. It is the only module that Bokeh takes so. This import waits for any other to end.
        import pandas  # noqa: F401
        from distributed.dashboard.scheduler import connect

        connect(self._scheduler.http_application, self._scheduler.http_server, self._scheduler, prefix="/")
        self._has_plots = True

    def announce(self, stack: ExitStack, folder: Path, *, single_node: bool) -> None:
        """Log the link. Where others could read the log, name a file of the user's own that holds it."""
        if not log.isEnabledFor(logging.INFO):
            return
        host = socket.gethostname()
        if log_is_private(log, single_node=single_node):
            log.info(f"dask: dashboard at {self.link}")
        else:
            path = folder / f"dashboard-{host}-{self.port}.txt"
            if not stack.enter_context(private_file(path, f"{self.link}\n")):
                log.info(f"dask: no dashboard, since other users could read its link both in this log and in {folder}")
                return
            log.info(f"dask: other users could read this log, so the dashboard's secret link is in {path}")
        login = os.environ.get("SLURM_SUBMIT_HOST", host)
        jump = "" if login == host else f"-J {login} "
        log.info(f"dask: to see it from another machine, ssh -N {jump}-L {self.port}:{LOOPBACK}:{self.port} {host}")
