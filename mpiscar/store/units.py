"""Units: Zarr groups that are written aside, forced to disk, and then renamed into place whole."""

import json
import shutil
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.errors import StoreError
from mpiscar.files import sync, write_atomically

METADATA = "zarr.json"


def damaged(path: Path, cause: object) -> StoreError:
    return StoreError(f"{path} is missing or damaged ({cause}). Run the job again to redo that part.")


def write_group(path: Path, attributes: Mapping[str, Any]) -> None:
    """Zarr's own attribute writes skip fsync, and these attributes are the record of what is done."""
    write_atomically(path / METADATA, _group_metadata(attributes))


def _group_metadata(attributes: Mapping[str, Any]) -> str:
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes}, indent=1, allow_nan=False)


def read_attributes(path: Path) -> dict[str, Any]:
    try:
        return json.loads((path / METADATA).read_bytes())["attributes"]
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise damaged(path / METADATA, type(error).__name__) from None


def draft(staging: Path) -> Path:
    path = staging / uuid.uuid4().hex
    path.mkdir(parents=True)
    return path


def commit(unit: Path, destination: Path, attributes: Mapping[str, Any]) -> None:
    """If another writer got there first, it wrote the same thing, and this copy is dropped."""
    (unit / METADATA).write_text(_group_metadata(attributes))
    for path in (*unit.rglob("*"), unit):
        sync(path)
    try:
        unit.rename(destination)
    except OSError:
        if not destination.is_dir():
            raise
        shutil.rmtree(unit)
    sync(destination.parent)


def create_array(path: Path, shape: Sequence[int], dtype: Any, dimensions: Sequence[str], rows_per_chunk: int) -> Any:
    """Checksummed and uncompressed, since amplitudes do not compress. Chunks are runs of whole rows."""
    import zarr
    from zarr.codecs import Crc32cCodec

    return zarr.create_array(
        path,
        shape=tuple(shape),
        dtype=dtype,
        chunks=tuple(max(1, length) for length in (rows_per_chunk, *shape[1:])),
        compressors=[Crc32cCodec()],
        fill_value=np.nan if np.dtype(dtype).kind == "f" else 0,
        dimension_names=tuple(dimensions),
        config={"write_empty_chunks": True},
    )


def write_array(path: Path, values: np.ndarray, dimensions: Sequence[str]) -> None:
    create_array(path, values.shape, values.dtype, dimensions, len(values))[:] = values


def write_rows(path: Path, start: int, rows: np.ndarray) -> None:
    """Write whole chunks that no other process writes, and sync them, which only their own node can."""
    import zarr

    array = zarr.open_array(path, mode="r+", zarr_format=3)
    array[start : start + len(rows)] = rows
    for chunk in _chunk_files(path, array, start, start + len(rows)):
        sync(chunk)


def write_columns(unit: Path, columns: Mapping[str, np.ndarray], dimensions: Sequence[str]) -> dict[str, Any]:
    """Per-state columns share one array, since each file costs a round trip to disk. Returns their attributes."""
    write_array(unit / "values", np.column_stack(list(columns.values())).astype(float), dimensions)
    return {"columns": {name: np.asarray(values).dtype.name for name, values in columns.items()}}


def read_columns(unit: Path) -> dict[str, np.ndarray]:
    types, values = read_attributes(unit).get("columns"), read_rows(unit / "values")
    if not isinstance(types, dict) or len(types) != values.shape[1]:
        raise damaged(unit / METADATA, "its columns do not match")
    return {name: values[:, i].astype(dtype) for i, (name, dtype) in enumerate(types.items())}


def read_rows(path: Path, start: int = 0, stop: int | None = None) -> np.ndarray:
    """Zarr reads a missing chunk as the fill value, so each one's presence is checked first."""
    import zarr

    try:
        array = zarr.open_array(path, mode="r", zarr_format=3)
        stop = array.shape[0] if stop is None else stop
        for chunk in _chunk_files(path, array, start, stop):
            chunk.stat()
        return np.asarray(array[start:stop])
    except (FileNotFoundError, ValueError, KeyError, TypeError, IndexError) as error:
        cause = "a file is gone" if isinstance(error, FileNotFoundError) else "it fails its checksum or is unreadable"
        raise damaged(path, cause) from None


def _chunk_files(path: Path, array: Any, start: int, stop: int) -> list[Path]:
    rows = array.chunks[0]
    return [path.joinpath("c", str(i), *["0"] * (array.ndim - 1)) for i in range(start // rows, -(-stop // rows))]
