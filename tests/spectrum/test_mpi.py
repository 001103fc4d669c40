"""The solver under a real mpirun."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.workflow.verify import verify
from tests.support import EXPECTED_SPECTRA, cli, command, launcher, needs_slepc, write_job

pytestmark = needs_slepc

ODD = {"name": "pxp", "n": 17}  # dimension 1597, with 13 zero modes
RUN_JOBS = """
import json, os, sys, mpiscar
from mpiscar.parallel.mpi.launcher import launched_size
from mpiscar.spectrum.plan import planner
planner._SOLVES_WORTH_COPIES = 0 if launched_size() == 2 else float("inf")  # copy the factor, or spread it
for number, job in enumerate(json.loads(sys.argv[1])):
    mpiscar.run(job, f"{sys.argv[2]}/{number}", until="diagonalize")
"""


def solve_all(jobs, folder, ranks, **variables):
    """One launch for all jobs, since starting MPI takes longer than they do."""
    program = [*launcher(ranks), sys.executable, "-c", RUN_JOBS, json.dumps(jobs), folder]
    subprocess.run(program, check=True, timeout=280, env=os.environ | variables)
    runs = [mpiscar.open_run(folder / str(number)) for number in range(len(jobs))]
    for run in runs:
        verify(run.folder, SERIAL)
    return runs


@pytest.mark.parametrize(("ranks", "on_each_node"), [(1, 1), (2, 2), pytest.param(3, 2, marks=pytest.mark.slow)])
def test_one_block_of_odd_dimension_spread_over_ranks_and_nodes(tmp_path, ranks, on_each_node):
    spectra = [
        {"window": [0, 0.12], "method": "shift-invert"},
        {"target": 0, "count": 31, "method": "shift-invert"},
        {"window": [-0.03, 0.03], "method": "krylov-schur"},
        {"window": [1.3, 1.4], "method": "filter"},
        {"target": 0, "count": 31, "method": "filter"},
    ]
    jobs = [{"model": ODD, "spectrum": spectrum | {"symmetries": "none"}} for spectrum in spectra]
    levels = np.linalg.eigvalsh(mpiscar.model(**ODD).matrix().toarray())
    runs = solve_all(jobs, tmp_path, ranks, MPISCAR_RANKS_PER_NODE=str(on_each_node))
    for run, spectrum in zip(runs, spectra, strict=True):
        low, high = spectrum.get("window", levels[[798 - 15, 798 + 15]])
        expected = levels[(low - 1e-10 < levels) & (levels < high + 1e-10)]
        np.testing.assert_allclose(run.table()["energy"], expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3])
def test_outside_values_by_shift_invert_on_several_ranks(tmp_path, ranks):
    jobs = [
        {"model": case["model"], "spectrum": {"window": case["window"], "method": "shift-invert", "symmetries": "none"}}
        for case in EXPECTED_SPECTRA
    ]
    for run, case in zip(solve_all(jobs, tmp_path, ranks), EXPECTED_SPECTRA, strict=True):
        np.testing.assert_allclose(run.table()["energy"], case["energies"], atol=1e-9, rtol=0)


SLICED = {"model": {"name": "xorx", "n": 14, "n_dw": 3}, "spectrum": {"method": "shift-invert"}}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return mpiscar.run(SLICED, tmp_path_factory.mktemp("undisturbed"), until="diagonalize")


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGUSR1], ids=lambda stop: stop.name)
def test_a_stopped_run_resumes_on_other_ranks_without_redoing_slices(tmp_path, undisturbed, stop):
    job, out = write_job(tmp_path, **SLICED), tmp_path / "run"
    launch = psutil.Popen(command("diagonalize", job, "--out", out, ranks=2), stderr=subprocess.PIPE, text=True)
    while not list(out.glob("states.zarr/*/*/slice=*")):
        assert launch.poll() is None, launch.stderr.read()
        time.sleep(0.01)
    ranks = [child for child in launch.children(recursive=True) if not child.children()]
    for process in [launch] if stop == signal.SIGUSR1 else ranks:  # the launcher passes USR1 on
        process.send_signal(stop)
    log = launch.communicate(timeout=100)[1]
    assert launch.returncode in ((75,) if stop == signal.SIGUSR1 else (137, 9)), log  # MPICH gives the bare signal
    assert log.count("Run the same command to resume") == (stop == signal.SIGUSR1)
    finished = {path: path.stat().st_mtime_ns for path in out.glob("states.zarr/*/*/slice=*/zarr.json")}
    assert 0 < len(finished) < len(undisturbed.store.slices())

    cli("diagonalize", job, "--out", out, ranks=3)
    assert all(path.stat().st_mtime_ns == written for path, written in finished.items())
    run = mpiscar.open_run(out)
    assert run.store.plans[3].slices == undisturbed.store.plans[3].slices
    pd.testing.assert_frame_equal(run.table(), undisturbed.table(), atol=1e-9)
    np.testing.assert_allclose(run.state(800)[1], undisturbed.state(800)[1], atol=1e-6)


def test_bad_input_and_output_come_once(tmp_path, undisturbed):
    job = write_job(tmp_path, model={"name": "pxp", "n": 60}, spectrum={"target": 1})
    assert cli("diagonalize", job, "--out", tmp_path / "run", ranks=2, status=2).stderr.count("mpiscar: ") == 1
    assert not (tmp_path / "run").exists()
    job = write_job(tmp_path, model={"name": "pxp", "n": 6})
    assert cli("diagonalize", job, "--out", undisturbed.folder, ranks=2, status=2).stderr.count("another job") == 1
    assert cli("diagonalize", "--bad", ranks=2, status=2).stderr.count("mpiscar: ") == 1
    assert cli("table", undisturbed.folder, ranks=2).stdout.count("\n") == 1 + 1716
    assert cli("verify", undisturbed.folder, ranks=2).stdout.count("OK") == 1


FAIL_ON_ONE_RANK = """
import os, mpiscar.cli, mpiscar.spectrum.methods.shift_invert as module
def fail(*_):
    raise MemoryError
from mpiscar.parallel.mpi.launcher import launched_rank
if launched_rank() == 1:
    module.ShiftInvert.solve = fail
mpiscar.cli.main()
"""


def test_a_failure_on_one_rank_ends_all_with_one_message(tmp_path):
    job = write_job(tmp_path, model=ODD, spectrum={"window": [1, 1.1], "method": "shift-invert", "symmetries": "none"})
    arguments = [sys.executable, "-c", FAIL_ON_ONE_RANK, "diagonalize", job, "--out", tmp_path / "run"]
    done = subprocess.run([*launcher(2), *arguments], capture_output=True, text=True, timeout=100)
    assert done.returncode == 1
    assert done.stderr.count("mpiscar: Out of memory") == 1
    assert "Traceback" not in done.stderr


def test_a_launcher_that_starts_separate_worlds_is_refused(tmp_path):
    job = write_job(tmp_path, model={"name": "pxp", "n": 6})
    foreign_launcher = os.environ | {"PMI_SIZE": "2", "PMI_RANK": "0"}
    done = cli("run", job, "--out", tmp_path / "run", status=2, env=foreign_launcher)
    assert "separate MPI world" in done.stderr
    assert not (tmp_path / "run").exists()


USERS_SCRIPT = """
import os, time, numpy, mpiscar, threadpoolctl
run = mpiscar.solve(mpiscar.model("pxp", n=8))
from mpiscar.parallel.mpi.launcher import launched_rank
time.sleep(2 * launched_rank())
assert len(run.table()) == 21
assert {pool["num_threads"] for pool in threadpoolctl.threadpool_info()} == {1}
"""


def test_in_a_script_each_rank_has_one_thread_and_can_read_after_rank_0_has_ended():
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    unbound = [*launcher(2), "--bind-to", "none"]
    subprocess.run([*unbound, sys.executable, "-c", USERS_SCRIPT], env=environment, check=True, timeout=100)


def test_a_folder_that_the_ranks_do_not_share_is_refused(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    program = command("diagonalize", write_job(tmp_path, model={"name": "pxp", "n": 6}), "--out", "run")
    both = [*launcher(1), *program, ":", "-n", "1", "--wdir", tmp_path / "elsewhere", *program]
    done = subprocess.run(both, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert (done.returncode, done.stderr.count("Some ranks cannot see")) == (2, 1)


@pytest.mark.parametrize(
    ("first", "signals"),
    [("", "SIGPIPE SIGHUP"), ("from petsc4py import PETSc", "SIGPIPE")],
    ids=["started by us", "started by the script"],
)
def test_petsc_does_not_make_a_closed_socket_or_a_logout_fatal(tmp_path, first, signals):
    script = f"""
import signal
{first}
import mpiscar

mpiscar.solve(mpiscar.model("xorx", n=8), target=0.3, count=4, method="shift-invert")
for name in {signals.split()}:
    signal.raise_signal(signal.Signals[name])
print("alive")
"""
    done = subprocess.run(["nohup", sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "alive" in done.stdout.split()) == (0, True), done.stderr  # UCX logs after a SIGHUP
