"""One large block by the filter: its products, its gain from cores and from a GPU, its memory, and resuming.

    scripts/with-env python scripts/benchmarks/scaling.py PART[=CASE,CASE...] ...

The parts are products, release, cores, memory, nodes, resume and gpu. `release` needs a checkout of release 0.1.0 in
the folder that $MPISCAR_RELEASE names. Times are of whole `mpiscar diagonalize` processes, with numba's cache warm.
"""

import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
from harness import measure, print_header, print_row

import mpiscar

CORES = len(os.sched_getaffinity(0))
MPISCAR = [sys.executable, "-P", "-c", "from mpiscar.cli import main; main()"]
EVEN = "blocks = [{reflection = 1}]"
RING = 'name = "pxp"\nboundary = "periodic"'
RING_BLOCK = "target = 1.34\nblocks = [{k = 0, reflection = 1}]"

# name: ([model], [spectrum]). Each asks for the default 100 levels of one block.
CASES = {
    "tiny": ('name = "pxp"\nn = 21', f"target = 1.3\n{EVEN}"),
    "xorx-22": ('name = "xorx"\nn = 22\nn_dw = 3', f"target = 7.5\n{EVEN}"),
    "xorx-24": ('name = "xorx"\nn = 24\nn_dw = 3', f"target = 9.2\n{EVEN}"),
    "xorx-27": ('name = "xorx"\nn = 27\nn_dw = 3', f"target = 11.9\n{EVEN}"),
    "xorx-32": ('name = "xorx"\nn = 32\nn_dw = 3', f"target = 16.4\n{EVEN}"),
    "pxp-26": ('name = "pxp"\nn = 26', f"target = 1.3\n{EVEN}"),
    "pxp-28": ('name = "pxp"\nn = 28', f"target = 1.3\n{EVEN}"),
    "ssh-19": ('name = "ssh"\nn = 19', "target = 0.7"),
    "ring-32": (f"{RING}\nn = 32", RING_BLOCK),
    "ring-34": (f"{RING}\nn = 34", RING_BLOCK),
    "ring-36": (f"{RING}\nn = 36", RING_BLOCK),
    "ring-38": (f"{RING}\nn = 38", RING_BLOCK),
}


@contextmanager
def job_of(case, device=None):
    """Yields the arguments of the command, and the run's folder."""
    model, spectrum = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder) / "job.toml"
        choice = f'device = "{device}"' if device else ""
        job.write_text(f'[model]\n{model}\n[spectrum]\nmethod = "filter"\n{spectrum}\n{choice}\n')
        yield [*MPISCAR, "diagonalize", job, "--out", f"{folder}/run"], f"{folder}/run"


def launcher(ranks):
    return ["mpirun", "-n", str(ranks)] if ranks > 1 else []


def solve(case, ranks=1, *, device="cpu", threads=1, proportional=False, **variables):
    """The measurement, and the levels."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)} | variables
    with job_of(case, device) as (command, folder):
        result = measure([*launcher(ranks), *command], env=environment, proportional=proportional)
        return result, mpiscar.open_run(folder).table()["energy"].to_numpy()


def solver_seconds(result):
    return sum(map(float, re.findall(r"levels by \S+ in ([\d.]+) s", result.output)))


def check(levels, expected):
    if len(levels) != len(expected) or np.abs(levels - expected).max() > 1e-9:
        raise SystemExit("The levels differ.")


def products(cases=("xorx-24", "pxp-26", "ssh-19")):
    """With rho levels per unit of arccos(x), no polynomial method resolves them in fewer than about pi rho products."""
    from mpiscar.spectrum.linalg.step_filter import angles
    from mpiscar.spectrum.methods.filter import ChebyshevStep

    counts = []
    apply = ChebyshevStep.apply

    def counting(step, columns):
        counts.append(columns.shape[1] * (len(step._series.coefficients) - 1))
        return apply(step, columns)

    ChebyshevStep.apply = counting
    print_header("case", "dimension", "products", "over the limit")
    for case in cases:
        counts.clear()
        with job_of(case) as (command, folder):
            run = mpiscar.run(command[-3], folder, until="diagonalize")
            (plan,) = run.store.plans.values()
            energies = run.table()["energy"].to_numpy()
        rho = (len(energies) - 1) / np.ptp(angles(energies, plan.bounds.enclosure))
        print_row(case, f"{sum(plan.blocks.values()):,}", f"{sum(counts):,}", sum(counts) / (np.pi * rho))


def release(cases=("xorx-24", "pxp-26", "ssh-19")):
    ranks = min(CORES, 2)
    earlier = {"PYTHONPATH": f"{os.environ['MPISCAR_RELEASE']}:{os.environ.get('PYTHONPATH', '')}", "device": None}
    solve("tiny", **earlier)
    print_header("case", "release 0.1.0, s", "now, s", "ratio")
    for case in cases:
        (before, expected), (now, levels) = solve(case, ranks, **earlier), solve(case, ranks)
        check(levels, expected)
        print_row(case, before.seconds, now.seconds, before.seconds / now.seconds)


def cores(cases=("xorx-24",)):
    print_header("case", "workers", "whole process, s", "gain", "solver, s", "gain")
    for case in cases:
        one, expected = solve(case)
        print_row(case, "1 core", one.seconds, 1.0, solver_seconds(one), 1.0)
        ways = [(f"{ranks} ranks", ranks, 1) for ranks in sorted({CORES, max(2, CORES // 4)})]
        for name, ranks, threads in [*ways, (f"{CORES} threads", 1, CORES)]:
            result, levels = solve(case, ranks, threads=threads)
            check(levels, expected)
            solver = solver_seconds(result)
            print_row(case, name, result.seconds, one.seconds / result.seconds, solver, solver_seconds(one) / solver)


def memory(cases=("xorx-24",)):
    """Shared pages count once. The interpreters' part is that of a tiny job on as many ranks."""
    print_header("case", "1 rank, MB", "8 ranks, MB", "ratio")
    for case in cases:
        peaks = [
            solve(case, ranks, proportional=True)[0].megabytes - solve("tiny", ranks, proportional=True)[0].megabytes
            for ranks in (1, 8)
        ]
        print_row(case, *peaks, peaks[1] / peaks[0])


def nodes(cases=("xorx-22",)):
    """Each half of the ranks is made a node of its own."""
    ranks = max(CORES, 2)
    print_header("case", "1 node, s", "2 nodes, s", "sent between them")
    for case in cases:
        one, expected = solve(case, ranks)
        two, levels = solve(case, ranks, MPISCAR_RANKS_PER_NODE=str(ranks // 2))
        check(levels, expected)
        print_row(case, one.seconds, two.seconds, re.search(r"with (.*) sent", two.output)[1])


def resume(cases=("xorx-24",)):
    """Stopped at 60% of its time on 2 ranks, and resumed on one. The loss is in CPU time, against whole runs."""
    print_header("case", "whole on 2 ranks, s", "whole on 1, s", "stopped after, s", "resumed on 1, s", "work lost")
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    for case in cases:
        (two, expected), (one, _) = solve(case, 2), solve(case)
        with job_of(case, "cpu") as (command, folder):
            started = time.perf_counter()
            launch = psutil.Popen([*launcher(2), *map(str, command)], stderr=subprocess.DEVNULL, env=environment)
            time.sleep(0.6 * two.seconds)
            launch.send_signal(signal.SIGUSR1)
            launch.wait()
            first = time.perf_counter() - started
            second = measure(command, env=environment).seconds
            check(mpiscar.open_run(folder).table()["energy"].to_numpy(), expected)
        print_row(
            case, two.seconds, one.seconds, first, second, f"{first / two.seconds + second / one.seconds - 1:.0%}"
        )


def gpu(cases=("xorx-32", "ring-36", "ring-38")):
    solve("tiny", device="gpu", threads=CORES)  # fills CuPy's cache
    print_header("case", "whole process, s", "solver, s")
    for case in cases:
        result, _ = solve(case, device="gpu", threads=CORES)
        print_row(case, result.seconds, solver_seconds(result))


def baseline(cases=("xorx-32",)):
    """What the GPU is compared with: all cores of its machine."""
    print_header("case", f"{CORES} ranks, s", "solver, s")
    for case in cases:
        result, _ = solve(case, CORES)
        print_row(case, result.seconds, solver_seconds(result))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (products, release, cores, memory, nodes, resume, gpu, baseline)}
    solve("tiny")  # fills numba's cache
    for argument in sys.argv[1:]:
        name, _, chosen = argument.partition("=")
        parts[name](*[chosen.split(",")] * bool(chosen))
        print(flush=True)
