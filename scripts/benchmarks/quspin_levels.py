"""QuSpin's levels nearest a job's target: ARPACK on SuperLU, in its symmetric mode, with no symmetry blocks."""

import sys

from quspin.operators import hamiltonian
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, splu

from mpiscar.workflow.job import Job

job = Job.load(sys.argv[1])
matrix, target = sparse.csr_matrix(job.model.matrix()), job.spectrum.target
shifted = (matrix - target * sparse.identity(matrix.shape[0])).tocsc()
factor = splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.001, options={"SymmetricMode": True})
inverse = LinearOperator(matrix.shape, factor.solve, dtype=float)
operator = hamiltonian([matrix], [], dtype=matrix.dtype.type)
print("levels", *sorted(operator.eigsh(k=job.spectrum.count, sigma=target, OPinv=inverse, tol=1e-10)[0]))
