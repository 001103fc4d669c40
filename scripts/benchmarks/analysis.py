"""Entropy against QuSpin, and how the analyze stage scales.

python scripts/benchmarks/analysis.py [entropy] [retyped] [scaling]

The first needs QuSpin, whose obsolete `importlib` requirement no longer installs, so it is not in requirements.txt:
pip install --no-deps quspin==1.0.1 quspin-extensions parallel-sparse-tools && pip install numexpr joblib dill gmpy2 six
"""

import math
import sys
import tempfile
from functools import partial
from pathlib import Path

import numba
import numpy as np
from harness import beside, best_time, measure, print_header, print_row, time_with_setup
from threadpoolctl import threadpool_limits

import mpiscar
from mpiscar.analysis.entanglement import bipartition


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


def quspin_basis(model, dimension, rules):
    from quspin.basis.user import user_basis

    op, next_blockaded, has_walls = rules
    if model.name == "pxp":
        steps = {"Np": (), "next_state": next_blockaded, "get_Ns_pcon": lambda *_: dimension}
        options = {"pcon_dict": steps | {"get_s0_pcon": lambda *_: 0, "next_state_args": np.zeros(1, np.uint32)}}
    else:
        options = {"pre_check_state": (has_walls, np.array([2 * model.n_dw[0]], np.uint32))}
    operators = {"op": op, "op_args": np.zeros(1, np.uint32)}
    return user_basis(
        np.uint32, model.n, operators, allowed_ops=set("xz"), sps=2, Ns_block_est=dimension + 1, **options
    )


def our_entropy(model, state):
    cut = bipartition(model.build().sector(), model.n // 2)
    return lambda: cut.entropy(state[None])[0]


def quspin_entropy(model, state, rules, options):
    basis = quspin_basis(model, len(state), rules)
    descending = state[::-1].copy()  # as its bases are
    return lambda: basis.ent_entropy(descending, range(model.n // 2), density=False, **options)["Sent_A"]


def entropy():
    """One state a call on both sides. Set-up lists the basis, and for mpiscar lays it out at the cut.

    Both sides have compiled their kernels on a small chain before, and QuSpin keeps the better of its two methods.
    """
    rules = quspin_rules()
    methods = ({}, {"sparse": True, "sparse_diag": False})

    def compare(model, dimension):
        state = np.random.default_rng(0).normal(size=dimension)
        state /= np.linalg.norm(state)
        ours = time_with_setup(partial(our_entropy, model, state))
        if model.n >= 32:
            return [f"needs 2^{model.n} amplitudes", 1e3 * ours.with_setup, "", "", 1e3 * ours.again, "", ""]
        peers = [time_with_setup(partial(quspin_entropy, model, state, rules, options)) for options in methods]
        return [*beside(ours, peers), f"{max(abs(peer.result - ours.result) for peer in peers):.0e}"]

    compare(mpiscar.model("pxp", n=10, boundary="periodic"), 123)
    compare(mpiscar.model("xorx", n=10, n_dw=2), math.comb(9, 4))
    times = ("QuSpin, ms", "mpiscar, ms", "ratio")
    print_header("half-chain entropy", "dimension", *(f"{each}, with set-up" for each in times), *times, "difference")
    for name, model, dimension in (  # the dimensions are given, so that no basis is listed before its timing
        ("PXP ring, n = 20", mpiscar.model("pxp", n=20, boundary="periodic"), 15_127),
        ("PXP ring, n = 24", mpiscar.model("pxp", n=24, boundary="periodic"), 103_682),
        ("xorX, n = 20, n_dw = 3", mpiscar.model("xorx", n=20, n_dw=3), math.comb(19, 6)),
        ("xorX, n = 40, n_dw = 2", mpiscar.model("xorx", n=40, n_dw=2), math.comb(39, 4)),
        ("xorX, n = 40, n_dw = 3", mpiscar.model("xorx", n=40, n_dw=3), math.comb(39, 6)),
    ):
        print_row(name, f"{dimension:,}", *compare(model, dimension))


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


if __name__ == "__main__":
    parts = {part.__name__: part for part in (entropy, retyped, scaling)}
    with threadpool_limits(1):
        for name in sys.argv[1:] or parts:
            parts[name]()
            print()
