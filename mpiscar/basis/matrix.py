"""The one builder of every matrix."""

from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from mpiscar.basis.block import Block, in_threads
from mpiscar.basis.lookup import place_of
from mpiscar.basis.operator import Operator
from mpiscar.basis.orbits import (
    group_arrays,
    images_of_zero,
    move_images,
    overlap,
    phase_of,
    smallest_image,
    trailing_zeros,
)
from mpiscar.basis.transitions import CANCELLATION
from mpiscar.jit import inline, kernel

_ROWS_AT_ONCE = 1 << 13
_ROWS_SAMPLED = 200
_ENTRIES_AT_ONCE = 1 << 19  # a few megabytes, which stay in the cache until they are copied
_TESTS_AT_ONCE = 64  # the bits of an integer
_NO_OVERLAP = 1e-13  # what rounding leaves of a product of characters that vanishes


def build_matrix(operator: Operator, block: Block, rows: range | None = None) -> sparse.csr_array:
    """Some rows (by default all) of an operator that commutes with the block's symmetries, built on threads.

    Elements that leave the block's configurations are dropped. Column indices are sorted. The matrix is real where
    an antiunitary symmetry of the block makes it so, or where both the basis and the operator are real.
    """
    rows = range(block.dimension) if rows is None else rows
    representation = block.representation
    if representation.carrier is not None:
        operator = representation.carrier.inverse().transformed(operator).without_imaginary_rounding()
    dtype = np.result_type(representation.dtype, operator.transitions.amplitudes)
    real = representation.real_form or dtype.kind == "f"
    group = group_arrays(representation.elements, representation.element_matrices, dtype)
    kernel_arguments = (_hops(operator, block, dtype), group, block.kernel_arrays(dtype))

    row_starts = np.zeros(len(rows) + 1, np.int64)
    columns = np.empty(_room(operator, block, rows), np.int32)
    values = np.empty(len(columns), float if real else complex)
    fill = partial(_pieces, kernel_arguments, len(representation.directions), values.dtype, rows, row_starts[1:])
    count = 0
    for more_columns, more_values in chain.from_iterable(in_threads(fill, range(0, len(rows), _ROWS_AT_ONCE))):
        stop = count + len(more_columns)
        for array, more in ((columns, more_columns), (values, more_values)):
            if stop > len(array):
                array.resize(stop, refcheck=False)  # in place: joining parts would double the memory
            array[count:stop] = more
        count = stop
    columns.resize(count, refcheck=False)
    values.resize(count, refcheck=False)
    if representation.conjugated and not real:
        np.conjugate(values, out=values)
    row_starts = row_starts.cumsum(dtype=np.int32 if count <= np.iinfo(np.int32).max else np.int64)
    return sparse.csr_array((values, columns, row_starts), shape=(len(rows), block.dimension))


def _room(operator: Operator, block: Block, rows: range) -> int:
    """A generous guess at the number of entries. Memory that is never written costs nothing."""
    if len(rows) <= _ROWS_AT_ONCE:
        return 0
    words = block.words[rows.start : rows.stop : len(rows) // _ROWS_SAMPLED]
    per_row = len(operator.transitions.rows(words)[0]) / len(words) * len(block.representation.directions)
    return int(1.2 * per_row * len(rows))


def _hops(operator: Operator, block: Block, dtype: np.dtype) -> tuple:
    """The transitions as the kernel takes them: those off the diagonal, with one in their middle for all on it."""
    transitions = operator.transitions
    diagonal = transitions.steps == 0
    middle = int(np.argmax(diagonal)) if diagonal.any() else -1
    kept = ~diagonal | (np.arange(len(diagonal)) == middle)
    masks = np.where(diagonal, 0, transitions.masks)[kept]
    patterns = np.where(diagonal, 0, transitions.patterns)[kept]
    steps = transitions.steps[kept]
    elements = block.representation.elements
    changes = elements.images(patterns) ^ elements.images(patterns + steps)
    amplitudes = transitions.amplitudes.astype(dtype)
    on_diagonal = _tests(transitions.masks[diagonal], transitions.patterns[diagonal])
    return _tests(masks, patterns), steps, changes, amplitudes[kept], middle, on_diagonal, amplitudes[diagonal]


def _tests(masks: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Masks and patterns, padded to whole groups with a test that no word passes."""
    padding = (0, -len(masks) % _TESTS_AT_ONCE)
    return np.stack([np.pad(masks, padding), np.pad(patterns, padding, constant_values=1)])


def _pieces(
    kernel_arguments: tuple, directions: int, dtype: np.dtype, rows: range, lengths: np.ndarray, offset: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The columns and values of the rows from this offset on. Their numbers go to `lengths`."""
    stop = min(offset + _ROWS_AT_ONCE, len(rows))
    hops, group, basis = kernel_arguments
    widest = directions * len(hops[1])
    pieces = []
    while offset < stop:
        capacity = widest + min(_ENTRIES_AT_ONCE, widest * (stop - offset))
        columns = np.empty(capacity, np.int32)
        values = np.empty(capacity, dtype)
        parts = values.view(float).reshape(capacity, 1 if dtype.kind == "f" else 2)
        done, count = _fill_rows(hops, group, basis, rows.start + offset, widest, lengths[offset:stop], columns, parts)
        pieces.append((columns[:count], values[:count]))
        offset += done
    return pieces


@inline
def _passed(word: int, tests: np.ndarray, hits: np.ndarray) -> int:
    """List the tests that a word passes. Which ones do is unpredictable, so they are made as vectors, not branches."""
    count = 0
    for first in range(0, tests.shape[1], _TESTS_AT_ONCE):
        bits = np.int64(0)
        for bit in range(_TESTS_AT_ONCE):
            test = np.uint64(first + bit)
            bits |= np.int64(word & tests[0, test] == tests[1, test]) << bit
        while bits:
            hits[np.uint64(count)] = first + trailing_zeros(bits)
            bits &= bits - 1
            count += 1
    return count


@inline
def _size(value: complex) -> float:
    return abs(value.real) + abs(value.imag)


@kernel
def _fill_rows(
    hops: tuple, group: tuple, basis: tuple, first_row: int, widest: int, lengths: np.ndarray, columns: np.ndarray,
    values: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """H_ba = sum_y <x_b|H|y> w_b^+ F_a(y) / |w_b|^2, where F_a(y) follows from the element that takes y to x_a.

    `values` has a column for real parts, and may have one for imaginary parts. Returns how many rows there was
    room for, and their entries.
    """
    tests, steps, changes, hop_amplitudes, middle, diagonal_tests, diagonal_amplitudes = hops
    point_images, phases, matrices, antiunitary, bits = group
    words, weights, slots = basis
    amplitudes = hop_amplitudes.copy()
    images = images_of_zero(point_images)
    hits = np.zeros(max(tests.shape[1], diagonal_tests.shape[1]), np.uint64)
    targets = np.zeros(len(steps), np.int64)
    elements = np.zeros(len(steps), np.uint64)
    places = np.zeros(len(steps), np.int64)
    row_columns = np.zeros(widest, np.int64)
    row_values = np.zeros(widest, amplitudes.dtype)
    word = 0
    found = 0
    count = 0
    for offset in range(len(lengths)):
        if count + widest > len(columns):
            return offset, count
        row = np.uint64(first_row + offset)
        if offset == 0 or words[row] != word:
            move_images(images, point_images, bits, word, words[row])
            word = words[row]
            if middle >= 0:
                amplitudes[middle] = _energy(word, diagonal_tests, diagonal_amplitudes, hits)
            found = _passed(word, tests, hits)
            for i in range(found):
                targets[i], elements[i] = smallest_image(images, changes, hits[i])
            for i in range(found):  # apart from the rest, so that the cache misses overlap
                places[i] = place_of(targets[i], words, slots)

        square = overlap(matrices, 0, False, weights, row, weights, row).real
        length = 0
        for i in range(found):
            g = elements[i]
            column = places[i]
            while 0 <= column < len(words) and words[np.uint64(column)] == targets[i]:
                value = overlap(matrices, g, antiunitary[g], weights, row, weights, np.uint64(column))
                if len(phases):
                    value *= phase_of(phases, g, bits, word + steps[hits[i]]).conjugate()
                if _size(value) > _NO_OVERLAP * square:
                    value = (value.conjugate() if antiunitary[g] else value) * amplitudes[hits[i]] * (1 / square)
                    _insert(row_columns, row_values, length, column, value)
                    length += 1
                column += 1
        lengths[offset] = _merge(row_columns, row_values, length, columns, values, count)
        count += lengths[offset]
    return len(lengths), count


@inline
def _energy(word: int, tests: np.ndarray, amplitudes: np.ndarray, hits: np.ndarray) -> complex:
    total = amplitudes[0] * 0
    size = 0.0
    for i in range(_passed(word, tests, hits)):
        total += amplitudes[hits[i]]
        size += _size(amplitudes[hits[i]])
    return total if _size(total) > CANCELLATION * size else total * 0


@inline
def _insert(columns: np.ndarray, values: np.ndarray, length: int, column: int, value: complex) -> None:
    """Insertion sort. The hops' steps ascend, so with few symmetries the columns are nearly in order."""
    place = length
    while place > 0 and columns[np.uint64(place - 1)] > column:
        columns[np.uint64(place)] = columns[np.uint64(place - 1)]
        values[np.uint64(place)] = values[np.uint64(place - 1)]
        place -= 1
    columns[np.uint64(place)] = column
    values[np.uint64(place)] = value


@inline
def _merge(
    row_columns: np.ndarray, row_values: np.ndarray, length: int, columns: np.ndarray, values: np.ndarray, first: int
) -> int:
    """Write a row from `first` on, with repeated columns summed and what cancels left out. Returns its length."""
    place = first
    i = 0
    while i < length:
        column = row_columns[np.uint64(i)]
        total = row_values[np.uint64(i)]
        size = _size(total)
        i += 1
        while i < length and row_columns[np.uint64(i)] == column:
            total += row_values[np.uint64(i)]
            size += _size(row_values[np.uint64(i)])
            i += 1
        columns[np.uint64(place)] = column
        values[np.uint64(place), 0] = total.real
        kept = abs(total.real)
        if values.shape[1] == 2:
            values[np.uint64(place), 1] = total.imag
            kept += abs(total.imag)
        place += kept > CANCELLATION * size
    return place - first
