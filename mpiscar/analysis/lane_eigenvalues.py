"""The eigenvalues of many small density matrices, with one matrix in each SIMD lane.

LAPACK takes them one at a time, and at these sizes it mostly waits: its vectors are short, and each division of the QL
iteration needs the last one's result. Its two steps have no branch that matters, so eight matrices can take them
together for the price of one. They are Householder's reduction to a tridiagonal matrix, and the QL iteration without
square roots of Pal, Walker and Kahan (Parlett, The Symmetric Eigenvalue Problem, sections 7.4 and 8.15).

Every array here has the lanes as its last axis, and each matrix is scaled to a trace of 1.
"""

import numpy as np

from mpiscar.jit import aligned_empty, conjugate, inline, kernel, load, splat, store, where_zero

LANES = 8

_SMALLEST = 8  # below this LAPACK is done as soon
_LARGEST = 400  # beyond this the lanes outgrow the caches, and LAPACK's blocks win
_FEWEST_MATRICES = 4  # fewer leave too many lanes empty
_NEGLIGIBLE = 1e-44  # the square of an entry that changes no eigenvalue. It stands in for 0, which cannot be divided by
_CONVERGED = 1e-32  # the square of an entry below rounding
_MOST_SWEEPS = 60  # for one eigenvalue, which takes two or three
_LEAST_TRACE = 1e-150


def density_eigenvalues(matrices: np.ndarray) -> np.ndarray:
    """As `np.linalg.eigvalsh`, for a stack of positive semi-definite matrices: ascending, to 1e-15 of the trace.

    >>> density_eigenvalues(np.ones((4, 8, 8)) + np.eye(8))[0].round(12)
    array([1., 1., 1., 1., 1., 1., 1., 9.])
    """
    count, size, _ = matrices.shape
    if count < _FEWEST_MATRICES or not _SMALLEST <= size <= _LARGEST:
        return np.linalg.eigvalsh(matrices)
    matrices = np.ascontiguousarray(matrices, np.result_type(matrices, float))
    triangle = _lanes(matrices.dtype, size * (size + 1) // 2)
    vectors = _lanes(matrices.dtype, 5, size)
    tridiagonal = _lanes(float, 2, size)
    scales = np.maximum(np.trace(matrices, axis1=1, axis2=2).real, _LEAST_TRACE)
    values = np.empty((count, size))
    for first in range(0, count, LANES):
        group = slice(first, first + LANES)
        _pack(matrices[group], 1 / scales[group], triangle)
        _reduce(triangle, vectors, *tridiagonal)
        if _iterate(*tridiagonal):
            values[group] = (tridiagonal[0, :, : len(scales[group])] * scales[group]).T
        else:
            values[group] = np.linalg.eigvalsh(matrices[group])
    return np.sort(values, axis=1)


def _lanes(dtype: np.dtype | type, *shape: int) -> np.ndarray:
    return aligned_empty(int(np.prod(shape)) * LANES, dtype).reshape(*shape, LANES)


@inline
def _get(array: np.ndarray, index: int) -> np.ndarray:
    return load(array, index * LANES, LANES)


@inline
def _put(array: np.ndarray, index: int, vector: np.ndarray) -> None:
    store(array, index * LANES, vector)


@inline
def _row_start(row: int) -> int:
    return row * (row + 1) // 2


@kernel
def _pack(matrices: np.ndarray, factors: np.ndarray, triangle: np.ndarray) -> None:
    """The lower triangles, row by row. Spare lanes repeat the last matrix, so they converge when it does."""
    for row in range(matrices.shape[1]):
        for lane in range(LANES):
            number = min(lane, len(matrices) - 1)
            source = matrices[number, row]
            target = triangle[_row_start(row) :]
            for column in range(row + 1):
                target[column, lane] = source[column] * factors[number]


@kernel
def _reduce(triangle: np.ndarray, vectors: np.ndarray, diagonal: np.ndarray, squares: np.ndarray) -> None:
    """The tridiagonal matrix: its diagonal, and in squares[i] the square of the link between i - 1 and i.

    The reflection 1 - u u^+ that clears a row changes A by -(u w^+ + w u^+), with y = A u and w = y - (u^+ y / 2) u.
    That change is made during the pass over A that the next y takes anyway. Until then its u waits in v.
    """
    vectors[:] = 0
    u, y, v, w, scalar = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    for last in range(len(diagonal) - 1, -1, -1):
        _pass_row(triangle, last, u, y, v, w)
        for lane in range(LANES):
            diagonal[last, lane] = triangle[_row_start(last) + last, lane].real
        if last == 0:
            break
        _reflector(triangle, last, u, scalar, squares)
        for row in range(last):
            _pass_row(triangle, row, u, y, v, w)

        scalar[0] = 0
        for row in range(last):
            _put(scalar, 0, _get(scalar, 0) + conjugate(_get(u, row)) * _get(y, row))
        for lane in range(LANES):
            scalar[0, lane] = scalar[0, lane].real / 2
        for row in range(last):
            _put(w, row, _get(y, row) - _get(scalar, 0) * _get(u, row))
            _put(v, row, _get(u, row))


@inline
def _pass_row(triangle: np.ndarray, row: int, u: np.ndarray, y: np.ndarray, v: np.ndarray, w: np.ndarray) -> None:
    """Make the change that waits in v and w to one row, and give y that row's part of A u. Rows must ascend."""
    start = _row_start(row)
    own_u = _get(u, row)
    own_v = _get(v, row)
    own_w = _get(w, row)
    change = own_v * conjugate(own_w)
    entry = _get(triangle, start + row) - change - conjugate(change)
    _put(triangle, start + row, entry)
    total = own_u * entry
    for column in range(row):
        entry = _get(triangle, start + column) - own_v * conjugate(_get(w, column)) - own_w * conjugate(_get(v, column))
        _put(triangle, start + column, entry)
        _put(y, column, _get(y, column) + own_u * conjugate(entry))
        total = total + _get(u, column) * entry
    _put(y, row, total)


@inline
def _reflector(triangle: np.ndarray, row: int, u: np.ndarray, scalar: np.ndarray, squares: np.ndarray) -> None:
    """The u, with u^+ u = 2, that leaves of a row only the link next to the diagonal. It is 0 for an empty row."""
    scalar[0] = 0
    for column in range(row):
        entry = _get(triangle, _row_start(row) + column)
        _put(u, column, conjugate(entry))
        _put(scalar, 0, _get(scalar, 0) + conjugate(entry) * entry)
    for lane in range(LANES):
        square = scalar[0, lane].real
        squares[row, lane] = square
        length = np.sqrt(square)
        link = abs(u[row - 1, lane])
        phase = u[row - 1, lane] / link if link > _NEGLIGIBLE else 1.0
        u[row - 1, lane] += phase * length
        scalar[0, lane] = 1 / np.sqrt(square + length * link) if square > _NEGLIGIBLE else 0.0
    for column in range(row):
        _put(u, column, _get(scalar, 0) * _get(u, column))


@kernel
def _iterate(diagonal: np.ndarray, squares: np.ndarray) -> bool:
    """Leave the eigenvalues on the diagonal, and say whether they all converged.

    The lanes split off their top entries together. One that is ready early takes further sweeps, which do no harm.
    """
    shifts = np.empty((1, LANES))
    for top in range(len(diagonal) - 1):
        for sweep in range(_MOST_SWEEPS + 1):
            converged = True
            for lane in range(LANES):
                square = squares[top + 1, lane]
                converged &= square <= _CONVERGED
                shifts[0, lane] = _wilkinson_shift(diagonal[top, lane], diagonal[top + 1, lane], square + _NEGLIGIBLE)
            if converged:
                break
            if sweep == _MOST_SWEEPS:
                return False
            _sweep(diagonal, squares, top, _get(shifts, 0))
    return True


@inline
def _wilkinson_shift(first: float, second: float, square: float) -> float:
    """The eigenvalue of the top 2 x 2 block that is nearer its first entry."""
    half_gap = (second - first) / 2
    return first - square / (half_gap + np.copysign(np.sqrt(half_gap**2 + square), half_gap))


@inline
def _sweep(diagonal: np.ndarray, squares: np.ndarray, top: int, shift: np.ndarray) -> None:
    """One QL step, from the bottom up to `top`, as in LAPACK's dsterf. `cosine` and `sine` are squares."""
    bottom = len(diagonal) - 1
    cosine = splat(1.0, LANES)
    sine = splat(0.0, LANES)
    gamma = _get(diagonal, bottom) - shift
    pivot = gamma * gamma
    for row in range(bottom, top, -1):
        square = _get(squares, row) + splat(_NEGLIGIBLE, LANES)
        total = pivot + square
        if row < bottom:
            _put(squares, row + 1, sine * total)
        without_pivot = cosine * square
        cosine = pivot / total
        sine = square / total
        above = _get(diagonal, row - 1)
        next_gamma = cosine * (above - shift) - sine * gamma
        _put(diagonal, row, gamma + (above - next_gamma))
        gamma = next_gamma
        pivot = where_zero(cosine, without_pivot, gamma * gamma / cosine)
    _put(squares, top + 1, sine * pivot)
    _put(diagonal, top, shift + gamma)
