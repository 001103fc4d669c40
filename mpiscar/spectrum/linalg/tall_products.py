"""Q^+ W and W - Q h, for a tall basis Q of many columns and a block W of a few: the two halves of Gram-Schmidt.

Each entry of Q is used only a few times, so the time is that of reading Q. BLAS first copies Q into panels, which
more than doubles it. The kernels here read Q once, where it lies, with a row of W in each SIMD vector.
"""

from typing import Any

import numpy as np

from mpiscar.communicator import Communicator, thread_count
from mpiscar.jit import aligned_empty, inline, kernel, load, splat, store

_WIDTHS = (8, 16)  # of W. In a wider block the arithmetic counts, and BLAS is better at that
_STREAMS = 8  # columns of Q that are read side by side
_BAND_ROWS = 4096  # of W, which stay in the second-level cache while all of Q's columns go by
_FEWEST_COLUMNS = 64  # of Q. Fewer do not repay the transposing of W
_FEWEST_ROWS = 2000  # with fewer, BLAS copies within the cache


def project_out(basis: Any, block: Any, comm: Communicator, xp: Any = np) -> np.ndarray:
    """Collective. Remove from the block, in place, its parts along orthonormal columns, and return their sizes."""
    if not _suits_kernels(basis, block, xp):
        overlaps = comm.inner(basis, block)
        block -= combined(basis, overlaps, xp)
        return overlaps
    rows = aligned_empty(block.size, float).reshape(block.shape)
    rows[:] = block
    lanes = (0,) * block.shape[1]
    overlaps = comm.sum(_overlaps(basis.T, rows, lanes))
    _subtract(basis.T, overlaps, rows, lanes)
    block[:] = rows
    return overlaps


def combined(columns: Any, coordinates: np.ndarray, xp: Any = np) -> Any:
    """columns @ coordinates, with each resulting column contiguous."""
    return (xp.asarray(coordinates).T @ columns.T).T


def _suits_kernels(basis: Any, block: Any, xp: Any) -> bool:
    """They run on one thread, and take real numbers."""
    if xp is not np or thread_count() > 1 or basis.dtype != float or not basis.flags.f_contiguous:
        return False
    rows, columns = basis.shape
    return block.shape[1] in _WIDTHS and rows >= _FEWEST_ROWS and columns >= _FEWEST_COLUMNS and columns % _STREAMS == 0


@kernel
def _overlaps(columns: np.ndarray, rows: np.ndarray, lanes: tuple) -> np.ndarray:
    overlaps = np.zeros((len(columns), len(lanes)))
    for first in range(0, len(rows), _BAND_ROWS):
        band = rows[first : first + _BAND_ROWS]
        for j in range(0, len(columns), _STREAMS):
            left_columns = _four_columns(columns, j, first)
            right_columns = _four_columns(columns, j + 4, first)
            left = _load_four(overlaps[j:], lanes)
            right = _load_four(overlaps[j + 4 :], lanes)
            for row in range(len(band)):
                w = load(band, row * len(lanes), lanes)
                left = _add_to_four(left, _splat_four(left_columns, row, lanes), w)
                right = _add_to_four(right, _splat_four(right_columns, row, lanes), w)
            for offset, total in enumerate(left + right):
                store(overlaps, (j + offset) * len(lanes), total)
    return overlaps


@kernel
def _subtract(columns: np.ndarray, overlaps: np.ndarray, rows: np.ndarray, lanes: tuple) -> None:
    for first in range(0, len(rows), _BAND_ROWS):
        band = rows[first : first + _BAND_ROWS]
        for j in range(0, len(columns), _STREAMS):
            left_columns = _four_columns(columns, j, first)
            right_columns = _four_columns(columns, j + 4, first)
            left = _load_four(overlaps[j:], lanes)
            right = _load_four(overlaps[j + 4 :], lanes)
            for row in range(len(band)):
                part = _dot_of_four(_splat_four(left_columns, row, lanes), left)
                part = part + _dot_of_four(_splat_four(right_columns, row, lanes), right)
                store(band, row * len(lanes), load(band, row * len(lanes), lanes) - part)


# Tuples stay in registers, where an array would not.


@inline
def _four_columns(columns: np.ndarray, j: int, first: int) -> tuple:
    return columns[j, first:], columns[j + 1, first:], columns[j + 2, first:], columns[j + 3, first:]


@inline
def _load_four(rows: np.ndarray, lanes: tuple) -> tuple:
    return load(rows[0], 0, lanes), load(rows[1], 0, lanes), load(rows[2], 0, lanes), load(rows[3], 0, lanes)


@inline
def _splat_four(q: tuple, row: int, lanes: tuple) -> tuple:
    return splat(q[0][row], lanes), splat(q[1][row], lanes), splat(q[2][row], lanes), splat(q[3][row], lanes)


@inline
def _add_to_four(h: tuple, q: tuple, w: Any) -> tuple:
    return h[0] + q[0] * w, h[1] + q[1] * w, h[2] + q[2] * w, h[3] + q[3] * w


@inline
def _dot_of_four(q: tuple, h: tuple) -> Any:
    return q[0] * h[0] + q[1] * h[1] + q[2] * h[2] + q[3] * h[3]
