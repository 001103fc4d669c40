"""Helpers that run mpiscar as a user does."""

import io
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parent.parent
FAULTS = ROOT / "tests/data/faults"
EXPECTED_SPECTRA = json.loads((ROOT / "tests/data/spectra.json").read_text())

needs_slepc = pytest.mark.skipif(
    not (find_spec("slepc4py") and shutil.which("mpirun")), reason="needs SLEPc and mpirun: use scripts/with-env"
)


def launcher(ranks):
    return ["mpirun", "-n", str(ranks)] if ranks else []


def command(*arguments, ranks=0):
    """The command line of `mpiscar ARGUMENTS`, under mpirun if `ranks` is given."""
    return [*launcher(ranks), str(Path(sys.executable).with_name("mpiscar")), *map(str, arguments)]


def cli(*arguments, ranks=0, status=0, timeout=240, **options):
    """Run the command, and check its exit status and that it shows no traceback."""
    done = subprocess.run(
        command(*arguments, ranks=ranks),
        capture_output=True,
        text=True,
        timeout=timeout,
        stdin=subprocess.DEVNULL,
        **options,
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def write_job(folder, name="job.toml", **tables):
    """Write a job file from dictionaries, as in write_job(tmp_path, seed=1, model={"name": "pxp", "n": 8})."""
    path = Path(folder) / name
    path.write_text("".join(f"{key} = {_toml(value)}\n" for key, value in tables.items()))
    return path


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(value)


@contextmanager
def chromium():
    """A browser that reaches nothing but this machine's loopback address."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium on the PATH")
    offline = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=offline) as browser,
    ):
        yield browser


def read_table(run):
    return pd.read_csv(io.StringIO(cli("table", run).stdout))
