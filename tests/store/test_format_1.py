"""Runs written in format version 1, with the tables that they gave then. Never regenerate the archives."""

import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.store import migration
from mpiscar.workflow.status import describe
from mpiscar.workflow.verify import verify
from tests.runs import analysed
from tests.support import ROOT

RING = {"name": "pxp", "boundary": "periodic"}
FINISHED = {"xorx": {"name": "xorx", "n": 8, "n_dw": 2}, "ring": RING | {"n": 6}, "paired": RING | {"n": 8}}
HALF_FINISHED = {"half": {"name": "xorx", "n": 8, "n_dw": [1, 2]}, "half-ring": RING | {"n": 8}}
SWEPT = {"name": "xorx", "n": 6, "n_dw": 1}


@pytest.fixture
def old(tmp_path):
    for archive in ("format-1.zip", "format-1-more.zip"):
        shutil.unpack_archive(ROOT / "tests/data" / archive, tmp_path)
    return tmp_path


def assert_holds_the_spectrum(run, model):
    verify(run.folder, SERIAL)
    for sector, rows in run.table().groupby("sector"):
        matrix = mpiscar.model(**model).matrix(sector)
        states = run.state(rows)[1]
        assert states.shape == matrix.shape
        np.testing.assert_allclose(states.conj().T @ matrix @ states, np.diag(rows["energy"]), atol=1e-10)


def vector_files(folder):
    return {path: path.stat().st_ino for path in folder.rglob("amplitudes/c/0/0")}


@pytest.mark.parametrize("name", FINISHED)
def test_an_old_run_opens_whole(old, name):
    run = mpiscar.open_run(old / name)
    pd.testing.assert_frame_equal(run.table(), pd.read_csv(old / f"{name}.csv"), atol=1e-13)
    assert_holds_the_spectrum(run, FINISHED[name])
    assert "diagonalize  done" in describe(run.folder)


@pytest.mark.parametrize("name", ["sweep", "dropped"])
def test_an_old_sweep_opens_whole_and_extends(old, name):
    expected = pd.read_csv(old / f"{name}.csv")
    sweep = mpiscar.open_run(old / name)
    pd.testing.assert_frame_equal(sweep.table(), expected, atol=1e-13)
    assert len(sweep.summary()) == 2
    assert ("2 done" if name == "dropped" else "partly done: analyze to go") in describe(sweep.folder)
    files = vector_files(old / name)
    keys = {"model.delta": [0.1, 0.3, 0.5], "keep_vectors": name == "sweep"}
    table = analysed(SWEPT, old / name, sweep=keys).table()
    assert len(table) == 30
    np.testing.assert_allclose(table["energy"][:20], expected["energy"], atol=1e-10)
    assert vector_files(old / name) == files


@pytest.mark.parametrize("name", ["xorx", "paired", *HALF_FINISHED])
def test_an_old_run_resumes_on_its_own_vectors(old, name):
    model = (FINISHED | HALF_FINISHED)[name]
    files = vector_files(old / name)
    run = analysed(model, old / name)
    assert files and vector_files(old / name) == files
    assert_holds_the_spectrum(run, model)
    assert {"entropy", "known_scar"} <= set(run.table())
    tree = xr.open_datatree(old / name / "states.zarr", engine="zarr", consolidated=False)
    assert tree.attrs["format_version"] == 2


def test_an_interrupted_migration_leaves_the_old_run_readable(old, monkeypatch):
    seal_slice = migration._seal_slice

    def crash(store, key):
        seal_slice(store, key)
        raise mpiscar.Stopped("power cut")

    with monkeypatch.context() as patch, pytest.raises(mpiscar.Stopped):
        patch.setattr(migration, "_seal_slice", crash)
        analysed(FINISHED["xorx"], old / "xorx")
    run = mpiscar.open_run(old / "xorx")
    pd.testing.assert_frame_equal(run.table(), pd.read_csv(old / "xorx.csv"), atol=1e-13)
    assert_holds_the_spectrum(run, FINISHED["xorx"])
    assert_holds_the_spectrum(analysed(FINISHED["xorx"], old / "xorx"), FINISHED["xorx"])


def test_an_old_run_claims_no_verdict(old):
    assert mpiscar.open_run(old / "xorx").verdict == "undecided"
    assert "verdict" not in mpiscar.open_run(old / "sweep").summary()


def test_an_old_network_gives_its_old_scores(old):
    table = analysed(FINISHED["xorx"], until="classify", qcnn={"network": old / "xorx/network.json"}).table()
    np.testing.assert_allclose(table["q"], pd.read_csv(old / "xorx.csv")["q"], atol=1e-5)


@pytest.mark.parametrize(("name", "states"), [("paired", 47), ("sweep", 20), ("dropped", 20)])
def test_an_old_folder_gets_the_new_page_in_place_of_its_own(old, name, states):
    figures = old / name / "figures"
    figures.mkdir(exist_ok=True)
    (figures / "fig2.png").write_text("as that release drew it")
    (old / name / "report.html").write_text('<a href="figures/fig2.png">PNG</a>')
    swept = {"sweep": {"model.delta": [0.1, 0.3], "keep_vectors": name == "sweep"}} if name != "paired" else {}
    analysed(FINISHED.get(name, SWEPT), old / name, "report", qcnn={"steps": 5, "restarts": 1}, **swept)
    page = (old / name / "report.html").read_text(encoding="utf-8")
    assert "Verdict: " in page and f"{states} eigenstates" in page
    assert not (figures / "fig2.png").exists()
