"""Seeded jobs with spectra made to trip a solver, and their answers from arithmetic alone.

    python -m tests.spectrum.adversarial FIRST STOP

runs the jobs with those seeds, and prints each one that fails.
"""

import logging
import sys
import time

import numpy as np

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError
from mpiscar.spectrum.request import Machine
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import make_plan
from mpiscar.workflow.verify import verify

METHODS = ("filter", "shift-invert", "auto", "filter", "shift-invert", "krylov-schur", "dense")
PROJECTED_SITES = 10  # the longest operator string


def site_couplings(random, n):
    """Each site doubles the levels: into a band, across a gap, by a tiny splitting, or not at all."""
    band = 2.0 ** -np.arange(1, n + 1) if random.random() < 0.4 else random.uniform(0.05, 1, n)
    tiny = 10 ** random.uniform(-11, -4) * random.uniform(1, 3, n)
    scattered = 10 ** random.uniform(-11, -3, n)
    kinds = random.choice(5, n, p=random.dirichlet([8, 1, 1.5, 1, 1]))
    kinds[0] = 0
    return np.choose(kinds, [band, random.uniform(3, 8, n), tiny, scattered, np.zeros(n)])


def spectrum_table(random, levels, method):
    width = np.ptp(levels)
    level, other = random.choice(levels, 2)
    outside = random.choice([levels.min(), levels.max()]) + random.choice([-1, 1]) * width * 10 ** random.uniform(-3, 1)
    energy = float(random.choice([level, level, (level + other) / 2, outside]))
    table = {"method": method, "symmetries": "none"}
    if random.random() < 0.65:
        return table | {"target": energy, "count": int(random.choice([1, 3, 20, 100]))}
    ordered = np.sort(levels)
    first = random.integers(len(levels))
    last = min(first + random.integers(120), len(levels) - 1)
    return table | {"window": [ordered[first], ordered[last]], "prove": None if random.random() < 0.5 else False}


def adversarial_job(seed, sites=(9, 10, 10, 11)):
    """A diagonal model, with lone levels moved to the edges of the slices that it gets. Also returns its levels."""
    random = np.random.default_rng(seed)
    n = int(random.choice(sites))
    couplings = site_couplings(random, n)
    bits = np.arange(2**n)[:, None] >> np.arange(n - 1, -1, -1) & 1
    plain_levels = bits @ couplings
    spectrum = spectrum_table(random, plain_levels, METHODS[seed % len(METHODS)])
    fields = {"operators": "1", "coupling": couplings.tolist()}
    job = {"model": {"name": "custom", "n": n, "terms": [fields]}, "spectrum": spectrum}

    length = min(n, PROJECTED_SITES)
    # Patterns that are mostly 1s, since each 0 in a string doubles the work of expanding it.
    patterns = [2**length - 1 - (1 << site) for site in random.choice(length, random.integers(4), replace=False)]
    misses = random.choice([0, 0, 1e-15, 1e-12, 1e-10, 1e-8, 1e-5], len(patterns)) * random.choice([-1, 1])
    levels = plain_levels
    for _ in range(2 if patterns else 0):  # moving a level can move the edges, so aim twice
        slices = make_plan(Job(**job), Machine(16e9, 1e11), SERIAL).sectors[0].slices
        edges = np.unique(slices)
        levels = plain_levels.copy()
        job["model"]["terms"] = [fields]
        for number, (pattern, miss) in enumerate(zip(patterns, misses, strict=True)):
            states = slice(pattern << n - length, pattern + 1 << n - length)
            shift = edges[-number % len(edges)] + miss - levels[states][0]
            if abs(shift) > 1e-12:
                levels[states] += shift
                job["model"]["terms"].append({"operators": f"{pattern:0{length}b}", "coupling": shift, "sites": [1]})
    return job, np.sort(levels)


def check(job, levels):
    """The table must be an unbroken run of the true levels, with all that were asked for and few more."""
    spectrum = job["spectrum"]
    if "window" in spectrum:
        wanted = (spectrum["window"][0] <= levels) & (levels <= spectrum["window"][1])
    else:
        distances = np.abs(levels - spectrum["target"])
        wanted = distances <= np.sort(distances)[spectrum["count"] - 1]
    try:
        run = mpiscar.run(job, until="diagonalize")
    except InputError:
        assert not wanted.any()
        return
    verify(run.folder, SERIAL)
    found = np.sort(run.table()["energy"].to_numpy())
    scale = np.abs(levels).max()
    first, last = np.flatnonzero(wanted)[[0, -1]]
    starts = range(max(0, last + 1 - len(found)), min(first, len(levels) - len(found)) + 1)
    assert any(np.abs(levels[start : start + len(found)] - found).max() < 1e-10 * scale for start in starts)
    assert levels[first] - 1e-6 * scale < found[0] or "target" in spectrum
    assert found[-1] < levels[last] + 1e-6 * scale or "target" in spectrum


class Takeovers(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += "takes over" in record.getMessage()


def main(first, stop):
    takeovers = Takeovers()
    logging.getLogger("mpiscar").addHandler(takeovers)
    logging.getLogger("mpiscar").setLevel(logging.INFO)
    failures = 0
    for seed in range(first, stop):
        started = time.process_time()
        before = takeovers.count
        try:
            check(*adversarial_job(seed))
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {error!r}", flush=True)
        seconds = time.process_time() - started
        if seconds > 5 or takeovers.count > before:
            print(f"seed {seed}: {METHODS[seed % len(METHODS)]}, {seconds:.1f} s, {takeovers.count - before} takeovers")
    print(f"{stop - first} jobs, {failures} failures; another method took over {takeovers.count} times")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
