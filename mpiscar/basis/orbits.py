"""Kernels on the orbits of words under a group.

Each keeps the images of the current word under all elements in one array, and alters them only for the sites that
change. So the smallest image costs one vectorised pass over the group, whatever its permutations are.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numba.cpython.unsafe import numbers

from mpiscar.basis.lookup import place_of
from mpiscar.jit import inline, kernel

if TYPE_CHECKING:
    from mpiscar.basis.diagram import Diagram
    from mpiscar.basis.elements import Elements

trailing_zeros: Any = numbers.trailing_zeros

Index = int | np.uint64
"""An unsigned index spares numba its test for a negative one."""

_LARGEST = np.iinfo(np.int64).max


def group_arrays(elements: "Elements", matrices: np.ndarray, dtype: np.dtype) -> tuple:
    """A group and its matrices, as the kernels take them. There are no phases where all are 1."""
    phases = elements.phases if elements.has_phases.any() else elements.phases[:0]
    phases = phases.reshape(len(phases), elements.lattice.n, elements.lattice.levels)
    phases = np.ascontiguousarray(phases if dtype.kind == "c" else phases.real, dtype)
    return elements.point_images, phases, matrices.astype(dtype), elements.antiunitary.copy(), elements.lattice.bits


@inline
def images_of_zero(point_images: np.ndarray) -> np.ndarray:
    images = np.zeros(point_images.shape[2], np.int64)
    for site in range(len(point_images)):
        for g in range(len(images)):
            images[g] |= point_images[site, 0, g]
    return images


@inline
def move_images(images: np.ndarray, point_images: np.ndarray, bits: int, old: int, new: int) -> None:
    """Turn the images of the word `old` into those of `new`."""
    changed = old ^ new
    digit = (1 << bits) - 1
    while changed:
        place = np.uint32(trailing_zeros(changed)) // np.uint32(bits)
        shift = np.int64(place) * bits
        site = np.uint64(len(point_images) - 1 - np.int64(place))
        before = np.uint64(old >> shift & digit)
        after = np.uint64(new >> shift & digit)
        for g in range(len(images)):
            images[g] ^= point_images[site, before, g] ^ point_images[site, after, g]
        changed &= ~int(digit << shift)


@inline
def smallest_image(images: np.ndarray, changes: np.ndarray, row: int) -> tuple[int, int]:
    """The least of images ^ changes[row], and an element that gives it."""
    if len(images) <= 2:  # an open chain: quicker than entering a vector loop
        last = len(images) - 1
        first = images[0] ^ changes[row, 0]
        second = images[last] ^ changes[row, last]
        return min(first, second), last * (second < first)
    smallest = _LARGEST
    for g in range(len(images)):
        smallest = min(smallest, images[g] ^ changes[row, g])
    element = 0
    for g in range(len(images)):
        element = max(element, g * (images[g] ^ changes[row, g] == smallest))
    return smallest, element


@inline
def phase_of(phases: np.ndarray, g: int, bits: int, word: int) -> complex:
    n = phases.shape[1]
    phase = phases[g, n - 1, word & (1 << bits) - 1]
    for place in range(1, n):
        phase *= phases[g, n - 1 - place, word >> place * bits & (1 << bits) - 1]
    return phase


@inline
def overlap(
    matrices: np.ndarray, g: int, antiunitary: bool, left: np.ndarray, row: Index, weights: np.ndarray, column: Index
) -> complex:
    """(M_g left[row])^+ weights[column], with left[row] conjugated first if g is antiunitary."""
    first = left[row, 0].conjugate() if antiunitary else left[row, 0]
    total = (matrices[g, 0, 0] * first).conjugate() * weights[column, 0]
    size = weights.shape[1]
    if size > 1:
        total -= total
        for j in range(size):
            entry = left[row, j].conjugate() if antiunitary else left[row, j]
            for i in range(size):
                total += (matrices[g, i, j] * entry).conjugate() * weights[column, i]
    return total


def smallest_of_orbits(diagram: "Diagram", group: "Elements", start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """Among the words of these ranks, those that no element makes smaller, and whether any but one leaves them be."""
    lattice = diagram.lattice
    sources = np.argsort(group.points[:, :: lattice.levels], axis=1)
    needed = np.maximum.accumulate(sources, axis=1)  # the last site that each prefix of an image comes from
    known = (needed <= np.arange(lattice.n)[:, None, None]).sum(axis=2)
    decided = (1 << known * lattice.bits) - 1 << (lattice.n - known) * lattice.bits
    words = np.empty(max(0, min(stop, diagram.dimension) - start), np.int64)
    symmetric = np.empty(len(words), bool)
    count = _walk(diagram.children, diagram.counts, group.point_images, decided, lattice.bits, start, words, symmetric)
    return words[:count], symmetric[:count]


@kernel
def _walk(
    children: np.ndarray, counts: np.ndarray, point_images: np.ndarray, decided: np.ndarray, bits: int, start: int,
    words: np.ndarray, symmetric: np.ndarray,
) -> int:  # fmt: skip
    """Depth first through a diagram, leaving a prefix as soon as the sites that it decides make some image smaller.

    This is orderly generation (Read, 1978). On a ring it visits a few prefixes for each orbit, not each word.
    """
    n, levels, order = point_images.shape
    images = np.zeros((n + 1, order), np.int64)  # of each prefix. Element 0 is the identity
    nodes = np.zeros(n + 1, np.int64)
    next_levels = np.zeros(n + 1, np.int64)
    count = 0
    rank = 0
    depth = 0
    while depth >= 0 and rank < start + len(words):
        level = next_levels[depth]
        if level == levels:
            depth -= 1
            continue
        next_levels[depth] = level + 1
        child = children[nodes[depth], level]
        if child < 0:
            continue
        if rank + counts[child] <= start:
            rank += counts[child]
            continue
        here = np.uint64(depth)
        deeper = np.uint64(depth + 1)
        word = images[here, 0] | level << (n - 1 - depth) * bits
        smaller = 0
        equal = 0
        for g in range(order):
            image = images[here, g] | point_images[here, np.uint64(level), g]
            images[deeper, g] = image
            smaller += image & decided[here, g] < word & decided[here, g]
            equal += image == word
        if smaller:
            rank += counts[child]
        elif depth == n - 1:
            words[count] = word
            symmetric[count] = equal > 1
            count += 1
            rank += 1
        else:
            depth += 1
            nodes[depth] = child
            next_levels[depth] = 0
    return count


@kernel
def fill_weights(
    words: np.ndarray, symmetric: np.ndarray, group: tuple, directions: np.ndarray, tie: float,
    representatives: np.ndarray, weights: np.ndarray,
) -> int:  # fmt: skip
    """Write a basis state for each direction that a word's stabiliser leaves fixed. Returns how many."""
    point_images, phases, matrices, antiunitary, bits = group
    choices, size = directions.shape
    images = images_of_zero(point_images)
    projected = np.zeros_like(directions)
    latest = 0
    count = 0
    for index in range(len(words)):
        word = words[index]
        if not symmetric[index]:
            for choice in range(choices):
                representatives[count] = word
                for i in range(size):
                    weights[count, i] = directions[choice, i] * np.sqrt(size / len(images))
                count += 1
            continue

        move_images(images, point_images, bits, latest, word)
        latest = word
        projected.fill(0)
        stabiliser = 0
        for g in range(len(images)):
            if images[g] == word:
                stabiliser += 1
                for choice in range(choices):
                    j = choice % size
                    entry = directions[choice, j].conjugate() if antiunitary[g] else directions[choice, j]
                    if len(phases):
                        entry *= phase_of(phases, g, bits, word)
                    for i in range(size):
                        projected[choice, i] += matrices[g, i, j] * entry
        found = _orthonormalise(projected, directions, tie, weights, count, np.sqrt(size * stabiliser / len(images)))
        for _ in range(found):
            representatives[count] = word
            count += 1
    return count


@inline
def _orthonormalise(
    projected: np.ndarray, directions: np.ndarray, tie: float, weights: np.ndarray, first: int, length: float
) -> int:
    """Gram-Schmidt with pivoting on the rows of a projector, over the reals if the directions include i."""
    choices, size = directions.shape
    for found in range(choices):
        best = -1
        longest = 1e-6  # a projector's largest diagonal element is 0, or at least 1 over its size
        for choice in range(choices):
            diagonal = (projected[choice, choice % size] * directions[choice, choice % size].conjugate()).real
            if diagonal > longest + tie:
                best = choice
                longest = diagonal
        if best < 0:
            return found
        square = 0.0
        for i in range(size):
            square += abs(projected[best, i]) ** 2
        for i in range(size):
            weights[first + found, i] = projected[best, i] * length / np.sqrt(square)
        for choice in range(choices):
            shared = weights[first + found, 0].conjugate() * projected[choice, 0]
            for i in range(1, size):
                shared += weights[first + found, i].conjugate() * projected[choice, i]
            if choices > size:
                shared = (shared + shared.conjugate()) / 2
            for i in range(size):
                projected[choice, i] -= shared / length**2 * weights[first + found, i]
    return choices


@kernel
def fill_site_map(
    words: np.ndarray, group: tuple, component: np.ndarray, basis: tuple, row_starts: np.ndarray, columns: np.ndarray,
    values: np.ndarray,
) -> None:  # fmt: skip
    """Write, as CSR, each word's amplitude in the basis states of its orbit."""
    point_images, phases, matrices, antiunitary, bits = group
    representatives, weights, slots = basis
    images = images_of_zero(point_images)
    unchanged = np.zeros((1, len(images)), np.int64)
    latest = 0
    count = 0
    for row in range(len(words)):
        move_images(images, point_images, bits, latest, words[row])
        latest = words[row]
        smallest, g = smallest_image(images, unchanged, 0)
        column = place_of(smallest, representatives, slots)
        while 0 <= column < len(representatives) and representatives[column] == smallest:
            value = overlap(matrices, g, antiunitary[g], component, 0, weights, column)
            if len(phases):
                value *= phase_of(phases, g, bits, latest).conjugate()
            columns[count] = column
            values[count] = value.conjugate() if antiunitary[g] else value
            count += 1
            column += 1
        row_starts[row + 1] = count
