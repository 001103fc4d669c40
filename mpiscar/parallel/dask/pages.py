"""The scheduler's own pages. The dashboard passes requests on to them, and they refuse any other."""

from distributed import Scheduler, SchedulerPlugin
from tornado import routing

from mpiscar.parallel.dashboard.secret import SecretRouter


class DaskPages(SchedulerPlugin):
    """Puts a secret in front of a scheduler's HTTP server, from before the first worker or task arrives."""

    name = "mpiscar-pages"

    def __init__(self) -> None:
        self._router = SecretRouter(self._pages)
        self._has_plots = False
        self.prefix = self._router.prefix

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self.port: int = scheduler.http_server.port
        scheduler.http_server.request_callback = self._router

    def _pages(self) -> routing.Router:
        if not self._has_plots:
            self._add_plots()
        return self._scheduler.http_application

    def _add_plots(self) -> None:
        """At the first visit, since loading Bokeh takes longer than all the rest of Dask's start."""
        # Bokeh takes pandas from sys.modules, past the import lock, and would meet it half loaded when a stage imports
        # it on another thread. It is the only module that Bokeh takes so. This import waits for any other to end.
        import pandas  # noqa: F401
        from distributed.dashboard.scheduler import connect

        connect(self._scheduler.http_application, self._scheduler.http_server, self._scheduler, prefix="/")
        self._has_plots = True
