"""Debian's real SLURM, with two nodes on this host that have a network and a name each."""

import re
import shlex
import sys
from dataclasses import replace

import numpy as np
import pytest

import mpiscar
from mpiscar.qcnn.layout import enhanced_qcnn
from tests.parallel.support import MODEL, assert_same_table, needs_slurm, wait_for
from tests.parallel.test_scripts import NASTY
from tests.qcnn.reference import with_random_angles
from tests.qcnn.test_aer import needs_aer_mpi
from tests.support import ROOT, command, write_job

pytestmark = needs_slurm

TWO_NODES = {"nodes": 2, "ranks_per_node": 1}


def logs(run):
    return "".join(path.read_text() for path in sorted((run / "slurm").glob("*.log")))


def test_sbatch_reads_our_quoting_and_a_second_submission_is_refused(slurm, tmp_path):
    (folder := tmp_path / NASTY).mkdir()
    job = write_job(folder, model=MODEL, slurm={"partition": "gpu"})
    assert "Set slurm.partition to one of debug" in slurm.mpiscar("submit", job, cwd=folder, status=2).stderr

    job = write_job(folder, model=MODEL, slurm={"options": ["--hold", f"--comment={NASTY}"]})
    first = slurm.mpiscar("submit", job, cwd=folder).stdout.split()[2]
    described = slurm.run("scontrol", "show", "job", first).stdout
    assert f"Comment={NASTY} \n" in described
    assert f"WorkDir={folder}/runs/job\n" in described
    assert re.search(r"classify .* PENDING", slurm.mpiscar("status", folder / "runs/job").stdout)
    assert "already has jobs in the queue" in slurm.mpiscar("submit", job, cwd=folder, status=2).stderr


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_job_signalled_mid_solve_requeues_and_runs_through_every_stage(slurm, tmp_path):
    network = with_random_angles(enhanced_qcnn(6), np.random.default_rng(0))
    (tmp_path / "network.json").write_text(replace(network, sliding=True).to_json())
    tables = {
        "model": {"name": "xorx", "n": 15, "n_dw": 3, "delta": 0.1},
        "spectrum": {"window": [-100, 100], "method": "shift-invert", "symmetries": "none"},
        "qcnn": {"network": "network.json"},
    }
    job, run = write_job(tmp_path, **tables, slurm=TWO_NODES), tmp_path / "100% of a 'run'"
    numbers = re.findall(r"job (\d+)", slurm.mpiscar("submit", job, "--out", run).stdout)
    wait_for(lambda: list(run.glob("states.zarr/*/*/slice=*")) or "error" in logs(run).lower())
    slurm.run("scancel", "--batch", "--signal=USR1", numbers[0])

    assert slurm.drain() == dict.fromkeys(numbers, "COMPLETED"), logs(run)
    assert logs(run).count("Stopped on request") == 1
    left, planned = map(int, re.findall(r"(\d+) of (\d+) slices to solve on 2 ranks", logs(run))[1])
    assert 0 < left < planned
    assert "mode mpi, workers 2" in logs(run)
    assert "Traceback" not in logs(run)
    assert "finished" in slurm.mpiscar("status", run).stdout
    undisturbed = write_job(tmp_path, "again.toml", **tables | {"spectrum": {"symmetries": "none"}})
    mpiscar.run(undisturbed, tmp_path / "again", until="analyze")
    expected = mpiscar.run(undisturbed, tmp_path / "again", until="classify").table()
    assert_same_table(mpiscar.open_run(run).table(), expected)


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_the_readmes_first_job_runs_on_two_nodes(slurm, tmp_path):
    first = re.search(r"mpiscar run (jobs/\S+)", (ROOT / "README.md").read_text())[1]
    job, run = tmp_path / "job.toml", tmp_path / "run"
    job.write_text((ROOT / first).read_text() + "\n[slurm]\nnodes = 2\nranks_per_node = 1\n")
    numbers = re.findall(r"job (\d+)", slurm.mpiscar("submit", job, "--out", run).stdout)
    assert slurm.drain() == dict.fromkeys(numbers, "COMPLETED"), logs(run)
    assert "on 2 ranks" in logs(run)
    assert "mode mpi, workers 2" in logs(run)
    assert "secret link is in" in logs(run)
    assert "http://" not in logs(run)
    assert mpiscar.open_run(run).verdict == "scars"


@pytest.mark.slow
def test_a_sweep_runs_as_an_array_that_has_fewer_tasks_than_it_has_points(slurm, tmp_path):
    tables = {
        "model": MODEL | {"n": 7},
        "qcnn": {"steps": 10, "restarts": 1},
        "sweep": {"model.delta": [0.1, 0.2, 0.3]},
    }
    job, run = write_job(tmp_path, **tables, slurm={"launcher": "srun", **TWO_NODES}), tmp_path / "run"
    array, joining = re.findall(r"job (\d+)", slurm.mpiscar("submit", job, "--out", run).stdout)
    job.write_text("edited while the jobs wait")
    assert slurm.drain() == dict.fromkeys([f"{array}_0", f"{array}_1", joining], "COMPLETED"), logs(run)
    assert mpiscar.open_run(run).table().groupby("model.delta")["q"].count().to_dict() == {0.1: 32, 0.2: 32, 0.3: 32}
    assert (run / "report.html").exists()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["srun", "slurm"])
def test_dask_on_slurm_gives_the_same_q(slurm, solved, tmp_path, mode):
    line = command(*solved.copy(tmp_path, dask={"mode": mode, "workers": 2}, slurm={"memory": "2GB"}))
    log = slurm.run(*(["salloc", "--nodes=2", "--ntasks=2"] if mode == "srun" else []), *line).stderr
    assert f"mode {mode}" in log
    assert "error" not in log
    solved.check(tmp_path)
    slurm.drain()
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]


@pytest.mark.slow
def test_worker_jobs_that_slurm_refuses_end_in_one_message(slurm, solved, tmp_path):
    arguments = solved.copy(tmp_path, dask={"mode": "slurm"}, slurm={"memory": "900GB"})
    assert re.search(r"sbatch failed: .*Check the \[slurm\] table", slurm.mpiscar(*arguments, status=1).stderr)


@needs_aer_mpi
@pytest.mark.slow
def test_the_aer_template_launches_groups_inside_an_allocation(slurm, solved, tmp_path):
    tables = {"model": MODEL | {"n_dw": 1}, "spectrum": {"symmetries": "none"}}
    qcnn = {"network": str(solved.network)}
    expected = mpiscar.run(tables | {"qcnn": qcnn}, tmp_path / "run", until="classify").table()["q"]
    job = write_job(tmp_path, **tables, qcnn=qcnn | {"engine": "aer-mpi", "aer_ranks": 3})
    sizes = shlex.split("--wait --ntasks-per-node=1 --cpus-per-task=3 --mem=4G")
    slurm.run("sbatch", *sizes, ROOT / "jobs/slurm/aer-mpi.sbatch", job, "run", cwd=tmp_path)
    run = mpiscar.open_run(tmp_path / "run")
    assert run.store.published["classify"]["engine"] == "aer-mpi"
    np.testing.assert_allclose(run.table()["q"], expected, atol=1e-5)


@pytest.mark.slow
def test_the_doctor_tries_the_nodes_and_says_what_to_set(slurm, tmp_path):
    def findings(*arguments, status):
        allocation = ["salloc", "--quiet", "--nodes=2", "--ntasks-per-node=1"]
        lines = slurm.run(*allocation, *command("doctor", *arguments), cwd=tmp_path, status=status).stdout.splitlines()
        return {line[:9].strip(): line[9:] for line in lines}

    found = findings(status=0)
    assert all(found[part].startswith("ok") for part in ("launcher", "folder", "lock", "network")), found
    assert "2 ranks on 2 nodes" in found["launcher"]
    assert "4 cores, 8.39 GB, 2 GPUs of about 40 GB" in found["SLURM"]

    job = write_job(tmp_path, model=MODEL, slurm={"launcher": "srun --mpi=none"}, dask={"interface": "lo"})
    found = findings(job, status=1)
    assert re.match(r'broken .*separate MPI world.*Set slurm.launcher = "mpirun"', found["launcher"])
    assert re.match(r'broken .*Set dask.interface = "eth0"', found["network"])
    assert list(tmp_path.iterdir()) == [job]


@pytest.mark.slow
def test_srun_typed_into_an_interactive_shell_starts_one_world(slurm, tmp_path):
    size = shlex.join([sys.executable, "-c", "from mpiscar.parallel.mpi.world import world; print(world().size)"])
    typed = f"{size} > alone; srun --overlap --mpi=pmix {size} > launched"
    shell = shlex.join(["srun", "--nodes=2", "--pty", "bash", "-c", f'[ "$SLURM_PROCID" != 0 ] || {{ {typed}; }}'])
    slurm.run("script", "--quiet", "--command", shell, "/dev/null", cwd=tmp_path)  # which gives srun a terminal
    assert (tmp_path / "alone").read_text().split() == ["1"]
    assert (tmp_path / "launched").read_text().split() == ["2", "2"]
