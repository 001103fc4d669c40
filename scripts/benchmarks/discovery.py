"""How well scars are found: `python scripts/benchmarks/discovery.py [PART ...]`. docs/benchmarks.md has the results.

The thresholds were fixed on the kinds of model in `scar_models.CALIBRATION`, and on the presets at their default
couplings. `tails` shows that calibration. The other parts draw other couplings, other seeds and mostly other models.
"""

import logging
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path

import numpy as np
import scar_models
from harness import print_header, print_row
from scipy import special

import mpiscar

SERIAL = {"dask": {"mode": "serial"}}
SEED = 2024
FOUND = 0.99  # of a scar's weight, in the span of the states that are called exact


def run(model, until="analyze", out=None, **tables):
    return mpiscar.run({"model": model, **SERIAL, **tables}, out, until=until)


def schmidt_rank(finished, row):
    """Across the middle, from a plain SVD of the whole tensor."""
    lattice = finished.model.build().lattice
    configurations, amplitudes = finished.state(row)
    vector = np.zeros(lattice.levels**lattice.n, complex)
    vector[configurations] = amplitudes
    return np.linalg.matrix_rank(vector.reshape(lattice.levels ** (lattice.n // 2), -1), tol=1e-7)


def exact(draws=2):
    """Ten families with their scars withheld. The bulk is the middle 80% of a sector of 200 states or more."""
    print_header("Family", "Verdicts", "Known in the bulk", "Found", "Called exact", "With no formula", "False")
    for family in scar_models.SCARRED:
        verdicts, counts = set(), np.zeros(5, int)
        for draw in range(draws):
            model, scars = family(np.random.default_rng([SEED, draw]))
            finished = run(model)
            table, called = finished.table(), finished.scars().query("kind == 'exact'")
            verdicts.add(finished.verdict)
            for energy, sector, weight in scar_models.weights_in_span(finished, called["row"], scars):
                levels = table["energy"][table["sector"] == sector]
                if len(levels) >= 200 and 0.1 <= np.mean(levels < energy) <= 0.9:
                    counts[:2] += 1, weight > FOUND
            span = np.linalg.svd(np.array([scar.ravel() for scar in scars]), full_matrices=False)
            formulas = span.Vh[span.S > 1e-9]
            for row in called["row"]:
                configurations, amplitudes = finished.state(row)
                is_other = np.linalg.norm(formulas[:, configurations].conj() @ amplitudes) ** 2 < FOUND
                counts[2:] += 1, is_other, is_other and not _has_low_schmidt_rank(finished, table, row)
        print_row(family.__name__, ", ".join(sorted(verdicts)), *counts)


def _has_low_schmidt_rank(finished, table, row):
    alike = table[table["sector"] == table["sector"][row]]
    typical = np.median([schmidt_rank(finished, other) for other in alike.index[len(alike) // 2 :][:9]])
    return schmidt_rank(finished, row) <= 0.8 * typical


def revivals():
    """Unaided. The Z2 tower is that of the preset, which names the state."""
    print_header("Model", "Verdict", "Product states found", "Share of the named state's tower")
    hopping = "+- + -+"
    ssh_terms = [(hopping, {"repeat": [1.6, 1.0]}), ("+II- + -II+", -0.12)]
    cases = [
        ({"name": "pxp", "n": 18, "boundary": "periodic"}, scar_models.ring(18, ["0X0"], blockade=True)),
        ({"name": "pxp", "n": 18}, scar_models.custom(18, ["0X0"], blockade=True, frozen=[1, 18])),
        ({"name": "ssh", "n": 12, "J_o": 1.6, "J_nn": -0.12}, scar_models.custom(12, ssh_terms, particles=6)),
    ]
    for preset, withheld in cases:
        given = run(preset, scars={"discover": False}).scars().query("kind == 'approximate'")["energy"]
        finished = run(withheld)
        found = finished.scars()["energy"].to_numpy()
        share = np.mean([np.isclose(found, energy, rtol=0, atol=1e-8).any() for energy in given])
        print_row(preset, finished.verdict, ", ".join(finished.towers()["reference"].dropna()), f"{share:.0%}")


def _reference(rng, model):
    """A random product state of short period, among those that the model's sector holds."""
    table = mpiscar.model(**model)
    lattice = table.build().lattice
    digits = lattice.digits(table.basis())
    free = digits[:, np.array(lattice.free_sites) - 1]
    periodic = np.any([(free[:, period:] == free[:, :-period]).all(axis=1) for period in (3, 4)], axis=0)
    return "".join(map(str, rng.choice(digits[periodic])))


def thermal(draws=3):
    """Each model runs to its candidates, without a reference state and with one."""
    print_header("Kind", "Runs", "Verdict none", "Scars", "Most candidates, share of states")
    for number, family in enumerate(scar_models.THERMAL):
        runs = []
        for draw in range(draws):
            rng = np.random.default_rng([SEED, number, draw])
            model = family(rng)
            runs += [run(each, "classify") for each in (model, model | {"reference": _reference(rng, model)})]
        shares = [len(each.candidates()) / len(each.table()) for each in runs]
        nones = sum(each.verdict == "none" for each in runs)
        print_row(number, len(runs), nones, sum(len(each.scars()) for each in runs), f"{max(shares):.2%}")


def not_ergodic(draws=2):
    print_header("Model", "Verdicts")
    for name, family in scar_models.NOT_ERGODIC.items():
        models = [family(np.random.default_rng([SEED, draw])) for draw in range(draws)]
        print_row(name, ", ".join(run(model).verdict for model in models))


def tails(draws=3):
    """The calibration: how often a thermal state's entropy passes each significance, beside Student's t."""
    runs = [run(family(np.random.default_rng(draw))) for family in scar_models.CALIBRATION for draw in range(draws)]
    values = np.concatenate([each.table().dropna(subset="false_discovery_rate")["significance"] for each in runs])
    print_header("Significance", "States", "Expected with 4 degrees of freedom")
    for least in (3, 5, 8, 12):
        print_row(least, int(np.sum(values > least)), float(len(values) * special.stdtr(4, -least)))


def seeds(first=5, count=5):
    """How far the candidates of different seeds agree. The bulk leaves out 15% of the spectrum's width at each end."""
    print_header("Model", "Candidates", "Least Jaccard", "Mean Jaccard", "Known scars in the bulk marked")
    for model in ({"name": "xorx", "n": 12}, {"name": "pxp", "n": 18, "boundary": "periodic"}):
        sets, marks = [], []
        with tempfile.TemporaryDirectory() as folder:
            for seed in range(first, first + count):
                finished = run(model, "classify", folder, seed=seed)
                table = finished.table()
                sets.append(set(finished.candidates().index))
                from_middle = (table["energy"] - table["energy"].mean()).abs()
                marks += table["marked"][table["known_scar"] & (from_middle < 0.35 * np.ptp(table["energy"]))].tolist()
        overlaps = [len(a & b) / max(len(a | b), 1) for a, b in combinations(sets, 2)]
        sizes = ", ".join(str(len(each)) for each in sets)
        print_row(model, sizes, min(overlaps), float(np.mean(overlaps)), f"{sum(marks)} of {len(marks)}")


def broken(strengths=(0.1, 0.25), count=10):
    """The weight of the xorX scar that the top ten of 600 levels hold, once random fields have broken it."""
    clean = mpiscar.model("xorx", n=17, n_dw=3)
    scar = clean.build().exact_scars(clean.build().sector())[:, 0]
    print_header("Fields up to", "By q", "By entropy", "By the entropy's significance", "The best possible")
    with tempfile.TemporaryDirectory() as folder:
        run({"name": "xorx", "n": 14, "n_dw": 3}, "train", folder)
        qcnn = {"network": Path(folder) / "network.json"}
        for strength in strengths:
            held = []
            for seed in range(count):
                model = clean.record() | {"terms": [scar_models.disordered("Z", strength)], "disorder_seed": seed}
                energy = scar @ mpiscar.model(**model).matrix() @ scar
                spectrum = {"target": energy, "count": 600}
                finished = run(model, "classify", spectrum=spectrum, qcnn=qcnn, scars={"discover": False})
                table = finished.table()
                weights = np.abs(scar @ finished.state(table.index)[1]) ** 2
                rankings = table["q"], -table["entropy"], table["entropy_significance"], weights
                held.append([weights[np.argsort(-np.asarray(ranking))[:10]].sum() for ranking in rankings])
            print_row(strength, *map(float, np.mean(held, axis=0)))


class _Clock(logging.Handler):
    """The processor time of each stage, from the line that ends it."""

    def __init__(self):
        super().__init__()
        self.seconds = {}
        self._last = time.process_time()

    def emit(self, record):
        stage, _, rest = record.getMessage().partition(": ")
        if rest.startswith("done in"):
            self.seconds[stage] = time.process_time() - self._last
            self._last = time.process_time()


def cost():
    """Whole runs of about 10,000 states. Discovery is the stages `search` and `known`."""
    print_header("Model", "States", "Discovery, s", "All else, s", "Ratio")
    cases = {
        "thermal Ising ring, n = 13": scar_models.ring(13, [("ZZ", 1.0), ("X", 0.9045), ("Z", 0.809)]),
        "XXZ ring with ZIZ, n = 16": scar_models.ring(16, ["XX + YY", "ZZ", ("ZIZ", 0.6)], particles=7),
        "xorX as `custom`, n = 16": scar_models.xorx(np.random.default_rng(SEED), n=16, walls=(6, 8))[0],
        "PXP ring as `custom`, n = 20": scar_models.ring(20, ["0X0"], blockade=True),
    }
    run({"name": "pxp", "n": 12, "boundary": "periodic"}, "report", qcnn={"steps": 5})  # loads all that is needed
    log = logging.getLogger("mpiscar")
    log.setLevel(logging.INFO)
    for name, model in cases.items():
        clock = _Clock()
        log.addHandler(clock)
        states = len(run(model, "report").table())
        log.removeHandler(clock)
        discovery = clock.seconds.pop("search") + clock.seconds.pop("known")
        rest = sum(clock.seconds.values())
        print_row(name, f"{states:,}", discovery, rest, discovery / rest)
    log.setLevel(logging.ERROR)


def long_chain():
    model = scar_models.custom(40, ["0X1 + 1X0", ("Z", 0.1), "ZZ"], frozen=[1, 40], walls=6)
    started = time.perf_counter()
    finished = run(model, "report", spectrum={"target": "scars"})
    print(f"{finished.verdict} after {time.perf_counter() - started:.0f} s; the formula gives E = 23.6")
    print(finished.scars(), finished.table()[["residual", "q"]], sep="\n")


PARTS = {
    part.__name__: part for part in (exact, revivals, thermal, not_ergodic, tails, seeds, broken, cost, long_chain)
}

if __name__ == "__main__":
    logging.getLogger("mpiscar").setLevel(logging.ERROR)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
        print()
