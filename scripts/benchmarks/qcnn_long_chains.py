"""Classifying long chains, on one core. Name cases to run only those: xorx20, xorx24, xorx40, pxp26, pxp26-all, whole.

The sliding cases take the 200 levels nearest a scar. `whole` gives a PXP state of 28 sites to the whole-chain
network, through the command line, and measures the peak memory of the whole process.
"""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from harness import measure, print_header, print_row

import mpiscar
from mpiscar.qcnn.layout import enhanced_qcnn

RING = {"name": "pxp", "n": 26, "boundary": "periodic"}
FIRST_SCAR = -1.3386  # Lin and Motrunich, arXiv:1810.00888
SLIDING = {
    "xorx20": ({"name": "xorx", "n": 20, "n_dw": 4}, {"target": "scars"}),
    "xorx24": ({"name": "xorx", "n": 24, "n_dw": 3}, {"target": "scars"}),
    "xorx40": ({"name": "xorx", "n": 40, "n_dw": 2}, {"target": "scars"}),
    "pxp26": (RING, {"target": FIRST_SCAR, "blocks": [{"k": 0, "reflection": 1}]}),
    "pxp26-all": (RING, {"target": FIRST_SCAR}),
}
WHOLE = """
model = {name = "pxp", n = 28}
spectrum = {target = -100.0, count = 1, blocks = [{reflection = 1}]}
qcnn = {network = "network.json"}
dask = {mode = "serial"}
"""


def sliding(folder, name):
    model, spectrum = SLIDING[name]
    job, seconds = {"model": model, "spectrum": spectrum | {"count": 200}, "dask": {"mode": "serial"}}, []
    for stage in ("diagonalize", "train", "classify"):
        started = time.process_time()
        run = mpiscar.run(job, out=folder / name, until=stage)
        seconds.append(time.process_time() - started)
    table, network = run.table(), run.classifier()
    scar = (
        table.known_scar.idxmax()
        if model["name"] == "xorx"
        else (table.energy - FIRST_SCAR).abs().where(table.block == "k=0 reflection=+1").idxmin()
    )
    q, dimension = table.q[scar], run.model.build().sector().dimension
    scores = f"{q:.4f}", f"{(table.q >= q).sum()} of {len(table)}", f"{table.q.drop(scar).max():.2f}"
    marks = f"{network.threshold:.2f}", int(table.marked.sum())
    per_state = 1e3 * seconds[2] / len(run.stored.energies)
    print_row(name, f"{dimension:,}", network.training["n"], *scores, *marks, *seconds, per_state)


def whole(folder):
    network = enhanced_qcnn(28, preprocessing=2)
    angles = np.random.default_rng(0).normal(0, 0.2, len(network.angles))
    (folder / "network.json").write_text(network.with_angles(angles).to_json())
    (folder / "job.toml").write_text(WHOLE)
    mpiscar.run(folder / "job.toml", out=folder / "whole", until="train")
    measured = measure(["mpiscar", "classify", folder / "job.toml", "--out", folder / "whole"])
    states = len(mpiscar.open_run(folder / "whole").stored.energies)
    print_header("whole-chain network", "states", "seconds a state", "peak MB")
    print_row("PXP, n = 28", states, measured.seconds / states, measured.megabytes)


if __name__ == "__main__":
    names = sys.argv[1:] or [*SLIDING, "whole"]
    with tempfile.TemporaryDirectory() as scratch:
        if cases := [name for name in names if name != "whole"]:
            titles = "case", "dimension", "trained at n", "scar's q", "rank", "best other q", "threshold", "marked"
            print_header(*titles, "solve, s", "train, s", "classify, s", "ms a state")
            for name in cases:
                sliding(Path(scratch), name)
        if "whole" in names:
            whole(Path(scratch))
