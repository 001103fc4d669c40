"""Finding symmetries and building blocks, against QuSpin with the same symmetries given by hand.

    scripts/with-env python scripts/benchmarks/models.py [search] [build] [levels] [ring] [CASE ...]

With no argument it runs all parts on all cases. Every block is checked against QuSpin's.
"""

import json
import os
import resource
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import numpy as np
from harness import measure, print_header, print_row

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.models import MODELS
from mpiscar.spectrum.blocks import block_labels

HERE = Path(__file__).parent
TWO_RANKS = ["mpirun", "-n", "2"]
COUNT = 200
RING = {"boundary": "periodic"}
CHIRAL = [["XX + YY", 1.0], ["XY - YX", 0.3], ["ZZ", 0.7], ["XXZ + YYZ", 0.4]]

# name: (title, size to build, sizes to solve, target)
CASES = {
    "spin-1": ("spin-1 XY ring", "17", ["14"], 1.2),
    "complex": ("complex ring", "24", ["20", "21"], 0.3),
    "square": ("PXP on the square", "7x6", ["6x6", "9x4"], 1.3),
}


def job_tables(case, size):
    """The `[model]` table, and the block."""
    if case == "spin-1":
        return {"name": "spin1-xy", "n": int(size), "particles": int(size), **RING}, {
            "k": 0,
            "reflection": 1,
            "flip": 1,
        }
    if case == "complex":
        return {"name": "custom", "n": int(size), "particles": int(size) // 2, "terms": CHIRAL, **RING}, {"k": 1}
    shape = list(map(int, size.split("x")))
    block = {"kx": 0, "ky": 0, "reflection_x": 1, "reflection_y": 1}
    block |= {"diagonal_reflection": 1} if shape[0] == shape[1] else {}
    return {"name": "pxp", "lattice": "square", "shape": shape, **RING}, block


def built(keys, labels):
    """The matrix, and the seconds for the model with its symmetries, for the basis, and for the matrix."""
    times = [time.perf_counter()]
    model = mpiscar.model(**keys).build()
    (symmetry,) = block_labels(model, model.sector(), wanted=[labels])
    times.append(time.perf_counter())
    block = Block.build(model.sector(), symmetry)
    times.append(time.perf_counter())
    matrix = build_matrix(model.operator, block)
    return matrix, np.diff([*times, time.perf_counter()])


def load_kernels():
    for case, size in (("spin-1", "4"), ("complex", "8"), ("square", "3x4")):
        built(*job_tables(case, size))


def search():
    load_kernels()
    files = sorted((HERE.parent.parent / "jobs").rglob("*.toml"))
    texts = {path.name: path.read_text() for path in files} | {name: MODELS[name].template for name in MODELS}
    seconds = {}
    for name, text in texts.items():
        started = time.perf_counter()
        model = mpiscar.model(**tomllib.loads(text)["model"]).build()
        for sector in model.sectors:
            block_labels(model, sector)
        seconds[name] = time.perf_counter() - started
    slowest = max(seconds, key=seconds.get)
    print(f"Symmetries of {len(seconds)} shipped jobs and templates: at most {seconds[slowest]:.2f} s ({slowest}).")


def build(cases):
    """On one thread, with our search for symmetries included."""
    os.environ["OMP_NUM_THREADS"] = "1"
    load_kernels()
    print_header("Block of", "Dimension", "QuSpin, s", "Ours, s", "Of which the search", "Speed-up")
    for case in cases:
        title, size, *_ = CASES[case]
        matrix, seconds = built(*job_tables(case, size))
        output = measure([sys.executable, HERE / "quspin_blocks.py", "build", case, size]).output
        theirs, dimension, norm = map(float, output.partition("block ")[2].split())
        np.testing.assert_allclose([matrix.shape[0], np.sum(np.abs(matrix.data) ** 2)], [dimension, norm], rtol=1e-9)
        print_row(f"{title}, {size}", f"{matrix.shape[0]:,}", theirs, seconds.sum(), seconds[0], theirs / seconds.sum())


def levels(cases):
    """Whole processes on two cores."""
    print_header(
        f"{COUNT} levels of", "Dimension", "QuSpin, s", "Stock SLEPc, s", "Ours, s", "Over QuSpin", "Over stock"
    )
    for case, size in [(name, size) for name in cases for size in CASES[name][2]]:
        title, *_, target = CASES[case]
        keys, labels = job_tables(case, size)
        with tempfile.TemporaryDirectory() as folder:
            job = Path(folder) / "job.toml"
            lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
            block = ", ".join(f"{key} = {value}" for key, value in labels.items())
            spectrum = [f"target = {target}", f"count = {COUNT}", f"blocks = [{{{block}}}]"]
            job.write_text("\n".join(["[model]", *lines, "[spectrum]", *spectrum]))
            ours = measure([*TWO_RANKS, "mpiscar", "diagonalize", job, "--out", f"{folder}/run"])
            energies = mpiscar.open_run(f"{folder}/run").table()["energy"].to_numpy()
            stock = measure([*TWO_RANKS, sys.executable, HERE / "stock_slepc.py", job])
        command = [sys.executable, HERE / "quspin_blocks.py", "levels", case, size, target, COUNT]
        quspin = measure(command, env=os.environ | {"OMP_NUM_THREADS": "2"})
        for peer in (stock, quspin):
            np.testing.assert_allclose(np.array(peer.output.partition("levels")[2].split(), float), energies, atol=1e-7)
        seconds = np.array([quspin.seconds, stock.seconds, ours.seconds])
        print_row(f"{title}, {size}", f"{built(keys, labels)[0].shape[0]:,}", *seconds, *seconds[:2] / ours.seconds)


def ring():
    """On all cores. Run it alone, since its peak memory is that of this process."""
    load_kernels()
    matrix, seconds = built({"name": "pxp", "n": 40, **RING}, {"k": 0, "reflection": 1})
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print_header("PXP ring of 40", "Dimension", "Non-zeros", "Search, s", "Basis, s", "Matrix, s", "Peak, GiB")
    print_row("k = 0, reflection = +1", f"{matrix.shape[0]:,}", f"{matrix.nnz:,}", *seconds, peak)


if __name__ == "__main__":
    chosen = [case for case in CASES if case in sys.argv] or list(CASES)
    parts = {"ring": ring, "search": search, "levels": lambda: levels(chosen), "build": lambda: build(chosen)}
    for part in [part for part in parts if part in sys.argv] or parts:
        parts[part]()
