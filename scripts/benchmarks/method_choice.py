"""How well method = "auto" chooses: random default jobs, against each single method.

    scripts/with-env python scripts/benchmarks/method_choice.py [FIRST STOP]

Each solve runs in a forked process with one thread, and is timed by its CPU seconds. A single method is stopped once it
has taken longer than "auto". A window's count is proved by default, so there only the methods that prove it compete.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import logging
import multiprocessing
import signal
import sys
import time

import numpy as np
from harness import print_header, print_row
from scipy.sparse.linalg import eigsh

import mpiscar

SMALLEST, LARGEST = 2000, 30_000
LONGEST_SECONDS = 300
ALLOWED_RATIO, ALLOWED_SECONDS = 2, 1


def random_model(random):
    """Every third kind has narrow clusters of levels."""
    weak = float(10 ** random.uniform(-2.3, -1))
    a, b = random.uniform(0.4, 1.6, 2).tolist()
    disorder = [{"operators": "Z", "coupling": {"uniform": [-b, b]}}]
    kinds = [
        {
            "name": "xorx",
            "n": int(random.integers(14, 21)),
            "n_dw": int(random.integers(2, 5)),
            "lambda": a,
            "delta": b / 3,
        },
        {"name": "pxp", "n": int(random.integers(17, 24)), "omega": a, "boundary": random.choice(["open", "periodic"])},
        {"name": "xorx", "n": int(random.integers(15, 20)), "n_dw": 3, "lambda": weak, "delta": b},
        {"name": "ssh", "n": int(random.integers(14, 18)), "J_o": a, "J_nn": b / 4},
        {"name": "ssh", "n": int(random.integers(14, 17)), "J_o": a, "terms": disorder},
        {"name": "ssh", "n": int(random.integers(14, 17)), "J_e": weak, "J_nn": weak * a / 3},
        {"name": "custom", "n": int(random.integers(11, 15)), "terms": ["ZZ", ["X", a], ["Z", b]]},
        {"name": "pxp", "n": int(random.integers(18, 23)), "terms": [["Z", b / 3]]},
        {"name": "custom", "n": int(random.integers(11, 15)), "terms": ["ZZ", ["X", 2 * weak], ["Z", b]]},
    ]
    return kinds[random.integers(len(kinds))]


def random_job(seed):
    random = np.random.default_rng(seed)
    while True:
        model = random_model(random)
        matrix = mpiscar.model(**model).matrix()
        if SMALLEST <= matrix.shape[0] <= LARGEST:
            break
    ends = eigsh(matrix, 2, which="BE", tol=1e-3, v0=np.sin(np.arange(matrix.shape[0])), return_eigenvectors=False)
    energy = float(ends.min() + np.ptp(ends) * random.uniform(-0.02, 1.02))
    if random.random() < 0.75:
        return {"model": model, "spectrum": {"target": energy}}, matrix.shape[0]
    half_width = float(np.ptp(ends) * random.uniform(20, 100) / matrix.shape[0])
    return {"model": model, "spectrum": {"window": [energy - half_width, energy + half_width]}}, matrix.shape[0]


def timed(job, method, limit):
    """CPU seconds and the methods that were used, or None if it was refused or stopped at the limit."""
    reader, writer = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_solve, args=(job, method, limit, writer))
    process.start()
    writer.close()
    process.join()
    try:
        return reader.recv()
    except EOFError:
        return None


def _solve(job, method, limit, writer):
    signal.setitimer(signal.ITIMER_PROF, limit)
    started = time.process_time()
    try:
        run = mpiscar.run(job | {"spectrum": job["spectrum"] | {"method": method}}, until="diagonalize")
        used = {run.store.slice_attributes(key)["method"] for key in run.store.slices()}
    except mpiscar.InputError as error:
        if "holds no level" not in str(error):
            return
        used = {"none"}
    writer.send((time.process_time() - started, ", ".join(sorted(used))))


def main(first=0, stop=100):
    logging.disable()
    mpiscar.run({"model": {"name": "pxp", "n": 16}, "spectrum": {"target": 1, "method": "filter"}}, until="diagonalize")
    print_header("seed", "model", "dimension", "asks for", "auto, s", "by", "best other, s", "by", "ratio")
    ratios, misses = [], 0
    for seed in range(first, stop):
        job, dimension = random_job(seed)
        auto, used = timed(job, "auto", LONGEST_SECONDS) or (LONGEST_SECONDS, "stopped")
        best, winner = auto, "-"
        for method in ("filter", "shift-invert", "dense"):
            if method != used and not (method == "filter" and "window" in job["spectrum"]):
                best, winner = min((best, winner), timed(job, method, best) or (best, winner))
        ratios.append(auto / best)
        misses += auto > ALLOWED_RATIO * best + ALLOWED_SECONDS
        print_row(seed, job["model"]["name"], dimension, *job["spectrum"], auto, used, best, winner, ratios[-1])
    print(f"\nauto over the best: median {np.median(ratios):.2f}, worst {max(ratios):.2f}; {misses} over 2x plus 1 s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
