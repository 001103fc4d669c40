"""An operator as a list of tests on a word, from which one row of its matrix follows."""

from dataclasses import dataclass

import numpy as np

from mpiscar.basis.lattice import Lattice

CANCELLATION = 4e-15
"""A sum this much smaller than the sum of its parts' sizes is rounding, and stands for 0."""

_MAX_CONTROLS = 1024  # states of the sites that a move depends on, up to which each state is looked at
_TESTS_AT_ONCE = 1 << 20


def collect(keys: np.ndarray, values: np.ndarray, *, rounding: float = CANCELLATION) -> tuple[np.ndarray, np.ndarray]:
    """Sum the values of equal columns of `keys`, in ascending order, and drop what cancels."""
    if not len(values):
        return keys, values
    order = np.lexsort(keys[::-1])
    keys = keys[:, order]
    firsts = np.flatnonzero(np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)])
    sums = _sums(values[order], firsts, rounding)
    return keys[:, firsts[sums != 0]], sums[sums != 0]


def _sums(values: np.ndarray, firsts: np.ndarray, rounding: float) -> np.ndarray:
    sums = np.add.reduceat(values, firsts)
    noise = rounding * np.add.reduceat(np.abs(values), firsts)
    for part in (sums.real, sums.imag) if np.iscomplexobj(sums) else (sums,):
        part[np.abs(part) <= noise] = 0
    return sums


@dataclass(frozen=True, eq=False)
class Transitions:
    """Where x & mask == pattern, <x|O|x + step> gains `amplitude`. Steps ascend, so the diagonal is in the middle."""

    masks: np.ndarray
    patterns: np.ndarray
    steps: np.ndarray
    amplitudes: np.ndarray

    @classmethod
    def of(
        cls, lattice: Lattice, masks: np.ndarray, after: np.ndarray, before: np.ndarray, coefficients: np.ndarray
    ) -> "Transitions":
        """From monomials. Those that make the same move are turned into cases, of which a word meets at most one."""
        moved = lattice.occupied(after ^ before)
        order = np.lexsort((after & moved, moved, before - after))
        monomials = np.stack([masks, after, before - after])[:, order]
        amplitudes = coefficients[order] if coefficients.imag.any() else coefficients[order].real
        moves = np.stack([before - after, moved, after & moved])[:, order]
        edges = np.flatnonzero((moves[:, 1:] != moves[:, :-1]).any(axis=0)) + 1
        parts = [
            _as_cases(lattice, *move)
            for move in zip(np.split(monomials, edges, axis=1), np.split(amplitudes, edges), strict=True)
        ]
        masks, patterns, steps = np.ascontiguousarray(np.hstack([tests for tests, _ in parts]))
        return cls(masks, patterns, steps, np.concatenate([amplitudes for _, amplitudes in parts]))

    def rows(self, words: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The non-zero <x|O|y>, as the index of x among `words`, the word y and the element."""
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), self.amplitudes[:0])]
        count = max(1, _TESTS_AT_ONCE // max(1, len(self.masks)))
        for first in range(0, len(words), count):
            rows, hits = np.nonzero(words[first : first + count, None] & self.masks == self.patterns)
            if not len(rows):
                continue
            reached = words[first + rows] + self.steps[hits]
            firsts = np.flatnonzero(np.r_[True, (rows[1:] != rows[:-1]) | (reached[1:] != reached[:-1])])
            elements = _sums(self.amplitudes[hits], firsts, CANCELLATION)
            kept = firsts[elements != 0]
            parts.append((first + rows[kept], reached[kept], elements[elements != 0]))
        rows, reached, elements = map(np.concatenate, zip(*parts, strict=True))
        return rows, reached, elements


def _as_cases(lattice: Lattice, monomials: np.ndarray, amplitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One move's monomials, as a case for each state of the sites that they differ on, unless those are many."""
    masks, patterns, steps = monomials
    if len(masks) < 2 or not steps[0]:
        return monomials, amplitudes
    mask = np.bitwise_or.reduce(masks)
    controls = int(
        mask & ~np.bitwise_and.reduce(masks) | lattice.occupied(np.bitwise_or.reduce(patterns ^ patterns[0]))
    )
    if lattice.levels ** (controls.bit_count() // lattice.bits) > _MAX_CONTROLS:
        return monomials, amplitudes
    cases = patterns[:1] & ~controls
    for shift in lattice.shifts[controls >> lattice.shifts & 1 == 1]:
        cases = (cases[:, None] | np.arange(lattice.levels) << shift).ravel()
    parts = (cases[:, None] & masks == patterns) * amplitudes
    sums = _sums(parts.ravel(), np.arange(len(cases)) * len(masks), CANCELLATION)
    cases = cases[sums != 0]
    if len(cases) > 2 * len(masks):  # more tests on every row would cost more than the repeats that they save
        return monomials, amplitudes
    return np.stack([np.full_like(cases, mask), cases, np.full_like(cases, steps[0])]), sums[sums != 0]
