"""A plain pip install, with no conda, MPI or SLEPc."""

import os
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_wheel_runs_the_main_job_and_says_how_to_get_slepc(tmp_path):
    def shell(line, status=0):
        environment = os.environ | {"PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin"}
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    shell(f"pip wheel --quiet --no-deps '{ROOT}' && pip install --quiet --no-compile mpiscar-*.whl")
    shell("mpiscar init xorx > job.toml && mpiscar run job.toml")
    assert shell("mpiscar table runs/job").count("\n") == 1 + 1024
    shell("""sed -i 's/^# method = "auto"/method = "shift-invert"/' job.toml""")
    assert "scripts/with-env" in shell("mpiscar run job.toml --out other", status=2)
