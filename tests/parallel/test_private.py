"""Whether a log may hold a secret, for the ways in which people start a run."""

import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import needs_slepc

PROGRAM = """
import logging, time
from mpiscar.parallel.private import log_is_private
logging.basicConfig()
time.sleep(0.2)  # a real run has solved something by now, so tee has opened its file
print(log_is_private(logging.getLogger("mpiscar")), file=open("answer", "w"))
"""


@pytest.mark.parametrize(
    ("line", "private"),
    [
        ("RUN", True),
        ("RUN 2> log", False),
        ("umask 077; RUN 2> log", True),
        ("mkdir -m 700 own; RUN 2> own/log", True),
        ("RUN 2>&1 | cat", True),
        ("RUN 2>&1 | cat | tee log", False),
        ("SLURM_JOB_ID=1 RUN", False),
        pytest.param("mpirun -n 1 RUN", True, marks=needs_slepc),
        pytest.param("mpirun -n 1 RUN 2> log", False, marks=needs_slepc),
    ],
)
def test_the_log_is_followed_to_its_files(line, private):
    run = shlex.join([sys.executable, "-c", PROGRAM])
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # pytest's own folders are closed to other users
        Path(folder).chmod(0o755)
        script = "umask 022; " + line.replace("RUN", run)
        subprocess.run(["bash", "-c", script], cwd=folder, capture_output=True, check=True, stdin=subprocess.DEVNULL)
        assert Path(folder, "answer").read_text() == f"{private}\n"
