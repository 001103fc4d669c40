"""Writes that survive a crash, JSON that knows when it is damaged, and locks that die with their process."""

import errno
import fcntl
import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from mpiscar.errors import InputError, StoreError

FIRST_SEALED_VERSION = 2  # files of format 1 have no checksum


def sync(path: Path) -> None:
    """Force one file, or one folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_atomically(path: Path, data: str | bytes) -> None:
    """Replace a file so that a reader, or a crash, sees either all of the old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        draft.write_bytes(data.encode() if isinstance(data, str) else data)
        sync(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def write_if_changed(path: Path, data: str | bytes) -> None:
    """Leave a file alone that already holds `data`, and otherwise replace it."""
    content = data.encode() if isinstance(data, str) else data
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return
    write_atomically(path, content)


def digest(*parts: Any) -> str:
    """A short name for some JSON values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def sealed(record: Mapping[str, Any], *, version: int) -> dict[str, Any]:
    """The record as JSON would give it back, with a `format_version` and a `checksum`."""
    plain = json.loads(json.dumps({"format_version": version, **record}, allow_nan=False))
    return plain | {"checksum": digest(plain)}


def unsealed(text: str | bytes, *, source: object, newest: int) -> dict[str, Any]:
    """The record in a sealed file's text, with its `format_version`.

    Raises a StoreError if it is damaged, to which the caller adds the remedy, and an InputError if it is too new.
    """
    try:
        record = json.loads(text)
        version = record["format_version"]
        if version > newest:
            raise newer_format(source, version, newest)
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, RecursionError):
        raise StoreError(f"{source} is damaged: it is not the JSON that mpiscar wrote.") from None
    checksum = record.pop("checksum", None)
    predates_checksums = checksum is None and 1 <= version < FIRST_SEALED_VERSION
    if not predates_checksums and checksum != digest(record):
        raise StoreError(f"{source} is damaged: it fails its checksum.")
    return record


def newer_format(source: object, version: object, newest: int) -> InputError:
    return InputError(f"{source} has format version {version}, and this mpiscar reads up to {newest}. Upgrade mpiscar.")


def write_json(path: Path, record: Mapping[str, Any], *, version: int, indent: int | None = None) -> None:
    """Write a sealed record atomically."""
    write_atomically(path, json.dumps(sealed(record, version=version), indent=indent) + "\n")


def read_json(path: Path, *, newest: int) -> dict[str, Any]:
    """Read what `write_json` wrote. A missing file raises FileNotFoundError; see `unsealed` for the rest."""
    return unsealed(path.read_bytes(), source=path, newest=newest)


def exclusive_lock(path: Path, *, wait: bool = False) -> AbstractContextManager[None]:
    """Hold a lock on `path`. The kernel drops it when the holder dies, so it is never stale."""
    return _lock(path, fcntl.LOCK_EX, wait)


def shared_lock(path: Path) -> AbstractContextManager[None]:
    """A lock that others may share, and that keeps out whoever wants it alone."""
    return _lock(path, fcntl.LOCK_SH, wait=False)


@contextmanager
def _lock(path: Path, kind: int, wait: bool) -> Iterator[None]:
    with path.open("a+") as file:
        try:
            fcntl.flock(file, kind | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise InputError(
                f"Another mpiscar process is writing to {path.parent}. "
                "Wait for it to end, or choose another folder with --out."
            ) from None
        except OSError as error:
            if error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise
            raise InputError(
                f"The file system of {path.parent} has no locks, so two writers could damage the run. "
                "Choose another folder with --out (Lustre needs the mount option 'flock')."
            ) from None
        yield
