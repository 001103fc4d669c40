"""[storage] vectors = "scars", against the same job with all its vectors."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.store.draft import SliceDraft
from mpiscar.workflow import thinning
from mpiscar.workflow.verify import verify
from tests.runs import analysed
from tests.support import cli, needs_slepc, write_job

MODEL = {"name": "xorx", "n": 13, "n_dw": [2, 3, 4]}
FEW = {"vectors": "scars", "sample": 0.02}
QUICK = {"preset": "paper", "sliding_sites": 6, "steps": 60, "restarts": 1}


def vector_bytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("amplitudes/c.*"))


@pytest.fixture(scope="module")
def whole():
    return analysed(MODEL, until="classify", qcnn=QUICK)


@pytest.fixture(scope="module")
def thinned(tmp_path_factory):
    folder, sizes, commit = tmp_path_factory.mktemp("thinned"), [], SliceDraft.commit

    def commit_and_weigh(self, **keys):
        key = commit(self, **keys)
        sizes.append(vector_bytes(folder))
        return key

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(thinning, "LEAST_ROUND_BYTES", 0)
        patch.setattr(SliceDraft, "commit", commit_and_weigh)
        run = analysed(MODEL, folder, until="classify", qcnn=QUICK, storage=FEW)
    run.peak = max(sizes)
    return run


def test_the_table_is_whole_and_the_scars_keep_their_vectors(whole, thinned):
    table, expected = thinned.table(), whole.table()
    pd.testing.assert_frame_equal(table.drop(columns="has_vector"), expected, atol=1e-9)
    assert thinned.verdict == whole.verdict == "scars"
    rows = [*thinned.scars()["row"], *thinned.candidates().index]
    assert len(rows) >= 3
    assert table["has_vector"][rows].all()
    for row in rows:
        np.testing.assert_allclose(thinned.state(row)[1], whole.state(row)[1], atol=1e-9)
    with pytest.raises(mpiscar.InputError, match="has_vector"):
        thinned.state(table["has_vector"].idxmin())
    assert verify(thinned.folder, SERIAL).startswith("OK: 1,914 states")
    xr.open_datatree(thinned.store.root, engine="zarr", consolidated=False)


def test_the_disk_never_holds_all_vectors(whole, thinned):
    """The largest of the six blocks is a third of all."""
    assert vector_bytes(thinned.folder) < 0.3 * vector_bytes(whole.folder)
    assert thinned.peak < 0.6 * vector_bytes(whole.folder)


def test_a_later_column_covers_the_kept_states_until_all_are_asked_for_again(tmp_path):
    model, cuts = MODEL | {"n_dw": 2}, {"cuts": 3}
    analysed(model, tmp_path, storage=FEW, qcnn=QUICK)
    some = analysed(model, tmp_path, storage=FEW, qcnn=QUICK, analysis=cuts).table()
    assert (some["entropy_3"].notna() == some["has_vector"]).all()
    assert some["entropy"].notna().all()
    table = analysed(model, tmp_path, analysis=cuts).table()
    assert "has_vector" not in table
    assert table["entropy_3"].notna().all()
    kept = some["has_vector"] & some["basis_fixed"]
    np.testing.assert_allclose(some["entropy_3"][kept], table["entropy_3"][kept], atol=1e-9)


def test_scars_hidden_in_a_degenerate_level_are_still_found():
    """The search turns the zero modes after their slices were thinned."""
    ring = {"name": "pxp", "n": 16, "boundary": "periodic"}
    tables = {"spectrum": {"blocks": {"k": 0}}, "qcnn": QUICK}
    few, every = analysed(ring, storage=FEW, **tables), analysed(ring, **tables)
    assert not few.table()["has_vector"].all()
    np.testing.assert_allclose(few.table()["entropy"], every.table()["entropy"], atol=1e-8)
    pd.testing.assert_frame_equal(few.scars(), every.scars(), atol=1e-6)


@needs_slepc
@pytest.mark.slow
def test_on_two_ranks(whole, tmp_path):
    job = write_job(tmp_path, model=MODEL, qcnn=QUICK, storage=FEW)
    assert "storage: kept the vectors of" in cli("analyze", job, "--out", tmp_path / "run", ranks=2).stderr
    table = mpiscar.open_run(tmp_path / "run").table().query("basis_fixed")
    np.testing.assert_allclose(table["entropy"], whole.table()["entropy"][table.index], atol=1e-8)
    assert table["has_vector"].mean() < 0.3
