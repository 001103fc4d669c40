"""What is installed, and whether it works. Each part is tried, not just looked for."""

import platform
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

from mpiscar.errors import MpiscarError
from mpiscar.parallel.cores import usable_cores
from mpiscar.parallel.mpi.groups import find_mpirun, run_group
from mpiscar.parallel.mpi.launcher import ON_ONE_HOST, users_environment
from mpiscar.parallel.resources import memory_limit
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.qcnn.engines import aer_mpi
from mpiscar.text import size_text
from mpiscar.version import __version__

_WITH_ENV = "Run through scripts/with-env in a checkout"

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
assert PETSc.ScalarType is numpy.float64, "PETSc must be built with real double scalars"
matrix = PETSc.Mat().createAIJ(2, csr=([0, 2, 4], [0, 1, 0, 1], [1.0, 2.0, 2.0, 1.0]))
matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
"""
_SLEPC = """
solver = SLEPc.EPS().create()
solver.setOperators(matrix)
solver.solve()
assert abs(solver.getEigenvalue(0) - 3) < 1e-8, "it returns a wrong eigenvalue"
"""
_MUMPS = """
assert PETSc.Sys.hasExternalPackage("mumps"), "PETSc was built without it"
PETSc.Options()["mat_mumps_icntl_24"] = 1
factor = PETSc.PC().create()
factor.setOperators(matrix)
factor.setType("cholesky")
factor.setFactorSolverType("mumps")
factor.setUp()
assert factor.getFactorMatrix().getInertia() == (1, 0, 1), "it miscounts the levels"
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


def diagnose() -> Iterator[tuple[str, str, str]]:
    """(part, "ok" or "missing" or "broken", what was found or what to do)."""
    machine = f"{usable_cores()} cores, {size_text(memory_limit())}"
    yield "mpiscar", "ok", f"{__version__} on Python {platform.python_version()}; {machine}"
    checks = {"MPI": _mpi, "SLEPc": _slepc, "MUMPS": _mumps, "Dask": _dask, "Aer": _aer, "Aer MPI": _aer_mpi}
    checks["SLURM"] = _slurm
    with ThreadPoolExecutor(2) as pool:
        for name, (verdict, detail) in zip(checks, pool.map(_verdict, checks.values()), strict=True):
            yield name, verdict, detail


def _verdict(check: Callable[[], str]) -> tuple[str, str]:
    try:
        return "ok", check()
    except _Missing as error:
        return "missing", str(error)
    except (MpiscarError, OSError, subprocess.TimeoutExpired) as error:
        return "broken", str(error)


def _try(program: str) -> None:
    command, environment = [sys.executable, "-P", "-c", program], ON_ONE_HOST | users_environment()
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    if done.returncode:
        raise MpiscarError((done.stderr.strip() or f"it crashes with status {done.returncode}").splitlines()[-1])


def _mpi() -> str:
    if not find_spec("mpi4py") or not (mpirun := find_mpirun()):
        raise _Missing(f"only needed for several ranks. {_WITH_ENV}, or install mpi4py and an MPI.")
    run_group(["-c", _MPI], 2)
    return f"mpi4py {metadata.version('mpi4py')}; 2 ranks ran under {mpirun}"


def _slepc() -> str:
    if not find_spec("slepc4py"):
        raise _Missing(f"only needed for shift-invert. {_WITH_ENV}, or install slepc4py from conda-forge.")
    _try(_MATRIX + _SLEPC)
    return f"slepc4py {metadata.version('slepc4py')}, with real scalars"


def _mumps() -> str:
    if not find_spec("slepc4py"):
        raise _Missing("it comes with conda-forge's PETSc and SLEPc.")
    _try(_MATRIX + _MUMPS)
    return "factors a matrix and counts its levels"


def _dask() -> str:
    from mpiscar.communicator import SERIAL
    from mpiscar.parallel.dask.workers import open_workers
    from mpiscar.parallel.settings import DaskTable, SlurmTable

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


def _slurm() -> str:
    if not slurm.is_set_up():
        raise _Missing("only needed for `mpiscar submit`. No cluster is set up on this machine.")
    partitions = slurm.call("sinfo", "--noheader", "--format=%P", timeout=10).split()
    return f"{slurm.call('sinfo', '--version').strip()}; partitions {', '.join(partitions)}"
