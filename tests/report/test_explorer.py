import numpy as np
import pytest

import mpiscar
from mpiscar.report import explorer, payload, selection
from mpiscar.workflow import portraits
from tests.report.support import QUICK, decode, page_data, page_table

RING = {"name": "custom", "n": 6, "spin": 1, "boundary": "periodic", "terms": ["XX + YY", ["ZZ", 0.7], ["ZIZ", 0.3]]}


def data_of(run):
    return page_data((run.folder / "report.html").read_text(encoding="utf-8"))


def assert_portrays(run, data):
    """Each portrait belongs to its row, as the Python API gives that."""
    lattice = run.model.build().lattice
    shown = data["portraits"]
    rows = page_table(data)["row"].astype(int).to_numpy()
    profiles = shown["profile"].reshape(-1, lattice.n) / 100
    weights = shown["weights"].reshape(len(profiles), -1)
    for row, profile, weight in list(zip(rows[shown["outlined"] == 1], profiles, weights, strict=True))[::17]:
        configurations, amplitudes = run.state(int(row))
        assert weight[0] == pytest.approx(np.abs(amplitudes).max() ** 2, rel=1e-3)
        assert profile == pytest.approx(
            np.abs(amplitudes) ** 2 @ lattice.sz[lattice.digits(configurations)], abs=0.0051
        )
    entropies = shown["entropies"].reshape(-1, lattice.n - 1) / 1000
    for cut in (2, lattice.n // 2):
        assert entropies[:, cut - 1] == pytest.approx(run.entropy(cut, rows[shown["cut"] == 1]), abs=0.00051)


def test_the_page_holds_every_state_as_the_api_gives_it(xorx):
    data = data_of(xorx)
    table = xorx.table()
    shown = page_table(data)
    assert shown["energy"].to_numpy() == pytest.approx(table["energy"], abs=5.1e-7)
    for name in ("entropy", "q", "significance", "participation_ratio", "ferro_weight"):
        assert [f"{value:.4g}" for value in shown[name]] == [f"{value:.4g}" for value in table[name]]
    assert np.flatnonzero(data["table"]["kind"] == 0).tolist() == xorx.scars()["row"].tolist()
    assert set(np.flatnonzero(data["table"]["kind"] == 1)) == set(xorx.candidates().index)
    assert data["portraits"]["cut"].all()
    assert_portrays(xorx, data)


def test_complex_states_of_higher_spins_are_portrayed_on_workers(tmp_path, monkeypatch):
    monkeypatch.setattr(portraits, "_WORTH_WORKERS", 0)
    job = {"model": RING | {"particles": [5, 6]}, "scars": {"discover": False}, "dask": {"mode": "threads"}}
    run = mpiscar.run(job, tmp_path)
    assert_portrays(run, data_of(run))


@pytest.mark.parametrize("wanted", ["auto", "all"])
def test_past_its_limits_a_page_keeps_what_matters_and_says_so(tmp_path, monkeypatch, wanted):
    monkeypatch.setattr(selection, "MOST_STATES", 200)
    monkeypatch.setattr(explorer, "DATA_BYTES", 19_000)
    monkeypatch.setattr(selection, "_CUT_STATES", 16)
    job = QUICK | {"model": {"name": "xorx", "n": 12, "n_dw": 2}, "analysis": {"portraits": wanted}}
    run = mpiscar.run(job | {"qcnn": {"steps": 0, "restarts": 1}}, tmp_path)
    data = data_of(run)
    rows = page_table(data)["row"].astype(int).to_numpy()
    outlined, cut = (rows[data["portraits"][name] == 1] for name in ("outlined", "cut"))
    assert "a sample of 200, with every scar" in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert {*run.scars()["row"], *run.candidates().index} <= set(cut) <= set(outlined)
    assert np.diff(rows).max() <= 3
    assert (len(cut), len(outlined) < 200) == ((16, True) if wanted == "auto" else (200, False))
    assert_portrays(run, data)


def test_only_states_that_kept_their_vectors_are_portrayed(tmp_path):
    job = {"model": {"name": "xorx", "n": 12, "n_dw": 2}, "storage": {"vectors": "scars"}}
    run = mpiscar.run(QUICK | job | {"qcnn": {"steps": 0, "restarts": 1}}, tmp_path)
    data = data_of(run)
    assert not run.table()["has_vector"].all()
    assert data["portraits"]["outlined"].tolist() == run.table()["has_vector"].tolist()
    assert_portrays(run, data)


def test_shortened_numbers_print_as_the_true_ones():
    generator = np.random.default_rng(0)
    values = generator.normal(size=20_000) * 10.0 ** generator.integers(-30, 30, 20_000)
    shown = decode(payload.encode(payload.shortened(values)))
    assert [f"{value:.4g}" for value in shown] == [f"{value:.4g}" for value in values]
