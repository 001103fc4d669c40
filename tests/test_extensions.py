"""A preset, a column, a stage and a method from outside the package. docs/extending.md shows the same files."""

import os
import runpy

import numpy as np
import pandas as pd
import pytest

import mpiscar
from tests.runs import analysed
from tests.support import ROOT, cli, write_job

FILES = [ROOT / f"tests/extensions/{name}.py" for name in ("preset", "column", "stage", "method")]
MODEL = {"name": "tilted-ising", "n": 6}


@pytest.fixture
def extended():
    for file in FILES:
        runpy.run_path(str(file))
    yield
    mpiscar.MODELS.remove("tilted-ising")
    mpiscar.COLUMNS.remove("shannon")
    mpiscar.STAGES.remove("thermal")
    mpiscar.METHODS.remove("eigh")


def expected(transverse, beta):
    """The thermal energy and the ground state's Shannon entropy, from Kronecker products."""

    def on_sites(matrix):
        sites = int(np.log2(len(matrix)))
        return sum(np.kron(np.kron(np.eye(2**i), matrix), np.eye(2 ** (6 - sites - i))) for i in range(7 - sites))

    x, z = np.array([[0, 1], [1, 0]]), np.diag([-1, 1])
    energies, vectors = np.linalg.eigh(on_sites(np.kron(z, z)) + on_sites(transverse * x + 0.8 * z))
    ground = vectors[:, 0] ** 2
    return np.average(energies, weights=np.exp(-beta * energies)), -ground @ np.log(ground)


def assert_swept(folder):
    table, page = pd.read_csv(folder / "table.csv"), (folder / "report.html").read_text()
    for (transverse, beta), rows in table.groupby(["model.transverse", "thermal.beta"]):
        energy, shannon = expected(transverse, beta)
        assert rows["shannon"].iloc[0] == pytest.approx(shannon)
        assert f"{energy:.4f}" in page
    assert table["point"].nunique() == 4
    assert all(text in page for text in ("Tilted Ising chain", "mean shannon", "Thermal energies"))


SWEEP = {"model.transverse": [0.9, 1.3], "thermal.beta": [0.5, 2]}


def test_they_go_through_a_sweep_to_the_report(extended, tmp_path):
    analysed(MODEL, tmp_path, until="report", sweep=SWEEP)
    assert_swept(tmp_path)


def test_a_stage_runs_alone_and_again_when_its_table_changes(extended, tmp_path):
    for beta in (1, 3):
        run = analysed(MODEL, tmp_path, until="thermal", Thermal={"Beta": beta})
        assert list(run.store.published) == ["diagonalize", "thermal"]
        assert run.store.published["thermal"]["energy"] == pytest.approx(expected(0.9, beta)[0])
    with pytest.raises(mpiscar.InputError, match=r"thermal: .*Did you mean 'beta'"):
        analysed(MODEL, thermal={"betta": 1})


def test_a_method_solves_and_is_named_in_the_store(extended):
    run = mpiscar.solve(mpiscar.model(**MODEL), method="eigh")
    assert run.table()["shannon"][0] == pytest.approx(expected(0.9, 1)[1])
    assert {run.store.slice_attributes(key)["method"] for key in run.store.slices()} == {"eigh"}


def test_a_preset_whose_code_has_changed_does_not_reuse_the_old_eigenstates(extended, tmp_path):
    analysed(MODEL, tmp_path / "run", until="diagonalize")
    (tmp_path / "edited.py").write_text(FILES[0].read_text().replace('"Z", 0.8', '"Z", 0.8000001'))
    runpy.run_path(str(tmp_path / "edited.py"))
    with pytest.raises(mpiscar.InputError, match="the code of the preset 'tilted-ising'"):
        analysed(MODEL, tmp_path / "run", until="diagonalize")


@pytest.mark.slow
def test_the_command_line_and_worker_processes_load_them(tmp_path):
    environment = os.environ | {"MPISCAR_EXTENSIONS": ":".join(map(str, FILES))}
    job = write_job(tmp_path, model=MODEL, sweep=SWEEP, dask={"mode": "local", "workers": 1})
    assert "Find the thermal energy." in cli("--help", env=environment).stdout
    cli("run", job, "--out", tmp_path / "run", env=environment)
    assert_swept(tmp_path / "run")
    done = cli("report", job, "--out", tmp_path / "run", "--point", 1, env=environment)
    assert f"E = {expected(0.9, 2)[0]:.4f}" in done.stdout

    # Without them, what was stored still prints.
    assert "4 done" in cli("status", tmp_path / "run").stdout
    assert "shannon" in cli("table", tmp_path / "run").stdout


def test_a_broken_extension_is_named_with_its_line(tmp_path):
    (tmp_path / "mine.py").write_text("import mpiscar\n1 / 0\n")
    done = cli("--help", status=2, env=os.environ | {"MPISCAR_EXTENSIONS": "mine.py"}, cwd=tmp_path)
    assert "mine.py, line 2 failed with ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_the_manual_shows_these_files(file):
    assert file.read_text() in (ROOT / "docs/extending.md").read_text()
