"""Progress on standard error: a bar for a person at a terminal, and otherwise a plain line now and then."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import TYPE_CHECKING

from mpiscar.progress.relay import repeating
from mpiscar.progress.snapshot import Snapshot

if TYPE_CHECKING:
    from rich.console import RenderableType

log = logging.getLogger(__name__)

# Lines come often while a run is young, and then ever more rarely, so that a long log stays short.
LINE_SECONDS = 3.0
_MOST_LINE_SECONDS = 120.0
_LINE_SHARE = 0.1  # of the time so far
_FRAMES_PER_SECOND = 4
_BAR_COLUMNS = 24


def shown_on_stderr(read: Callable[[], Snapshot]) -> AbstractContextManager[None]:
    """Show what `read` gives while this lasts, if the log takes information."""
    if not log.isEnabledFor(logging.INFO):
        return nullcontext()
    return _bar(read) if sys.stderr.isatty() else _lines(read)


def log_line(snapshot: Snapshot) -> None:
    log.info(f"progress: {snapshot.text()}")


def handlers_of(logger: logging.Logger) -> Iterator[logging.Handler]:
    """All that get the logger's records."""
    yield from logger.handlers
    if logger.propagate and logger.parent:
        yield from handlers_of(logger.parent)


def _lines(read: Callable[[], Snapshot]) -> AbstractContextManager[None]:
    due = 0.0

    def log_if_due() -> None:
        nonlocal due
        snapshot = read()
        if snapshot.seconds >= due:
            log_line(snapshot)
            due = snapshot.seconds + min(_LINE_SHARE * snapshot.seconds, _MOST_LINE_SECONDS)

    return repeating(log_if_due, LINE_SECONDS)


@contextmanager
def _bar(read: Callable[[], Snapshot]) -> Iterator[None]:
    """Whatever else is written to the terminal appears above the bar."""
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, soft_wrap=True)  # a wrapped link could not be copied
    if not console.is_interactive:  # such as an editor's shell, which cannot move the cursor
        with _lines(read):
            yield
        return
    terminal = sys.stderr
    live = Live(
        console=console,
        get_renderable=lambda: _drawn(read()),
        refresh_per_second=_FRAMES_PER_SECOND,
        transient=True,
        redirect_stdout=sys.stdout is not None and sys.stdout.isatty(),
    )
    with live, ExitStack() as stack:
        console.show_cursor()  # or a killed run would leave the terminal without one
        for handler in handlers_of(log):
            if isinstance(handler, logging.StreamHandler) and handler.stream is terminal:
                handler.setStream(sys.stderr)
                stack.callback(handler.setStream, terminal)
        yield


def _drawn(snapshot: Snapshot) -> "RenderableType":
    from rich.console import Group
    from rich.progress_bar import ProgressBar
    from rich.table import Table
    from rich.text import Text

    headline = Table.grid(padding=(0, 1))
    bar = ProgressBar(total=1, completed=snapshot.share, width=_BAR_COLUMNS)
    headline.add_row(bar, Text(f"{snapshot.percent}%", "bold"), Text(snapshot.timing))
    styles = {"done": "green", "running": "bold"}
    stages = Text(" > ").join(Text(stage.name, styles.get(stage.state, "dim")) for stage in snapshot.stages)
    lines = Table.grid()  # its cells wrap, which the bar must know of to erase itself
    lines.add_row(stages)
    lines.add_row(Text(snapshot.activity))
    return Group(headline, lines)
