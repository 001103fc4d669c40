"""Kernels that walk the orbits of configurations under a symmetry group (see `Symmetry.elements`)."""

import numpy as np

from mpiscar.jit import inline, kernel


@inline
def _reflected(x: int, n: int) -> int:
    x = (x >> 1 & 0x5555555555555555) | (x & 0x5555555555555555) << 1
    x = (x >> 2 & 0x3333333333333333) | (x & 0x3333333333333333) << 2
    x = (x >> 4 & 0x0F0F0F0F0F0F0F0F) | (x & 0x0F0F0F0F0F0F0F0F) << 4
    x = (x >> 8 & 0x00FF00FF00FF00FF) | (x & 0x00FF00FF00FF00FF) << 8
    x = (x >> 16 & 0x0000FFFF0000FFFF) | (x & 0x0000FFFF0000FFFF) << 16
    x = (x >> 32 & 0x00000000FFFFFFFF) | x << 32
    return x >> 64 - n & (1 << n) - 1


@inline
def _image(x: int, mirrored: int, n: int, moves: np.ndarray, g: int) -> int:
    y, steps = mirrored if moves[g, 0] else x, moves[g, 1]
    return ((y >> steps | y << n - steps) ^ -moves[g, 2]) & (1 << n) - 1


@inline
def representative_of(x: int, n: int, moves: np.ndarray) -> tuple[int, int]:
    """The smallest image of x, and an element that gives it."""
    smallest, element, mirrored = x, 0, _reflected(x, n)
    for g in range(1, len(moves)):
        y = _image(x, mirrored, n, moves, g)
        if y < smallest:
            smallest, element = y, g
    return smallest, element


@inline
def first_at_least(values: np.ndarray, x: int, guess: int) -> int:
    """Binary search, skipped where `guess` is right, as it mostly is for neighbouring rows."""
    if 0 < guess < len(values) and values[guess - 1] < x <= values[guess]:
        return guess
    low, length = 0, len(values)
    while length > 1:
        half = length >> 1
        low += half * (values[low + half - 1] < x)
        length -= half
    return low + (values[low] < x)


@kernel
def fill_basis(
    configurations: np.ndarray, n: int, moves: np.ndarray, matrices: np.ndarray, representatives: np.ndarray,
    weights: np.ndarray,
) -> int:  # fmt: skip
    """Write one basis state for each direction that an orbit's stabiliser leaves fixed. Returns how many."""
    count, dimension = 0, matrices[0, 0, 0] + matrices[0, 1, 1]
    for x in configurations:
        mirrored, stabiliser, xx, xy, yy = _reflected(x, n), 0, 0.0, 0.0, 0.0
        for g in range(len(moves)):
            y = _image(x, mirrored, n, moves, g)
            if y < x:
                stabiliser = 0
                break
            if y == x:
                stabiliser += 1
                xx, xy, yy = xx + matrices[g, 0, 0], xy + matrices[g, 0, 1], yy + matrices[g, 1, 1]
        if stabiliser == 0:
            continue
        rank = round((xx + yy) / stabiliser)  # the sums are `stabiliser` times a projector
        for direction in range(rank):
            a, b = (xx, xy) if (xx >= yy if rank == 1 else direction == 0) else (xy, yy)
            scale = np.sqrt(dimension * stabiliser / len(moves) / (a * a + b * b))
            representatives[count], weights[count, 0], weights[count, 1] = x, a * scale, b * scale
            count += 1
    return count


@kernel
def fill_site_map(
    configurations: np.ndarray, n: int, moves: np.ndarray, characters: np.ndarray, representatives: np.ndarray,
    weights: np.ndarray, row_starts: np.ndarray, columns: np.ndarray, values: np.ndarray,
) -> None:  # fmt: skip
    """Write, as CSR, each configuration's amplitude in the basis states of its orbit."""
    count, state = 0, 0
    for row in range(len(configurations)):
        x, g = representative_of(configurations[row], n, moves)
        state = first_at_least(representatives, x, state)
        while state < len(representatives) and representatives[state] == x:
            columns[count] = state
            values[count] = characters[g, 0] * weights[state, 0] + characters[g, 1] * weights[state, 1]
            count, state = count + 1, state + 1
        row_starts[row + 1] = count
