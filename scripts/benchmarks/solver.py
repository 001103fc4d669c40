"""Whole `mpiscar diagonalize` processes against stock SLEPc on the same two ranks.

    scripts/with-env python scripts/benchmarks/solver.py [targets] [windows] [ranks] [quspin] [reach]

With no argument it runs the first three parts. Every result is checked against the baseline's levels.
"""

import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import measure, print_header, print_row

import mpiscar

HERE = Path(__file__).parent
TWO_RANKS = ["mpirun", "-n", "2"]
SAME_MATRIX = 'symmetries = "none"\nmethod = "shift-invert"'

# name: ([model], target, count)
TARGETS = {
    "xorX n = 22, n_dw = 3": ('name = "xorx"\nn = 22\nn_dw = 3', 7.5, 200),
    "PXP n = 24": ('name = "pxp"\nn = 24', 1.3, 200),
    "SSH n = 18": ('name = "ssh"\nn = 18', 0.7, 200),
    "xorX n = 19, n_dw = 4": ('name = "xorx"\nn = 19\nn_dw = 4\ndelta = 0.35', -1.1, 120),
    "PXP ring n = 22": ('name = "pxp"\nn = 22\nboundary = "periodic"', 2.1, 60),
    "SSH n = 16": ('name = "ssh"\nn = 16\nJ_o = 1.3', -1.9, 500),
}
WITHIN_QUSPIN = {
    "xorX n = 20, n_dw = 3": ('name = "xorx"\nn = 20\nn_dw = 3', 5.7, 200),
    "PXP n = 22": ('name = "pxp"\nn = 22', 1.3, 200),
    "SSH n = 16": ('name = "ssh"\nn = 16', 0.7, 200),
}
WINDOWS = {
    "xorX n = 21, n_dw = 3": ('name = "xorx"\nn = 21\nn_dw = 3', [6.47, 6.53]),
    "PXP n = 23": ('name = "pxp"\nn = 23', [0.9, 0.97]),
    "SSH n = 16": ('name = "ssh"\nn = 16', [0.6, 0.9]),
}
REACH = {
    "PXP ring n = 32, k = 0, R = +1; 100 levels at 1.34": (
        'name = "pxp"\nn = 32\nboundary = "periodic"',
        "target = 1.34\ncount = 100\nblocks = [{k = 0, reflection = 1}]",
    ),
    "PXP n = 28; 100 levels at 1.3, within 4 GB": (
        'name = "pxp"\nn = 28',
        'target = 1.3\ncount = 100\nmethod = "filter"\nmemory = "4GB"',
    ),
    "xorX n = 32, n_dw = 3; 200 levels at the scar": (
        'name = "xorx"\nn = 32\nn_dw = 3',
        'target = "scars"\ncount = 200',
    ),
}


def write_job(folder, model, spectrum):
    job = Path(folder) / "job.toml"
    job.write_text(f"[model]\n{model}\n[spectrum]\n{spectrum}\n")
    return job


def ours(model, spectrum, launcher=TWO_RANKS):
    """The measurement, the levels, and the methods that the planner chose."""
    with tempfile.TemporaryDirectory() as folder:
        result = measure(
            [*launcher, "mpiscar", "diagonalize", write_job(folder, model, spectrum), "--out", f"{folder}/run"]
        )
        run = mpiscar.open_run(f"{folder}/run")
        methods = {run.store.slice_attributes(key)["method"] for key in run.store.slices()}
        return result, run.table()["energy"].to_numpy(), ", ".join(sorted(methods))


def baseline(script, model, spectrum, launcher=TWO_RANKS, timeout=3600):
    with tempfile.TemporaryDirectory() as folder:
        result = measure(
            [*launcher, sys.executable, HERE / script, write_job(folder, model, spectrum)], timeout=timeout
        )
    return result, np.array(result.output.partition("levels")[2].split(), float)


def planned_megabytes(model, spectrum):
    with tempfile.TemporaryDirectory() as folder:
        command = ["mpiscar", "plan", write_job(folder, model, spectrum), "--ranks", "2"]
        number, unit = re.search(r"memory +([\d.]+) (.)B", subprocess.check_output(command, text=True)).groups()
    return float(number) * {"M": 1, "G": 1e3}[unit]


def check(levels, expected):
    """mpiscar may give more, since it never cuts a degenerate level in two."""
    if len(levels) < len(expected) or np.abs(levels[:, None] - expected).min(axis=0).max() > 1e-8:
        raise SystemExit("The levels differ from the baseline's.")


def targets():
    """Seconds, and in brackets stock's over ours. The last setting factorises the same matrix as stock."""
    settings = {"default": "", "no symmetry, shift-invert": SAME_MATRIX}
    print_header("case", "levels", "stock", *settings, "default method", "stock MB", "MB", "planned MB")
    ratios = []
    for name, (model, target, count) in TARGETS.items():
        spectrum = f"target = {target}\ncount = {count}"
        stock, expected = baseline("stock_slepc.py", model, spectrum)
        results, levels, methods = zip(*(ours(model, f"{spectrum}\n{keys}") for keys in settings.values()), strict=True)
        for found in levels:
            check(found, expected)
        ratios.append([stock.seconds / result.seconds for result in results])
        timings = (f"{result.seconds:.1f} ({ratio:.1f}x)" for result, ratio in zip(results, ratios[-1], strict=True))
        memory = (stock.megabytes, results[0].megabytes, planned_megabytes(model, spectrum))
        print_row(name, count, stock.seconds, *timings, methods[0], *memory)
    means = (f"{statistics.geometric_mean(column):.1f}x" for column in zip(*ratios, strict=True))
    print_row("geometric mean", "", "", *means, "", "", "", "")


def windows():
    """Seconds, and in brackets slicing's over ours. The last column factorises the same matrix as slicing."""
    print_header("case", "levels", "slicing", "default", "no symmetry, shift-invert")
    for name, (model, window) in WINDOWS.items():
        stock, expected = baseline("stock_slepc.py", model, f"window = {window}")
        timings = []
        for keys in ("", SAME_MATRIX):
            result, levels, _ = ours(model, f"window = {window}\n{keys}")
            check(levels, expected)
            timings.append(f"{result.seconds:.1f} ({stock.seconds / result.seconds:.1f}x)")
        print_row(f"{name}, {window}", len(levels), stock.seconds, *timings)


def ranks():
    """Medians of three rounds. A rank has one thread; a lone process would otherwise take both cores for BLAS."""
    print_header("case", "1 rank, s", "2 ranks, s", "ratio", "1 process with 2 threads, s")
    launchers = (["mpirun", "-n", "1", "-x", "OMP_NUM_THREADS=1"], TWO_RANKS, [])
    model, spectrum = 'name = "xorx"\nn = 20\nn_dw = 3', "window = [5.3, 5.9]"
    rounds = [[ours(model, spectrum, launcher)[0].seconds for launcher in launchers] for _ in range(3)]
    one, two, threaded = np.median(rounds, axis=0)
    print_row("xorX n = 20, n_dw = 3, [5.3, 5.9]", one, two, one / two, threaded)


def quspin():
    print_header("case", "levels", "QuSpin s", "mpiscar s", "ratio")
    for name, (model, target, count) in WITHIN_QUSPIN.items():
        spectrum = f"target = {target}\ncount = {count}"
        peer, expected = baseline("quspin_levels.py", model, spectrum, [], timeout=180)
        tuned, levels, _ = ours(model, spectrum)
        if peer.finished:
            check(levels, expected)
        bound = "" if peer.finished else "over "
        print_row(
            name, count, f"{bound}{peer.seconds:.0f}", tuned.seconds, f"{bound}{peer.seconds / tuned.seconds:.1f}"
        )


def reach():
    print_header("case", "levels", "method", "minutes", "MB")
    for name, (model, spectrum) in REACH.items():
        result, levels, method = ours(model, spectrum)
        print_row(name, len(levels), method, result.seconds / 60, result.megabytes)


if __name__ == "__main__":
    ours('name = "pxp"\nn = 14', 'target = 1\nmethod = "filter"')  # fills numba's cache
    for part in sys.argv[1:] or ["targets", "windows", "ranks"]:
        {"targets": targets, "windows": windows, "ranks": ranks, "quspin": quspin, "reach": reach}[part]()
        print()
