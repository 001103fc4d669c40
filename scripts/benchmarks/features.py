"""Time every feature, through the command line and the Python API, at a small size and a much larger one.

    scripts/with-env python scripts/benchmarks/features.py [--peers]

Each row is one whole process. The baseline of a solve is stock SLEPc on the same two ranks. For the other rows,
the ratio says how many times longer the large case takes than the small one. --peers goes on to the benchmarks
of single features against their own peers (see requirements.txt).
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import measure, print_header, print_row
from solver import HERE, TWO_RANKS, baseline, write_job

# name: ([model] without n, the small n, the large n, target)
MODELS = {
    "xorX": ({"name": "xorx", "n_dw": 3, "lambda": 0.83, "delta": 0.27, "J": 0.6}, 14, 21, 0.9),
    "PXP": ({"name": "pxp", "omega": 1.7, "boundary": "periodic"}, 14, 20, 2.3),
    "SSH": ({"name": "ssh", "J_o": 1.21, "J_e": 0.9, "J_nn": -0.17}, 12, 16, 2.6),
}
COUNT = 150
API = {
    "`table()`, `state()`": "run.table(); [run.state(row) for row in range(100)]",
    "`verdict`, `scars()`": "run.verdict; run.scars()",
    "`entropy()`, `expectation()`": "run.entropy(4); run.expectation('ZZ')",
    "`plot()`": "run.plot().figure.savefig(run.folder / 'plot.png')",
}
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
)


def python(code):
    return [sys.executable, "-c", f"import mpiscar; {code}"]


def time_features(model, target):
    """Each feature's measurement, and the baseline's for the solve."""
    model_text = "\n".join(f"{key} = {json.dumps(value)}" for key, value in model.items())
    spectrum_text = f"target = {target}\ncount = {COUNT}"
    with tempfile.TemporaryDirectory() as folder:
        job = write_job(folder, model_text, spectrum_text)
        run = Path(folder) / "run"
        commands = {"plan": ["mpiscar", "plan", job]}
        for stage in ("diagonalize", "analyze", "train", "classify", "report"):
            commands[stage] = [*TWO_RANKS, "mpiscar", stage, job, "--out", run]
        commands["run, with nothing left"] = ["mpiscar", "run", job, "--out", run]
        for name in ("status", "table", "verify"):
            commands[name] = ["mpiscar", name, run]
        commands["submit --dry-run"] = ["mpiscar", "submit", job, "--dry-run"]
        for name, code in API.items():
            commands[name] = python(f"run = mpiscar.open_run({str(run)!r}); {code}")
        commands["`solve()`"] = python(f"mpiscar.solve({model!r}, target={target}, count={COUNT})")
        results = {name: measure(command) for name, command in commands.items()}
    return results, baseline("stock_slepc.py", model_text, spectrum_text)[0]


def print_model(name, model, small_n, large_n, target):
    small_results, small_stock = time_features(model | {"n": small_n}, target)
    large_results, large_stock = time_features(model | {"n": large_n}, target)
    for feature, small in small_results.items():
        large = large_results[feature]
        against_stock = ""
        if feature == "diagonalize":
            against_stock = f"{small_stock.seconds / small.seconds:.1f}, {large_stock.seconds / large.seconds:.1f}"
        cells = (small.seconds, small.megabytes, large.seconds, large.megabytes, large.seconds / small.seconds)
        print_row(f"{name}, n = {small_n} and {large_n}", feature, *cells, against_stock)


def main():
    print(f"`mpiscar --help`: {min(measure(['mpiscar', '--help']).seconds for _ in range(3)):.2f} s\n")
    print_header("model", "feature", "small, s", "MB", "large, s", "MB", "large / small", "stock SLEPc / ours")
    for name, case in MODELS.items():
        print_model(name, *case)
    if "--peers" in sys.argv:
        for script in OTHER_BENCHMARKS:
            print(f"\n## {script}\n", flush=True)
            subprocess.run([sys.executable, HERE / f"{script}.py"], check=True)


if __name__ == "__main__":
    main()
