"""A canonical form for sums of terms, in which equal operators have equal arrays.

    O = sum of  c * prod_i |after_i><before_i|,     over the sites i where after_i or before_i is not 0

`after` and `before` are words. On each site the identity takes the place of |0><0| = 1 - sum_{j>0} |j><j|, which
is the normal order of hard-core bosons. It stays canonical under a blockade, once the monomials that the blockade
forbids are dropped. The checks, the search for symmetries and the matrix builder all start from this form.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mpiscar.basis.lattice import Lattice
from mpiscar.basis.terms import Term
from mpiscar.basis.transitions import Transitions, collect

RESOLUTION = 5e-14
"""Coefficients that differ by less than this share of the largest are equal. It is far below the residual limit."""


@dataclass(frozen=True, eq=False)
class Operator:
    """Monomials with their `coefficients`, between projectors on a blockade if `excluded` is not empty.

    `excluded` has a mask for each site, of the sites that must be at 0 while that one is not.
    """

    lattice: Lattice
    after: np.ndarray
    before: np.ndarray
    coefficients: np.ndarray
    excluded: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, lattice: Lattice, support: np.ndarray, after: np.ndarray, before: np.ndarray, coefficients: np.ndarray
    ) -> "Operator":
        """A sum of elements |after><before| that each act on the sites of their `support`, at level 0 too."""
        keys = np.stack([support & ~lattice.occupied(after | before), after, before])
        coefficients = coefficients.astype(complex)
        while keys[0].any():  # write out the last |0><0| of each
            pending = keys[0] != 0
            lowest_bit = keys[0] & -keys[0]
            keys[0] &= ~(lowest_bit * ((1 << lattice.bits) - 1))
            step = np.outer([0, 1, 1], lowest_bit[pending])
            keys = np.hstack([keys, *(keys[:, pending] + level * step for level in range(1, lattice.levels))])
            coefficients = np.concatenate([coefficients, np.tile(-coefficients[pending], lattice.levels - 1)])
            keys, coefficients = collect(keys, coefficients)
        keys, coefficients = collect(keys[1:], coefficients)
        return cls(lattice, keys[0], keys[1], coefficients)

    def __len__(self) -> int:
        return len(self.coefficients)

    def __getitem__(self, kept: np.ndarray) -> "Operator":
        return replace(self, after=self.after[kept], before=self.before[kept], coefficients=self.coefficients[kept])

    def __add__(self, other: "Operator") -> "Operator":
        keys = np.hstack([[self.after, self.before], [other.after, other.before]])
        keys, coefficients = collect(keys, np.concatenate([self.coefficients, other.coefficients]))
        return Operator(self.lattice, keys[0], keys[1], coefficients, self.excluded or other.excluded)

    def __rmul__(self, factor: complex) -> "Operator":
        return replace(self, coefficients=factor * self.coefficients)

    def __sub__(self, other: "Operator") -> "Operator":
        return self + -1 * other

    def adjoint(self) -> "Operator":
        return self._adjoint

    @cached_property
    def _adjoint(self) -> "Operator":
        return replace(self, after=self.before, before=self.after, coefficients=self.coefficients.conj())

    @property
    def is_real(self) -> bool:
        return not self.coefficients.imag.any()

    @cached_property
    def support(self) -> np.ndarray:
        return self.lattice.occupied(self.after | self.before)

    @property
    def scale(self) -> float:
        """The largest coefficient but that of the identity."""
        return float(np.abs(self.coefficients[self.support != 0]).max(initial=0))

    def above_rounding(self, scale: float) -> "Operator":
        """What is left of a difference between operators of this `scale`."""
        return self[np.abs(self.coefficients) > RESOLUTION * scale]

    def without_imaginary_rounding(self) -> "Operator":
        """Real, if that is all that keeps it from being so."""
        if np.abs(self.coefficients.imag).max(initial=0) > RESOLUTION * self.scale:
            return self
        return replace(self, coefficients=self.coefficients.real.astype(complex))

    def commutator(self, other: "Operator") -> "Operator":
        """[self, other], without the projectors of either."""
        parts = [_overlapping_products(self, other, 1), _overlapping_products(other, self, -1)]
        return Operator.of(self.lattice, *map(np.concatenate, zip(*parts, strict=True)))

    def within(self, excluded: tuple[int, ...]) -> "Operator":
        """P O P, where P projects on the blockade `excluded` with the frozen sites at 0."""
        projected = replace(self, excluded=excluded)
        return projected[projected.allows(self.after) & projected.allows(self.before)]

    def allows(self, words: np.ndarray) -> np.ndarray:
        return words & (self._blocked_by(words) | self.lattice.mask(self.lattice.frozen)) == 0

    def _blocked_by(self, words: np.ndarray) -> np.ndarray:
        blocked = np.zeros_like(words)
        for site, mask in enumerate(self.excluded, 1):
            blocked |= np.where(self.lattice.level_of(words, site), mask, 0)
        return blocked

    @cached_property
    def transitions(self) -> Transitions:
        """The form in which the rows of a matrix are built."""
        masks = self.support | self._blocked_by(self.before & ~self.after)
        return Transitions.of(self.lattice, masks, self.after, self.before, self.coefficients)

    def diagonal(self, configurations: np.ndarray) -> np.ndarray:
        """<x|O|x> for each configuration x."""
        words = self.lattice.words(configurations)
        rows, _, elements = self[self.after == self.before].transitions.rows(words)
        values = np.zeros(len(words), elements.dtype)
        values[rows] = elements
        return values

    def apply(self, configurations: np.ndarray, amplitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """O on a sparse state, across sectors: ascending configurations and their amplitudes. What cancels goes."""
        sources, reached, elements = self.adjoint().transitions.rows(self.lattice.words(configurations))
        keys, sums = collect(reached[None], elements.conj() * amplitudes[sources], rounding=1e-13)
        return self.lattice.configurations(keys[0]), sums


def _overlapping_products(left: Operator, right: Operator, sign: int) -> tuple[np.ndarray, ...]:
    """The arguments of `Operator.of` for the products of monomials that share a site. The others commute."""
    i, j = np.nonzero(left.support[:, None] & right.support != 0)
    shared = left.support[i] & right.support[j]
    agree = (left.before[i] ^ right.after[j]) & shared == 0
    i = i[agree]
    j = j[agree]
    after = left.after[i] | right.after[j] & ~left.support[i]
    before = right.before[j] | left.before[i] & ~right.support[j]
    return left.support[i] | right.support[j], after, before, sign * left.coefficients[i] * right.coefficients[j]


def expand(terms: Sequence[Term], lattice: Lattice) -> Operator:
    """The sum of `terms`."""
    parts = [(np.zeros(0, np.int64),) * 4]
    for term in terms:
        for product in term.products(lattice) if term.sites else ():
            sites = np.array(term.sites)[:, list(product.positions)]
            places = 1 << lattice.shifts[sites - 1]
            support = np.repeat(places.sum(axis=1) * ((1 << lattice.bits) - 1), len(product.values))
            after = (places @ product.after.T).ravel()
            before = (places @ product.before.T).ravel()
            parts.append((support, after, before, np.outer(term.couplings, product.values).ravel()))
    return Operator.of(lattice, *map(np.concatenate, zip(*parts, strict=True)))


def terms_at_fault(terms: Sequence[Term], lattice: Lattice, defect: Callable[[Operator], Operator]) -> list[str]:
    """Name the terms behind a linear `defect` of their sum. Faults that cancel between terms are none."""

    def faults(some: Sequence[Term]) -> set[tuple[int, int]]:
        operator = expand(some, lattice)
        left = defect(operator).above_rounding(operator.scale)
        return set(zip(left.after.tolist(), left.before.tolist(), strict=True))

    total = faults(terms)
    if not total:
        return []
    return [term.name for term in terms if total & faults([term])] or [term.name for term in terms]
