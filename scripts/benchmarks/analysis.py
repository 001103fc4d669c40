"""Entropy against QuSpin, how the analyze stage scales, and the report at 100,000 states.

python scripts/benchmarks/analysis.py [entropy] [retyped] [scaling] [report]

The first needs QuSpin, whose obsolete `importlib` requirement no longer installs, so it is not in requirements.txt:
pip install --no-deps quspin==1.0.1 quspin-extensions parallel-sparse-tools && pip install numexpr joblib dill gmpy2 six
"""

import sys
import tempfile
import time
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numba
import numpy as np
from harness import best_time, measure, print_header, print_row
from threadpoolctl import threadpool_limits

import mpiscar
from mpiscar.analysis.entanglement import bipartition

STATES = 32


def quspin_rules():
    from quspin.basis.user import pre_check_state_sig_32
    from quspin_rules import next_blockaded, op

    @numba.cfunc(pre_check_state_sig_32)
    def has_walls(string, n, arguments):
        state = np.int64(string)
        walls, count = state ^ state >> 1, 0
        while walls:
            walls, count = walls & walls - 1, count + 1
        return not state & (1 | 1 << n - 1) and count == arguments[0]

    return op, next_blockaded, has_walls


def quspin_basis(model, rules):
    from quspin.basis.user import user_basis

    (op, next_blockaded, has_walls), n, dimension = rules, model.n, model.build().sector().dimension
    if model.name == "pxp":
        steps = {"Np": (), "next_state": next_blockaded, "get_Ns_pcon": lambda *_: dimension}
        options = {"pcon_dict": steps | {"get_s0_pcon": lambda *_: 0, "next_state_args": np.zeros(1, np.uint32)}}
    else:
        options = {"pre_check_state": (has_walls, np.array([2 * model.n_dw[0]], np.uint32))}
    operators = {"op": op, "op_args": np.zeros(1, np.uint32)}
    return user_basis(np.uint32, n, operators, allowed_ops=set("xz"), sps=2, Ns_block_est=dimension + 1, **options)


def entropy():
    rules = quspin_rules()
    print_header("half-chain entropy", "dimension", "mpiscar, ms a state", "QuSpin, ms", "ratio", "difference")
    for name, model in {
        "PXP ring, n = 24": mpiscar.model("pxp", n=24, boundary="periodic"),
        "xorX, n = 20, n_dw = 3": mpiscar.model("xorx", n=20, n_dw=3),
        "xorX, n = 40, n_dw = 2": mpiscar.model("xorx", n=40, n_dw=2),
        "xorX, n = 40, n_dw = 3": mpiscar.model("xorx", n=40, n_dw=3),
    }.items():
        sector, half = model.build().sector(), model.n // 2
        states = np.random.default_rng(0).normal(size=(STATES if sector.dimension < 1e6 else 4, sector.dimension))
        states /= np.linalg.norm(states, axis=1, keepdims=True)
        started = time.perf_counter()
        ours = [bipartition(sector, half).entropy(state[None])[0] for state in states]
        our_time, peer = (time.perf_counter() - started) / len(states), ["needs 2^40 amplitudes", "", ""]
        if model.n < 32:
            basis, seconds = quspin_basis(model, rules), []
            for options in ({}, {"sparse": True, "sparse_diag": False}):  # its bases descend
                started = time.perf_counter()
                theirs = basis.ent_entropy(states[0, ::-1].copy(), range(half), density=False, **options)["Sent_A"]
                seconds.append(time.perf_counter() - started)
            peer = [1e3 * min(seconds), min(seconds) / our_time, f"{abs(theirs - ours[0]):.0e}"]
        print_row(name, f"{sector.dimension:,}", 1e3 * our_time, *peer)


def retyped():
    print_header("whole spectrum", "preset, s", "operator strings, s", "ratio")
    ring, xorx_terms = {"n": 18, "boundary": "periodic"}, [["X - ZXZ", 0.5], ["Z", 0.1], "ZZ"]
    for name, models in {
        "PXP ring, n = 18": ({"name": "pxp", **ring}, {"name": "custom", **ring, "blockade": True, "terms": ["0X0"]}),
        "xorX, n = 15, n_dw = 3": (
            {"name": "xorx", "n": 15, "n_dw": 3},
            {"name": "custom", "n": 15, "frozen": [1, 15], "walls": 6, "terms": xorx_terms},
        ),
    }.items():
        preset, own = (best_time(partial(mpiscar.run, {"model": model}, until="diagonalize")) for model in models)
        print_row(name, preset, own, own / preset)


def scaling():
    """Whole `mpiscar analyze` processes. Running one again, with nothing left to do, gives its fixed cost."""
    print_header("PXP ring, n = 20", "states", "seconds", "of which fixed", "ms a state", "peak MB")
    with tempfile.TemporaryDirectory() as folder:
        for name, spectrum in (("k = 1", "blocks = [{k = 1}]"), ("all blocks", "")):
            job, out = Path(folder, "job.toml"), Path(folder, name)
            ring = '[model]\nname = "pxp"\nn = 20\nboundary = "periodic"\n'
            job.write_text(f"{ring}[scars]\ndiscover = false\n[spectrum]\n{spectrum}\n")
            states = len(mpiscar.run(job, out, until="diagonalize").stored.rows)
            first, again = (
                measure([Path(sys.executable).with_name("mpiscar"), "analyze", job, "--out", out]) for _ in range(2)
            )
            each = 1e3 * (first.seconds - again.seconds) / states
            print_row(name, f"{states:,}", first.seconds, again.seconds, each, first.megabytes)


def report():
    """The large table is the main job's, resampled with noise: solving for so many states would take far longer."""
    from mpiscar.report import contents
    from mpiscar.report.findings import Findings
    from mpiscar.report.page import Contents, render

    job = {"model": {"name": "xorx", "n": 12}, "qcnn": {"restarts": 1}}
    with redirect_stdout(sys.stderr):
        run, rng = mpiscar.run(job), np.random.default_rng(0)
    large = run.table().sample(100_000, replace=True, random_state=0).assign(known_scar=False)
    for column in large.select_dtypes(float):
        large[column] += 0.1 * large[column].std() * rng.normal(size=len(large))
    print_header("report, states", "seconds", "page, MB")
    for table in (run.table(), large.sort_values("energy", ignore_index=True)):
        findings, started = Findings(run.model, run.stored), time.perf_counter()
        vars(findings)["table"] = table
        page = render(Contents("", None, {}, contents.sections(findings), ""))
        print_row(f"{len(table):,}", time.perf_counter() - started, len(page) / 1e6)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (entropy, retyped, scaling, report)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
            print()
