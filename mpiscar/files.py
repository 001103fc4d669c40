"""Writes that survive a crash, JSON that knows when it is damaged, and locks that die with their process."""

import errno
import fcntl
import hashlib
import json
import os
import struct
import uuid
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from mpiscar.errors import InputError, StoreError

FIRST_SEALED_VERSION = 2  # files of format 1 have no checksum

# Record locks of an open file: see "Open file description locks" in fcntl(2). They hold between the nodes of NFS,
# Lustre and GPFS, where flock may not, and unlike the older record locks they also hold within one process.
_TEST_LOCK, _TAKE_LOCK, _WAIT_FOR_LOCK = 36, 37, 38  # F_OFD_GETLK and the rest, which some builds of Python lack
_LOCK_REQUEST = struct.Struct("h30x")  # struct flock: the kind of lock, and zeros for the whole file
_CRAY_DVS_NOT_SUPPORTED = 524
_NOT_SUPPORTED = (errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL, _CRAY_DVS_NOT_SUPPORTED)
_LOCAL_LOCK_OPTIONS = ("localflock", "nolock", "local_lock=all", "local_lock=posix")  # of Lustre, and of NFS
MOUNTS = Path("/proc/self/mounts")


def visible(path: Path) -> bool:
    """Whether a path exists, also if another node has only just made it.

    NFS remembers a failed lookup for 30 s or more (nfs(5)), but forgets it when the folder is opened.
    """
    if path.exists():
        return True
    if path == path.parent or not visible(path.parent):
        return False
    with suppress(OSError):
        os.scandir(path.parent).close()
    return path.exists()


def sync(path: Path) -> None:
    """Force one file, or one folder's list of names, to disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not (path.is_dir() and error.errno in _NOT_SUPPORTED):  # some file systems cannot sync a folder
            raise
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
    """Hold a lock on `path`, whose time of change then says since when. The kernel drops it when the holder dies."""
    return _lock(path, fcntl.F_WRLCK, wait)


def shared_lock(path: Path, *, wait: bool = False) -> AbstractContextManager[None]:
    """A lock that others may share, and that keeps out whoever wants it alone."""
    return _lock(path, fcntl.F_RDLCK, wait)


def is_locked(path: Path) -> bool:
    """Asks without taking the lock, which could turn away a job that is just starting."""
    with suppress(OSError), path.open("rb") as file:
        answer = fcntl.fcntl(file, _TEST_LOCK, _LOCK_REQUEST.pack(fcntl.F_WRLCK))
        return _LOCK_REQUEST.unpack(answer)[0] != fcntl.F_UNLCK
    return False


@contextmanager
def _lock(path: Path, kind: int, wait: bool) -> Iterator[None]:
    if option := _local_lock_option(path.parent):
        raise _no_locks(path, f"keeps each node's locks apart (its mount option is '{option}')")
    with path.open("a+b") as file:
        try:
            fcntl.fcntl(file, _WAIT_FOR_LOCK if wait else _TAKE_LOCK, _LOCK_REQUEST.pack(kind))
        except OSError as error:
            if error.errno in (errno.ENOLCK, *_NOT_SUPPORTED):
                raise _no_locks(path, "has no locks") from None
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                raise
            raise InputError(
                f"Another mpiscar process is writing to {path.parent}. "
                "Wait for it to end, or choose another folder with --out."
            ) from None
        with suppress(PermissionError):
            os.utime(path)
        yield


def _no_locks(path: Path, cause: str) -> InputError:
    return InputError(
        f"The file system of {path.parent} {cause}, so two writers could damage the run. "
        "Choose another folder with --out (Lustre needs the mount option 'flock')."
    )


def _local_lock_option(folder: Path) -> str | None:
    """The option, if any, by which the folder's mount grants locks without asking the server."""
    folder = folder.resolve()
    mounts = [(len(point.parts), number) for number, (point, _) in enumerate(_mounts()) if folder.is_relative_to(point)]
    options = _mounts()[max(mounts)[1]][1] if mounts else ()
    return next((option for option in options if option in _LOCAL_LOCK_OPTIONS), None)


@cache
def _mounts() -> list[tuple[Path, list[str]]]:
    try:
        lines = [line.split() for line in MOUNTS.read_text(errors="replace").splitlines()]
    except OSError:
        return []
    return [(Path(words[1].replace(r"\040", " ")), words[3].split(",")) for words in lines]
