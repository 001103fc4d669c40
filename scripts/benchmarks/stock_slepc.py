"""The baseline: a job's levels from SLEPc as it comes. Run it under mpirun, with a job file.

A target uses Krylov-Schur with shift-invert; a window uses spectrum slicing. Both take tolerance 1e-10 and MUMPS
LDL^T with METIS, on the sector with no symmetry unless the job names a block. The matrix comes from mpiscar's
builder. Nothing is written.
"""

import sys

from mpiscar.parallel.mpi.launcher import prepare_process

prepare_process()  # the same MPI and BLAS settings as mpiscar's own ranks

from mpi4py import MPI  # noqa: E402
from petsc4py import PETSc  # noqa: E402
from slepc4py import SLEPc  # noqa: E402

from mpiscar.basis.block import Block  # noqa: E402
from mpiscar.communicator import Communicator  # noqa: E402
from mpiscar.spectrum.blocks import block_labels, block_problem  # noqa: E402
from mpiscar.spectrum.linalg.mumps import petsc_matrix, use_mumps  # noqa: E402
from mpiscar.workflow.job import Job  # noqa: E402

job = Job.load(sys.argv[1])
model, spectrum = job.model.build(), job.spectrum
solver = SLEPc.EPS().create()
symmetry = block_labels(model, model.sector(), wanted=spectrum.blocks)[0] if spectrum.blocks else None
problem = block_problem(model, Block.build(model.sector(), symmetry), Communicator(MPI.COMM_WORLD))
copies = 2 if problem.is_complex else 1  # a real PETSc takes a complex matrix in its real form
solver.setOperators(petsc_matrix(problem))
solver.setProblemType(SLEPc.EPS.ProblemType.HEP)
solver.setType("krylovschur")
solver.setTolerances(1e-10)
solver.getST().setType("sinvert")
PETSc.Options()["st_mat_mumps_icntl_7"] = 5
if spectrum.window:
    solver.setWhichEigenpairs(SLEPc.EPS.Which.ALL)
    solver.setInterval(*spectrum.window)
    use_mumps(solver.getKrylovSchurKSP())
    PETSc.Options()["st_mat_mumps_icntl_13"] = 1
else:
    solver.setTarget(spectrum.target)
    solver.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
    solver.setDimensions(copies * spectrum.count)
    use_mumps(solver.getST().getKSP())
solver.setFromOptions()
solver.solve()
found = solver.getConverged() if spectrum.window else copies * spectrum.count
PETSc.Sys.Print("levels", *sorted(solver.getEigenvalue(i).real for i in range(found))[::copies])
