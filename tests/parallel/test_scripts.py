"""Job scripts, their sizes and their supervisor, without a cluster."""

import os
import re
import shlex
import signal
import subprocess
from dataclasses import replace

import pytest

from mpiscar.errors import InputError
from mpiscar.parallel.settings import DaskTable, SlurmTable, parse_time
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import templates
from mpiscar.parallel.slurm.site import Partition
from mpiscar.settings import validated
from mpiscar.workflow import sizing, submit
from mpiscar.workflow.job import Job
from tests.parallel.support import MODEL
from tests.support import ROOT, command, write_job

NASTY = "a b'c\"d $(touch gone) `x`; #\\%j"


@pytest.fixture
def no_slurm(monkeypatch):
    monkeypatch.setattr(slurm, "is_set_up", lambda program="sinfo": False)


def program(folder, name, body):
    (folder / name).write_text(f"#!/bin/bash\n{body}\n")
    (folder / name).chmod(0o755)


def test_the_templates_are_up_to_date():
    written = {path.stem: path.read_text() for path in (ROOT / "jobs/slurm").glob("*.sbatch")}
    assert written == {script.name: script.text() for script in templates()}, "python -m mpiscar.parallel.slurm.scripts"


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90", 5400), ("90:30", 5430), ("4:00:05", 14405), ("2-3", 183600), ("2-3:04", 183840), ("1-00:00:01", 86401)],
)
def test_slurms_time_formats(text, seconds):
    assert parse_time(text) == seconds


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (SlurmTable, {"partition": "a\n#SBATCH --exclusive"}, "one line"),
        (SlurmTable, {"time": "4h"}, "not a SLURM time"),
        (SlurmTable, {"time": "10", "warning": 600}, "shorter"),
        (SlurmTable, {"options": ["rm -rf ."]}, "sbatch options"),
        (SlurmTable, {"launcher": "mpiexec -n {rank}"}, "Did you mean 'ranks'"),
        (SlurmTable, {"launcher": "mpiexec 'a"}, "unclosed quote"),
        (DaskTable, {"mode": "existing"}, "needs the address"),
        (DaskTable, {"mode": "local", "scheduler": "node:8786"}, "its own scheduler"),
        (DaskTable, {"worker": 2}, "Did you mean 'workers'"),
    ],
)
def test_bad_tables_are_refused(table, keys, message):
    with pytest.raises(InputError, match=message):
        validated(table, keys, source="job")


def test_a_users_text_stays_text_in_the_shell(tmp_path, no_slurm, monkeypatch):
    (folder := tmp_path / NASTY).mkdir()
    job = write_job(folder, model=MODEL, slurm={"modules": ["gcc/12 $(id)"], "launcher": "srun", "account": 1234})
    monkeypatch.setattr(submit, "_programs", lambda: tmp_path)
    for name in ("mpiscar", "module"):
        program(tmp_path, name, 'printf "%s\\n" "$@"')
    text = submit.scripts(Job.load(job), job, folder / "run")[0].text()
    assert "#SBATCH --account=1234\n" in text
    environment = {"PATH": f"{tmp_path}:{os.defpath}"}
    words = subprocess.check_output(["bash", "-c", text], cwd=tmp_path, env=environment, text=True).splitlines()
    assert words[:3] == ["load", "gcc/12", "$(id)"]
    assert words[-7:] == ["srun", "--mpi=pmix", "mpiscar", "diagonalize", str(job), "--out", str(folder / "run")]
    assert not (tmp_path / "gone").exists()
    assert not (folder / "run").exists()


def test_a_sweep_is_an_array_and_then_one_job(tmp_path, no_slurm):
    job = write_job(tmp_path, model=MODEL, sweep={"model.delta": [0.1, 0.2, 0.3]}, slurm={"array_limit": 2})
    array, joining = submit.preview(Job.load(job), job, tmp_path / "run").split("### sbatch")[1:]
    assert "#SBATCH --array=0-2%2\n" in array
    assert '--point "$SLURM_ARRAY_TASK_ID"' in array
    assert "--dependency=afterok:<points>" in joining
    assert "--point" not in joining.partition("exec")[2]


def test_the_grant_holds_the_plan_that_the_run_will_make(tmp_path):
    job = Job(model={"name": "xorx", "n": 17, "n_dw": [3, 4, 5]}, spectrum={"method": "dense"})
    partition = Partition(cores=64, memory=6e9, seconds=1200, nodes=8)
    plan = sizing.plan_on(job, tmp_path, partition, mpi=True)
    size = sizing.solver_size(plan, job.slurm, partition)
    largest = max(task.bytes_per_rank(task.ranks, plan.machine) for task in plan.tasks())
    assert (size.nodes, size.seconds, size.gpus_per_node) == (1, 1200, 0)
    assert size.tasks_per_node * largest < size.memory <= 6e9


@pytest.fixture
def texts_on(monkeypatch, tmp_path):
    """The scripts of a job, on a cluster of one partition."""

    def texts(partition, **tables):
        monkeypatch.setattr(slurm, "is_set_up", lambda program="sinfo": True)
        monkeypatch.setattr(sizing, "describe_partition", lambda name: partition)
        job = write_job(tmp_path, **{"model": MODEL} | tables)
        return [script.text() for script in submit.scripts(Job.load(job), job, tmp_path / "run")]

    return texts


GPU_NODES = Partition(cores=32, memory=200e9, nodes=4, seconds=3600, gpus=4, gpu_memory=80e9)


def test_gpus_are_asked_for_the_solve_alone_and_only_when_wanted(texts_on):
    assert "gpu" not in "".join(
        line for text in texts_on(GPU_NODES) for line in text.splitlines() if "SBATCH --g" in line
    )
    solve, *later = texts_on(GPU_NODES, slurm={"gpus_per_node": 2})
    assert "#SBATCH --ntasks-per-node=2\n#SBATCH --cpus-per-task=1\n#SBATCH --gres=gpu:2\n" in solve
    assert "--gres" not in "".join(later)
    assert "#SBATCH --gres=gpu:1\n" in texts_on(GPU_NODES, spectrum={"device": "gpu"})[0]
    typed = texts_on(GPU_NODES, slurm={"gpus_per_node": 2, "options": ["--gres=gpu:h100:2"]})[0]
    assert typed.count("--gres") == 1


@pytest.mark.parametrize(
    ("keys", "most"),
    [
        ({"nodes": 5}, "4 nodes"),
        ({"memory": "201GB"}, "200 GB on a node"),
        ({"gpus_per_node": 8}, "4 GPUs"),
        ({"time": "2:00:00"}, "01:00:00"),
    ],
)
def test_what_the_site_cannot_grant_is_refused(texts_on, keys, most):
    with pytest.raises(InputError, match=f"at most {most}.* Lower slurm.{next(iter(keys))}"):
        texts_on(GPU_NODES, slurm=keys)


def test_a_quench_is_a_job_of_its_own_and_can_go_without_the_solve(texts_on, tmp_path):
    quench, solve, *_ = texts_on(GPU_NODES, model={"name": "pxp", "n": 10}, quench={}, slurm={"gpus_per_node": 2})
    assert "--gres=gpu:1\n" in quench and "    mpiscar quench " in quench
    assert "--gres=gpu:2\n" in solve
    job = write_job(tmp_path, model={"name": "pxp", "n": 36, "boundary": "periodic"}, quench={})
    (alone,) = submit.scripts(Job.load(job), job, tmp_path / "run", only_quench=True)
    assert alone.size.memory < 20e9


def test_a_damaged_network_is_refused_before_anything_is_queued(texts_on, tmp_path):
    (tmp_path / "network.json").write_text("{")
    with pytest.raises(InputError, match="cannot read the network"):
        texts_on(GPU_NODES, qcnn={"network": "network.json"})


def test_a_site_that_does_not_schedule_memory_is_asked_for_none(texts_on):
    assert "--mem" not in "".join(texts_on(Partition(cores=8, memory=2**20, schedules_memory=False)))


def test_submitting_without_slurm_says_so_and_writes_nothing(tmp_path, no_slurm):
    job = write_job(tmp_path, model=MODEL)
    with pytest.raises(InputError, match="No SLURM cluster"):
        submit.submit(Job.load(job), job, tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("launcher", "words"),
    [
        ("MPIRUN", "mpirun --bind-to none mpiscar"),
        ("srun --mpi=cray_shasta", "srun --mpi=cray_shasta mpiscar"),
        ("mpiexec -n {ranks} --ppn {ranks_per_node} $(id)", "mpiexec -n 16 --ppn 8 '$(id)' mpiscar"),
    ],
)
def test_any_command_can_be_the_launcher(launcher, words):
    script = replace(templates()[0], launcher=SlurmTable(launcher=launcher).launcher)
    assert script.text().splitlines()[-1].startswith(f"    {words} diagonalize")


def test_a_users_own_memory_option_replaces_ours():
    script = replace(templates()[0], settings=SlurmTable(options=["--mem-per-cpu=2G"]))
    assert [line for line in script.text().splitlines() if "--mem" in line] == ["#SBATCH --mem-per-cpu=2G"]


def test_a_job_submitted_from_a_job_inherits_none_of_its_variables(tmp_path, monkeypatch):
    program(tmp_path, "sbatch", f"env > {tmp_path}/seen; echo 7")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    for name in ("SLURM_JOB_ID", "SLURM_MEM_PER_CPU", "SRUN_CPUS_PER_TASK", "SLURM_CONF"):
        monkeypatch.setenv(name, "1")
    assert slurm.submit("") == "7"
    assert re.findall(r"(?m)^(?:SLURM|SRUN)\w+", (tmp_path / "seen").read_text()) == ["SLURM_CONF"]


SAVE = "mkdir -p run/states.zarr/sector=1/all/slice=0"
ARRAY = {"SLURM_ARRAY_JOB_ID": "41", "SLURM_ARRAY_TASK_ID": "7"}


@pytest.mark.parametrize(
    ("on_warning", "variables", "status", "requeued"),
    [
        (f"{SAVE}; exit 75", {"SLURM_RESTART_COUNT": "9"}, 75, "requeue 41\n"),
        ("exit 75", {"SLURM_RESTART_COUNT": "2"}, 1, ""),
        (SAVE, ARRAY, 75, "requeue 41_7\n"),  # it carries on past its grace
        ("exit 2", {}, 2, ""),
    ],
)
def test_the_supervisor_requeues_a_stopped_job_that_gets_somewhere(tmp_path, on_warning, variables, status, requeued):
    (tmp_path / "calls").touch()
    program(tmp_path, "scontrol", 'echo "$@" >> calls')
    work = f'trap {shlex.quote(on_warning)} USR1; echo "[$OMPI_MCA_btl]"; while :; do sleep 0.05; done'
    environment = {"PATH": f"{tmp_path}:{os.defpath}", "SLURM_JOB_ID": "41"} | variables
    line = command("supervise", "run", "--grace", 1 if on_warning == SAVE else 60, "--", "bash", "-c", work)
    with subprocess.Popen(line, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as job:
        assert job.stdout.readline() == b"[]\n"  # a default for one host would keep MPI off the other nodes
        job.send_signal(signal.SIGUSR1)
    assert (job.returncode, (tmp_path / "calls").read_text()) == (status, requeued)
