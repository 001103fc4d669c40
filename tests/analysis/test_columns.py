from dataclasses import replace

import numpy as np
import pytest

import mpiscar
from mpiscar.analysis.columns import COLUMNS, Column
from mpiscar.errors import InputError
from tests.runs import analysed

MODEL = {"name": "custom", "n": 5, "terms": ["ZZ", ["X", 0.9], ["Z", 0.8]]}
PEAK = Column("peak", "The largest probability.", lambda states: states.probabilities.max(axis=1), label="top weight")


@pytest.fixture
def registry():
    """COLUMNS, put back as it was afterwards."""
    before = dict(COLUMNS)
    yield COLUMNS
    for name in set(COLUMNS) - set(before):
        COLUMNS.remove(name)
    for column in before.values():
        COLUMNS.add(column)


def test_a_column_from_outside_reaches_the_table_a_sweep_and_the_report(registry, tmp_path):
    registry.add(PEAK)
    registry.add(Column("never", "Only for long chains.", len, applies=lambda model: model.n > 20))
    job = {"model": MODEL, "dask": {"mode": "serial"}}
    run = mpiscar.run(job, tmp_path / "run")
    assert run.table()["peak"].to_numpy() == pytest.approx([np.max(abs(run.state(row)[1]) ** 2) for row in range(32)])
    assert "never" not in run.table()
    assert (run.folder / "figures/observables.png").exists()

    sweep = mpiscar.run(job | {"sweep": {"model.n": [4, 5]}}, tmp_path / "sweep")
    assert sweep.summary()["peak"][1] == pytest.approx(run.table()["peak"].mean())
    assert "mean top weight" in (sweep.folder / "report.html").read_text(encoding="utf-8")


def test_resuming_measures_what_is_new_or_changed_and_nothing_else(registry, tmp_path):
    measured = []

    def counting(states):
        measured.append(len(states))
        return np.ones(len(states))

    registry.add(Column("ones", "Counts its calls.", counting))
    before = analysed(MODEL, tmp_path, analysis={"operators": {"a": "1"}, "cuts": 2}).table()
    after = analysed(MODEL, tmp_path, analysis={"operators": {"a": "0"}}).table()
    assert list(before["a"] + after["a"]) == pytest.approx([5] * 32)
    assert "entropy_2" not in after and sum(measured) == 32

    registry.add(PEAK)
    registry.add(replace(registry["sz_mean"], measure=counting, version=99))
    table = analysed(MODEL, tmp_path).table()
    assert table["peak"].between(1 / 32, 1).all() and (table["sz_mean"] == 1).all()


def test_a_faulty_column_is_named(registry):
    with pytest.raises(InputError, match="column of their own"):
        Column("energy", "Taken.", len)
    with pytest.raises(InputError, match="column of their own"):
        analysed({"name": "pxp", "n": 6}, analysis={"operators": {"k_weight": "Z"}})
    registry.add(Column("whole", "One number for all.", lambda states: states.probabilities.sum()))
    with pytest.raises(InputError, match="'whole' gave float64 values of shape"):
        analysed(MODEL)
