"""The one builder of every matrix."""

import numpy as np
from scipy import sparse

from mpiscar.basis.block import Block
from mpiscar.basis.operator import Operator
from mpiscar.basis.orbits import first_at_least, representative_of
from mpiscar.jit import kernel

_ROWS_AT_ONCE = 1 << 15


def build_matrix(operator: Operator, block: Block, rows: range | None = None) -> sparse.csr_array:
    """Some rows (by default all) of the real part of an operator that commutes with the block's symmetries.

    Elements that leave the sector are dropped. Column indices are sorted.
    """
    rows = range(block.dimension) if rows is None else rows
    monomials = sorted((flips, ones, c.real) for (flips, ones), c in operator.items() if c.real)
    masks = np.array([monomial[:2] for monomial in monomials], np.int64).reshape(-1, 2)
    flips, firsts = np.unique(masks[:, 0], return_index=True)
    hops = (flips, np.append(firsts, len(masks)), masks[:, 1].copy(), np.array([m[2] for m in monomials], float))
    n = block.sector.lattice.n
    moves, matrices = block.symmetry.elements(n)
    basis = (n, moves, matrices, block.representatives, block.weights)

    capacity = min(len(rows), _ROWS_AT_ONCE) * len(flips) * (1 + block.symmetry.paired)
    lengths, columns, values = np.zeros(len(rows) + 1, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    count = 0
    for offset in range(0, len(rows), _ROWS_AT_ONCE):
        for array in (columns, values):  # in place: joining parts would double the time and the memory
            array.resize(count + capacity, refcheck=False)
        part = lengths[1 + offset : 1 + offset + _ROWS_AT_ONCE]
        count += _fill_rows(rows.start + offset, hops, basis, part, columns[count:], values[count:])
    for array in (columns, values):
        array.resize(count, refcheck=False)
    return sparse.csr_array((values, columns, lengths.cumsum(dtype=np.int32)), shape=(len(rows), block.dimension))


@kernel
def _fill_rows(
    first_row: int, hops: tuple, basis: tuple, lengths: np.ndarray, columns: np.ndarray, values: np.ndarray
) -> int:
    """H_ba = sum_y <r_b|H|y> (D(g) w_b) . w_a / |w_b|^2, where g takes y to the representative r_a."""
    flips, starts, ones, coefficients = hops
    n, moves, matrices, representatives, weights = basis
    count = 0
    guesses = np.zeros((len(flips), 2), np.int64)  # for each hop, downwards and upwards
    reached, amplitudes = np.zeros(2 * len(flips), np.int64), np.zeros(2 * len(flips))
    for offset in range(len(lengths)):
        row, row_start = first_row + offset, count
        x, w0, w1 = representatives[row], weights[row, 0], weights[row, 1]

        # Without branches, since which hops apply is unpredictable. The list grows downwards for hops that
        # lower x and upwards for the rest, so that the columns come out almost sorted.
        low = high = len(flips)
        for hop in range(len(flips)):
            amplitude, size = 0.0, 0.0
            for m in range(starts[hop], starts[hop + 1]):
                part = coefficients[m] * (x & ones[m] == ones[m])
                amplitude, size = amplitude + part, size + abs(part)
            applies, lowers = abs(amplitude) > 1e-15 * size, x ^ flips[hop] < x
            slot = low - 1 if lowers else high
            reached[slot], amplitudes[slot] = hop, amplitude
            low, high = low - (applies & lowers), high + (applies > lowers)

        for i in range(low, high):
            hop, scale = reached[i], amplitudes[i] / (w0 * w0 + w1 * w1)
            y, g = representative_of(x ^ flips[hop], n, moves)
            v0 = scale * (matrices[g, 0, 0] * w0 + matrices[g, 0, 1] * w1)
            v1 = scale * (matrices[g, 1, 0] * w0 + matrices[g, 1, 1] * w1)
            column = first_at_least(representatives, y, guesses[hop, int(y > x)])
            while column < len(representatives) and representatives[column] == y:
                value, place = v0 * weights[column, 0] + v1 * weights[column, 1], count
                while place > row_start and columns[place - 1] > column:
                    columns[place], values[place] = columns[place - 1], values[place - 1]
                    place -= 1
                columns[place], values[place] = column, value
                count, column = count + 1, column + 1
            guesses[hop, int(y > x)] = column

        kept = row_start  # merge repeated columns
        for i in range(row_start, count):
            if kept > row_start and columns[kept - 1] == columns[i]:
                values[kept - 1] += values[i]
            else:
                columns[kept], values[kept] = columns[i], values[i]
                kept += 1
        count, lengths[offset] = kept, kept - row_start
    return count
