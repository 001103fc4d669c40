"""Keeping a secret from a node's other users: whether they could read the log, and a file that they cannot read."""

import logging
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mpiscar.parallel.mpi.launcher import is_launched
from mpiscar.progress.terminal import handlers_of

_OTHERS_READ = stat.S_IRGRP | stat.S_IROTH
_OTHERS_ENTER = stat.S_IXGRP | stat.S_IXOTH
_OWNER_ONLY = stat.S_IRUSR | stat.S_IWUSR
_PROCESSES = Path("/proc")
_STDERR = 2


@contextmanager
def private_file(path: Path, text: str) -> Iterator[bool]:
    """Hold `text` in a new file that only its owner can read. Yields False on a file system without such modes."""
    path.unlink(missing_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, _OWNER_ONLY)
    try:
        with os.fdopen(descriptor, "w") as file:
            private = not os.fstat(descriptor).st_mode & _OTHERS_READ
            if private:
                file.write(text)
        yield private
    finally:
        path.unlink(missing_ok=True)


def log_is_private(logger: logging.Logger, *, single_node: bool = True) -> bool:
    """Whether what `logger` writes stays out of all files that others can read. In doubt the answer is no."""
    if "ipykernel" in sys.modules:  # a notebook is saved with its output
        return False
    return all(_handler_is_private(handler, single_node) for handler in handlers_of(logger))


def _handler_is_private(handler: logging.Handler, single_node: bool) -> bool:
    stream = getattr(handler, "stream", None)
    if stream is None:
        return isinstance(handler, logging.NullHandler)
    try:
        descriptor = stream.fileno()
    except (AttributeError, OSError):  # the text stays in memory
        return True
    if is_launched():
        # The launcher passes each rank's output on to its own, which can be seen only from its node.
        outside_slurm = "SLURM_JOB_ID" not in os.environ
        launcher_output = _PROCESSES / str(_launcher()) / "fd" / str(min(descriptor, _STDERR))
        if not (single_node and outside_slurm and _stays_private(launcher_output, set())):
            return False
    elif os.isatty(descriptor):
        return True
    elif "SLURM_JOB_ID" in os.environ:  # SLURM's daemons carry it off to a log
        return False
    return _stays_private(_PROCESSES / "self" / "fd" / str(descriptor), set())


def _launcher() -> int:
    """The process that the user started: the highest of the launcher's own among our ancestors."""
    import psutil

    ancestors = psutil.Process().parents()
    launchers = [process for process in ancestors if process.name().startswith(("mpirun", "mpiexec", "prte", "orte"))]
    return launchers[-1].pid if launchers else os.getppid()


def _stays_private(descriptor: Path, followed: set[Path]) -> bool:
    """Follow an entry of /proc/PID/fd, through any pipes to programs such as tee, to the files where it ends."""
    try:
        target = descriptor.readlink()
        mode = descriptor.stat().st_mode
        if stat.S_ISREG(mode):
            reachable = all(folder.stat().st_mode & _OTHERS_ENTER for folder in target.parents)
            return not (mode & _OTHERS_READ and reachable)
        if stat.S_ISSOCK(mode):  # such as the system's journal
            return False
        if not stat.S_ISFIFO(mode) or target in followed:
            return True
        followed.add(target)
        return all(_stays_private(output, followed) for reader in _readers(target) for output in _outputs(reader))
    except OSError:
        return False


def _readers(pipe: Path) -> Iterator[Path]:
    """The processes whose standard input is this pipe."""
    for process in _PROCESSES.glob("[0-9]*"):
        with suppress(OSError):  # another user's, or just ended
            if (process / "fd" / "0").readlink() == pipe:
                yield process


def _outputs(process: Path) -> list[Path]:
    """The mode of each link says whether its file was opened for writing."""
    return [link for link in (process / "fd").iterdir() if link.lstat().st_mode & stat.S_IWUSR]
