"""MUMPS's LDL^T of H - shift, held by SLEPc's spectral transform: solves, inertia and estimates."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np
from scipy import sparse

from mpiscar.spectrum.linalg.product import on_real_columns, real_form
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.setbacks import NotConverged

DEFAULT_PIVOTING = 0.01
_LOWEST_PIVOTING = 1e-4  # below this, inertia goes wrong near a level
_SLACKS = (20, 100, 400, 1600, 6400)  # percent of workspace over the estimate, for delayed pivots
_OUT_OF_WORKSPACE = (-8, -9, -14, -15, -17, -20)
_SINGULAR = -10
_OUT_OF_MEMORY = -13

# Places in MUMPS's arrays INFOG and RINFOG.
_STATUS = 1
_NEGATIVE_PIVOTS = 12
_TOTAL_MEGABYTES = 17
_FACTOR_ENTRIES = 20
_FLOPS = 1

_PREFIX = "mpiscar_"


class SingularShift(NotConverged):
    """The shift lies on a level, or too near one."""

    def __init__(self, shift: float) -> None:
        super().__init__(shift)  # so that it survives being sent to other ranks
        self.shift = shift

    def __str__(self) -> str:
        return f"The shift {self.shift:.9g} lies too near a level."


def slepc_installed() -> bool:
    return all(find_spec(package) for package in ("slepc4py", "petsc4py", "mpi4py"))


def slepc_obstacle() -> str | None:
    """Why nothing can be factored here, if so. This starts PETSc, which takes a moment."""
    if not slepc_installed():
        cause = "SLEPc, which is not installed"
    elif slepc()[0].ScalarType is not np.float64:
        cause = "a PETSc with real double scalars, which this one has not"
    elif not slepc()[0].Sys.hasExternalPackage("mumps"):
        cause = "MUMPS, which this PETSc was built without"
    else:
        return None
    return (
        f"needs {cause}. Run through scripts/with-env in a checkout, or install slepc4py from conda-forge. "
        "The dense and filter methods need neither."
    )


@cache
def slepc() -> tuple[Any, Any]:
    """The PETSc and SLEPc modules, started late and on this rank alone, since other groups may never need them."""
    from mpi4py import MPI  # isort: skip
    import petsc4py

    # PETSc's handlers make a closed socket or a logout fatal, and so does removing them afterwards.
    petsc4py.init(["mpiscar", "-no_signal_handler"], comm=MPI.COMM_SELF)
    from petsc4py import PETSc
    from slepc4py import SLEPc

    return PETSc, SLEPc


def petsc_matrix(problem: Problem) -> Any:
    """With every diagonal entry present, so that shifting keeps the pattern.

    MUMPS has no Hermitian LDL^T and no complex inertia, so a complex matrix goes in its real form.
    """
    PETSc, _ = slepc()
    local = (real_form(problem.matrix) if problem.is_complex else problem.matrix).tocoo()
    rows = np.arange(local.shape[0])
    first_row = problem.rows.start * (2 if problem.is_complex else 1)
    places = (np.r_[local.row, rows], np.r_[local.col, rows + first_row])
    csr = sparse.csr_array((np.r_[local.data, np.zeros(len(rows))], places), shape=local.shape)
    matrix = PETSc.Mat().createAIJ(
        (local.shape, local.shape),
        csr=(csr.indptr.astype(PETSc.IntType), csr.indices.astype(PETSc.IntType), csr.data),
        comm=problem.comm.mpi or PETSc.COMM_SELF,
    )
    matrix.setOption(PETSc.Mat.Option.SYMMETRIC, True)
    matrix.setOption(PETSc.Mat.Option.SYMMETRY_ETERNAL, True)
    return matrix


def _shuffled(problem: Problem) -> tuple[np.ndarray, Problem]:
    """A random order of this rank's rows, and the problem with every rank's rows and columns in such an order.

    METIS finds worse separators from the regular order of a basis. On rings, that costs the factor a third more flops.
    """
    order = np.random.default_rng(0).permutation(len(problem.rows))
    places = np.concatenate(problem.comm.allgather(problem.rows.start + np.argsort(order)))
    matrix = problem.matrix[order]
    matrix = sparse.csr_array((matrix.data, places[matrix.indices], matrix.indptr), shape=matrix.shape)
    return order, Problem(matrix, problem.comm)


def use_mumps(ksp: Any) -> None:
    ksp.setType("preonly")
    ksp.getPC().setType("cholesky")
    ksp.getPC().setFactorSolverType("mumps")


def spread_overhead(ranks: int) -> float:
    """A factor shared by several ranks takes more memory in all, for buffers and uneven fronts."""
    return 1.0 if ranks == 1 else 1.3


@dataclass(frozen=True)
class FactorSize:
    """`bytes` is all that MUMPS would need on one rank: the factor and the stack of fronts."""

    entries: float
    flops: float
    bytes: float

    def scaled(self, ratio: float) -> "FactorSize":
        """For a similar block with `ratio` times the dimension. The powers are measured on PXP chains."""
        return FactorSize(self.entries * ratio**1.9, self.flops * ratio**2.8, self.bytes * ratio**1.9)


class Factorization:
    """One ordering and analysis, reused for every shift. The rows of its `matrix` are `shuffled`."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._order, shuffled = _shuffled(problem)
        self._places = np.argsort(self._order)
        self.matrix = petsc_matrix(shuffled)
        diagonal = problem.matrix.diagonal(problem.rows.start)
        self._zero_diagonal = not any(problem.comm.allgather(diagonal.any()))
        self._largest_entry = max(problem.comm.allgather(np.abs(problem.matrix.data).max(initial=0))) or 1.0
        self._transform: Any = None
        self._factor: Any = None
        self._blocks: dict[int, tuple[Any, Any]] = {}
        self._slacks = list(_SLACKS)

    def factor(self, shift: float, *, pivoting: float | None = None) -> int:
        """Factor H - shift and return the number of levels below the shift, by Sylvester's law of inertia."""
        pivoting = pivoting or self._pivoting(shift)
        while (status := self._attempt(shift, pivoting, {})) < 0:
            self.forget()  # a failed factor keeps its error for good
            if status == _SINGULAR:
                raise SingularShift(shift)
            if status not in _OUT_OF_WORKSPACE or len(self._slacks) == 1:
                cause = "ran out of memory" if status in (_OUT_OF_MEMORY, *_OUT_OF_WORKSPACE) else "failed"
                dimension = self._problem.dimension
                raise NotConverged(f"MUMPS {cause} (INFOG(1) = {status}) on a block of dimension {dimension:,}.")
            del self._slacks[0]
        return self._factor.getMumpsInfog(_NEGATIVE_PIVOTS) // (2 if self._problem.is_complex else 1)

    def counts_below(self, shifts: Sequence[float]) -> list[int]:
        return [self.factor(shift) for shift in shifts]

    def estimate(self) -> FactorSize:
        """A cap of 1 MB stops MUMPS after its analysis."""
        self._attempt(math.e, DEFAULT_PIVOTING, {"icntl_23": 1})
        entries = self._factor.getMumpsInfog(_FACTOR_ENTRIES)  # if negative, in millions
        needed = 1e6 * self._factor.getMumpsInfog(_TOTAL_MEGABYTES) / spread_overhead(self._problem.comm.size)
        size = FactorSize(entries if entries >= 0 else -1e6 * entries, self._factor.getMumpsRinfog(_FLOPS), needed)
        self.forget()
        return size

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """(H - shift)^-1 on all columns in one pass over the factor."""
        images = on_real_columns(self._solve_real, self.shuffled(columns), complex_matrix=self._problem.is_complex)
        return self.unshuffled(images)

    def shuffled(self, columns: np.ndarray) -> np.ndarray:
        """The problem's vectors, in the order of `matrix`."""
        return columns.T.take(self._order, axis=1).T

    def unshuffled(self, columns: np.ndarray) -> np.ndarray:
        return columns.T.take(self._places, axis=1).T

    def _solve_real(self, columns: np.ndarray) -> np.ndarray:
        width = columns.shape[1]
        if width not in self._blocks:
            self._blocks[width] = (self._block(width), self._block(width))
        source, target = self._blocks[width]
        dense = source.getMat()
        dense.getDenseArray()[:] = columns
        source.restoreMat(dense)
        operator = self._transform.getOperator()
        source.matMult(operator, target)
        self._transform.restoreOperator(operator)
        dense = target.getMat()
        result = dense.getDenseArray(readonly=True).copy(order="F")
        target.restoreMat(dense)
        return result

    def close(self) -> None:
        """Collective. Under MPI, PETSc's objects are not freed when Python drops them."""
        self.forget()
        for block in (block for pair in self._blocks.values() for block in pair):
            block.destroy()
        comm = self.matrix.comm
        slepc()[0].garbage_cleanup(comm)
        self.matrix.destroy()

    def _pivoting(self, shift: float) -> float:
        """Near E = 0 a zero diagonal fails the usual threshold, and delayed pivots double the factor."""
        if not self._zero_diagonal:
            return DEFAULT_PIVOTING
        return float(np.clip(abs(shift) / self._largest_entry / 10, _LOWEST_PIVOTING, DEFAULT_PIVOTING))

    def _attempt(self, shift: float, pivoting: float, extra: dict[str, int]) -> int:
        PETSc, SLEPc = slepc()
        if self._transform is not None:
            self._factor.setMumpsCntl(1, pivoting)
            self._transform.setShift(shift)
        else:
            # METIS (7), and no ScaLAPACK root (13), whose pivots the inertia would silently miss.
            settings = {"icntl_7": 5, "icntl_13": 1, "icntl_14": self._slacks[0], "cntl_1": pivoting, **extra}
            options = PETSc.Options(f"{_PREFIX}st_mat_mumps_")
            for key, value in settings.items():
                options[key] = value
            self._transform = transform = SLEPc.ST().create(self.matrix.comm)
            transform.setOptionsPrefix(_PREFIX)
            transform.setMatrices([self.matrix])
            transform.setType("sinvert")
            transform.setMatStructure(PETSc.Mat.Structure.SAME)
            transform.setShift(shift)
            transform.setTransform(True)
            ksp = transform.getKSP()
            use_mumps(ksp)
            transform.restoreOperator(transform.getOperator())  # sets SLEPc's defaults, so that ours come last
            ksp.setErrorIfNotConverged(False)
            transform.setUp()
            self._factor = ksp.getPC().getFactorMatrix()
            for key in settings:
                del options[key]
        self._transform.getKSP().setUp()
        return self._factor.getMumpsInfog(_STATUS)

    def _block(self, width: int) -> Any:
        block = slepc()[1].BV().create(self.matrix.comm)
        rows, dimension = self.matrix.getSizes()[0]
        block.setSizes((rows, dimension), width)
        block.setLeadingDimension(rows)  # BV pads odd lengths, and MUMPS would then read shifted columns
        block.setType("mat")
        return block

    def forget(self) -> None:
        """Free the factor. The next one starts with a new analysis."""
        if self._transform is not None:
            self._factor.destroy()
            self._transform.destroy()
            slepc()[0].garbage_cleanup(self.matrix.comm)
            self._transform = None
