"""LAPACK on one rank, or cuSOLVER on its GPU, for a whole block at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from mpiscar.communicator import SERIAL
from mpiscar.spectrum import rates
from mpiscar.spectrum.levels import ORTHONORMALITY_LIMIT, Interval
from mpiscar.spectrum.methods.method import BlockSurvey, Cost, Method, Resources
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.request import Request
from mpiscar.text import size_text

MAX_DIMENSION = 32_000
"""LAPACK counts its workspace of 2 D^2 numbers in 32 bits."""

_COPIES = 3  # of the matrix: itself and that workspace
_GPU_COPIES = 5
_SVD_WORK = 0.4  # relative to the symmetric solver
_SVD_COPIES = 2
_COMPLEX_WORK = 3.5


class Dense(Method):
    name = "dense"
    can_prove = True
    runs_on_gpu = True
    spreads = False
    whole_block = True
    slice_levels = 2048

    @classmethod
    def obstacle(cls, dimension: int) -> str | None:
        if dimension <= MAX_DIMENSION:
            return None
        return (
            f"would need {size_text(8 * _COPIES * dimension**2)} of memory, and LAPACK's 32-bit indices stop at "
            f'{MAX_DIMENSION:,}. Set spectrum.method = "auto", with a window or a target.'
        )

    @classmethod
    def costs(
        cls, block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
    ) -> list[Cost] | None:
        sizes = np.array(block.fragment_sizes or [block.dimension], float)
        cubes = np.sum(sizes**3) * (_COMPLEX_WORK if block.is_complex else 1)
        matrix_bytes = np.sum(sizes**2) * block.vector_bytes / block.dimension
        levels = max(block.density.between(*interval) for interval in slices)
        result_bytes = 2 * levels * block.vector_bytes
        if resources.gpu:
            if block.fragment_sizes:
                return None
            work = rates.Work(serial=cubes * rates.GPU_DENSE_SECONDS)
            cost = Cost(work, matrix_bytes + result_bytes, gpu_bytes=_GPU_COPIES * matrix_bytes)
        else:
            work = rates.Work(lapack=cubes * rates.DENSE_SECONDS * (_SVD_WORK if block.chiral else 1))
            cost = Cost(
                work, max((_SVD_COPIES if block.chiral else _COPIES) * matrix_bytes, matrix_bytes + result_bytes)
            )
        return [replace(cost, work=work * (1 / len(slices)))] * len(slices)

    @property
    def proves_count(self) -> bool:
        return True

    def solve(self, low: float, high: float, monitor: Monitor) -> Eigenpairs:
        comm = self.problem.comm
        spectrum = self._spectrum
        low, high = self.with_margin(low, high)
        if comm.size == 1:
            return spectrum.within(low, high)
        parts = None
        if comm.rank == 0:  # this method is standing in for one that had spread the block
            pairs = spectrum.within(low, high)
            bands = np.split(pairs.vectors, comm.row_starts(self.problem.dimension)[1:-1])
            parts = [Eigenpairs(pairs.energies, band) for band in bands]
        return comm.mpi.scatter(parts)

    def count(self, low: float, high: float) -> int:
        energies = self._spectrum.energies
        return self.problem.comm.bcast(int(np.count_nonzero((low <= energies) & (energies < high))))

    def close(self) -> None:
        vars(self).pop("_spectrum", None)

    @cached_property
    def _spectrum(self) -> "Eigenpairs | FragmentSpectra":
        problem = self.problem
        if problem.comm.size > 1:
            bands = problem.comm.gather(0, problem.matrix)
            if bands is None:
                return problem.no_pairs()
            problem = Problem(sparse.vstack(bands, format="csr"), SERIAL)
        return diagonalize(problem) if problem.fragments is None else FragmentSpectra(problem)


def diagonalize(problem: Problem) -> Eigenpairs:
    """All eigenpairs of a block that one rank holds."""
    if problem.gpu:
        return _on_gpu(problem.matrix)
    if problem.signs is not None and abs(problem.signs.sum()) < problem.dimension:
        pairs = _by_singular_values(problem.matrix, problem.signs > 0)
        if pairs is not None:
            return pairs
    matrix = problem.matrix.toarray(order="F")
    try:
        return Eigenpairs(*linalg.eigh(matrix, driver="evd", overwrite_a=True, check_finite=False))
    except linalg.LinAlgError:  # divide and conquer can fail where the slower QR iteration does not
        return Eigenpairs(*linalg.eigh(problem.matrix.toarray(order="F"), driver="ev", overwrite_a=True))


def _on_gpu(matrix: sparse.csr_array) -> Eigenpairs:
    import cupy

    energies, vectors = cupy.linalg.eigh(cupy.asarray(matrix.toarray()))
    return Eigenpairs(energies.get(), vectors.get(order="F"))


def _by_singular_values(matrix: sparse.csr_array, first: np.ndarray) -> Eigenpairs | None:
    """H = [[0, B], [B^+, 0]] with B = U s V^+ has the eigenvectors (u, +-v) at +-s, for a third of the work.

    Returns None where LAPACK's SVD fails or loses orthogonality, as it can on tight clusters.
    """
    try:
        left, values, right = linalg.svd(matrix[first][:, ~first].toarray(), overwrite_a=True)
    except linalg.LinAlgError:
        return None
    right = right.conj().T
    if not (_is_unitary(left) and _is_unitary(right)):
        return None
    paired = len(values)
    dimension = matrix.shape[0]
    vectors = np.zeros((dimension, dimension), matrix.dtype, order="F")
    for rows, part, sign in ((first, left, 1), (~first, right, -1)):
        vectors[rows, :paired] = sign * np.sqrt(0.5) * part[:, :paired]
        vectors[rows, dimension - paired :] = np.sqrt(0.5) * part[:, paired - 1 :: -1]
        if len(part) > paired:  # the larger sublattice holds the unpaired zero modes
            vectors[rows, paired : dimension - paired] = part[:, paired:]
    return Eigenpairs(np.r_[-values, np.zeros(dimension - 2 * paired), values[::-1]], vectors)


def _is_unitary(square: np.ndarray) -> bool:
    return bool(np.abs(square.conj().T @ square - np.eye(len(square))).max() < ORTHONORMALITY_LIMIT / 100)


class FragmentSpectra:
    """The eigenpairs of each of a block's disconnected fragments. Those of one size are solved in one call."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._batches = [(rows, *np.linalg.eigh(matrices)) for rows, matrices in _fragment_matrices(problem)]
        self.energies = np.concatenate([energies.ravel() for _, energies, _ in self._batches])

    def within(self, low: float, high: float) -> Eigenpairs:
        energies = self.energies[(low <= self.energies) & (self.energies < high)]
        order = np.argsort(energies, kind="stable")
        places = np.argsort(order)
        columns = np.zeros((self._problem.dimension, len(energies)), self._problem.matrix.dtype, order="F")
        for rows, levels, vectors in self._batches:
            fragments, states = np.nonzero((low <= levels) & (levels < high))
            columns[rows[fragments], places[: len(states), None]] = vectors[fragments, :, states]
            places = places[len(states) :]
        return Eigenpairs(energies[order], columns)


def _fragment_matrices(problem: Problem) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each size of fragment, the rows of each fragment, and a stack of their dense matrices."""
    assert problem.fragments is not None
    _, labels, counts = np.unique(problem.fragments, return_inverse=True, return_counts=True)
    order = np.argsort(labels, kind="stable")
    for size in np.unique(counts):
        rows = order[counts[labels[order]] == size]
        entries = problem.matrix[rows][:, rows].tocoo()
        matrices = np.zeros((len(rows) // size, size, size), entries.dtype)
        matrices[entries.row // size, entries.row % size, entries.col % size] = entries.data
        yield rows.reshape(-1, size), matrices
