"""A whole factor on each rank of a small group. They solve for their own columns, and count at their own shifts."""

from collections.abc import Sequence

import numpy as np

from mpiscar.spectrum.linalg.columns_apart import ColumnsApart
from mpiscar.spectrum.linalg.mumps import Factorization
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.setbacks import NotConverged


class FactorCopies:
    """Stands in for a `Factorization` of the spread matrix. Every method is collective."""

    def __init__(self, problem: Problem) -> None:
        self._comm = comm = problem.comm
        self._apart = ColumnsApart(comm, range(comm.size + 1), problem.dimension)
        self._own = Factorization(Problem(self._apart.copy_of(problem.matrix)))

    def factor(self, shift: float, *, pivoting: float | None = None) -> int:
        return self._on_each_rank(shift, pivoting)[0]

    def counts_below(self, shifts: Sequence[float]) -> list[int]:
        """There must be no more shifts than ranks."""
        rank = self._comm.rank
        return self._on_each_rank(shifts[rank] if rank < len(shifts) else None, None)[: len(shifts)]

    def solve(self, columns: np.ndarray) -> np.ndarray:
        return self._apart.apply(self._own.solve, columns)

    def close(self) -> None:
        self._own.close()

    def _on_each_rank(self, shift: float | None, pivoting: float | None) -> list[int]:
        """A failure on one rank is raised on all."""
        outcome: int | NotConverged = 0
        try:
            if shift is not None:
                outcome = self._own.factor(shift, pivoting=pivoting)
        except NotConverged as error:
            outcome = error
        counts = []
        for each in self._comm.allgather(outcome):
            if isinstance(each, NotConverged):
                raise each
            counts.append(each)
        return counts
