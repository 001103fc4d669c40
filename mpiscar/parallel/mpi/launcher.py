"""What the launcher's variables say, read without starting MPI."""

import os
import sys
from collections.abc import Mapping

# On one host, shared memory is all that is needed: no network probing, and no open ports.
ON_ONE_HOST = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
_MARK = "MPISCAR_ON_ONE_HOST"  # says that they are ours, not the user's


def _first(names: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def launched_size() -> int:
    # In this order: under mpirun, SLURM's variables describe its helper daemons. `srun --pty` starts one shell.
    slurm = () if "SLURM_PTY_PORT" in os.environ else ("SLURM_STEP_NUM_TASKS",)
    return _first(("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", *slurm), 1)


def launched_rank() -> int:
    return _first(("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"), 0) if launched_size() > 1 else 0


def prepare_process() -> None:
    """Defaults that must be set before BLAS and MPI load."""
    if launched_size() > 1 and "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = "1"
        if "numpy" in sys.modules:  # a user's script got there first, and every rank would take every core
            from threadpoolctl import threadpool_limits

            threadpool_limits(1)
    if _first(("OMPI_COMM_WORLD_LOCAL_SIZE",), 1) != launched_size():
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
        if not name.startswith(("OMPI_", "PMIX_", "PMI_", "PRTE_", "HYDRA_"))
        or name.startswith("OMPI_ALLOW_RUN_AS_ROOT")
    }
