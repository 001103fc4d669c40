"""Launch an MPI group of its own from inside a task, which may itself run in an MPI rank or a SLURM job."""

import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mpiscar.errors import InputError, MpiscarError
from mpiscar.files import exclusive_lock
from mpiscar.parallel.cores import ONE_THREAD, on_node_cores, usable_cores
from mpiscar.parallel.mpi.launcher import ON_ONE_HOST, without_launch
from mpiscar.parallel.stopping import check_stop

# Variables, not options, since other launchers would refuse Open MPI's options.
_ANY_NUMBER_OF_UNPINNED_RANKS = {
    "OMPI_MCA_mpi_yield_when_idle": "true",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",  # Open MPI 5
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_rmaps_base_oversubscribe": "true",  # Open MPI 4
    "OMPI_MCA_hwloc_base_binding_policy": "none",
}


class GroupFailed(MpiscarError):
    """One group ended badly, which says nothing about the other tasks."""


def find_mpirun() -> str | None:
    """The one beside this Python first, since that is the one that its mpi4py belongs to."""
    for folder in (Path(sys.executable).parent, None):
        for name in ("mpirun", "mpiexec"):
            found = shutil.which(name, path=folder)
            if found:
                return found
    return None


def run_group(arguments: Sequence[str], ranks: int, *, first_on_path: Path | None = None) -> None:
    """Run `python ARGUMENTS` on `ranks` ranks of this node, once there are cores for them."""
    mpirun = find_mpirun()
    if not mpirun:
        raise InputError("mpirun is not on the PATH. Run through scripts/with-env, or load your MPI's module.")
    path = os.pathsep.join(str(entry) for entry in (first_on_path, *sys.path) if entry)
    # If it saw SLURM, mpirun would spread over the allocation, whose tasks are all taken.
    environment = {name: value for name, value in without_launch(os.environ).items() if not name.startswith("SLURM")}
    environment |= ON_ONE_HOST | _ANY_NUMBER_OF_UNPINNED_RANKS | ONE_THREAD | {"PYTHONPATH": path}
    command = [mpirun, "-n", str(ranks), sys.executable, "-P", *arguments]
    with _turn(ranks), tempfile.TemporaryFile("w+", errors="replace") as output:
        with on_node_cores():  # a session of its own keeps from it the signals that are meant for the run
            group = subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            )
        with group:
            try:
                while group.poll() is None:
                    check_stop()
                    time.sleep(0.02)
            finally:
                group.terminate()
        if group.returncode:
            output.seek(0)
            raise GroupFailed(f"exit status {group.returncode}: {last_words(output.read())}")


def end_with_parent() -> None:
    """For a group's rank 0. Its input is a pipe from the task, which closes if the worker dies."""

    def watch() -> None:
        os.read(0, 1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _turn(ranks: int) -> Iterator[None]:
    """Every worker of a node may want a group at once, so they share as many locks as groups fit on its cores."""
    stem = f"mpiscar-group-{os.getuid()}-{os.environ.get('SLURM_JOB_ID', 0)}"
    locks = [Path(tempfile.gettempdir()) / f"{stem}-{slot}" for slot in range(max(1, usable_cores() // ranks))]
    with ExitStack() as stack:
        while not any(_take(stack, lock) for lock in locks):
            check_stop()
            time.sleep(0.05)
        yield


def _take(stack: ExitStack, lock: Path) -> bool:
    with suppress(InputError):
        stack.enter_context(exclusive_lock(lock))
        return True
    return False


def last_words(output: str) -> str:
    """A rank's Python error if there is one, or else the launcher's notice."""
    lines = [line.strip() for line in output.splitlines() if line.strip("- ")]
    errors = [line for line in lines if line.partition(":")[0].endswith("Error")]
    return errors[-1] if errors else " ".join(lines[-3:])[-400:]
