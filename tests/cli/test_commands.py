import os
import subprocess
import sys

import pandas as pd
import pytest

import mpiscar
from tests.support import cli, command, read_table, write_job


def test_help_loads_nothing_heavy():
    code = "import sys, mpiscar.cli.commands; print({'numpy', 'pydantic', 'zarr', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
    assert "diagonalize" in cli("--help").stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["init", "ising"], "Choose from"),
        (["runn"], "No such command"),
        (["run"], "Missing argument"),
        (["run", "absent.toml"], "Cannot read the job file"),
        (["table", "."], "is not a run"),
    ],
)
def test_mistakes_give_one_line_and_status_2(tmp_path, arguments, message):
    (line,) = cli(*arguments, status=2, cwd=tmp_path).stderr.splitlines()
    assert message in line


def test_ctrl_c_says_how_to_resume_and_gives_status_75(tmp_path):
    interrupt = "lambda *_: signal.raise_signal(signal.SIGINT)"
    listen = "signal.signal(signal.SIGINT, signal.default_int_handler)"  # a job in the background starts deaf to it
    (tmp_path / "press.py").write_text(
        f"import signal, mpiscar\n{listen}\nmpiscar.STAGES['diagonalize'].run = {interrupt}"
    )
    job = write_job(tmp_path, model={"name": "pxp", "n": 6})
    done = cli("diagonalize", job, status=75, cwd=tmp_path, env=os.environ | {"MPISCAR_EXTENSIONS": "press.py"})
    assert done.stderr.endswith("Run the same command to resume.\n")


def test_a_quench_is_planned_where_the_eigenstates_are_out_of_reach(tmp_path):
    job = write_job(tmp_path, model={"name": "pxp", "n": 34, "boundary": "periodic"}, quench={})
    assert "mpiscar:" in cli("plan", job, status=2).stderr
    assert "quench" in cli("plan", job, "--only-quench").stdout.lower()


def test_a_job_goes_from_plan_to_table_in_its_default_folder(tmp_path):
    write_job(tmp_path, "mon job é.toml", model={"name": "PXP", "n": 18})
    assert "1,309" in cli("plan", "mon job é.toml", cwd=tmp_path).stdout
    assert not (tmp_path / "runs").exists()
    assert not cli("diagonalize", "mon job é.toml", cwd=tmp_path).stdout

    run = tmp_path / "runs/mon job é"
    expected = mpiscar.open_run(run).table()
    assert list(expected) == ["energy", "residual", "sector", "block", "degeneracy", "basis_fixed"]
    pd.testing.assert_frame_equal(read_table(run), expected, rtol=1e-15, atol=1e-16)

    reader = subprocess.Popen(command("table", run), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    reader.stdout.close()  # as `| head` does
    assert (reader.stderr.read(), reader.wait()) == (b"", 0)
