"""A slice that is stopped part way resumes from its checkpoint."""

import json
import subprocess
import sys

import numpy as np
import pytest

import mpiscar
from mpiscar.errors import Stopped
from mpiscar.spectrum import monitor
from mpiscar.spectrum.linalg.krylov import KrylovBasis
from tests.support import ROOT, launcher, needs_slepc

MODEL = {"name": "pxp", "n": 17}


def job(method):
    return {"model": MODEL, "spectrum": {"target": 1.3, "count": 40, "method": method, "symmetries": "none"}}


def count_steps(patch, *, fail_after=None, failure=Stopped):
    """Patches the solver to count its steps, and to be asked to stop, or to crash, after so many."""
    steps, extend = [], KrylovBasis.extend

    def counted(basis, operator):
        steps.append(1)
        extend(basis, operator)

    def check_stop(_comm):
        if len(steps) == fail_after:
            raise failure("as the test asked")

    patch.setattr(KrylovBasis, "extend", counted)
    patch.setattr("mpiscar.workflow.solving.check_stop", check_stop)
    return steps


def finish(folder, method="filter"):
    with pytest.MonkeyPatch.context() as patch:
        steps = count_steps(patch)
        energies = mpiscar.run(job(method), folder, until="diagonalize").table()["energy"]
    levels = np.linalg.eigvalsh(mpiscar.model(**MODEL).matrix().toarray())
    np.testing.assert_allclose(energies, np.sort(levels[np.argsort(abs(levels - 1.3))[:40]]), atol=1e-10)
    assert not list(folder.rglob("*.npy"))
    return len(steps)


def interrupt(folder, steps, method="filter", failure=Stopped):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(failure):
        count_steps(patch, fail_after=steps, failure=failure)
        mpiscar.run(job(method), folder, until="diagonalize")


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return finish(tmp_path_factory.mktemp("whole"))


@pytest.mark.parametrize("method", ["filter", pytest.param("shift-invert", marks=needs_slepc)])
def test_a_stop_loses_no_step(tmp_path, method):
    steps = finish(tmp_path / "whole", method)
    interrupt(tmp_path / "run", 20, method)
    assert finish(tmp_path / "run", method) == pytest.approx(steps - 20, abs=1)


def test_a_crash_loses_only_the_time_since_the_last_checkpoint(tmp_path, monkeypatch, whole):
    monkeypatch.setattr(monitor, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(monitor, "_WORK_PER_SAVING", 0)
    interrupt(tmp_path, 20, failure=MemoryError)
    monkeypatch.undo()
    assert finish(tmp_path) == pytest.approx(whole - 19, abs=1)


@pytest.mark.parametrize("name", ["columns-0.npy", "projection.npy", "checkpoint.json"])
def test_a_damaged_checkpoint_is_not_used(tmp_path, whole, name):
    interrupt(tmp_path, 20)
    (path,) = tmp_path.rglob(name)
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    assert finish(tmp_path) == whole


STOP_ON_RANKS = """
import json, sys, pytest, mpiscar
from tests.spectrum.test_checkpoints import count_steps
count_steps(pytest.MonkeyPatch(), fail_after=20)
mpiscar.run(json.loads(sys.argv[1]), sys.argv[2], until="diagonalize")
"""


@needs_slepc
def test_it_resumes_on_another_number_of_ranks(tmp_path, whole):
    command = [*launcher(3), sys.executable, "-c", STOP_ON_RANKS, json.dumps(job("filter")), tmp_path]
    assert subprocess.run(command, cwd=ROOT, capture_output=True, timeout=200).returncode == Stopped.exit_status
    assert finish(tmp_path) == pytest.approx(whole - 20, abs=2)
