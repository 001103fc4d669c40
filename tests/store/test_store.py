import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError, MpiscarError, StoreError
from mpiscar.files import exclusive_lock
from mpiscar.store import units
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.verify import verify
from tests.support import ROOT

JOB = {"model": {"name": "xorx", "n": 9, "n_dw": 2}, "dask": {"mode": "serial"}}
SLICE = "states.zarr/sector=2/reflection=+1/slice=0"


def analyze(folder, **changes):
    return mpiscar.run(JOB | changes, folder, until="analyze")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return analyze(tmp_path_factory.mktemp("store") / "run")


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original.folder, tmp_path / "a run é")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_xarray_opens_the_store(original):
    tree = xr.open_datatree(original.folder / "states.zarr", engine="zarr", consolidated=False)
    assert tree.attrs["format_version"] == 2
    assert {"job", "conventions", "versions"} <= tree.attrs.keys()
    data = tree["sector=2/reflection=+1/slice=0"]
    assert data["amplitudes"].dims == ("state", "basis")
    expected = original.table().query("block == 'reflection=+1'")["energy"]
    np.testing.assert_allclose(data["energy"], expected, atol=1e-13)


def test_complex_amplitudes_and_a_large_basis_are_plain_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(units, "INLINE_NUMBERS", 10)
    terms = ["Z", "ZZ", ["X", {"uniform": [-1, 1]}], ["Y", {"uniform": [-1, 1]}], ["XY", 0.3]]
    run = analyze(tmp_path, model={"name": "custom", "n": 5, "terms": terms})
    block = xr.open_datatree(run.store.root, engine="zarr", consolidated=False)["sector=0/all"]
    assert block["slice=0/amplitudes"].dtype == complex
    assert block["basis/representative"].shape == (32,)
    states = run.state(run.table())[1]
    np.testing.assert_allclose(run.model.matrix() @ states, states * block["slice=0/energy"].values, atol=1e-12)
    flip_a_bit(run.store.root / "sector=0/all/basis/representative/c.0")
    with pytest.raises(StoreError, match="representative"):
        verify(tmp_path, SERIAL)
    verify(analyze(tmp_path, model=run.model).folder, SERIAL)


@pytest.mark.slow
def test_the_papers_job_leaves_at_most_150_files(tmp_path):
    mpiscar.run(ROOT / "jobs/xorx.toml", tmp_path)
    assert len(list(tmp_path.rglob("*"))) <= 150


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def truncate(path):
    path.write_bytes(path.read_bytes()[:3])


def remove(path):
    shutil.rmtree(path) if path.is_dir() else path.unlink()


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        *(("amplitudes/c.0.0", damage) for damage in (flip_a_bit, truncate, remove)),
        ("amplitudes/zarr.json", truncate),
        ("energy/c.0", remove),
        ("zarr.json", truncate),
        ("../zarr.json", remove),
        ("../../../table/c.0.0", flip_a_bit),
        ("../../../table", remove),
        ("../../../zarr.json", remove),
        ("../slice=0", remove),
        ("../../reflection=+1", remove),
        ("../../../sector=2", remove),
    ],
)
def test_damage_is_an_error_and_a_rerun_mends_it(original, folder, part, damage):
    damage((folder / SLICE / part).resolve())
    with pytest.raises(StoreError, match="again"):
        run = mpiscar.open_run(folder)
        run.state(run.table().query("block == 'reflection=+1'").index[0])
    with pytest.raises(StoreError, match="again"):
        verify(folder, SERIAL)
    pd.testing.assert_frame_equal(analyze(folder).table(), original.table(), atol=1e-10)
    assert verify(folder, SERIAL).startswith("OK: 70 states")


def test_a_flipped_bit_in_any_file_of_the_store_fails_verify_and_a_rerun_mends_it(original, folder):
    random = np.random.default_rng(0)
    files = sorted(path for path in (folder / "states.zarr").rglob("*") if path.is_file())
    assert len(files) == 16
    for path in files:
        data = bytearray(path.read_bytes())
        data[random.integers(len(data))] ^= 1 << random.integers(8)
        path.write_bytes(data)
        with pytest.raises(StoreError, match="again"):
            verify(folder, SERIAL)
        pd.testing.assert_frame_equal(analyze(folder).table(), original.table(), atol=1e-10)
        verify(folder, SERIAL)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("states.zarr/zarr.json", '"known_scar": [', '"known_scar": [1'),
        (f"{SLICE}/amplitudes/zarr.json", "[38,", "[28,"),
    ],
)
def test_metadata_that_is_still_valid_json_is_caught(original, folder, file, old, new):
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new, 1))
    with pytest.raises(StoreError, match="fails its checksum"):
        verify(folder, SERIAL)
    pd.testing.assert_frame_equal(analyze(folder).table(), original.table(), atol=1e-10)


def test_a_damaged_root_is_rebuilt_without_solving_but_not_for_another_job(folder):
    chunk = folder / SLICE / "amplitudes/c.0.0"
    written = chunk.stat().st_mtime_ns
    truncate(folder / "states.zarr/zarr.json")
    with pytest.raises(InputError, match="another job"):
        analyze(folder, model=JOB["model"] | {"delta": 0.2})
    assert len(analyze(folder).table()) == 70
    assert chunk.stat().st_mtime_ns == written


def test_resuming_reads_no_vector_until_a_read_has_failed(original, folder, monkeypatch):
    chunk = folder / SLICE / "amplitudes/c.0.0"
    before = chunk.stat()
    flip_a_bit(chunk)
    os.utime(chunk, ns=(before.st_atime_ns, before.st_mtime_ns))  # as decay on the disk would leave it
    read, read_rows = [], units.read_rows
    monkeypatch.setattr(units, "read_rows", lambda path, *a, **k: read.append(path.name) or read_rows(path, *a, **k))
    analyze(folder)
    assert "energy" in read
    assert "amplitudes" not in read
    with pytest.raises(StoreError, match="again"):
        verify(folder, SERIAL)
    analyze(folder)
    assert verify(folder, SERIAL).startswith("OK: 70 states")


def test_verify_recomputes_residuals(folder):
    store = StoreWriter(folder)
    store.update(job=store.job | {"model": store.job["model"] | {"delta": 0.1000001}})
    with pytest.raises(StoreError, match="does not hold eigenstates"):
        verify(folder, SERIAL)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": JOB["model"] | {"delta": 0.2}}, "model.delta = 0.1, not 0.2"),
        ({"model": {"name": "pxp", "n": 9}}, "model.name = 'xorx', not 'pxp'"),
        ({"spectrum": {"window": [0, 1]}}, "spectrum.window"),
        ({"sweep": {"seed": [0, 1]}}, "holds a single run"),
    ],
)
def test_another_job_is_refused_with_nothing_lost(folder, changes, message):
    before = contents(folder)
    with pytest.raises(InputError, match=message):
        analyze(folder, **changes)
    assert contents(folder) == before


def test_a_second_writer_is_refused(folder):
    with exclusive_lock(folder / ".lock"), pytest.raises(InputError, match="Another mpiscar process"):
        analyze(folder)


def test_other_settings_reuse_the_eigenstates(folder):
    chunk = folder / SLICE / "amplitudes/c.0.0"
    written = chunk.stat().st_mtime_ns
    analyze(folder, seed=3, qcnn={"preset": "paper"}, spectrum={"memory": "2GB"})
    assert chunk.stat().st_mtime_ns == written


@pytest.mark.parametrize("window", [[100, 101], [-1.0000001, -1.0000001]])
def test_an_empty_window_does_not_block_its_correction(tmp_path, window):
    with pytest.raises(InputError, match="holds no level"):
        analyze(tmp_path, spectrum={"window": window})
    assert len(analyze(tmp_path).table()) == 70


def test_folders_that_are_not_runs(tmp_path):
    with pytest.raises(InputError, match="is not a run"):
        mpiscar.open_run(tmp_path)
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        analyze(tmp_path)
    with pytest.raises(InputError, match="is a file"):
        analyze(tmp_path / "report.html")
    assert contents(tmp_path) == {tmp_path / "report.html": b"mine"}


def test_somebody_elses_zarr_store_is_left_alone(tmp_path):
    xr.Dataset({"mine": ("x", [1, 2])}).to_zarr(tmp_path / "states.zarr", consolidated=False)
    before = contents(tmp_path)
    for _ in range(2):
        with pytest.raises(InputError, match=r"states\.zarr would be overwritten"):
            analyze(tmp_path)
    assert contents(tmp_path) == before


def test_a_quench_outlasts_a_new_choice_of_levels_but_blocks_another_model(tmp_path):
    job = {"model": {"name": "pxp", "n": 8}, "quench": {"times": {"stop": 1, "count": 3}}, "dask": {"mode": "serial"}}
    run = mpiscar.run(job, tmp_path, until="quench")
    (chunk,) = run.store.root.glob("*/c.0.0")
    written = chunk.stat().st_mtime_ns
    assert verify(tmp_path, SERIAL).startswith("OK: the results of quench")
    with pytest.raises(InputError, match="holds no level"):
        mpiscar.run(job | {"spectrum": {"window": [0.01, 0.011]}}, tmp_path, until="analyze")
    assert len(mpiscar.run(job | {"spectrum": {"window": [-9, 9]}}, tmp_path, until="analyze").table()) == 21
    assert chunk.stat().st_mtime_ns == written
    mpiscar.run(job, tmp_path / "other", until="quench")
    with pytest.raises(InputError, match="another job"):
        mpiscar.run(job | {"model": {"name": "pxp", "n": 10}}, tmp_path / "other", until="quench")


def test_an_unfinished_or_newer_store_gives_no_table(folder):
    root = folder / "states.zarr/zarr.json"
    metadata = json.loads(root.read_text())
    StoreWriter(folder).update(diagonalized=False)
    with pytest.raises(MpiscarError, match="not all there yet"):
        mpiscar.open_run(folder).table()
    metadata["attributes"]["format_version"] = 3
    root.write_text(json.dumps(metadata))
    for action in (mpiscar.open_run, analyze):
        with pytest.raises(InputError, match="Upgrade mpiscar"):
            action(folder)
