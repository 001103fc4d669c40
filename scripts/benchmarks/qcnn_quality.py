"""How well the presets learn at n = 12. Name parts to run only those: default, deep, paper, towers, delta, hold-out.

Times are one core's, for training and classifying.
"""

import sys
import tempfile
import time
from pathlib import Path

from harness import print_header, print_row
from threadpoolctl import threadpool_limits

import mpiscar


def run(folder, model, seed=0, **qcnn):
    """The table, and the seconds that the QCNN took. Runs of one model share a folder, and so their networks."""
    job = {"seed": seed, "model": {"n": 12, **model}, "qcnn": qcnn, "dask": {"mode": "serial"}}
    out = folder / "-".join(map(str, model.values()))
    mpiscar.run(job, out=out, until="analyze")
    started = time.process_time()
    finished = mpiscar.run(job, out=out, until="classify")
    return finished, time.process_time() - started


def presets(folder, names, preset, seeds):
    print_header("model", "preset", "seed", "loss", "scars marked", "lowest scar q", "others marked", "seconds", "")
    for name in names:
        for seed in seeds:
            finished, seconds = run(folder, {"name": name}, seed, preset=preset)
            table = finished.table()
            scars, others = table[table.known_scar], table[~table.known_scar]
            loss, note = (1 - scars.q.mean() + others.q.mean()) / 2, ""
            if finished.store.published["classify"]["failure"]:
                note = "reported as a failure"
            elif name == "xorx":
                note = f"Fig. 2 {'holds' if looks_like_figure_2(table) else 'fails'}"
            marks = f"{scars.marked.sum()} of {len(scars)}", f"{scars.q.min():.4f}", f"{others.marked.mean():.1%}"
            print_row(name, preset, seed, f"{loss:.3f}", *marks, seconds, note)


def looks_like_figure_2(table):
    """In sectors 2 and 3, marked states have the lower median entropy and the higher median participation ratio."""
    medians = (
        table[table.sector.isin([2, 3])].groupby(["marked", "sector"])[["entropy", "participation_ratio"]].median()
    )
    change = medians.loc[True] - medians.loc[False]
    return (change.entropy < 0).all() and (change.participation_ratio > 0).all()


def delta(folder):
    deltas = (0.1, 0.2, 0.3, 0.5, 1.0)
    print_header("others marked at delta", *map(str, deltas))
    for seed in range(3):
        network = run(folder, {"name": "xorx"}, seed)[0].folder / "network.json"
        tables = [run(folder, {"name": "xorx", "delta": value}, network=network)[0].table() for value in deltas]
        print_row(f"default network, seed {seed}", *(f"{t.marked[~t.known_scar].mean():.1%}" for t in tables))


def hold_out(folder):
    print_header("network", "scar held out", "its q", "its rank in its sector", "others marked")
    networks = {"default": {}, "deep": {"preset": "deep", "restarts": 2}, "sliding, 8 sites": {"sliding_sites": 8}}
    for name, qcnn in networks.items():
        for m in (2, 3):
            table = run(folder, {"name": "xorx"}, hold_out=m, **qcnn)[0].table()
            sector = table[table.sector == m]
            q, others = sector.q[sector.known_scar].item(), table.marked[~table.known_scar].mean()
            print_row(name, f"S_{m}", f"{q:.4f}", f"{(sector.q >= q).sum()} of {len(sector)}", f"{others:.1%}")


PARTS = {
    "default": lambda folder: presets(folder, ["xorx"], "default", range(5)),
    "deep": lambda folder: presets(folder, ["xorx"], "deep", range(3)),
    "paper": lambda folder: presets(folder, ["xorx", "pxp", "ssh"], "paper", [0]),
    "towers": lambda folder: [presets(folder, ["pxp", "ssh"], preset, [0]) for preset in ("default", "deep")],
    "delta": delta,
    "hold-out": hold_out,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        for part in sys.argv[1:] or PARTS:
            PARTS[part](Path(scratch))
            print()
