import io

import numpy as np
import pandas as pd
import pytest

import mpiscar
from mpiscar.errors import InputError
from tests.support import cli, needs_slepc, read_table, write_job

SERIAL = {"dask": {"mode": "serial"}}
DISORDERED = {"name": "ssh", "n": 6, "terms": [["Z", {"uniform": [-1, 1]}]]}
QUICK = {"preset": "paper", "steps": 150, "restarts": 1}


def test_error_bars_are_taken_over_the_seeds(tmp_path):
    keys = {"model": {"J_e": [0.5, 1], "disorder_seed": {"range": 3}}}
    sweep = mpiscar.run({"model": DISORDERED, "sweep": keys, **SERIAL}, tmp_path, until="analyze")
    table, summary = sweep.table(), sweep.summary()
    assert len(table) == 6 * 20
    for (coupling, seed), rows in table.groupby(["model.J_e", "model.disorder_seed"]):
        matrix = mpiscar.model(**DISORDERED, J_e=coupling, disorder_seed=seed).matrix()
        np.testing.assert_allclose(rows["energy"], np.linalg.eigvalsh(matrix.toarray()), atol=1e-12)
    means = table["entropy"].to_numpy().reshape(2, 3, 20).mean(axis=2)
    np.testing.assert_allclose(summary["entropy"], means.mean(axis=1))
    np.testing.assert_allclose(summary["entropy_error"], means.std(axis=1, ddof=1) / np.sqrt(3))
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "summary.csv"), summary)


def test_a_sweep_extends_without_redoing_points_but_refuses_another_model(tmp_path):
    def run(model, deltas):
        return mpiscar.run({"model": model, "sweep": {"model.delta": deltas}}, tmp_path, until="diagonalize")

    model = {"name": "xorx", "n": 6, "n_dw": 1}
    chunk = next(run(model, [1]).folder.rglob("amplitudes/c.0.0"))
    written = chunk.stat().st_mtime_ns
    assert len(run(model, [0.5, 1.0]).table()) == 20
    assert chunk.stat().st_mtime_ns == written
    assert len(list((tmp_path / "points").iterdir())) == 2
    with pytest.raises(InputError, match="sweep of another job"):
        run(model | {"n": 7}, [0.5])


@needs_slepc
def test_ranks_share_points_and_one_network_and_drop_the_vectors(tmp_path):
    keys = {"model.delta": [0.1, 0.3, 0.5], "keep_vectors": False}
    job, out = write_job(tmp_path, model={"name": "xorx", "n": 8, "n_dw": 2}, qcnn=QUICK, sweep=keys), tmp_path / "run"
    log = cli("run", job, "--out", out, "--point", 1).stderr + cli("run", job, "--out", out, ranks=2).stderr
    assert log.count("train: loss") == 1
    assert not list(out.rglob("amplitudes"))
    table = read_table(out)
    assert len(table) == 3 * 35
    assert np.ptp(table.query("known_scar")["q"]) < 1e-5  # the scar and the network are the same at every delta
    assert len(pd.read_csv(io.StringIO(cli("table", out, "--summary").stdout))) == 3
    with pytest.raises(InputError, match="keep_vectors"):
        mpiscar.open_run(out)[0].state(0)

    assert "slices to solve" not in cli("run", job, "--out", out).stderr
    kept = {"model": {"name": "xorx", "n": 8, "n_dw": 2}, "sweep": {"model.delta": [0.1]}}
    assert len(mpiscar.run(kept, out, until="diagonalize")[0].state(0)[1]) == 35


def test_text_in_a_swept_key_stays_text(tmp_path):
    keys = {"model.terms.1.operators": ["+- + -+", "ZZ"]}
    mpiscar.run({"model": DISORDERED, "sweep": keys}, tmp_path, until="diagonalize")
    assert set(pd.read_csv(tmp_path / "table.csv")["model.terms.1.operators"]) == {'"+- + -+"', "ZZ"}


@pytest.mark.slow
def test_each_setting_has_its_verdict_and_a_tower_is_followed_over_n(tmp_path):
    keys = {"model.n": [10, 12], "seed": [0, 1]}
    sweep = mpiscar.run({"model": {"name": "xorx", "n": 10}, "sweep": keys, **SERIAL}, tmp_path, until="analyze")
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert summary[["model.n", "seeds", "verdict", "scars"]].to_numpy().tolist() == [
        [10, 2, "scars", 5],
        [12, 2, "scars", 6],
    ]
    scars = pd.read_csv(tmp_path / "scars.csv")
    assert scars.groupby("point").size().tolist() == [5, 5, 6, 6]
    assert scars["energy"].tolist() == pytest.approx(
        [sweep[point].table()["energy"][row] for point, row in zip(scars["point"], scars["row"], strict=True)]
    )
    towers = pd.read_csv(tmp_path / "towers.csv")
    assert towers["tower"].nunique() == 1
    assert towers["spacing"].tolist() == pytest.approx([3.8] * 4)


def test_a_point_with_a_quench_and_no_vectors_takes_ten_files(tmp_path):
    keys = {"model.omega": [1, 2], "keep_vectors": False}
    tables = {"quench": {"times": {"stop": 1, "count": 3}}, "qcnn": QUICK | {"steps": 5}, **SERIAL}
    sweep = mpiscar.run({"model": {"name": "pxp", "n": 8}, "sweep": keys, **tables}, tmp_path)
    assert len(list((tmp_path / "points").rglob("*"))) == 2 * 10
    fidelity = sweep.quench().set_index(["model.omega", "time"])["fidelity"]
    assert fidelity[1, 1.0] == pytest.approx(fidelity[2, 0.5])

    table = sweep.table()
    tables["quench"] = {"times": {"stop": 2, "count": 3}}
    sweep = mpiscar.run({"model": {"name": "pxp", "n": 8}, "sweep": keys, **tables}, tmp_path, until="quench")
    assert sweep.quench()["time"].max() == 2
    pd.testing.assert_series_equal(sweep.table()["entropy"], table["entropy"])  # a new quench needs no new solve
