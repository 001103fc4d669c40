"""What the benchmarks share: timing a command with its peak memory, and printing a Markdown table."""

import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil


@dataclass(frozen=True)
class Measurement:
    """`megabytes` is the peak of resident memory summed over the command's processes, launcher aside."""

    seconds: float
    megabytes: float
    output: str
    finished: bool = True


def measure(command, *, timeout=3600, proportional=False, **options):
    """Run a command to its end. One that outlasts `timeout` is ended, and marked as not finished.

    With `proportional`, a page that several processes share counts once, which is slower to sample.
    """
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            list(map(str, command)), stdout=output, stderr=output, stdin=subprocess.DEVNULL, **options
        )
        while (status := _wait(process, started)) is None and time.perf_counter() - started < timeout:
            peak = max(peak, _resident(process, proportional))
        seconds = time.perf_counter() - started
        if status is None:
            process.terminate()
            process.wait()
        output.seek(0)
        text = output.read()
    if status:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{text}")
    return Measurement(seconds, peak / 1e6, text, finished=status is not None)


def _wait(process, started):
    """Often at first, so that a short command's memory is seen; then seldom, so as to leave it the cores."""
    with suppress(psutil.TimeoutExpired):
        return process.wait(0.03 if time.perf_counter() - started < 0.3 else 0.1)


def _resident(process, proportional):
    with suppress(psutil.Error):
        members = [process, *process.children(recursive=True)]
        members = [member for member in members if member.name() not in ("mpirun", "prterun")]
        return sum(member.memory_full_info().pss if proportional else member.memory_info().rss for member in members)
    return 0


def best_time(function, repeats=3):
    """The least of a few timings of a call, in seconds."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        function()
        seconds.append(time.perf_counter() - started)
    return min(seconds)


@dataclass(frozen=True)
class Timing:
    """Of one piece of work: `with_setup` from nothing, and `again` when it is repeated at once."""

    with_setup: float
    again: float
    result: Any


def time_with_setup(prepare, repeats=1):
    """`prepare()` does all that can be done ahead, and returns the work as a function. Each time is the best seen."""
    with_setup, again = [], []
    for _ in range(repeats):
        started = time.perf_counter()
        work = prepare()
        result = work()
        with_setup.append(time.perf_counter() - started)
        again.append(best_time(work, repeats))
    return Timing(min(with_setup), min(again), result)


def beside(ours, peer_settings, count=1):
    """The cells of a comparison in ms for each of `count` items, with and without set-up, at the peer's best."""
    cells = []
    for name in ("with_setup", "again"):
        own = getattr(ours, name)
        peer = min(getattr(timing, name) for timing in peer_settings)
        cells += [1e3 * peer / count, 1e3 * own / count, f"{peer / own:.1f}x"]
    return cells


def print_header(*titles):
    print_row(*titles)
    print("|" + "---|" * len(titles), flush=True)


def print_row(*cells):
    texts = [
        (f"{cell:,.0f}" if cell >= 100 else f"{cell:.3g}") if isinstance(cell, float) else str(cell) for cell in cells
    ]
    print("| " + " | ".join(texts) + " |", flush=True)
