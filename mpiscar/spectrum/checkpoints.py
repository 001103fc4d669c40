"""A Krylov basis on disk, so that a slice can outlast a job's time limit. It resumes on any number of ranks.

Each rank writes its own rows as NumPy files. A manifest, written last, names them with their checksums. A checkpoint
only saves time, so one that cannot be read counts as none.
"""

import json
import logging
import shutil
import uuid
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.files import sync, write_atomically

log = logging.getLogger(__name__)

_MANIFEST = "checkpoint.json"
_VERSION = 1  # of the iteration whose state this is
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, EOFError)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`spread` arrays hold this rank's rows. `progress` and the `common` arrays are the same on all ranks."""

    interval: tuple[float, float]
    setting: float
    progress: dict[str, Any]
    spread: dict[str, np.ndarray]
    common: dict[str, np.ndarray]


def save(folder: Path, snapshot: Snapshot, comm: Communicator) -> None:
    """Collective. The previous checkpoint goes only once this one is whole, and stays if the disk is too full."""
    generation = folder / comm.bcast(uuid.uuid4().hex)
    try:
        generation.mkdir(parents=True, exist_ok=True)
        spread = {name: _write(generation / f"{name}-{comm.rank}.npy", part) for name, part in snapshot.spread.items()}
        mine = snapshot.common if comm.rank == 0 else {}
        common = {name: _write(generation / f"{name}.npy", array) for name, array in mine.items()}
    except OSError as error:
        log.warning(f"No checkpoint was saved: {error}")
        spread = {}
    parts = comm.allgather(spread)
    if comm.rank == 0 and not all(parts):
        shutil.rmtree(generation, ignore_errors=True)
    elif comm.rank == 0:
        record = {"version": _VERSION, "interval": snapshot.interval, "setting": snapshot.setting}
        record |= {"progress": snapshot.progress, "spread": parts, "common": common}
        text = json.dumps(record)
        write_atomically(folder / _MANIFEST, f"{zlib.crc32(text.encode())}\n{text}")
        for older in folder.iterdir():
            if older.is_dir() and older != generation:
                shutil.rmtree(older, ignore_errors=True)
    comm.barrier()


def setting_of(folder: Path, interval: tuple[float, float], comm: Communicator) -> float | None:
    record = _manifest(folder, comm)
    return record["setting"] if record and tuple(record["interval"]) == interval else None


def load(folder: Path, rows: int, comm: Communicator) -> Snapshot | None:
    """Collective. Each rank gets the next so many `rows` of the spread arrays."""
    record = _manifest(folder, comm)
    first = sum(comm.allgather(rows)[: comm.rank])
    snapshot = None
    try:
        if record:
            parts = record["spread"]
            spread = {name: _read_rows(folder, [part[name] for part in parts], first, rows) for name in parts[0]}
            common = {name: _read(folder, entry) for name, entry in record["common"].items()}
            snapshot = Snapshot(tuple(record["interval"]), record["setting"], record["progress"], spread, common)
    except _UNREADABLE as error:
        log.warning(f"The checkpoint in {folder} cannot be read ({error}), so its slice starts again")
    return snapshot if all(comm.allgather(snapshot is not None)) else None


def _manifest(folder: Path, comm: Communicator) -> dict[str, Any] | None:
    record = None
    try:
        if comm.rank == 0:
            checksum, _, text = (folder / _MANIFEST).read_bytes().partition(b"\n")
            record = json.loads(text) if int(checksum) == zlib.crc32(text) else None
    except _UNREADABLE:
        pass
    return comm.bcast(record if record and record["version"] == _VERSION else None)


def _checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.asfortranarray(array).ravel(order="F").data)


def _write(path: Path, array: np.ndarray) -> dict[str, Any]:
    np.save(path, array)
    sync(path)
    return {"file": f"{path.parent.name}/{path.name}", "rows": len(array), "checksum": _checksum(array)}


def _read(folder: Path, entry: dict[str, Any]) -> np.ndarray:
    array = np.load(folder / entry["file"], mmap_mode="r")
    if len(array) != entry["rows"] or _checksum(array) != entry["checksum"]:
        raise ValueError(f"{entry['file']} fails its checksum")
    return array


def _read_rows(folder: Path, entries: list[dict[str, Any]], first: int, rows: int) -> np.ndarray:
    pieces = []
    start = 0
    for entry in entries:
        if start <= first + rows and first <= start + entry["rows"]:
            pieces.append(_read(folder, entry)[max(first - start, 0) : first + rows - start])
        start += entry["rows"]
    array = pieces[0] if len(pieces) == 1 else np.vstack(pieces)
    if len(array) != rows:
        raise ValueError("it belongs to another matrix")
    return array
