"""What the launcher's variables say, read without starting MPI."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path

# On one host, shared memory is all that is needed: no network probing, and no open ports.
# Open MPI 4 calls it vader, and 5 keeps that as a second name for sm.
# UCX is then unused, but would spend 0.4 s patching malloc and mmap as it loads.
ON_ONE_HOST = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader", "UCX_MEM_EVENTS": "no"}
_MARK = "MPISCAR_ON_ONE_HOST"  # says that they are ours, not the user's

# Each launcher's variables for the size and the rank. In this order: under mpirun, SLURM's describe its daemons.
_OPEN_MPI = ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK")
_PMI = ("PMI_SIZE", "PMI_RANK")  # MPICH and its kin, and srun --mpi=pmi2
_SRUN = ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID")  # all that srun --mpi=pmix says


def _launch() -> tuple[int, int] | None:
    """The size and the rank, if a launcher started this process."""
    candidates = [_OPEN_MPI, _PMI, _SRUN]
    if _in_interactive_step():  # the step's own variables describe the shell, not what is typed into it
        candidates = [_OPEN_MPI, _PMI] if "MPI_LOCALNRANKS" in os.environ else [_OPEN_MPI]  # MPICH's mpiexec sets it
    for size, rank in candidates:
        if size in os.environ:
            return int(os.environ[size]), int(os.environ.get(rank, 0))
    return None


def _in_interactive_step() -> bool:
    """Whether this process descends from the shell of `srun --pty`.

    SLURM_PTY_PORT alone does not say so, since an srun typed into that shell inherits it. But only the shell's step
    gives its task a terminal to read from.
    """
    task = os.environ.get("SLURM_TASK_PID")
    if "SLURM_PTY_PORT" not in os.environ or task == str(os.getpid()):
        return False
    try:
        return Path(f"/proc/{task}/fd/0").readlink().is_relative_to("/dev/pts")
    except OSError:  # a container hides the task
        return os.isatty(0)


def is_launched() -> bool:
    return _launch() is not None


def launched_size() -> int:
    size, _ = _launch() or (1, 0)
    return size


def launched_rank() -> int:
    size, rank = _launch() or (1, 0)
    return rank if size > 1 else 0


def prepare_process() -> None:
    """Defaults that must be set before BLAS and MPI load."""
    if launched_size() > 1 and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        if "numpy" in sys.modules:  # a user's script got there first, and every rank would take every core
            from threadpoolctl import threadpool_limits

            threadpool_limits(1)
    if int(os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE", 1)) != launched_size():
        for name in _our_defaults():  # inherited from a process on one host, they would cut off the other nodes
            os.environ.pop(name, None)
    elif not ON_ONE_HOST.keys() & os.environ.keys():
        os.environ.update(ON_ONE_HOST | {_MARK: "1"})


def _our_defaults() -> list[str]:
    return [_MARK, *ON_ONE_HOST] if _MARK in os.environ else []


def users_environment() -> dict[str, str]:
    """For starting something that may span nodes: without the defaults above, or the marks of an enclosing mpirun."""
    launched = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"} & os.environ.keys()
    environment = without_launch(os.environ) if launched else os.environ
    return {name: value for name, value in environment.items() if name not in _our_defaults()}


def without_launch(environment: Mapping[str, str]) -> dict[str, str]:
    """With a launcher's variables, a new mpirun would try to join the world that this process is in."""
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(("OMPI_", "PMIX_", "PMI_", "PRTE_", "HYDRA_", "MPI_LOCAL"))
        or name.startswith("OMPI_ALLOW_RUN_AS_ROOT")
    }
