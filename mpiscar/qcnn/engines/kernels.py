"""Single-precision SIMD kernels on a flat register.

A register is a complex64 array, seen here as float32. Its fastest index runs over independent columns
(states), so one vector holds the same amplitude of `LANES` columns and a gate is the same arithmetic in every
lane. Sizes and strides count floats. A gate is a row (matrix, low stride, high stride) of a table.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpiscar.jit import aligned_empty, inline, kernel, load, splat, store, zip_pairs

LANES = 8
WIDTH = 2 * LANES


def allocate(size: int) -> NDArray[np.float32]:
    """An uninitialised register of `size` floats."""
    return aligned_empty(size, np.float32)


@inline
def times_i(v: Any) -> Any:
    return zip_pairs(splat(np.float32(-0.0), WIDTH) - v, 1, v, 0)


@inline
def _alternate(even: float, odd: float) -> Any:
    return zip_pairs(splat(even, WIDTH), 0, splat(odd, WIDTH), 1)


@inline
def _column(matrix: NDArray, i: int, j: int) -> Any:
    """The coefficients with which amplitude j enters rows i and i + 1."""
    m, n = matrix[i, j], matrix[i + 1, j]
    first, second = _alternate(m.real - m.imag, m.real + m.imag), _alternate(n.real - n.imag, n.real + n.imag)
    return _alternate(m.imag, -n.imag), first, second


@inline
def _differences(v: Any) -> Any:
    return v - zip_pairs(v, 1, v, 0)


@inline
def _two_rows(columns: Any, v: Any, d: Any) -> Any:
    """Two rows of a matrix times four amplitudes `v`, whose `_differences` are `d`.

    Gauss's three products: (a + ib)(x + iy) = k + (a - b) x + i (k + (a + b) y), with k = b (x - y).
    k is real, so one vector holds it for both rows, and a gate takes 24 multiplications instead of 32.
    """
    c0, c1, c2, c3 = columns
    k = c0[0] * d[0] + c1[0] * d[1] + c2[0] * d[2] + c3[0] * d[3]
    first = zip_pairs(k, 0, k, 0) + c0[1] * v[0] + c1[1] * v[1] + c2[1] * v[2] + c3[1] * v[3]
    second = zip_pairs(k, 1, k, 1) + c0[2] * v[0] + c1[2] * v[1] + c2[2] * v[2] + c3[2] * v[3]
    return first, second


@inline
def _load_four(register: NDArray, at: int, low: int, high: int) -> Any:
    v0, v1 = load(register, at, WIDTH), load(register, at + low, WIDTH)
    return v0, v1, load(register, at + high, WIDTH), load(register, at + high + low, WIDTH)


@inline
def _is_controlled(matrix: NDArray) -> bool:
    """Whether the unitary does nothing where its high qubit is 0, like a pooling gate."""
    for i in range(2):
        for j in range(4):
            if matrix[i, j] != (i == j):
                return False
    return True


@kernel
def _apply_controlled(register: NDArray, matrix: NDArray, low: int, high: int) -> None:
    c0, c1 = _column(matrix, 2, 2), _column(matrix, 2, 3)
    for outer in range(high, len(register), 2 * high):
        for middle in range(outer, outer + high, 2 * low):
            for at in range(middle, middle + low, WIDTH):
                v0, v1 = load(register, at, WIDTH), load(register, at + low, WIDTH)
                k = c0[0] * _differences(v0) + c1[0] * _differences(v1)
                store(register, at, zip_pairs(k, 0, k, 0) + c0[1] * v0 + c1[1] * v1)
                store(register, at + low, zip_pairs(k, 1, k, 1) + c0[2] * v0 + c1[2] * v1)


@kernel
def _apply(register: NDArray, matrix: NDArray, low: int, high: int) -> None:
    if _is_controlled(matrix):
        _apply_controlled(register, matrix, low, high)
        return
    upper = _column(matrix, 0, 0), _column(matrix, 0, 1), _column(matrix, 0, 2), _column(matrix, 0, 3)
    lower = _column(matrix, 2, 0), _column(matrix, 2, 1), _column(matrix, 2, 2), _column(matrix, 2, 3)
    for outer in range(0, len(register), 2 * high):
        for middle in range(outer, outer + high, 2 * low):
            for at in range(middle, middle + low, WIDTH):
                v = _load_four(register, at, low, high)
                d = _differences(v[0]), _differences(v[1]), _differences(v[2]), _differences(v[3])
                (w0, w1), (w2, w3) = _two_rows(upper, v, d), _two_rows(lower, v, d)
                store(register, at, w0)
                store(register, at + low, w1)
                store(register, at + high, w2)
                store(register, at + high + low, w3)


@kernel
def _apply_narrow(amplitudes: NDArray, matrix: NDArray, low: int, high: int) -> None:
    """For a stride below one vector: only the first gates on fewer than `LANES` columns have one."""
    for outer in range(0, len(amplitudes), 2 * high):
        for middle in range(outer, outer + high, 2 * low):
            for at in range(middle, middle + low):
                places = at, at + low, at + high, at + high + low
                v0, v1 = amplitudes[places[0]], amplitudes[places[1]]
                v2, v3 = amplitudes[places[2]], amplitudes[places[3]]
                for i in range(4):
                    mixed = matrix[i, 0] * v0 + matrix[i, 1] * v1 + matrix[i, 2] * v2 + matrix[i, 3] * v3
                    amplitudes[places[i]] = mixed


@kernel
def apply_gates(register: NDArray, matrices: NDArray, gates: NDArray, piece: int) -> None:
    """All gates on one piece of the register, while it is in the cache, and then on the next."""
    for start in range(0, len(register), piece):
        part = register[start : start + piece]
        for g in range(len(gates)):
            matrix, low, high = matrices[gates[g, 0]], gates[g, 1], gates[g, 2]
            if low % WIDTH == 0:
                _apply(part, matrix, low, high)
            else:
                _apply_narrow(part.view(np.complex64), matrix, low // 2, high // 2)


@inline
def _add_products(sums: Any, v: Any, w: Any) -> Any:
    return sums[0] + v * w[0], sums[1] + v * w[1], sums[2] + v * w[2], sums[3] + v * w[3]


@inline
def _store_row(lanes: NDArray, at: int, real: Any, imag: Any) -> None:
    for j in range(4):
        store(lanes, at + 2 * j * WIDTH, real[j])
        store(lanes, at + (2 * j + 1) * WIDTH, imag[j])


@kernel
def _environment(state: NDArray, adjoint: NDArray, low: int, high: int, lanes: NDArray) -> None:
    """Two rows at a time: the sums of all four would spill out of the CPU's registers, and take twice as long."""
    zero = splat(np.float32(0), WIDTH)
    for half in range(2):
        real0 = imag0 = real1 = imag1 = zero, zero, zero, zero
        for outer in range(0, len(state), 2 * high):
            for middle in range(outer, outer + high, 2 * low):
                for at in range(middle, middle + low, WIDTH):
                    bra = _load_four(adjoint, at, low, high)
                    i_bra = times_i(bra[0]), times_i(bra[1]), times_i(bra[2]), times_i(bra[3])
                    ket0 = load(state, at + half * high, WIDTH)
                    ket1 = load(state, at + half * high + low, WIDTH)
                    real0, imag0 = _add_products(real0, ket0, bra), _add_products(imag0, ket0, i_bra)
                    real1, imag1 = _add_products(real1, ket1, bra), _add_products(imag1, ket1, i_bra)
        _store_row(lanes, 16 * half * WIDTH, real0, imag0)
        _store_row(lanes, (16 * half + 8) * WIDTH, real1, imag1)


@kernel
def undo_gates(state: NDArray, adjoint: NDArray, inverses: NDArray, gates: NDArray, lanes: NDArray) -> None:
    """Take both registers back through the gates, keeping each gate's |state><adjoint| from just after it.

    `lanes[matrix]` receives it as [row, column, real or imaginary, lane], with the lanes still to be added up.
    """
    for g in range(len(gates) - 1, -1, -1):
        matrix, low, high = gates[g, 0], gates[g, 1], gates[g, 2]
        _environment(state, adjoint, low, high, lanes[matrix])
        _apply(state, inverses[matrix], low, high)
        _apply(adjoint, inverses[matrix], low, high)


@inline
def _copy(source: NDArray, start: int, target: NDArray, at: int, size: int) -> None:
    if size % WIDTH == 0:
        for offset in range(0, size, WIDTH):
            store(target, at + offset, load(source, start + offset, WIDTH))
    else:
        for offset in range(size):
            target[at + offset] = source[start + offset]


@kernel
def load_rows(rows: NDArray, states: NDArray, places: NDArray, first: int) -> None:
    """rows[places] = states[:, first:], cut or padded with zeros to the width of `rows`."""
    count = min(rows.shape[1], states.shape[1] - first)
    for i in range(len(places)):
        for column in range(rows.shape[1]):
            rows[places[i], column] = states[i, first + column] if column < count else 0


@kernel
def spread_rows(register: NDArray, destinations: NDArray, row: int) -> None:
    """Move row i to row `destinations[i]`, which ascend, and zero the rows between. Works in place."""
    end = len(register)
    for i in range(len(destinations) - 1, -1, -1):
        at = destinations[i] * row
        register[at + row : end] = 0
        if destinations[i] != i:
            _copy(register, i * row, register, at, row)
        end = at
    register[:end] = 0


@kernel
def gather_rows(register: NDArray, sources: NDArray, row: int) -> None:
    """The transpose of `spread_rows`."""
    for i in range(len(sources)):
        if sources[i] != i:
            _copy(register, sources[i] * row, register, i * row, row)


@kernel
def take_branch(register: NDArray, stride: int, value: int, branch: NDArray) -> None:
    """Copy the half of the register in which the qubit at `stride` has the given value."""
    for at in range(0, len(register) // 2, stride):
        _copy(register, 2 * at + value * stride, branch, at, stride)


@kernel
def fold_qubit(register: NDArray, stride: int, unit: int, folded: NDArray) -> None:
    """Move the qubit at `stride` down to the stride `unit`, so that its two values become columns."""
    source, target = register.view(np.complex64), folded.view(np.complex64)
    stride, unit = stride // 2, unit // 2
    for start in range(0, len(source), 2 * stride):
        for offset in range(0, stride, unit):
            for column in range(unit):
                at = start + 2 * offset + column
                target[at] = source[start + offset + column]
                target[at + unit] = source[start + stride + offset + column]
