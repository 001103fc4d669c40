"""Zarr groups and arrays whose metadata carries a checksum, and units that are committed whole.

A unit is written aside, forced to disk, and then renamed into place.
"""

import errno
import json
import math
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.errors import StoreError
from mpiscar.files import digest, sync, visible, write_if_changed
from mpiscar.store.encoding import array_from_json, array_to_json

METADATA = "zarr.json"
SUSPECT = ".suspect"
"""A failed read leaves this in the array's folder, so that the next start reads the whole array."""

FILE_BYTES = 64e6  # large enough to keep the count of files low, and small enough for any rank to hold one
INLINE_NUMBERS = 4096  # a smaller array is kept in its group's attributes, which saves three files


def damaged(path: Path, cause: object) -> StoreError:
    return StoreError(f"{path} is missing or damaged ({cause}). Run the job again to redo that part.")


def read_metadata(path: Path, *, sealed: bool = True) -> dict[str, Any]:
    """The content of a group's or an array's zarr.json. Format 1 has no checksums, and is not `sealed`."""
    file = path / METADATA
    if not visible(file):
        raise damaged(file, "the file is gone")
    try:
        metadata = json.loads(file.read_bytes())
        checksum = metadata["attributes"].pop("checksum", None)
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError):
        raise damaged(file, "it is unreadable") from None
    if sealed and checksum != digest(metadata):
        raise damaged(file, "it fails its checksum")
    return metadata


def read_attributes(path: Path, *, sealed: bool = True) -> dict[str, Any]:
    return read_metadata(path, sealed=sealed)["attributes"]


def _text(metadata: Mapping[str, Any]) -> str:
    plain = json.loads(json.dumps(metadata, allow_nan=False))
    plain["attributes"]["checksum"] = digest(plain)
    return json.dumps(plain)


def _group(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": attributes}


def write_group(path: Path, attributes: Mapping[str, Any]) -> None:
    """Zarr's own attribute writes skip fsync, and these attributes are the record of what is done."""
    write_if_changed(path / METADATA, _text(_group(attributes)))


def _changed(path: Path, attributes: Mapping[str, Any] | None, **changes: Any) -> str:
    metadata = read_metadata(path, sealed=False) | changes
    metadata["attributes"].update(attributes or {})
    return _text(metadata)


def seal(path: Path, attributes: Mapping[str, Any] | None = None) -> None:
    """Add the checksum, and more `attributes`, to committed metadata that has none."""
    write_if_changed(path / METADATA, _changed(path, attributes))


def draft(staging: Path) -> Path:
    path = staging / uuid.uuid4().hex
    path.mkdir(parents=True)
    return path


def commit(unit: Path, destination: Path, attributes: Mapping[str, Any] | None = None) -> None:
    """With `attributes`, the unit is a group. If another writer got there first, it wrote the same thing."""
    if attributes is not None:
        (unit / METADATA).write_text(_text(_group(attributes)))
    for path in (*unit.rglob("*"), unit):
        sync(path)
    try:
        unit.rename(destination)
    except OSError as error:
        if error.errno not in (errno.ENOTEMPTY, errno.EEXIST):
            raise
        shutil.rmtree(unit)
    sync(destination.parent)


def discard(unit: Path, staging: Path) -> None:
    """Take a unit out in one step, so that a crash cannot leave half of it."""
    if visible(unit):
        aside = draft(staging)
        unit.rename(aside / "discarded")
        shutil.rmtree(aside, ignore_errors=True)


def create_array(
    path: Path,
    shape: Sequence[int],
    dtype: Any,
    dimensions: Sequence[str],
    chunks: Sequence[int],
    shards: Sequence[int] | None = None,
) -> Any:
    """Checksummed and uncompressed, since amplitudes do not compress. Chunks lie in the array's own folder."""
    import zarr
    from zarr.codecs import Crc32cCodec

    return zarr.create_array(
        path,
        shape=tuple(shape),
        dtype=dtype,
        chunks=tuple(max(1, length) for length in chunks),
        shards=None if shards is None else tuple(shards),
        chunk_key_encoding={"name": "default", "configuration": {"separator": "."}},
        compressors=[Crc32cCodec()],
        fill_value=np.nan if np.dtype(dtype).kind in "fc" else 0,
        dimension_names=tuple(dimensions),
        config={"write_empty_chunks": True},
    )


def write_array(
    path: Path, values: np.ndarray, dimensions: Sequence[str], attributes: Mapping[str, Any] | None = None
) -> None:
    files = max(1, math.ceil(values.nbytes / FILE_BYTES))
    chunks = (math.ceil(len(values) / files), *values.shape[1:])
    array = create_array(path, values.shape, values.dtype, dimensions, chunks)
    if values.size:
        array[:] = values
    finish_array(path, values.shape, attributes)


def finish_array(path: Path, shape: Sequence[int], attributes: Mapping[str, Any] | None = None) -> None:
    """Seal a draft's array with its final shape. A single float becomes the fill value, which takes no chunk."""
    (path / METADATA).write_text(_changed(path, attributes, shape=list(shape)))
    if math.prod(shape) == 1:
        value = read_rows(path).item()
        if isinstance(value, float) and math.isfinite(value):
            (chunk,) = path.glob("c.*")
            (path / METADATA).write_text(_changed(path, None, fill_value=value))
            chunk.unlink()


def write_tile(path: Path, corner: tuple[int, int], tile: np.ndarray) -> None:
    """Write one file of a matrix, which no other process writes, and sync it, which only its own node can."""
    import zarr

    with zarr.config.set({"array.write_empty_chunks": True}):
        array = zarr.open_array(path, mode="r+", zarr_format=3)
    row, column = corner
    array[row : row + tile.shape[0], column : column + tile.shape[1]] = tile
    height, width = array.shards or array.chunks
    sync(path / f"c.{row // height}.{column // width}")


def read_rows(path: Path, start: int = 0, stop: int | None = None, *, sealed: bool = True) -> np.ndarray:
    """Zarr reads a missing chunk as the fill value, so each file's presence is checked first."""
    import zarr

    metadata = read_metadata(path, sealed=sealed)
    with _reading(path):
        for file in _chunk_files(path, metadata, start, stop):
            if not (visible(file) and file.stat().st_size):
                raise FileNotFoundError(file)
        return np.asarray(zarr.open_array(path, mode="r", zarr_format=3)[start:stop])


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError, IndexError) as error:
        if isinstance(error, OSError) and error.errno not in (None, errno.ENOENT, errno.EINVAL):
            raise
        with suppress(OSError):  # the run may be someone else's
            (path / SUSPECT).touch()
        cause = "a file is gone" if isinstance(error, FileNotFoundError) else "it fails its checksum or is unreadable"
        raise damaged(path, cause) from None


def check_array(path: Path, *, thorough: bool, sealed: bool = True) -> None:
    """Raise a StoreError if the array is damaged.

    Unless `thorough`, its values are read only if a read has failed, or a file has changed since it was committed.
    """
    metadata = read_metadata(path, sealed=sealed)
    with _reading(path):
        newest = max((file.stat().st_mtime_ns for file in _chunk_files(path, metadata)), default=0)
    if thorough or newest > (path / METADATA).stat().st_mtime_ns or (path / SUSPECT).exists():
        step = metadata["chunk_grid"]["configuration"]["chunk_shape"][0]
        for start in range(0, metadata["shape"][0], step):
            read_rows(path, start, start + step, sealed=sealed)
        with suppress(OSError):
            (path / SUSPECT).unlink()


def _chunk_files(path: Path, metadata: Mapping[str, Any], start: int = 0, stop: int | None = None) -> list[Path]:
    shape = metadata["shape"]
    if math.prod(shape) == 1 and isinstance(metadata["fill_value"], float):  # see finish_array
        return []
    chunk = metadata["chunk_grid"]["configuration"]["chunk_shape"]
    separator = metadata["chunk_key_encoding"]["configuration"]["separator"]
    stop = shape[0] if stop is None else min(stop, shape[0])
    numbers = [range(start // chunk[0], math.ceil(stop / chunk[0]) if start < stop else 0)]
    numbers += [range(math.ceil(length / size)) for length, size in zip(shape[1:], chunk[1:], strict=True)]
    return [path / separator.join(["c", *map(str, place)]) for place in product(*numbers)]


def is_small(array: np.ndarray) -> bool:
    return array.size <= INLINE_NUMBERS


def write_members(group: Path, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Write the large arrays into a group. Returns the group's attributes, which hold the small ones."""
    members: dict[str, Any] = {}
    for name, array in arrays.items():
        array = np.asarray(array)
        if is_small(array) or array.dtype.kind in "OU":
            members[name] = array_to_json(array)
        else:
            members[name] = None
            write_array(group / name, array, [f"{name}_{axis}" for axis in range(array.ndim)])
    return {"arrays": members}


def read_members(group: Path) -> dict[str, np.ndarray]:
    members = read_attributes(group)["arrays"]
    return {name: array_from_json(held) if held else read_rows(group / name) for name, held in members.items()}


def check_members(group: Path, *, thorough: bool) -> None:
    for name, held in read_attributes(group)["arrays"].items():
        if not held:
            check_array(group / name, thorough=thorough)
