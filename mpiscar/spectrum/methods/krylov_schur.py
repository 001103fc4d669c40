"""SLEPc's own Krylov-Schur solver, held to the same residuals and counts as the tuned path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mpiscar.errors import InputError
from mpiscar.spectrum.levels import Interval
from mpiscar.spectrum.linalg.lanczos import is_accurate, rayleigh_ritz
from mpiscar.spectrum.linalg.mumps import Factorization, slepc, use_mumps
from mpiscar.spectrum.methods.method import BlockSurvey, Cost, Resources
from mpiscar.spectrum.methods.shift_invert import ShiftInvert, factor_seconds, solve_seconds
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.request import Request
from mpiscar.spectrum.setbacks import NotConverged

_DEFAULTS = {"st_mat_mumps_icntl_7": 5, "st_mat_mumps_icntl_14": 400, "eps_tol": 1e-13, "eps_max_it": 100}
_SLOWDOWN = 3  # it solves for one vector at a time
_SPARE_COLUMNS = 15  # SLEPc's own least excess of its basis over the wanted pairs
_MOST_FRUITLESS_RUNS = 3
_NEW_LENGTH = 0.1  # a vector that is shorter than this once the known ones are removed is one of them


class KrylovSchur(ShiftInvert):
    """`request.petsc_options` are PETSc's own, as on a command line. They add to those of $PETSC_OPTIONS."""

    name = "krylov-schur"
    automatic = False

    def __init__(self, problem: Problem, block: BlockSurvey, request: Request) -> None:
        super().__init__(replace(problem, factor_on_each_rank=False), block, replace(request, prove=True))
        assert isinstance(self.factorization, Factorization)
        self._spread = self.factorization
        options = slepc()[0].Options()
        options.insertString(request.petsc_options)
        for key, value in _DEFAULTS.items():
            if key not in options:
                options[key] = value

    @classmethod
    def costs(
        cls, block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
    ) -> list[Cost] | None:
        costs = super().costs(block, slices, replace(request, prove=True), resources)
        return costs and [replace(cost, work=cost.work * _SLOWDOWN) for cost in costs]

    def _solve_at(
        self, shift: float, attempt: int, low: float, high: float, count: int | None, monitor: Monitor
    ) -> Eigenpairs:
        assert count is not None
        PETSc, SLEPc = slepc()
        self._spread.forget()  # SLEPc makes its own factor
        matrix = self._spread.matrix
        solver = SLEPc.EPS().create(matrix.comm)
        try:
            solver.setOperators(matrix)
            solver.setProblemType(SLEPc.EPS.ProblemType.HEP)
            solver.setTarget(shift)
            solver.setWhichEigenpairs(SLEPc.EPS.Which.TARGET_MAGNITUDE)
            solver.getST().setType("sinvert")
            use_mumps(solver.getST().getKSP())
            solver.setFromOptions()
            pairs = self._deflate_until_complete(solver, low, high, count, monitor)
        except (PETSc.Error, SystemError) as error:
            cause = str(error.__cause__ or error).strip().splitlines()[-1]
            if self.request.petsc_options:
                raise InputError(f"SLEPc failed: {cause}. Check spectrum.petsc_options, or leave them out.") from None
            raise NotConverged(f"SLEPc failed: {cause}.") from None
        finally:
            solver.destroy()
        if len(pairs.energies) < count or not is_accurate(self.problem, pairs, self.block.bounds):
            raise NotConverged(f"Krylov-Schur did not converge all {count} levels from {low:.6g} to {high:.6g}.")
        return pairs

    def _deflate_until_complete(self, solver: Any, low: float, high: float, count: int, monitor: Monitor) -> Eigenpairs:
        """One run silently misses copies of a degenerate level, so run again on what is orthogonal to it."""
        problem = self.problem
        pairs = problem.no_pairs()
        known = pairs.vectors
        fruitless = 0
        while len(pairs.energies) < count and fruitless < _MOST_FRUITLESS_RUNS and known.shape[1] < problem.dimension:
            monitor.check_stop()
            room = problem.dimension - known.shape[1]
            wanted = count - len(pairs.energies) + count // 8 + 2
            if 2 * wanted + _SPARE_COLUMNS >= room:  # its basis would fill all that is left, so take that as it is
                found = problem.random(room + _SPARE_COLUMNS, seed=known.shape[1])
            else:
                found = self._run(solver, wanted, known)
                solves = solver.getIterationNumber() * (wanted + _SPARE_COLUMNS)
                monitor.spend(factor_seconds(self.block) + _SLOWDOWN * solves * solve_seconds(self.block))
            known = np.hstack([known, self._new_directions(found, known)])
            before = len(pairs.energies)
            pairs = rayleigh_ritz(problem, known).within(low, high)
            fruitless += len(pairs.energies) == before
        return pairs

    def _run(self, solver: Any, wanted: int, known: np.ndarray) -> np.ndarray:
        """In the real form of a complex matrix, v and i v are separate eigenvectors."""
        problem = self.problem
        if problem.is_complex:
            known = np.hstack([known, 1j * known])
            wanted *= 2
        solver.setDimensions(wanted, 2 * wanted + _SPARE_COLUMNS)
        solver.setInitialSpace(self._as_petsc(problem.random(1, seed=known.shape[1])[:, 0]))
        solver.setDeflationSpace([self._as_petsc(column) for column in self._spread.shuffled(known).T])
        solver.solve()
        vector = self._spread.matrix.createVecRight()
        found = np.empty((len(known), solver.getConverged()), known.dtype)
        for index in range(found.shape[1]):
            solver.getEigenvector(index, vector)
            found[:, index] = vector.array_r.view(known.dtype)
        return self._spread.unshuffled(found)

    def _as_petsc(self, column: np.ndarray) -> Any:
        vector = self._spread.matrix.createVecRight()
        vector.array[:] = np.ascontiguousarray(column).view(float)
        return vector

    def _new_directions(self, columns: np.ndarray, known: np.ndarray) -> np.ndarray:
        comm = self.problem.comm
        for _ in range(2):
            columns = columns - known @ comm.inner(known, columns)
            squares, axes = comm.bcast(np.linalg.eigh(comm.inner(columns, columns)))
            new = squares > _NEW_LENGTH**2
            columns = columns @ (axes[:, new] / np.sqrt(squares[new]))
        return columns
