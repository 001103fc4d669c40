"""Dask's costs: cluster.py [scaling] [memory] [startup] [starts] [login].

`starts` starts each mode twenty times in a row, three modes at once. Under scripts/local-slurm it includes the two
SLURM modes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from harness import measure, print_header, print_row

import mpiscar
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.workers import open_workers
from mpiscar.parallel.mpi.world import world
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.qcnn.layout import enhanced_qcnn

LARGE = {"name": "xorx", "n": 16, "n_dw": [3, 4], "delta": 0.1}  # 5,005 + 6,435 states


def prepare(folder, model, spectrum=None):
    """Solve, and write an untrained whole-chain network: it costs as much to evaluate as a trained one."""
    network = enhanced_qcnn(model["n"], preprocessing=4, convolutions=3, shared=False)  # as the deep preset
    angles = np.random.default_rng(0).normal(size=len(network.angles))
    folder.mkdir(exist_ok=True)
    (folder / "network.json").write_text(network.with_angles(angles).to_json())
    tables = {"model": model, "spectrum": spectrum or {}, "qcnn": {"network": str(folder / "network.json")}}
    return tables, len(mpiscar.run(tables, folder / "run", until="diagonalize").table())


def classify(folder, tables, ranks=0, **dask):
    for scores in list((folder / "run").rglob("q-*@*")):
        shutil.rmtree(scores)
    lines = [
        f"{name}.{key} = {json.dumps(value)}"
        for name, table in (tables | {"dask": dask}).items()
        for key, value in table.items()
    ]
    (folder / "job.toml").write_text("\n".join(lines))
    launcher = ["mpirun", "-n", ranks] if ranks else []
    return measure([*launcher, "mpiscar", "classify", folder / "job.toml", "--out", folder / "run"])


def scaling(folder):
    tables, states = prepare(folder, LARGE)
    print_header("Workers", "States", "Seconds", "Speed-up")
    one = classify(folder, tables, mode="local", workers=1).seconds
    print_row("1 process", states, one, 1.0)
    for label, options in {
        "2 processes": {"mode": "local", "workers": 2},
        "2 threads": {"mode": "threads", "threads": 2},
        "2 MPI ranks": {"ranks": 2},
    }.items():
        seconds = classify(folder, tables, **options).seconds
        print_row(label, states, seconds, one / seconds)


def memory(folder):
    folder.mkdir(exist_ok=True)
    print_header("States", "Peak MB, all processes")
    for count in (500, 5000):
        tables, states = prepare(folder / str(count), LARGE, {"target": 0.0, "count": count, "method": "dense"})
        print_row(states, classify(folder / str(count), tables, mode="local", workers=2).megabytes)


def startup(folder):
    tables, _ = prepare(folder, {"name": "xorx", "n": 8, "delta": 0.1})
    print_header("Mode", "Seconds", "Lost to Dask")
    for mode, ranks in (("threads", 0), ("local", 0), ("mpi", 2)):
        without, seconds = (
            min(classify(folder, tables, ranks, mode=each).seconds for _ in range(2)) for each in ("serial", mode)
        )
        print_row(mode, seconds, seconds - without)


def login(folder):
    """What `submit` costs a login node, for the 200 levels nearest an energy."""
    folder.mkdir(exist_ok=True)
    print_header("Model", "Dimension", "Seconds", "Peak MB")
    for model in ({"name": "pxp", "n": 30, "boundary": "periodic"}, {"name": "pxp", "n": 39}):
        lines = [f"model.{key} = {json.dumps(value)}" for key, value in model.items()]
        lines += ["spectrum = {target = 1.3, count = 200}", 'slurm = {memory = "256GB", nodes = 4}']
        (folder / "job.toml").write_text("\n".join(lines))
        cost = measure(["mpiscar", "submit", folder / "job.toml", "--out", folder / "run", "--dry-run"])
        dimension = mpiscar.model(**model).build().sector().dimension
        print_row(" ".join(map(str, model.values())), dimension, cost.seconds, cost.megabytes)


def starts(folder):
    from mpiscar.parallel.dask import servers

    folder.mkdir(exist_ok=True)
    credentials, pem = tls.new_credentials(), folder / "cluster.pem"
    pem.write_text(credentials)
    modes = {"threads": [], "local": [], "mpi": ["mpirun", "-n", "2"], "existing": []}
    if slurm.is_set_up():
        modes |= {"srun": ["salloc", "--quiet", "--nodes=2", "--ntasks=2"], "slurm": []}
    print_header("Mode", "Starts that ran their tasks, of 20")
    with ExitStack() as stack:
        stack.enter_context(servers.quiet_dask())
        cluster = servers.local_cluster(servers.LOOPBACK, credentials, servers.DaskPages(), threads=1)
        address = stack.enter_context(cluster).scheduler_address
        pool, runs = stack.enter_context(ThreadPoolExecutor(3)), {}
        for mode, launcher in modes.items():
            theirs = {"scheduler": address, "tls_ca_file": str(pem), "tls_cert": str(pem)} if mode == "existing" else {}
            command = [*launcher, sys.executable, __file__, "--start", json.dumps({"mode": mode, **theirs}), folder]
            start = partial(subprocess.run, command, capture_output=True, text=True, timeout=300)
            runs[mode] = pool.submit(lambda start=start: [start() for _ in range(20)])
        for mode, done in runs.items():
            print_row(
                mode, sum((each.returncode, each.stdout, each.stderr) == (0, "45\n", "") for each in done.result())
            )
            print("".join(each.stderr for each in done.result()), end="", file=sys.stderr)


def start_once(settings, folder):
    with open_workers(world(), DaskTable(**json.loads(settings)), SlurmTable(), Path(folder)) as workers:
        if workers:
            print(sum(result for _, result in workers.map(abs, range(10), name="start")))


if __name__ == "__main__":
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    if sys.argv[1:2] == ["--start"]:
        start_once(*sys.argv[2:])
    else:
        parts = {part.__name__: part for part in (scaling, memory, startup, starts, login)}
        with tempfile.TemporaryDirectory() as scratch:
            for name in sys.argv[1:] or parts:
                parts[name](Path(scratch) / name)
                print()
