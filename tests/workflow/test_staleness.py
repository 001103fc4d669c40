"""Nothing stale, whichever command ran and whatever changed in between."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.files import exclusive_lock, shared_lock
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.file_count import count_files
from mpiscar.workflow.pipeline import run_job
from mpiscar.workflow.planning import machine_for, make_plan
from mpiscar.workflow.verify import verify
from tests.qcnn.reference import with_random_angles
from tests.runs import analysed
from tests.support import cli, write_job

MODEL = {"name": "xorx", "n": 8, "n_dw": 2}
QUICK = {"preset": "paper", "steps": 20, "restarts": 1}


def write_network(path, seed):
    path.write_text(with_random_angles(enhanced_qcnn(8), np.random.default_rng(seed)).to_json())
    return {"network": path}


def sweep_job(deltas, *, keep_vectors=True, **tables):
    sweep = {"model.delta": deltas, "keep_vectors": keep_vectors}
    return mpiscar.Job(model=MODEL, sweep=sweep, dask={"mode": "serial"}, **tables)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.stat().st_size}


@pytest.mark.parametrize("lock", [exclusive_lock, shared_lock])
@pytest.mark.parametrize("point", [None, 0])
def test_a_shorter_sweep_cannot_touch_a_running_one(tmp_path, lock, point):
    run_job(sweep_job([0.1, 0.2, 0.3]), tmp_path, "diagonalize", SERIAL, point=1)
    before = contents(tmp_path)
    with lock(tmp_path / ".lock"), pytest.raises(mpiscar.InputError, match="Another mpiscar process"):
        run_job(sweep_job([0.1]), tmp_path, "diagonalize", SERIAL, point=point)
    assert contents(tmp_path) == before


def test_the_tasks_of_a_job_array_share_the_sweep(tmp_path):
    job = sweep_job([0.1, 0.2, 0.3, 0.4])
    run_job(job, tmp_path, "diagonalize", SERIAL, point=0)
    with shared_lock(tmp_path / ".lock"):
        run_job(job, tmp_path, "diagonalize", SERIAL, point=1, every=2)
    assert [point.folder.exists() for point in mpiscar.open_run(tmp_path).points] == [True, True, False, True]


def test_points_without_vectors_follow_an_edited_network_and_take_few_files(tmp_path):
    def q_of(seed, folder, **keys):
        job = sweep_job([0.1, 0.2], qcnn=write_network(tmp_path / "network.json", seed), **keys)
        return mpiscar.run(job, tmp_path / folder, until="classify").table()["q"]

    first, second = (q_of(seed, "dropped", keep_vectors=False) for seed in (0, 1))
    assert np.abs(first - second).max() > 0.01
    np.testing.assert_allclose(second, q_of(1, "kept"), atol=1e-9)
    assert len(list((tmp_path / "dropped/points").rglob("*"))) == 2 * 7
    assert "vectors were not kept" in verify(mpiscar.open_run(tmp_path / "dropped")[0].folder, SERIAL)


def test_a_damaged_point_or_list_of_points_is_made_again(tmp_path):
    job = sweep_job([0.1], keep_vectors=False, qcnn=write_network(tmp_path / "network.json", 0))
    expected = mpiscar.run(job, tmp_path / "sweep", until="classify").table()
    for pattern in ("sweep.json", "points/*/states.zarr/zarr.json", "points/*/states.zarr/table/zarr.json"):
        (path,) = (tmp_path / "sweep").glob(pattern)
        path.write_text(path.read_text().replace("1", "3", 1))
        with pytest.raises(mpiscar.StoreError, match="again"):
            mpiscar.open_run(tmp_path / "sweep").table()
        pd.testing.assert_frame_equal(mpiscar.run(job, tmp_path / "sweep", until="classify").table(), expected)


def test_a_point_gets_its_own_report_only_when_asked(tmp_path, capsys):
    job = sweep_job([0.1, 0.2], keep_vectors=False, qcnn=write_network(tmp_path / "network.json", 0))
    run_job(job, tmp_path / "sweep", "run", SERIAL, point=1)
    assert not list(tmp_path.rglob("report.html"))
    run_job(job, tmp_path / "sweep", "report", SERIAL, point=1)
    assert list(tmp_path.rglob("report.html")) == [mpiscar.open_run(tmp_path / "sweep")[1].folder / "report.html"]
    assert "delta = 0.2" in capsys.readouterr().out


def test_a_new_column_or_formula_appears_on_resuming_also_after_a_slice_is_lost(tmp_path):
    analysed(MODEL, tmp_path)
    shutil.rmtree(next(tmp_path.rglob("slice=0")))
    column = mpiscar.Column("constant", "A number.", lambda states: np.ones(len(states)))
    try:
        mpiscar.COLUMNS.add(column)
        assert analysed(MODEL, tmp_path).table()["constant"].tolist() == [1] * 35
        mpiscar.COLUMNS.add(replace(column, measure=lambda states: np.zeros(len(states)), version=2))
        assert analysed(MODEL, tmp_path).table()["constant"].tolist() == [0] * 35
    finally:
        mpiscar.COLUMNS.remove("constant")
    assert "constant" not in analysed(MODEL, tmp_path).table()


def test_the_columns_are_the_same_whichever_command_ran():
    solved = list(mpiscar.solve(mpiscar.model(**MODEL)).table())
    assert {"entropy", "known_scar"} <= set(solved)
    assert list(analysed(MODEL, until="train", qcnn=QUICK).table()) == solved
    assert list(analysed(MODEL, until="classify", qcnn=QUICK).table())[: len(solved)] == solved


def test_scores_of_other_settings_leave_the_table_even_if_no_new_ones_are_made(tmp_path):
    assert "q" in analysed(MODEL, tmp_path, until="classify", qcnn=QUICK).table()
    assert "q" in analysed(MODEL, tmp_path, qcnn=QUICK).table()
    assert "q" not in analysed(MODEL, tmp_path, qcnn=QUICK | {"steps": 21}).table()


def test_an_altered_angle_fails_verify_and_is_trained_again(tmp_path):
    expected = analysed(MODEL, tmp_path, until="classify", qcnn=QUICK).table()
    for path in (*tmp_path.glob("networks/*.json"), tmp_path / "network.json"):
        network = json.loads(path.read_text())
        network["angles"][3] += 0.5
        path.write_text(json.dumps(network))
        with pytest.raises(mpiscar.StoreError, match=path.name):
            verify(tmp_path, SERIAL)
        pd.testing.assert_frame_equal(analysed(MODEL, tmp_path, until="classify", qcnn=QUICK).table(), expected)
        verify(tmp_path, SERIAL)


def test_each_rows_energy_and_residual_are_those_of_its_state():
    run = analysed({"name": "custom", "n": 9, "terms": ["ZZ", ["X", 1e-9]]}, until="diagonalize")
    table = run.table()
    states = run.state(table)[1]
    residuals = np.linalg.norm(run.model.matrix() @ states - states * table["energy"].to_numpy(), axis=0)
    np.testing.assert_allclose(residuals, table["residual"], atol=1e-13)
    assert table["energy"].is_monotonic_increasing


def test_plan_refuses_what_a_later_stage_would(tmp_path):
    job = write_job(tmp_path, model=MODEL, qcnn={"sliding_sites": 12})
    assert "sliding_sites" in cli("plan", job, status=2, cwd=tmp_path).stderr
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("sweep", [None, {"model.delta": [0.1, 0.2, 0.3], "keep_vectors": False}])
def test_plan_counts_the_files(tmp_path, sweep):
    job = mpiscar.Job(model=MODEL | {"n_dw": [1, 2, 3]}, qcnn=QUICK, sweep=sweep, dask={"mode": "serial"})
    point = (job.points() or [job])[0]
    estimate = count_files(job, make_plan(point, machine_for(point, tmp_path, SERIAL), SERIAL))
    mpiscar.run(job, tmp_path, until="classify")
    assert 0 <= estimate - len(list(tmp_path.rglob("*"))) <= 24  # the report, which is left out here


def test_stages_that_need_each_other_are_refused():
    first, second = mpiscar.Stage(), mpiscar.Stage()
    first.name, first.needs, second.name, second.needs = "hen", ("egg",), "egg", ("hen",)
    try:
        mpiscar.STAGES.add(first), mpiscar.STAGES.add(second)
        with pytest.raises(mpiscar.InputError, match="hen, egg need each other"):
            analysed(MODEL, until="hen")
    finally:
        mpiscar.STAGES.remove("hen"), mpiscar.STAGES.remove("egg")


def test_a_stages_new_version_runs_it_and_its_users_again(tmp_path, monkeypatch):
    before = StoreWriter(analysed(MODEL, tmp_path).folder).published
    monkeypatch.setattr(mpiscar.STAGES["analyze"], "version", 1000)
    after = analysed(MODEL, tmp_path).store.published
    assert [name for name in before if before[name] != after[name]] == ["analyze", "known"]


def test_a_stage_that_is_done_is_not_checked_against_a_smaller_machine(tmp_path):
    with pytest.raises(mpiscar.InputError, match="memory"):
        analysed(MODEL, tmp_path, spectrum={"memory": "1MB"})
    analysed(MODEL, tmp_path, until="diagonalize")
    assert "entropy" in analysed(MODEL, tmp_path, spectrum={"memory": "1MB"}).table()
