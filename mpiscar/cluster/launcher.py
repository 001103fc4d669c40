"""What the launcher's variables say, read without starting MPI."""

import os


def _first(names: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def launched_size() -> int:
    # In this order: under mpirun, SLURM's variables describe its helper daemons.
    return _first(("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"), 1)


def launched_rank() -> int:
    return _first(("OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"), 0) if launched_size() > 1 else 0


def prepare_process() -> None:
    """Defaults that must be set before BLAS and MPI load."""
    if launched_size() > 1:
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    if _first(("OMPI_COMM_WORLD_LOCAL_SIZE",), 1) == launched_size():
        # On one host, shared memory is all that is needed: no network probing, and no open ports.
        os.environ.setdefault("OMPI_MCA_pml", "ob1")
        os.environ.setdefault("OMPI_MCA_btl", "self,sm")
