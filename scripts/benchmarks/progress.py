"""How true the progress is: the share done against the part of the time that has passed, and the time left.

scripts/with-env python scripts/benchmarks/progress.py [NAME ...]

The stages' forecasts (workflow/costs.py) were fitted to none of these jobs. Run it twice, so that no kernel compiles.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import print_header, print_row

from mpiscar.progress.snapshot import SavedProgress
from mpiscar.store.paths import RunPaths

SAMPLE_SECONDS = 0.1

# Each job's ranks, command and file.
JOBS = {
    "spin1-xy": (1, "run", 'model = {name = "spin1-xy", n = 8}'),
    "ssh": (1, "run", 'model = {name = "ssh", n = 16}\nspectrum = {window = [-1.0, 1.0]}'),
    "filter": (
        2,
        "run",
        'model = {name = "xorx", n = 24, n_dw = 3}\nspectrum = {target = "scars", count = 150, method = "filter"}',
    ),
    "no-scars": (
        1,
        "run",
        'model = {name = "custom", n = 15, particles = 7, terms = ["XX + YY", ["ZZ", 0.6], ["ZIZ", 0.7]]}',
    ),
    "sweep": (2, "run", 'model = {name = "xorx", n = 11}\nsweep = {"model.J" = [0.6, 0.8, 1.0, 1.2], seed = [0, 1]}'),
    "quench": (
        1,
        "quench",
        'model = {name = "xorx", n = 22, n_dw = 4}\n'
        'quench = {state = "0011000110001100011000", times = {stop = 40, count = 401}, entropy = true}',
    ),
}


def watch(ranks, command, text):
    """Run a job. Returns the snapshots that `mpiscar status` could have shown, and the seconds that they span."""
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "job.toml")
        job.write_text(text)
        run = Path(scratch, "run")
        launcher = ["mpirun", "-n", str(ranks)] if ranks > 1 else []
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        snapshots = {}
        times = []
        with subprocess.Popen([*launcher, "mpiscar", command, job, "--out", run], **quiet) as process:
            while process.poll() is None:
                if saved := SavedProgress.read(RunPaths(run).progress):
                    snapshots[saved.snapshot.seconds] = saved.snapshot
                    times.append(time.perf_counter())
                time.sleep(SAMPLE_SECONDS)
    if process.returncode:
        raise SystemExit(f"This job failed:\n{text}")
    return list(snapshots.values()), times[-1] - times[0] + SAMPLE_SECONDS


def main(names):
    print_header(
        "Job",
        "Ranks",
        "Seconds",
        "Mean error, points",
        "Most ahead",
        "Most behind",
        "Falls",
        "Time left / true, median",
    )
    for name in names:
        snapshots, seconds = watch(*JOBS[name])
        shares = np.array([snapshot.share for snapshot in snapshots])
        errors = 100 * (shares - np.array([snapshot.seconds for snapshot in snapshots]) / seconds)
        ratios = [each.seconds_left / (seconds - each.seconds) for each in snapshots if each.seconds_left]
        points = [round(value) for value in (np.abs(errors).mean(), max(errors.max(), 0), max(-errors.min(), 0))]
        print_row(name, JOBS[name][0], seconds, *points, int((np.diff(shares) < 0).sum()), float(np.median(ratios)))


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
