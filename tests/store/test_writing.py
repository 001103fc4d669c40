"""The writer's parts, each read back by Zarr or Xarray themselves."""

import subprocess
import sys

import numpy as np
import pytest
import xarray as xr
import zarr

from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError, StoreError
from mpiscar.store import amplitudes, results, units
from mpiscar.store.published import Record
from mpiscar.store.store import Store
from mpiscar.store.writer import StoreWriter
from mpiscar.workflow.verify import verify
from tests.runs import analysed
from tests.support import ROOT, launcher, needs_slepc

MODEL = {"name": "xorx", "n": 9, "n_dw": 2}


def write_random_amplitudes(folder, comm, cases):
    """Files of 400 bytes, so that small arrays take many of them, and long states more than one each."""
    limits = units.FILE_BYTES, amplitudes.CHUNK_BYTES
    units.FILE_BYTES, amplitudes.CHUNK_BYTES = 400, 130
    try:
        for seed in range(cases):
            random = np.random.default_rng(seed)
            dimension = int(random.choice([1, 2, 7, 11, 24, 61]))
            states = random.integers(0, min(dimension, 14) + 1)
            vectors = random.normal(size=(dimension, states)) + 1j * random.normal(size=(dimension, states))
            vectors = vectors if seed % 2 else vectors.real
            writer = amplitudes.AmplitudeWriter(folder / str(seed), dimension, vectors.dtype.type, comm)
            for part in np.split(vectors[comm.rows(dimension)], np.sort(random.integers(0, states + 1, 2)), axis=1):
                writer.append(part)
            assert writer.finish() == states
            if comm.rank == 0:
                np.testing.assert_array_equal(zarr.open_array(folder / str(seed))[:], vectors.T)
                np.testing.assert_array_equal(units.read_rows(folder / str(seed), 1, 4), vectors.T[1:4])
    finally:
        units.FILE_BYTES, amplitudes.CHUNK_BYTES = limits


def test_amplitudes_of_any_shape_come_back(tmp_path):
    write_random_amplitudes(tmp_path, SERIAL, 24)


@needs_slepc
@pytest.mark.slow
def test_three_ranks_write_the_same_files_as_one(tmp_path):
    code = (
        "import pathlib, sys; from mpi4py import MPI; from mpiscar.communicator import Communicator;"
        "from tests.store.test_writing import write_random_amplitudes as write;"
        "write(pathlib.Path(sys.argv[1]), Communicator(MPI.COMM_WORLD), 12)"
    )
    subprocess.run([*launcher(3), sys.executable, "-c", code, tmp_path / "three"], cwd=ROOT, check=True, timeout=120)
    write_random_amplitudes(tmp_path / "one", SERIAL, 12)
    one, three = (
        {path.relative_to(tmp_path / name): path.read_bytes() for path in (tmp_path / name).glob("*/*")}
        for name in ("one", "three")
    )
    assert one == three


@pytest.mark.parametrize("keep", [0, 3, 200])
def test_a_cut_file_of_several_chunks_is_damage(tmp_path, monkeypatch, keep):
    monkeypatch.setattr(amplitudes, "CHUNK_BYTES", 130)
    writer = amplitudes.AmplitudeWriter(tmp_path / "a", 8, float, SERIAL)
    writer.append(np.eye(8))
    writer.finish()
    (file,) = (tmp_path / "a").glob("c.*")
    file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(StoreError):
        units.read_rows(tmp_path / "a", 2, 3)


@pytest.fixture
def store(tmp_path):
    return StoreWriter(analysed(MODEL, tmp_path).folder)


def odd_columns(count):
    numbers = np.arange(count)
    return {
        "real": np.where(numbers % 3, numbers / 7, np.nan),
        "complex": np.exp(1j * numbers),
        "flag": numbers % 2 == 0,
        "configuration": 2**61 + numbers,
        "text": np.array(["=1+1", "é"])[numbers % 2],
    }


def assert_same(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        assert found[name].dtype.kind == expected[name].dtype.kind
        np.testing.assert_array_equal(found[name], expected[name])


def test_results_of_any_type_survive_the_journal_a_torn_line_and_the_table(store):
    first, second = store.batches()
    store.write_result("odd", first, odd_columns(first.stop))
    with results.journal_path(store.paths).open("a") as journal:
        journal.write('{"format_version": 2, "stage": "anal')
    for _ in ("in the journal", "in the table"):
        reader = Store(store.folder)
        assert_same(reader.result("odd", first), odd_columns(first.stop))
        assert not reader.has_result("odd", second)
        store.pack_results()
    assert not results.journal_path(store.paths).exists()
    with pytest.raises(InputError, match="one value for each"):
        store.write_result("odd", second, {"wrong": np.zeros(3)})


def test_a_stages_data_is_plain_zarr_and_goes_with_its_record(store):
    arrays = {"small": np.eye(2) * 1j, "large": np.arange(6000).reshape(10, 20, 30), "none": np.empty((0, 3))}
    store.write_frame("series", odd_columns(5))
    store.write_arrays("rule", arrays)
    store.publish("mine", Record(data=["series", "rule"]), key="")
    assert_same(Store(store.folder).frame("series"), odd_columns(5))
    assert_same(Store(store.folder).arrays("rule"), arrays)
    tree = xr.open_datatree(store.root, engine="zarr", consolidated=False)
    np.testing.assert_array_equal(tree["rule"]["large"], arrays["large"])
    assert tree["series"].shape == (5, 6)

    (store.root / "rule/large/c.0.0.0").write_bytes(b"x")
    with pytest.raises(StoreError, match="rule/large"):
        verify(store.folder, SERIAL)
    analysed(MODEL, store.folder)
    assert "mine" not in Store(store.folder).published
    assert not store.has_data("series")


def test_replacing_states_drops_what_was_made_from_them(store):
    key, other = store.slices()
    before = store.vectors(key, range(38))
    store.replace_states(key, 4, -before[:, 4:6], {"basis_fixed": np.array([False, False])})
    reader = Store(store.folder)
    before[:, 4:6] *= -1
    np.testing.assert_array_equal(reader.vectors(key, range(38)), before)
    assert np.flatnonzero(~reader.columns(key)["basis_fixed"]).tolist() == [4, 5]
    assert list(reader.published) == ["diagonalize"]
    assert {batch.slice for parts in results.read_results(store.paths).values() for batch in parts} == {other}
    verify(analysed(MODEL, store.folder).folder, SERIAL)


def test_a_checkpoint_lasts_until_its_slice_is_committed(store):
    key = store.slices()[0]
    store.discard_slice(key)
    (store.checkpoint_folder(key) / "basis.npy").write_text("half")
    (store.checkpoint_folder("other") / "state.npy").write_text("half")
    analysed(MODEL, store.folder)
    assert [path.name for path in store.paths.unfinished.rglob("*.npy")] == ["state.npy"]
