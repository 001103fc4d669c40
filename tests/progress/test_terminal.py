import io
import logging
import sys

import pytest

from mpiscar.progress import terminal
from mpiscar.progress.lane import Forecast
from mpiscar.progress.model import Progress
from mpiscar.progress.steps import count_steps
from tests.parallel.support import wait_for


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stream", [Terminal, io.StringIO])
def test_a_terminal_gets_a_bar_and_a_file_plain_lines(stream, monkeypatch, caplog):
    stream = stream()
    caplog.set_level(logging.INFO, "mpiscar")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(terminal, "LINE_SECONDS", 0.01)
    monkeypatch.setattr(sys, "stderr", stream)
    handler = logging.StreamHandler(stream)
    monkeypatch.setattr(terminal.log, "handlers", [handler])
    progress = Progress({0: Forecast({"measure": 1.0}, point="point 0 (name = [red]x)")})
    link = "http://127.0.0.1/" + "x" * 200
    with (
        terminal.shown_on_stderr(progress.snapshot),
        progress.lane.stage(0, "measure"),
        count_steps(7, "states") as steps,
    ):
        steps.advance(3)
        wait_for(lambda: "now point 0 (name = [red]x); measure: 3 of 7 states" in stream.getvalue(), 60)
        terminal.log.info(link)
    assert link in stream.getvalue()
    assert ("\x1b[" in stream.getvalue()) == stream.isatty()
    assert ("progress: " in stream.getvalue()) != stream.isatty()
    assert handler.stream is sys.stderr is stream


def test_a_quiet_log_gets_nothing(monkeypatch, caplog):
    caplog.set_level(logging.WARNING, "mpiscar")
    monkeypatch.setattr(sys, "stderr", Terminal())
    with terminal.shown_on_stderr(Progress({}).snapshot):
        pass
    assert sys.stderr.getvalue() == ""
