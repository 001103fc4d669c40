"""Values that are copied from a state's partner must be those of the state itself."""

import numpy as np
import pytest

import mpiscar
from mpiscar.analysis.columns import SiteStates
from mpiscar.scars.rank import window_columns
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.partners import first_partners

RING = {"name": "pxp", "n": 12, "boundary": "periodic"}
ISING_RING = {"name": "custom", "n": 7, "boundary": "periodic", "terms": ["ZZ", ["X", 0.9], ["Z", 0.7]]}
TORUS = {"name": "pxp", "lattice": "square", "shape": [4, 4], "boundary": "periodic"}
FIELDS = {"name": "custom", "n": 7, "terms": ["ZZ", ["X", 0.9], ["Z", 0.7]]}
COMPLEX_RING = ISING_RING | {"terms": [*ISING_RING["terms"], ["XY - YX", 0.4], ["XYZ", 0.3]]}


def analysed(model, folder, **spectrum):
    job = {"model": model, "spectrum": spectrum, "scars": {"discover": False}, "dask": {"mode": "serial"}}
    return mpiscar.run(job | {"analysis": {"operators": {"flips": "X", "current": "XY - YX"}}}, folder, until="analyze")


def measured_share(run):
    firsts = first_partners(run.store, run.model.build())
    return 1.0 if firsts is None else len(set(firsts)) / len(firsts)


def assert_each_row_describes_its_own_state(run):
    table = run.table()
    model = run.model.build()
    states = SiteStates(model, model.sector(), np.array([run.state(row)[1] for row in table.index]))
    expected = {column.name: column.values(states) for column in [*mpiscar.COLUMNS.values(), *run.model.columns()]}
    expected |= {"flips": run.expectation("X"), "current": run.expectation("XY - YX")}
    if "window_entropy" in table:
        expected["window_entropy"] = window_columns(states)["window_entropy"]
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, atol=1e-10, err_msg=name)


@pytest.mark.parametrize(
    ("model", "spectrum", "least", "most"),
    [
        (RING, {}, 0.25, 0.4),
        (RING, {"window": [-1, 3]}, 0.3, 0.6),
        ({"name": "pxp", "n": 11}, {}, 0.5, 0.6),
        (ISING_RING, {}, 0.55, 0.6),
        (TORUS, {"window": [1, 1.4]}, 0.5, 0.9),  # a quarter turn also relates blocks, and changes the half's entropy
        (FIELDS, {}, 1, 1),
        (COMPLEX_RING, {}, 1, 1),
    ],
)
def test_partners_share_their_values(tmp_path, model, spectrum, least, most):
    run = analysed(model, tmp_path, **spectrum)
    assert least <= measured_share(run) <= most
    assert_each_row_describes_its_own_state(run)


def test_a_run_that_stops_among_the_partners_resumes(tmp_path, monkeypatch):
    write = StoreWriter.write_result
    written = []

    def stopping(store, name, batch, columns):
        written.append(name)
        if "entropy" in columns and written.count(name) == 4:
            raise KeyboardInterrupt
        write(store, name, batch, columns)

    monkeypatch.setattr(StoreWriter, "write_result", stopping)
    with pytest.raises(KeyboardInterrupt):
        analysed(RING, tmp_path)
    assert_each_row_describes_its_own_state(analysed(RING, tmp_path))
