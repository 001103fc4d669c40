"""Runs written in format version 1, with the tables that they gave then. Never regenerate the archive."""

import shutil

import numpy as np
import pandas as pd
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.workflow.verify import verify
from tests.support import ROOT

MODELS = {"xorx": {"name": "xorx", "n": 8, "n_dw": 2}, "ring": {"name": "pxp", "n": 6, "boundary": "periodic"}}


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(ROOT / "tests/data/format-1.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", MODELS)
def test_an_old_run_opens_whole(old, name):
    run = mpiscar.open_run(old / name)
    verify(run.folder, SERIAL)
    pd.testing.assert_frame_equal(run.table(), pd.read_csv(old / f"{name}.csv"), atol=1e-14)
    states = np.column_stack([run.state(row)[1] for row in run.table().index])
    matrix = mpiscar.model(**MODELS[name]).matrix()
    np.testing.assert_allclose(states.T @ matrix @ states, np.diag(run.table()["energy"]), atol=1e-10)


def test_an_old_network_gives_its_old_scores(old):
    job = {"model": MODELS["xorx"], "qcnn": {"network": old / "xorx/network.json"}, "dask": {"mode": "serial"}}
    table = mpiscar.run(job, old / "again", until="classify").table()
    np.testing.assert_allclose(table["q"], pd.read_csv(old / "xorx.csv")["q"], atol=1e-5)
