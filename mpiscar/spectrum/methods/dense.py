"""LAPACK on a whole block, on one rank."""

import numpy as np
from scipy import linalg

from mpiscar.spectrum.problem import Eigenpairs, Problem

MAX_DIMENSION = 32_000
"""LAPACK counts its workspace of 2 D^2 numbers in 32 bits."""


class DenseSolver:
    """Diagonalises once, and hands out slices."""

    proves_count = True

    def __init__(self, problem: Problem) -> None:
        if problem.signs is not None and abs(problem.signs.sum()) < problem.dimension:
            self.pairs = _by_singular_values(problem, problem.signs > 0)
        else:
            matrix = problem.matrix.toarray(order="F")
            self.pairs = Eigenpairs(*linalg.eigh(matrix, driver="evd", overwrite_a=True, check_finite=False))

    def solve(self, low: float, high: float, expected: int) -> Eigenpairs:
        return self.pairs.within(low, high)

    def close(self) -> None:
        del self.pairs


def _by_singular_values(problem: Problem, first: np.ndarray) -> Eigenpairs:
    """H = [[0, B], [B^T, 0]] with B = U s V^T has the eigenvectors (u, +-v) at +-s, for a third of the work."""
    left, values, right = linalg.svd(problem.matrix[first][:, ~first].toarray(), overwrite_a=True)
    right, paired, dimension = right.T, len(values), problem.dimension
    vectors = np.zeros((dimension, dimension), order="F")
    for rows, part, sign in ((first, left, 1), (~first, right, -1)):
        vectors[rows, :paired] = sign * np.sqrt(0.5) * part[:, :paired]
        vectors[rows, dimension - paired :] = np.sqrt(0.5) * part[:, paired - 1 :: -1]
        if len(part) > paired:  # the larger sublattice holds the unpaired zero modes
            vectors[rows, paired : dimension - paired] = part[:, paired:]
    return Eigenpairs(np.r_[-values, np.zeros(dimension - 2 * paired), values[::-1]], vectors)
