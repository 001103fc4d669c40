"""Telling which launcher started a process, and ending all ranks when one fails."""

import os
import pty
import re
import subprocess
import sys

import pytest

from mpiscar.parallel.mpi.launcher import launched_rank, launched_size
from mpiscar.parallel.mpi.world import _ranks_to_tell
from tests.support import launcher, needs_slepc

STEP = {"SLURM_STEP_NUM_TASKS": 8, "SLURM_PROCID": 5}
FROM_A_SHELL = STEP | {"SLURM_PTY_PORT": 40000}
PMI = {"PMI_SIZE": 4, "PMI_RANK": 3}


@pytest.mark.parametrize(
    ("variables", "task_has_a_terminal", "size_and_rank"),
    [
        pytest.param({"SLURM_NTASKS": 8, "SLURM_PROCID": 0}, False, (1, 0), id="a batch script"),
        pytest.param(STEP, False, (8, 5), id="srun"),
        pytest.param(STEP | {"OMPI_COMM_WORLD_SIZE": 2, "OMPI_COMM_WORLD_RANK": 1}, False, (2, 1), id="Open MPI"),
        pytest.param(STEP | PMI, False, (4, 3), id="MPICH"),
        pytest.param(FROM_A_SHELL, True, (1, 0), id="typed into srun --pty"),
        pytest.param(FROM_A_SHELL | PMI, True, (1, 0), id="typed into srun --pty --mpi=pmi2"),
        pytest.param(FROM_A_SHELL, False, (8, 5), id="srun typed into srun --pty"),
        pytest.param(FROM_A_SHELL | PMI | {"MPI_LOCALNRANKS": 4}, True, (4, 3), id="MPICH typed into srun --pty"),
    ],
)
def test_the_size_and_rank_under_each_launcher(monkeypatch, variables, task_has_a_terminal, size_and_rank):
    terminal = pty.openpty()
    with subprocess.Popen(["sleep", "60"], stdin=terminal[1] if task_has_a_terminal else subprocess.PIPE) as task:
        for name, value in (variables | {"SLURM_TASK_PID": task.pid}).items():
            monkeypatch.setenv(name, str(value))
        found = launched_size(), launched_rank()
        task.kill()
    for end in terminal:
        os.close(end)
    assert found == size_and_rank


def test_of_a_thousand_ranks_each_tells_ten_and_a_failed_node_has_one_speaker():
    assert max(len(_ranks_to_tell(rank, 1000)) for rank in range(1000)) == 10
    for failed in (range(1000), range(384, 512), range(7, 1000, 128)):
        told = {listener for rank in failed for listener in _ranks_to_tell(rank, 1000)}
        assert set(failed) - told == {failed[0]}


FAILING = """
import sys
from mpiscar.parallel.mpi.world import failing_together, world

def report(error):
    print("reported by", error, file=sys.stderr)
    return 3

with failing_together(world(), report):
    if str(world().rank) in sys.argv[1]:
        raise ValueError(world().rank)
    world().barrier()
"""


@needs_slepc
@pytest.mark.slow
@pytest.mark.parametrize("failing", ["012", "12"])
def test_a_failure_is_reported_once_and_ends_every_rank(failing):
    line = [*launcher(3), sys.executable, "-c", FAILING, failing]
    done = subprocess.run(line, capture_output=True, text=True, timeout=100, stdin=subprocess.DEVNULL)
    assert done.returncode == 3
    # Not by lines: the launcher's own notice of an abort ends in a NUL, and may come first.
    assert re.findall(r"reported by \d+", done.stderr) == [f"reported by {failing[0]}"]
