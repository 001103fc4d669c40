"""SLEPc's own Krylov-Schur solver, held to the same residuals and counts as the tuned path."""

from typing import Any

import numpy as np

from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.krylov import NotConverged
from mpiscar.spectrum.linalg.lanczos import is_accurate, rayleigh_ritz
from mpiscar.spectrum.linalg.mumps import slepc, use_mumps
from mpiscar.spectrum.methods.shift_invert import ShiftInvertSolver
from mpiscar.spectrum.problem import Eigenpairs, Problem

_DEFAULTS = {"st_mat_mumps_icntl_7": 5, "st_mat_mumps_icntl_14": 400, "eps_tol": 1e-13}


class KrylovSchurSolver(ShiftInvertSolver):
    """`options` are PETSc's own, as on a command line. They add to those of $PETSC_OPTIONS."""

    def __init__(self, problem: Problem, bounds: SpectralBounds, *, options: str) -> None:
        super().__init__(problem, bounds, prove=True)
        self._options = slepc()[0].Options()
        self._options.insertString(options)
        for key, value in _DEFAULTS.items():
            if key not in self._options:
                self._options[key] = value

    def _solve_at(self, shift: float, pivoting: float, low: float, high: float, levels: int) -> Eigenpairs:
        PETSc, SLEPc = slepc()
        self.factorization.forget()  # SLEPc makes its own factor
        matrix = self.factorization.matrix
        solver = SLEPc.EPS().create(matrix.comm)
        try:
            solver.setOperators(matrix)
            solver.setProblemType(SLEPc.EPS.ProblemType.HEP)
            solver.setTarget(shift)
            solver.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
            solver.getST().setType("sinvert")
            use_mumps(solver.getST().getKSP())
            solver.setFromOptions()
            pairs = self._deflate_until_complete(solver, low, high, levels)
        except (PETSc.Error, SystemError) as error:
            cause = str(error.__cause__ or error).strip().splitlines()[-1]
            raise NotConverged(f"SLEPc failed: {cause}. Check spectrum.petsc_options, or try another method.") from None
        finally:
            solver.destroy()
        if len(pairs.energies) != levels or not is_accurate(self.problem, pairs, self.bounds):
            raise NotConverged(
                f"Krylov-Schur did not give all {levels} levels in [{low:.6g}, {high:.6g}] to the residual limit. "
                'Tighten spectrum.petsc_options, or set spectrum.method = "shift-invert".'
            )
        return pairs

    def _deflate_until_complete(self, solver: Any, low: float, high: float, levels: int) -> Eigenpairs:
        """One run silently misses copies of a degenerate level, so run again on what is orthogonal to it."""
        problem, matrix = self.problem, self.factorization.matrix
        found: list[Any] = []
        missing, fruitless = levels, 0
        pairs = rayleigh_ritz(problem, np.empty((len(problem.rows), 0)))
        while missing > 0 and fruitless < 3 and len(found) < problem.dimension:
            problem.check_stop()
            room = problem.dimension - len(found)
            wanted = min(missing + levels // 8 + 2, room)
            solver.setDimensions(wanted, min(2 * wanted + 15, room))
            start = matrix.createVecRight()
            start.array[:] = problem.random(1, seed=len(found))[:, 0]
            solver.setInitialSpace(start)
            solver.setDeflationSpace(found)
            solver.solve()
            for index in range(min(solver.getConverged(), room)):
                found.append(matrix.createVecRight())
                solver.getEigenvector(index, found[-1])
            if found:
                pairs = rayleigh_ritz(problem, np.array([vector.array_r for vector in found]).T).within(low, high)
            fruitless += levels - len(pairs.energies) == missing
            missing = levels - len(pairs.energies)
        return pairs
