"""Turn a failure into one message and an exit status."""

import errno
import sys
import traceback

from mpiscar.errors import MpiscarError, Stopped

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PATH = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.ENAMETOOLONG, errno.EEXIST)


def report(error: BaseException, *, quiet: bool = False) -> int:
    message, status = _explain(error)
    if message and not quiet:
        print(f"mpiscar: {message}", file=sys.stderr)
    return status


def _explain(error: BaseException) -> tuple[str, int]:
    if isinstance(error, MpiscarError):
        return str(error), error.exit_status
    if isinstance(error, SystemExit):
        return "", error.code if isinstance(error.code, int) else 1
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted, with the finished work saved. Run the same command to resume.", Stopped.exit_status
    if hasattr(error, "format_message"):  # the argument parser's own errors
        return f"{error.format_message()} See `mpiscar --help`.", 2
    if isinstance(error, MemoryError):
        return "Out of memory. Finished work is saved: set spectrum.memory to what is really free, and run again.", 1
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        return f"The disk is full ({error.strerror}). Finished work is saved: free some space, and run again.", 1
    if isinstance(error, OSError) and error.errno in _BAD_PATH:
        return f"Cannot use {error.filename}: {error.strerror}. Fix that, or choose another folder with --out.", 2
    return "internal error. Please report this:\n" + "".join(traceback.format_exception(error)).rstrip(), 1
