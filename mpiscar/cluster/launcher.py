"""What the launcher's variables say, read without starting MPI."""

import os
from collections.abc import Mapping

# On one host, shared memory is all that is needed: no network probing, and no open ports.
ON_ONE_HOST = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}

_added: set[str] = set()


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
    defaults = {"OMP_NUM_THREADS": "1"} if launched_size() > 1 else {}
    if _first(("OMPI_COMM_WORLD_LOCAL_SIZE",), 1) == launched_size():
        defaults |= ON_ONE_HOST
    _added.update(defaults.keys() - os.environ.keys())
    os.environ.update({name: value for name, value in defaults.items() if name in _added})


def users_environment() -> dict[str, str]:
    """For starting something that may span nodes: without the defaults above, or the marks of an enclosing mpirun."""
    launched = "OMPI_COMM_WORLD_SIZE" in os.environ or "PMI_SIZE" in os.environ
    environment = without_launch(os.environ) if launched else os.environ
    return {name: value for name, value in environment.items() if name not in _added}


def without_launch(environment: Mapping[str, str]) -> dict[str, str]:
    """With a launcher's variables, a new mpirun would try to join the world that this process is in."""
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(("OMPI_", "PMIX_", "PMI_", "PRTE_", "HYDRA_"))
        or name.startswith("OMPI_ALLOW_RUN_AS_ROOT")
    }
