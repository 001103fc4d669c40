"""What the store costs: the peak on disk with and without thinning, and the writing of vectors past 2 GB.

scripts/with-env python scripts/benchmarks/store.py [disk | write]
"""

import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
from harness import print_header, print_row

import mpiscar
from mpiscar.parallel.mpi.world import world
from mpiscar.store import units
from mpiscar.store.amplitudes import AmplitudeWriter

JOB = {"model": {"name": "xorx", "n": 16}, "qcnn": {"restarts": 1}, "dask": {"mode": "serial"}}
DIMENSION = 40_000_000
STATES = 8


def megabytes(folder):
    total = 0
    with suppress(FileNotFoundError):  # a draft may be renamed meanwhile
        for path in folder.rglob("*"):
            with suppress(FileNotFoundError):
                total += path.stat().st_size
    return total / 1e6


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def disk():
    """The folder's size is sampled 20 times a second."""
    print_header("vectors", "states", "kept", "peak, MB", "final, MB", "read on resuming, MB", "scars", "candidates")
    for vectors in ("all", "scars"):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            job = JOB | {"storage": {"vectors": vectors}}
            sizes = []
            finished = threading.Event()

            def watch(folder=folder, sizes=sizes, finished=finished):
                while not finished.wait(0.05):
                    sizes.append(megabytes(folder))

            threading.Thread(target=watch, daemon=True).start()
            run = mpiscar.run(job, folder, until="classify")
            finished.set()
            before = bytes_read()
            mpiscar.run(job, folder, until="classify")
            read = (bytes_read() - before) / 1e6
            kept = run.stored.has_vector[run.stored.rows]
            found = [f"{kept[rows].sum()} of {len(rows)} kept" for rows in (run.scars()["row"], run.candidates().index)]
            print_row(vectors, str(len(kept)), str(kept.sum()), max(sizes), megabytes(folder), read, *found)


def write():
    print_header("ranks", "GB", "seconds", "files")
    for ranks in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run(["mpirun", "-n", str(ranks), sys.executable, __file__, "rank", folder], check=True)


def write_on_this_rank(folder):
    comm = world()
    rows = comm.rows(DIMENSION)
    vectors = np.add.outer(np.arange(STATES) / STATES, np.arange(rows.start, rows.stop, dtype=float)).T
    comm.barrier()
    started = time.monotonic()
    writer = AmplitudeWriter(folder / "amplitudes", DIMENSION, float, comm)
    writer.append(vectors)
    writer.finish()
    seconds = time.monotonic() - started
    if comm.rank == 0:
        last = units.read_rows(folder / "amplitudes", STATES - 1, STATES)[0]
        assert np.array_equal(last, np.arange(DIMENSION) + (STATES - 1) / STATES)
        print_row(str(comm.size), megabytes(folder) / 1e3, seconds, str(len(list(folder.rglob("c.*")))))


if __name__ == "__main__":
    if sys.argv[1:2] == ["rank"]:
        write_on_this_rank(Path(sys.argv[2]))
    else:
        for benchmark in (disk, write):
            if sys.argv[1:] in ([], [benchmark.__name__]):
                benchmark()
                print()
