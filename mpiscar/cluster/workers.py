"""Dask workers for the stages after the solver, started when first needed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any, TypeVar

from mpiscar.cluster.stopping import check_stop
from mpiscar.team import Team

Item = TypeVar("Item")
Result = TypeVar("Result")


class Workers:
    def __init__(self, stack: ExitStack) -> None:
        self._stack = stack

    @cached_property
    def client(self) -> Any:
        from distributed import Client, LocalCluster

        cluster = LocalCluster(threads_per_worker=1, security=True, dashboard_address="127.0.0.1:0")
        return self._stack.enter_context(Client(self._stack.enter_context(cluster)))

    @property
    def count(self) -> int:
        """How many tasks can run at once."""
        return sum(self.client.nthreads().values())

    def map(
        self, function: Callable[[Item], Result], items: Sequence[Item], *, name: str
    ) -> Iterator[tuple[Item, Result]]:
        """Yield (item, function(item)) as each finishes. `name` is what the dashboard shows."""
        from distributed import as_completed

        if not items:
            return
        futures = dict(zip(self.client.map(function, items, key=name, pure=False), items, strict=True))
        for future in as_completed(futures):
            yield futures.pop(future), future.result()
            check_stop()


@contextmanager
def open_workers(team: Team) -> Iterator[Workers | None]:
    """Collective. Rank 0 gets the workers; the other ranks serve it, and get None once it is done."""
    with ExitStack() as stack:
        yield Workers(stack) if team.rank == 0 else None
