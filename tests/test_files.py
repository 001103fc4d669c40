"""Sealed JSON, and locks and lookups as the file systems of clusters answer them."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpiscar import files
from mpiscar.errors import InputError, StoreError
from tests.runs import analysed

MODEL = {"name": "xorx", "n": 6, "n_dw": 1}


def test_no_flipped_bit_changes_a_sealed_record_unnoticed(tmp_path):
    record = {"angles": [0.25, -3], "name": "a"}
    files.write_json(tmp_path / "a.json", record, version=2)
    text = (tmp_path / "a.json").read_bytes()
    assert files.read_json(tmp_path / "a.json", newest=2) == {"format_version": 2, **record}
    for bit in range(8 * len(text.strip())):
        flipped = bytearray(text)
        flipped[bit // 8] ^= 1 << bit % 8
        with pytest.raises((StoreError, InputError)):
            files.unsealed(bytes(flipped), source="a", newest=2)


def test_the_lock_is_a_record_lock_which_cluster_file_systems_pass_between_nodes(tmp_path):
    other = [sys.executable, "-c", "import fcntl; fcntl.lockf(open('lock', 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"]
    with files.exclusive_lock(tmp_path / "lock"):
        assert files.is_locked(tmp_path / "lock")  # which opens and closes the file, and must not drop the lock
        assert b"BlockingIOError" in subprocess.run(other, cwd=tmp_path, capture_output=True).stderr
    assert not files.is_locked(tmp_path / "lock")
    subprocess.run(other, cwd=tmp_path, check=True)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, 524])
def test_a_file_system_without_locks_is_refused_before_any_writing(tmp_path, monkeypatch, number):
    def unsupported(*arguments):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr(fcntl, "fcntl", unsupported)
    with pytest.raises(InputError, match="has no locks"):
        analysed(MODEL, tmp_path, until="diagonalize")
    assert [path.name for path in tmp_path.iterdir()] == [".lock"]


@pytest.mark.parametrize("option", ["localflock", "nolock", "local_lock=all"])
def test_a_mount_whose_locks_stay_on_the_node_is_refused(tmp_path, monkeypatch, option):
    for name in ("local", "local/shared", "local2"):
        (tmp_path / name).mkdir()
    mounts = [(Path("/"), ["rw"]), (tmp_path / "local", ["rw", option]), (tmp_path / "local/shared", ["flock"])]
    monkeypatch.setattr(files, "_mounts", lambda: mounts)
    with pytest.raises(InputError, match=option), files.exclusive_lock(tmp_path / "local/lock"):
        pass
    with files.exclusive_lock(tmp_path / "local/shared/lock"), files.exclusive_lock(tmp_path / "local2/lock"):
        pass


def test_a_run_outlasts_a_cache_of_failed_lookups(tmp_path, monkeypatch):
    """As NFS does for what other nodes make: a name that was missing stays so until its folder is opened."""
    missing, stale = set(), []
    exists, scandir = Path.exists, os.scandir

    def cached_exists(path):
        if path in missing and exists(path):
            stale.append(path.name)
        if not exists(path) and path.name.startswith(("states.zarr", "slice=", "sector=")):
            missing.add(path)
        return exists(path) and path not in missing

    def opening_scandir(folder):
        missing.difference_update([path for path in missing if path.parent == folder])
        return scandir(folder)

    monkeypatch.setattr(Path, "exists", cached_exists)
    monkeypatch.setattr(os, "scandir", opening_scandir)
    assert not (tmp_path / "states.zarr").exists()
    assert len(analysed(MODEL, tmp_path).table()) == 10
    assert {"states.zarr", "slice=0"} <= set(stale)
