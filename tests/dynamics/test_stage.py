import pandas as pd
import pytest

import mpiscar
from mpiscar.errors import Stopped
from mpiscar.workflow import quenching
from tests.support import cli, needs_slepc, write_job

MODEL = {"name": "pxp", "n": 12, "boundary": "periodic"}
QUENCH = {"times": {"start": -6, "stop": 60, "count": 133}, "operators": {"walls": "01 + 10"}, "entropy": True}
KICKED = QUENCH | {"times": {"stop": 9, "count": 31}, "drive": [{"duration": 2.1}, {"terms": "1", "duration": 0}]}


def job(quench, **tables):
    return {"model": MODEL, "quench": quench, "dask": {"mode": "serial"}, **tables}


def stop_at(monkeypatch, call):
    """Ask to stop at that chance to. Returns a list that counts the chances."""
    chances = []

    def check_stop(comm):
        chances.append(1)
        if len(chances) == call:
            raise Stopped("asked to")

    monkeypatch.setattr(quenching, "check_stop", check_stop)
    return chances


def assert_is_the_quench(table, keys):
    pd.testing.assert_frame_equal(table, mpiscar.quench(MODEL, **keys), rtol=0, atol=1e-11)


@pytest.mark.parametrize("keys", [QUENCH, KICKED, {"times": [3, 60]}], ids=["states", "drive", "moments"])
def test_a_stopped_quench_resumes_where_it_was(keys, tmp_path, monkeypatch):
    monkeypatch.setattr(quenching, "export", lambda context: None)
    whole = stop_at(monkeypatch, 0)
    mpiscar.run(job(keys), tmp_path / "whole", until="quench")
    stop_at(monkeypatch, 3)
    with pytest.raises(Stopped):
        mpiscar.run(job(keys), tmp_path / "run", until="quench")
    rest = stop_at(monkeypatch, 0)
    run = mpiscar.run(job(keys), tmp_path / "run", until="quench")
    assert len(rest) <= len(whole) - 2
    assert_is_the_quench(run.quench_table(), keys)
    assert not list(run.folder.rglob("*.npz"))


def test_a_damaged_checkpoint_is_not_used(tmp_path, monkeypatch):
    stop_at(monkeypatch, 2)
    with pytest.raises(Stopped):
        mpiscar.run(job(QUENCH), tmp_path, until="quench")
    (path,) = tmp_path.rglob("*.npz")
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
    assert_is_the_quench(mpiscar.run(job(QUENCH), tmp_path, until="quench").quench_table(), QUENCH)


@needs_slepc
@pytest.mark.slow
@pytest.mark.parametrize("keys", [QUENCH, {"times": [3, 60]}], ids=["states", "moments"])
def test_the_command_resumes_on_other_ranks_and_solves_for_nothing(keys, tmp_path, monkeypatch):
    path, out = write_job(tmp_path, **job(keys)), tmp_path / "run"
    stop_at(monkeypatch, 3)
    with pytest.raises(Stopped):
        mpiscar.run(path, out, until="quench")
    assert "% is saved" in cli("status", out).stdout
    assert "resuming" in cli("quench", path, "--out", out, ranks=2).stderr
    assert_is_the_quench(pd.read_csv(out / "quench.csv"), keys)
    assert (out / "figures/quench.png").exists() and not list(out.rglob("amplitudes"))
    cli("verify", out)


def test_a_whole_run_reports_its_quench_and_redoes_it_after_a_change(tmp_path, capsys):
    keys = {"state": "10", "operators": {"walls": "01 + 10"}, "profiles": {"density": "1"}}
    tables = {"qcnn": {"steps": 5, "restarts": 1}, "spectrum": {"target": 1.3, "count": 2}}
    run = mpiscar.run(job(keys, **tables), tmp_path)
    summary = capsys.readouterr().out
    assert "the fidelity returns to 0.8" in summary and "at t = 4.7" in summary and "Thermal:" in summary
    assert "<h2>Quench</h2>" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert run.quench_table()[["density_1", "density_2"]].iloc[0].tolist() == pytest.approx([1, 0])
    mpiscar.run(job(keys | {"state": "01"}, **tables), tmp_path, until="quench")
    assert pd.read_csv(tmp_path / "quench.csv")["density_1"][0] == pytest.approx(0)


def test_a_sweep_of_quenches(tmp_path):
    swept = {"quench.state": ["10", "100"], "model.omega": [2.0, 4.0]}
    mpiscar.run(job({"times": [0.5, 1.0]}, sweep=swept), tmp_path, until="quench")
    table = pd.read_csv(tmp_path / "quench.csv", dtype={"quench.state": str}).set_index([*swept, "time"])["fidelity"]
    assert table["100", 4.0, 0.5] == pytest.approx(table["100", 2.0, 1.0])
    assert table["10", 2.0, 1.0] == pytest.approx(mpiscar.quench(MODEL, "10", [1])["fidelity"][0])
    assert (tmp_path / "figures/quench.png").exists()
