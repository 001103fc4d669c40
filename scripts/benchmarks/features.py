"""Time every feature, through the command line and the Python API, at a small size and a much larger one.

    scripts/with-env python scripts/benchmarks/features.py [CASE ...] [--against CHECKOUT] [--repeats N] [--peers]

Each row is one whole process, and the best of its repeats: the first may have to compile kernels. A stage's row
leaves out the stages before it. `--against` runs the same commands on another checkout, whose cells stay empty
where it lacks the feature. `--peers` goes on to the benchmarks of single features against their own peers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import measure, print_header, print_row

HERE = Path(__file__).resolve().parent
TWO_RANKS = ["mpirun", "-n", "2"]
JOB = "job.toml"
RUN = "run"
OTHER_BENCHMARKS = (
    "solver",
    "models",
    "analysis",
    "quench",
    "discovery",
    "qcnn_engines",
    "qcnn_quality",
    "qcnn_long_chains",
    "store",
    "cluster",
    "hardware",
    "report",
)


def python(code):
    return [sys.executable, "-c", f"import mpiscar; {code}"]


def on_run(code):
    return python(f"run = mpiscar.open_run({RUN!r}); {code}")


def stages(*names):
    return {name: [*TWO_RANKS, "mpiscar", name, JOB, "--out", RUN] for name in names}


def solving(job):
    """From a Hamiltonian to its verdict."""
    return {
        "plan": ["mpiscar", "plan", JOB],
        **stages("diagonalize", "analyze"),
        "`verdict`, `scars()`": on_run("run.verdict; run.scars(); run.candidates()"),
        "`solve()`": python(f"mpiscar.solve({job['model']!r}, **{job['spectrum']!r})"),
    }


def measuring(job):
    """What a notebook asks of the first 100 states."""
    calls = {
        "`table()`, `state()`": "run.table(); [run.state(row) for row in rows]",
        "`entropy()` of a cut": "run.entropy(4, rows)",
        "`entropy()` of a region": "run.entropy([2, 3, 5, 6], rows)",
        "`mutual_information()`": "run.mutual_information([2, 3], [5, 6], rows)",
        "`entanglement_spectrum()`": "run.entanglement_spectrum(None, rows)",
        "`expectation()`": "run.expectation('ZZ', rows=rows)",
        "`matrix_elements()`": "run.matrix_elements('Z', rows, sites=3)",
        "`to_mps()` of 10": "[run.to_mps(row) for row in rows[:10]]",
        "`level_statistics()`": "run.level_statistics()",
    }
    return solving(job) | {name: on_run(f"rows = list(range(100)); {code}") for name, code in calls.items()}


def classifying(job):
    """The stages after the verdict, and the commands that read a finished run."""
    return solving(job) | {
        **stages("train", "classify", "report"),
        "run, with nothing left": ["mpiscar", "run", JOB, "--out", RUN],
        **{name: ["mpiscar", name, RUN] for name in ("status", "table", "verify")},
        "submit --dry-run": ["mpiscar", "submit", JOB, "--dry-run"],
        "`plot()`": on_run("run.plot().figure.savefig('plot.png')"),
    }


def quenching(job):
    state = job["quench"]["state"]
    return {
        **stages("quench"),
        "`quench()`, fidelity alone": python(f"mpiscar.quench({job['model']!r}, {state!r})"),
    }


def sweeping(job):
    return {
        "analyze, one process": ["mpiscar", "analyze", JOB, "--out", "alone"],
        **stages("analyze"),
        "status": ["mpiscar", "status", RUN],
        "table --summary": ["mpiscar", "table", RUN, "--summary"],
    }


def campaigning(job):
    words = {"plan": ["plan"], "submit": ["submit"], "collect": ["collect", "--wait"]}
    return {name: ["mpiscar", "hardware", *words[name], JOB, "--out", RUN] for name in words}


@dataclass(frozen=True)
class Case:
    """`job` gives a job's tables for a size, and `commands` names the commands that are timed on it, in order."""

    commands: Callable[[dict], dict]
    sizes: tuple
    job: Callable[..., dict]


def near(target, **model):
    return {"model": model, "spectrum": {"target": target, "count": 150}}


def whole(**model):
    return {"model": model, "spectrum": {}}


def sweep_job(points):
    deltas = [round(0.05 + 0.9 * point / points, 4) for point in range(points)]
    return {"model": {"name": "xorx", "n": 11, "n_dw": 2}, "sweep": {"model": {"delta": deltas}}}


def quench_job(n):
    quench = {"state": "10", "operators": {"walls": "01 + 10"}, "entropy": True}
    return {"model": {"name": "pxp", "n": n, "boundary": "periodic"}, "quench": quench}


ISING = ["ZZ", ["X", 0.93], ["Z", 0.71]]
CASES = {
    "xorx": Case(classifying, (14, 21), lambda n: near(0.9, name="xorx", n=n, n_dw=3, delta=0.27, J=0.6)),
    "ssh": Case(classifying, (12, 16), lambda n: near(2.6, name="ssh", n=n, J_o=1.21, J_e=0.9, J_nn=-0.17)),
    "pxp-ring": Case(measuring, (14, 20), lambda n: whole(name="pxp", n=n, omega=1.7, boundary="periodic")),
    "ising": Case(solving, (9, 13), lambda n: whole(name="custom", n=n, terms=ISING)),
    "spin1-xy": Case(measuring, (6, 10), lambda n: near(0.37, name="spin1-xy", n=n, particles=[n - 2, n])),
    "aklt": Case(solving, (6, 9), lambda n: whole(name="aklt", n=n, boundary="periodic")),
    "square": Case(measuring, (4, 6), lambda side: near(1.1, name="pxp", lattice="square", shape=[4, side])),
    "rydberg": Case(solving, (12, 22), lambda n: near(-0.8, name="rydberg", n=n, detuning=0.3, blockade=True)),
    "quench": Case(quenching, (16, 28), quench_job),
    "sweep": Case(sweeping, (4, 60), sweep_job),
    "hardware": Case(campaigning, (8, 12), lambda n: {"model": {"name": "xorx", "n": n}, "hardware": {}}),
}


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {toml(inner)}" for key, inner in value.items()) + "}"
    return json.dumps(value)


def time_commands(case, size, checkout):
    """Each command's measurement, in a fresh folder. One that fails on another `checkout` is left out."""
    job = case.job(size)
    environment = os.environ | {"PYTHONPATH": str(checkout or HERE.parents[1])}
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, JOB).write_text("".join(f"{name} = {toml(table)}\n" for name, table in job.items()))
        for name, command in case.commands(job).items():
            try:
                results[name] = measure(command, cwd=folder, env=environment)
            except SystemExit:
                if checkout is None:
                    raise
    return results


def best_of(rounds):
    return {name: min((each[name] for each in rounds), key=lambda result: result.seconds) for name in rounds[0]}


def print_case(name, against, repeats):
    case = CASES[name]
    checkouts = [None, against] if against else [None]
    cells = {}
    for size in case.sizes:
        rounds = [[time_commands(case, size, checkout) for checkout in checkouts] for _ in range(repeats)]
        ours, *others = map(best_of, zip(*rounds, strict=True))
        for feature, result in ours.items():
            ratios = [other[feature].seconds / result.seconds if feature in other else "" for other in others]
            cells.setdefault(feature, []).extend([result.seconds, result.megabytes, *ratios])
    for feature, row in cells.items():
        print_row(f"{name}, {case.sizes[0]} and {case.sizes[1]}", feature, *row)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--against", type=lambda text: Path(text).resolve(), metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--peers", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"there is no case {min(unknown)}")

    print(f"`mpiscar --help`: {min(measure(['mpiscar', '--help']).seconds for _ in range(3)):.2f} s\n")
    beside = ["MB", "other's time over ours"] if arguments.against else ["MB"]
    print_header("case", "feature", "small, s", *beside, "large, s", *beside)
    for name in arguments.cases or CASES:
        print_case(name, arguments.against, arguments.repeats)
    for script in OTHER_BENCHMARKS if arguments.peers else ():
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, HERE / f"{script}.py"], check=True)


if __name__ == "__main__":
    main()
