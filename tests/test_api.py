"""The front door: its names, its arguments, and all that the manual of release 0.1.0 promised."""

import gc
import inspect
import json
import runpy
import shutil

import numpy as np
import pytest
from typer.main import get_command

import mpiscar
from mpiscar.cli.commands import app
from mpiscar.spectrum.settings import SpectrumTable
from tests.runs import analysed
from tests.support import ROOT

SMALL = {"name": "xorx", "n": 8, "n_dw": [1, 2]}


@pytest.fixture(scope="module")
def run():
    return analysed(SMALL)


@pytest.fixture(scope="module")
def sweep():
    return analysed(SMALL, until="diagonalize", sweep={"model.delta": [0.1, 0.2]})


def test_dir_lists_the_public_names_and_each_loads():
    assert dir(mpiscar) == sorted(mpiscar.__all__)
    for name in dir(mpiscar):
        value = getattr(mpiscar, name)
        assert not callable(value) or inspect.getdoc(value), name
    assert not hasattr(mpiscar, "solver")


def test_solve_takes_every_key_of_the_spectrum_table_by_name():
    assert set(inspect.signature(mpiscar.solve).parameters) >= {"model", "out", *SpectrumTable.model_fields}


@pytest.mark.parametrize(
    "call",
    [
        lambda run, sweep: mpiscar.run(3),
        lambda run, sweep: mpiscar.run({"model": SMALL}, 3.5),
        lambda run, sweep: mpiscar.run({"model": SMALL}, until=["train"]),
        lambda run, sweep: mpiscar.solve("xorx"),
        lambda run, sweep: mpiscar.solve(SMALL, window=1.0),
        lambda run, sweep: mpiscar.model(None),
        lambda run, sweep: mpiscar.model("xorx", n="many"),
        lambda run, sweep: mpiscar.open_run(None),
        lambda run, sweep: mpiscar.Job(model=SMALL, seed=-1),
        lambda run, sweep: mpiscar.Job("job.toml"),
        lambda run, sweep: mpiscar.Job.load(None),
        lambda run, sweep: run.state(1.5),
        lambda run, sweep: run.state(None),
        lambda run, sweep: run.state("3"),
        lambda run, sweep: run.state(56),
        lambda run, sweep: run.state([]),
        lambda run, sweep: run.state([0.5, 1]),
        lambda run, sweep: run.state(run.table()),  # of two sectors
        lambda run, sweep: run.classifier(),
        lambda run, sweep: sweep[2],
        lambda run, sweep: sweep["first"],
    ],
)
def test_wrong_arguments_are_input_errors(run, sweep, call):
    with pytest.raises(mpiscar.InputError):
        call(run, sweep)


def test_several_rows_come_as_columns_in_the_order_asked(run):
    table = run.table()
    rows = table.query("sector == 2").sample(9, random_state=0)
    configurations, amplitudes = run.state(rows)
    matrix = run.model.matrix(2)
    np.testing.assert_array_equal(configurations, run.model.basis(2))
    np.testing.assert_allclose(matrix @ amplitudes, amplitudes * rows["energy"].to_numpy(), atol=1e-12)
    np.testing.assert_array_equal(run.state(list(rows.index))[1], amplitudes)
    np.testing.assert_array_equal(run.state(rows.iloc[3])[1], amplitudes[:, 3])
    assert run.state(table["sector"] == 1)[1].shape == (21, 21)


def test_runs_print_well(run, sweep, tmp_path):
    assert repr(run).startswith("<Run of xorx, n = 8, in ")
    assert "<th>entropy</th>" in run._repr_html_()
    assert "<th>model.delta</th>" in sweep._repr_html_()
    assert "&lt;b&gt;" in analysed(SMALL, tmp_path / "<b>", until="diagonalize")._repr_html_()


def test_a_point_outlives_its_temporary_sweep():
    point = analysed(SMALL, until="diagonalize", sweep={"model.delta": [0.1]})[0]
    assert len(point.table()) == 56


def test_the_manuals_tables_of_keys_are_current_and_complete():
    script = runpy.run_path(str(ROOT / "scripts/key_tables.py"))
    for page in (ROOT / "docs").rglob("*.md"):
        assert script["filled"](page.read_text()) == page.read_text(), f"Run scripts/key_tables.py {page}"
    tables = script["table_classes"]().values()
    fields = {f"{table.__name__}.{key}": field for table in tables for key, field in table.model_fields.items()}
    assert not [key for key, field in fields.items() if not field.description]


RELEASED_MEMBERS = {
    "mpiscar": "model solve run open_run Job MpiscarError InputError StoreError Stopped Run Sweep",
    "run": "table state classifier model folder plot entropy expectation fidelity quench density level_statistics "
    "candidates",
    "sweep": "table summary points",
    "model": "basis matrix",
    "effective_xorx": "single_wall_levels single_wall_band BOUND_STATES",
    "effective_pxp": "symmetric_subspace quasimodes",
}
RELEASED_COLUMNS = """energy residual sector block degeneracy basis_fixed entropy participation_ratio reference_overlap
    sz_mean sz_variance ferro_weight antiferro_weight known_scar"""
RELEASED_COMMANDS = {
    "init": "",
    "plan": "--out --ranks",
    **dict.fromkeys(["run", "diagonalize", "analyze", "train", "classify", "report"], "--out --point"),
    "table": "--summary",
    "status": "",
    "verify": "",
    "submit": "--out --dry-run",
    "doctor": "",
    "supervise": "",
    "hardware plan": "--out --json",
    "hardware submit": "--out --resume",
    "hardware status": "--out --json",
    "hardware collect": "--out --wait",
    "hardware cancel": "--out",
}


def test_the_released_members_and_columns_are_there(run, sweep):
    owners = {"mpiscar": mpiscar, "run": run, "sweep": sweep, "model": run.model, **vars(mpiscar.chains)}
    for owner, names in RELEASED_MEMBERS.items():
        assert [name for name in names.split() if not hasattr(owners[owner], name)] == []
    assert set(RELEASED_COLUMNS.split()) <= set(run.table())


def test_the_released_calls_still_work():
    run = mpiscar.solve(mpiscar.model("pxp", n=10, boundary="periodic"), window=[1.0, 3.0])
    best = run.table().nlargest(2, "reference_overlap")
    assert run.entropy(cut=3, rows=best, client=None).shape == (2,)
    assert run.expectation(operators="ZZ", coupling=2, sites=1, rows=best).shape == (2,)
    assert run.fidelity(times=[0], rows=best) == pytest.approx([1])
    assert run.quench(times=[0], state="10") == pytest.approx([1])
    assert len(run.density(width=0.1, rows=best, differences=True)) == 2
    assert "mean_ratio" in run.level_statistics(edge=0.15)
    assert "energy" in run.candidates()
    assert run.plot(y=run.expectation("1") / 10, x="energy", sector=0, ax=None).has_data()


@pytest.mark.parametrize("name", RELEASED_COMMANDS)
def test_the_released_commands_and_options_are_there(name):
    command = get_command(app)
    for word in name.split():
        command = command.commands[word]
    assert set(RELEASED_COMMANDS[name].split()) <= {option for each in command.params for option in each.opts}


def test_the_released_job_files_and_every_released_key_still_load(tmp_path):
    """The archive holds the jobs that the release shipped, and its record of each, which names every key."""
    shutil.unpack_archive(ROOT / "tests/data/released-jobs.zip", tmp_path)
    files = list(tmp_path.rglob("*.toml"))
    assert len(files) == 20
    for file in files:
        mpiscar.Job.load(file)
    for record in json.loads((tmp_path / "records.json").read_text()):
        mpiscar.Job(**record)


def test_a_run_leaves_the_garbage_collector_as_it_found_it():
    before = gc.get_threshold()
    with pytest.raises(mpiscar.InputError):
        mpiscar.run({"model": {"name": "pxp", "n": 8}}, until="nowhere")
    assert gc.get_threshold() == before
