"""A solver method of one's own: NumPy's eigh on one rank, for small blocks."""

import numpy as np

import mpiscar
from mpiscar.spectrum.methods import Cost
from mpiscar.spectrum.problem import Eigenpairs
from mpiscar.spectrum.rates import DENSE_SECONDS, Work


class Eigh(mpiscar.Method):
    name = "eigh"
    automatic = False  # only a job that names it gets it
    spreads = False

    @classmethod
    def costs(cls, block, slices, request, resources):
        work = Work(lapack=DENSE_SECONDS * block.dimension**3)
        return [Cost(work, 3 * block.dimension * block.vector_bytes) for _ in slices]

    def solve(self, low, high, monitor):
        pairs = Eigenpairs(*np.linalg.eigh(self.problem.matrix.toarray()))
        return pairs.within(*self.with_margin(low, high))


mpiscar.METHODS.add(Eigh)
