"""A command's dashboard: when it opens, and how its user learns the secret link."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from mpiscar.parallel.private import log_is_private, private_file
from mpiscar.progress.snapshot import Snapshot

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"


class Dashboard(AbstractContextManager):
    """One link for a whole command, while Dask's schedulers come and go. It costs nothing until it is opened.

    Args:
        read: Gives the progress to show.
        title: The page's heading.
        folder: Where the link goes if others could read the log.
        port: If it is in use, a free one is taken.
        single_node: Whether all ranks of the launch are on this node.
    """

    def __init__(self, read: Callable[[], Snapshot], title: str, folder: Path, *, port: int, single_node: bool) -> None:
        self._read = read
        self._title = title
        self._folder = folder
        self._port = port
        self._single_node = single_node
        self._stack = ExitStack()
        self._opening = threading.Lock()
        self._is_open = False
        self._dask_pages: tuple[int, str] | None = None
        self._schedulers = 0

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def open(self) -> None:
        """Start to serve and log the link, unless that is done or the log would not show it. Any thread may call it."""
        with self._opening:
            if self._is_open or not log.isEnabledFor(logging.INFO):
                return
            self._is_open = True
            from mpiscar.parallel.dashboard.server import serving

            try:
                self._announce(*self._stack.enter_context(serving(self._port, self._shown, lambda: self._dask_pages)))
            except OSError as error:
                log.info(f"dask: no dashboard: {error}")

    @contextmanager
    def with_dask(self, port: int, prefix: str) -> Iterator[None]:
        """While a scheduler serves its pages at this port and path, the dashboard shows them too."""
        self._schedulers += 1
        self._dask_pages = port, prefix
        try:
            yield
        finally:
            self._dask_pages = None

    def _shown(self) -> dict[str, Any]:
        scheduler = self._schedulers if self._dask_pages else None
        return self._read().shown() | {"title": self._title, "scheduler": scheduler}

    def _announce(self, port: int, prefix: str) -> None:
        """Log the link. Where others could read the log, name a file of the user's own that holds it."""
        link = f"http://{LOOPBACK}:{port}{prefix}status"
        host = socket.gethostname()
        folder = self._folder
        if log_is_private(log, single_node=self._single_node):
            log.info(f"dask: dashboard at {link}")
        else:
            path = folder / f"dashboard-{host}-{port}.txt"
            if not self._stack.enter_context(private_file(path, f"{link}\n")):
                log.info(f"dask: no dashboard, since other users could read its link both in this log and in {folder}")
                return
            log.info(f"dask: other users could read this log, so the dashboard's secret link is in {path}")
        login = os.environ.get("SLURM_SUBMIT_HOST", host)
        jump = "" if login == host else f"-J {login} "
        log.info(f"dask: to see it from another machine, ssh -N {jump}-L {port}:{LOOPBACK}:{port} {host}")
