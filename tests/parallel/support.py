"""What the cluster tests share. Workers import the tasks from here."""

import os
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.parallel.dask.workers import open_workers
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.parallel.task_steps import report_steps
from tests.support import ROOT, command, write_job

MODEL = {"name": "xorx", "n": 9, "delta": 0.1}


def wait_for(condition, seconds=200):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


def workers_in(folder, dashboard=None, **settings):
    return open_workers(SERIAL, DaskTable(**settings), SlurmTable(), folder, dashboard)


def raise_it(error):
    raise error


def die_once(folder, number):
    """Logs each attempt. The fifth kills its worker, once four results have been taken."""
    with (folder / "attempts").open("a") as attempts:
        print(number, file=attempts)
    if len((folder / "attempts").read_text().split()) == 5:
        wait_for((folder / "taken 4").exists)
        os.kill(os.getpid(), signal.SIGKILL)
    return number * number


def step_and_wait(path, steps):
    """Reports its steps until the file says that they have arrived."""
    wait_for(lambda: report_steps(steps) or path.exists())


def wait_for_file(path, _):
    wait_for(path.exists)


@dataclass(frozen=True)
class Solved:
    """A store of eigenstates, an untrained network, and the q that it gives without Dask."""

    folder: Path
    network: Path
    q: np.ndarray

    def copy(self, folder, qcnn=None, **tables):
        """Returns the arguments that classify a copy of the store."""
        shutil.copytree(self.folder, folder / "run")
        job = write_job(folder, model=MODEL, qcnn={"network": str(self.network)} | (qcnn or {}), **tables)
        return "classify", job, "--out", folder / "run"

    def check(self, folder, atol=1e-12):
        np.testing.assert_allclose(mpiscar.open_run(folder / "run").table()["q"], self.q, atol=atol, rtol=0)


def assert_same_table(found, expected):
    """Where the basis is an arbitrary choice, only the levels must agree."""
    np.testing.assert_allclose(found["energy"], expected["energy"], atol=1e-9)
    fixed, columns = expected["basis_fixed"], expected.columns.drop("residual")
    pd.testing.assert_frame_equal(found.loc[fixed, columns], expected.loc[fixed, columns], atol=1e-5)


def can_unshare(*kinds):
    return shutil.which("unshare") and not subprocess.run(["unshare", *kinds, "true"], capture_output=True).returncode


def _slurm_is_installed():
    path = f"{os.environ['PATH']}:/usr/sbin"
    return all(shutil.which(program, path=path) for program in ("slurmctld", "slurmd", "munged", "ip", "mpirun"))


needs_slurm = pytest.mark.skipif(
    not (_slurm_is_installed() and can_unshare("--net", "--pid", "--fork")),
    reason="needs root, and the SLURM packages that scripts/local-slurm names",
)


class LocalSlurm:
    """Runs commands in the namespaces of scripts/local-slurm."""

    def __init__(self, pid, configuration):
        self._enter = ["nsenter", f"--target={pid}", "--net", "--uts", "--mount", "--pid"]
        self.environment = os.environ | {"SLURM_CONF": configuration}

    def run(self, *arguments, status=0, cwd=ROOT):
        full = [*self._enter, f"--wdns={cwd}", *map(str, arguments)]
        done = subprocess.run(
            full, capture_output=True, text=True, timeout=280, env=self.environment, stdin=subprocess.DEVNULL
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def mpiscar(self, *arguments, **options):
        return self.run(*command(*arguments), **options)

    def drain(self):
        """Wait for the queue to empty. Returns how each job ended."""
        wait_for(lambda: time.sleep(0.5) or not self.run("squeue", "--noheader").stdout, 280)
        lines = self.run("squeue", "--noheader", "--states=all", "--format=%i %T").stdout.splitlines()
        return dict(line.split() for line in lines)


@contextmanager
def local_slurm(*configuration):
    environment = os.environ | {"LOCAL_SLURM_CONF": "\n".join(configuration)}
    shell = [ROOT / "scripts/local-slurm", "bash", "-c", 'echo "$SLURM_CONF"; cat']
    with subprocess.Popen(shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as holder:
        file = holder.stdout.readline().strip()
        assert file, "SLURM did not start"
        (unshare,) = psutil.Process(holder.pid).children()
        yield LocalSlurm(unshare.children()[0].pid, file)
