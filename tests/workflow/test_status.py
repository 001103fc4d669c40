"""`mpiscar status` and `mpiscar doctor`."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError
from mpiscar.files import exclusive_lock
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow import doctor
from mpiscar.workflow.job import Job
from mpiscar.workflow.pipeline import run_job
from mpiscar.workflow.status import describe
from tests.parallel.support import MODEL
from tests.qcnn.test_aer import needs_aer_mpi
from tests.support import needs_slepc


def rows(folder):
    return {line[:15].strip(): " ".join(line[15:].split()) for line in describe(folder).splitlines()[1:]}


def test_status_follows_a_run(solved, tmp_path):
    _, job, _, run = solved.copy(tmp_path, dask={"mode": "serial"})
    states, slices = 2 ** (MODEL["n"] - 2), list(run.rglob("slice=*"))
    assert rows(run)["diagonalize"] == f"done {len(slices)} of {len(slices)} slices, {states} states"
    assert rows(run)["classify"] == "to do"
    assert "not running" in describe(run)

    store = mpiscar.run(job, run, until="classify").store
    assert rows(run)["classify"] == f"done {states} of {states} states"
    assert rows(run)["analyze"] == f"done {states} of {states} states"

    writer = StoreWriter(run)
    writer.withdraw("classify")
    writer.stage = "classify"
    *done, batch = store.batches()
    for each in done:
        writer.write_result("q-other", each, {"q": np.zeros(each.stop - each.start)})
    progress = f"{states - (batch.stop - batch.start)} of {states} states"
    assert rows(run)["classify"] == f"partly done {progress}"
    with exclusive_lock(run / ".lock"):
        assert rows(run)["classify"] == f"running {progress}"
    assert "not running" in describe(run)

    shutil.rmtree(slices[0])
    assert rows(run)["diagonalize"].startswith(f"partly done {len(slices) - 1} of {len(slices)} slices")


def test_status_of_a_sweep(solved, tmp_path):
    tables = {"qcnn": {"network": solved.network}, "dask": {"mode": "serial"}}
    job = Job(model=MODEL | {"n_dw": 1}, sweep={"model.delta": [0.1, 0.2, 0.3]}, **tables)
    run_job(job, tmp_path, "run", SERIAL, point=0)
    run_job(job, tmp_path, "analyze", SERIAL, point=2)
    assert describe(tmp_path).splitlines() == [
        f"{tmp_path}: a sweep of 3 points, 1 done, 1 to do, 1 partly done",
        "  point 2 (model.delta = 0.3): partly done: train, classify to go",
    ]


def test_status_refuses_other_folders(tmp_path):
    with pytest.raises(InputError, match="is not a run"):
        describe(tmp_path)


def test_status_loads_nothing_heavy(solved):
    code = "import sys, pathlib; from mpiscar.workflow.status import describe; describe(pathlib.Path(sys.argv[1]))"
    loaded = subprocess.check_output([sys.executable, "-c", f"{code}; print(*sys.modules)", solved.folder], text=True)
    assert not {"numba", "zarr", "scipy", "pandas", "dask", "mpi4py"} & set(loaded.split())


@needs_slepc
@needs_aer_mpi
@pytest.mark.slow
def test_doctor_tells_working_from_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm, "is_set_up", lambda program="sinfo": False)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    verdicts = {part: verdict for part, verdict, _ in doctor.diagnose(tmp_path, SlurmTable(), DaskTable())}
    working = ("mpiscar", "MPI", "SLEPc", "MUMPS", "Dask", "Aer", "Aer MPI")
    assert verdicts == dict.fromkeys(working, "ok") | {"GPU": "missing", "SLURM": "missing"}


@needs_slepc
@pytest.mark.slow
def test_doctor_finds_a_broken_build(tmp_path, monkeypatch):
    (tmp_path / "packages/qiskit_aer").mkdir(parents=True)
    (tmp_path / "packages/qiskit_aer/__init__.py").write_text("raise ImportError('libmpi.so.12 is gone')")
    monkeypatch.setenv("MPISCAR_AER_MPI", str(tmp_path))
    _, verdict, detail = doctor._finding("Aer MPI", doctor._aer_mpi)
    assert verdict == "broken"
    assert "libmpi.so.12 is gone" in detail
    assert "scripts/build-aer-mpi" in detail
