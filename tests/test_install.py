"""Installs outside the checkout, which run the README's jobs."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, needs_slepc

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


@pytest.fixture
def shell(tmp_path):
    """Runs a line in a folder that has the jobs, but not the package. `programs` is one more folder of the PATH."""
    shutil.copytree(ROOT / "jobs", tmp_path / "jobs")

    def shell(line, status=0, programs="/usr/bin"):
        environment = os.environ | {"PATH": f"{tmp_path}/venv/bin:{programs}:/usr/bin:/bin", "PYTHONPATH": ""}
        done = subprocess.run(line, shell=True, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return shell


def test_a_wheel_needs_no_conda_and_says_how_to_get_slepc(tmp_path, shell):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    shell(f"pip wheel --quiet --no-deps '{ROOT}' && pip install --quiet --no-compile mpiscar-*.whl")
    assert "Verdict:     scars" in shell("mpiscar run jobs/xorx.toml")
    assert shell("mpiscar table runs/xorx").count("\n") == 1 + 1024
    assert "Explore the states" in (tmp_path / "runs/xorx/report.html").read_text(encoding="utf-8")

    (code,) = re.findall("```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (tmp_path / "readme.py").write_text(code)
    assert shell("python readme.py").splitlines()[0] == "scars"
    assert 'name = "pxp"' in shell("mpiscar init pxp")
    assert "scripts/with-env" in shell("mpiscar run jobs/first.toml", status=2)


@needs_slepc
def test_a_git_url_runs_the_first_job_beside_an_installed_slepc(tmp_path, shell):
    shutil.copytree(ROOT / "mpiscar", tmp_path / "origin/mpiscar")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "origin")
    shell("cd origin && git init -q && git add . && git -c user.name=test -c user.email=test@localhost commit -qm all")
    subprocess.run([sys.executable, "-m", "venv", "--system-site-packages", tmp_path / "venv"], check=True)
    shell(f"pip install --quiet --ignore-installed --no-deps 'git+file://{tmp_path}/origin' && rm -rf origin")

    assert str(tmp_path / "venv") in shell("python -c 'import mpiscar; print(mpiscar.__file__)'")
    log = shell("mpirun -n 2 mpiscar run jobs/first.toml", programs=Path(shutil.which("mpirun")).parent)
    assert "Verdict:     scars" in log and (tmp_path / "runs/first/report.html").exists()
