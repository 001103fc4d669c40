"""What is installed, and whether it works. Each part is tried, not just looked for."""

import json
import os
import platform
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from mpiscar.errors import MpiscarError
from mpiscar.parallel.cores import usable_cores
from mpiscar.parallel.mpi.groups import find_mpirun, run_group
from mpiscar.parallel.mpi.launcher import ON_ONE_HOST, users_environment
from mpiscar.parallel.resources import memory_limit
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.site import describe_partition
from mpiscar.qcnn.engines import aer_mpi
from mpiscar.text import counted, size_text
from mpiscar.version import __version__
from mpiscar.workflow.allocation import Finding, examine_allocation

_WITH_ENV = "Run through scripts/with-env in a checkout"
_PATIENCE_SECONDS = 300

# Each runs in a process of its own, since a broken build may crash it.
_MPI = """
from mpi4py import MPI
if MPI.COMM_WORLD.allreduce(1) != 2:
    raise RuntimeError("mpirun starts separate worlds of one rank, so it is not the mpirun of mpi4py's MPI")
"""
_MATRIX = """
from mpiscar.spectrum.linalg.mumps import slepc
import numpy
PETSc, SLEPc = slepc()
matrix = PETSc.Mat().createAIJ(2, csr=([0, 2, 4], [0, 1, 0, 1], [1.0, 2.0, 2.0, 1.0]))
matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
"""
_SLEPC = """
solver = SLEPc.EPS().create()
solver.setOperators(matrix)
solver.solve()
assert abs(solver.getEigenvalue(0) - 3) < 1e-8, "it returns a wrong eigenvalue"
print(numpy.dtype(PETSc.ScalarType))
"""
_MUMPS = """
if PETSc.ScalarType is not numpy.float64 or not PETSc.Sys.hasExternalPackage("mumps"):
    raise SystemExit
PETSc.Options()["mat_mumps_icntl_24"] = 1
factor = PETSc.PC().create()
factor.setOperators(matrix)
factor.setType("cholesky")
factor.setFactorSolverType("mumps")
factor.setUp()
assert factor.getFactorMatrix().getInertia() == (1, 0, 1), "it miscounts the levels"
print("works")
"""
_GPU = """
import json
from mpiscar.spectrum.devices import probe_gpu
found = probe_gpu()
print(json.dumps(found if isinstance(found, str) else vars(found), default=str))
"""
_AER = """
from qiskit import QuantumCircuit
from mpiscar.qcnn.engines.aer import simulate
circuit = QuantumCircuit(1)
circuit.x(0)
circuit.measure_all()
assert simulate([circuit]).get_counts() == {"1": 1}
"""


class _Missing(MpiscarError):
    """The part is not installed, which is no fault."""


def diagnose(folder: Path, slurm_table: SlurmTable, dask_table: DaskTable) -> Iterator[Finding]:
    """Inside a SLURM allocation it also tries what lies between the nodes, with `folder` and a job's two tables."""
    machine = f"{usable_cores()} cores, {size_text(memory_limit())}"
    yield Finding("mpiscar", "ok", f"{__version__} on Python {platform.python_version()}; {machine}")
    checks = {
        "MPI": _mpi,
        "SLEPc": _slepc,
        "MUMPS": _mumps,
        "GPU": _gpu,
        "Dask": _dask,
        "Aer": _aer,
        "Aer MPI": _aer_mpi,
        "SLURM": partial(_slurm, slurm_table),
    }
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(_finding, checks, checks.values())
    if "SLURM_JOB_ID" in os.environ and find_spec("mpi4py"):
        existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.is_dir())
        yield from examine_allocation(existing, slurm_table, dask_table)


def _finding(part: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(part, "ok", check())
    except _Missing as error:
        return Finding(part, "missing", str(error))
    except (MpiscarError, OSError, subprocess.TimeoutExpired) as error:
        return Finding(part, "broken", str(error))


def _try(program: str) -> str:
    """Returns what it prints."""
    environment = ON_ONE_HOST | users_environment()
    if "SLURM_STEP_ID" in environment:  # MPI would try to join the step that we are in
        environment = {name: value for name, value in environment.items() if not name.startswith("SLURM_")}
    command = [sys.executable, "-P", "-c", program]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_PATIENCE_SECONDS, env=environment)
    if done.returncode:
        raise MpiscarError((done.stderr.strip() or f"it crashes with status {done.returncode}").splitlines()[-1])
    return done.stdout.strip()


def _mpi() -> str:
    mpirun = find_mpirun()
    if not find_spec("mpi4py") or not mpirun:
        raise _Missing(f"only needed for several ranks. {_WITH_ENV}, or install mpi4py and an MPI.")
    run_group(["-c", _MPI], 2)
    return f"mpi4py {metadata.version('mpi4py')}; 2 ranks ran under {mpirun}"


def _slepc() -> str:
    if not find_spec("slepc4py"):
        raise _Missing(f"only needed for shift-invert. {_WITH_ENV}, or install slepc4py from conda-forge.")
    scalars = _try(_MATRIX + _SLEPC)
    if scalars != "float64":
        raise _Missing(f"this one has {scalars} scalars, and shift-invert needs real ones. The filter still works.")
    return f"slepc4py {metadata.version('slepc4py')}, with real scalars"


def _mumps() -> str:
    if not find_spec("slepc4py"):
        raise _Missing("it comes with conda-forge's PETSc and SLEPc.")
    if not _try(_MATRIX + _MUMPS):
        raise _Missing("this PETSc has none for real scalars. The filter and the dense solver still work.")
    return "factors a matrix and counts its levels"


def _gpu() -> str:
    if not find_spec("cupy"):
        raise _Missing("optional. Install mpiscar's extra `gpu`, or the CuPy for your CUDA.")
    found = json.loads(_try(_GPU))
    if isinstance(found, str):
        raise MpiscarError(found) if "wrong products" in found else _Missing(found)
    free = size_text(found["memory"])
    return f"{found['count']} visible; the {found['name']} has {free} free, and agrees with the CPU. A rank takes one"


def _dask() -> str:
    from mpiscar.communicator import SERIAL
    from mpiscar.parallel.dask.workers import open_workers

    with open_workers(SERIAL, DaskTable(mode="threads", dashboard_port=0), SlurmTable(), Path()) as workers:
        assert workers
        list(workers.map(abs, [-1], name="doctor"))
    return f"distributed {metadata.version('distributed')}; a task ran over TLS"


def _aer() -> str:
    _try(_AER)
    return f"qiskit-aer {metadata.version('qiskit-aer')}"


def _aer_mpi() -> str:
    if not aer_mpi.is_built():
        raise _Missing('only needed for engine = "aer-mpi". scripts/build-aer-mpi builds it.')
    aer_mpi.probe(2)
    return f"2 ranks shared a circuit, with the build in {aer_mpi.build_folder()}"


def _slurm(table: SlurmTable) -> str:
    if not slurm.is_set_up():
        raise _Missing("only needed for `mpiscar submit`. No cluster is set up on this machine.")
    version = slurm.call("sinfo", "--version").strip()
    names = slurm.call("sinfo", "--noheader", "--format=%P", timeout=10).split()
    text = f"{version}; partitions {', '.join(names)}"
    if table.partition or any(name.endswith("*") for name in names):
        partition = describe_partition(table.partition)
        gpus = (
            f", {counted(partition.gpus, 'GPU')} of about {size_text(partition.gpu_memory)}" if partition.gpus else ""
        )
        text += f"; a node grants {counted(partition.cores, 'core')}, {size_text(partition.memory)}{gpus}"
    return text
