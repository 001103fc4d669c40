"""Steps within a long task, which reach whoever handed the task out while it still runs."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

REPORT_SECONDS = 0.25  # between two messages of a task

_listener: ContextVar[Callable[[int], None]] = ContextVar("listener", default=lambda _: None)


def report_steps(done: int) -> None:
    """In a task: say how many steps it has got to. It may be called often, and not every call is passed on."""
    _listener.get()(done)


@contextmanager
def steps_sent_to(send: Callable[[int], None]) -> Iterator[None]:
    """Around a task, on the thread that runs it."""
    due = time.monotonic() + REPORT_SECONDS

    def send_if_due(done: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            send(done)
            due = time.monotonic() + REPORT_SECONDS

    token = _listener.set(send_if_due)
    try:
        yield
    finally:
        _listener.reset(token)


def in_turn(
    function: Callable[[Item], Result], items: Sequence[Item], *, on_steps: Callable[[Item, int], None]
) -> Generator[tuple[Item, Result], None, None]:
    """Run the tasks one by one on this thread, and yield each item with its result."""
    for item in items:
        with steps_sent_to(partial(on_steps, item)):
            result = function(item)
        yield item, result
