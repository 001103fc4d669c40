"""Time every feature, through the command line and the Python API, at a small size and a much larger one.

    scripts/with-env python scripts/benchmarks/features.py [--peers]

Each row is one whole process. The baseline of a solve is stock SLEPc on the same two ranks. For the other rows,
the ratio says how many times longer the large case takes than the small one. --peers goes on to the benchmarks
of single features against their own peers (see requirements.txt).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from harness import measure, print_header, print_row
from solver import HERE, TWO_RANKS, baseline, write_job

# name: ([model] without n, the small n, the large n, target)
MODELS = {
    "xorX": ('name = "xorx"\nn_dw = 3\nlambda = 0.83\ndelta = 0.27\nJ = 0.6', 14, 21, 0.9),
    "PXP": ('name = "pxp"\nomega = 1.7\nboundary = "periodic"', 14, 20, 2.3),
    "SSH": ('name = "ssh"\nJ_o = 1.21\nJ_e = 0.9\nJ_nn = -0.17', 12, 16, 2.6),
}
COUNT = 150
API = {
    "`table()`, `state()`": "run.table(); [run.state(row) for row in range(100)]",
    "`entropy()`, `expectation()`": "run.entropy(4); run.expectation('ZZ')",
    "`plot()`": "run.plot().figure.savefig(run.folder / 'plot.png')",
}
OTHER_BENCHMARKS = ("solver", "analysis", "qcnn_engines", "qcnn_quality", "qcnn_long_chains", "cluster", "hardware")


def time_features(model, target):
    """Each feature's measurement, and the baseline's for the solve."""
    spectrum = f"target = {target}\ncount = {COUNT}"
    with tempfile.TemporaryDirectory() as folder:
        job, run = write_job(folder, model, spectrum), Path(folder) / "run"
        commands = {"plan": ["mpiscar", "plan", job]}
        for stage in ("diagonalize", "analyze", "train", "classify", "report"):
            commands[stage] = [*TWO_RANKS, "mpiscar", stage, job, "--out", run]
        commands["run, with nothing left"] = ["mpiscar", "run", job, "--out", run]
        commands |= {name: ["mpiscar", name, run] for name in ("status", "table", "verify")}
        commands["submit --dry-run"] = ["mpiscar", "submit", job, "--dry-run"]
        for name, code in API.items():
            commands[name] = [sys.executable, "-c", f"import mpiscar; run = mpiscar.open_run({str(run)!r}); {code}"]
        keys = f"**{{{', '.join(repr(k) + ': ' + v for k, v in (line.split(' = ') for line in model.splitlines()))}}}"
        code = f"import mpiscar; mpiscar.solve(mpiscar.model({keys}), target={target}, count={COUNT})"
        commands["`solve()`"] = [sys.executable, "-c", code]
        results = {name: measure(command) for name, command in commands.items()}
    return results, baseline("stock_slepc.py", model, spectrum)[0]


def main():
    print(f"`mpiscar --help`: {min(measure(['mpiscar', '--help']).seconds for _ in range(3)):.2f} s\n")
    print_header("model", "feature", "small, s", "MB", "large, s", "MB", "large / small", "stock SLEPc / ours")
    for name, (model, *sizes, target) in MODELS.items():
        (small, small_stock), (large, large_stock) = (time_features(f"{model}\nn = {n}", target) for n in sizes)
        for feature, a, b in ((feature, small[feature], large[feature]) for feature in small):
            ratios = f"{small_stock.seconds / a.seconds:.1f}, {large_stock.seconds / b.seconds:.1f}"
            cells = (a.seconds, a.megabytes, b.seconds, b.megabytes, b.seconds / a.seconds)
            print_row(f"{name}, n = {sizes[0]} and {sizes[1]}", feature, *cells, ratios * (feature == "diagonalize"))
    for script in OTHER_BENCHMARKS if "--peers" in sys.argv else ():
        print(f"\n## {script}\n", flush=True)
        subprocess.run([sys.executable, HERE / f"{script}.py"], check=True)


if __name__ == "__main__":
    main()
