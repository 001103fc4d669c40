"""A canonical form for sums of terms, in which equal operators are equal dictionaries.

    O = sum of  c * (flip every site of F) * prod_{i in S} n_i,     stored as {(F, S): c}

F and S are bit masks, and n_i reads site i before the flip. Checks and the matrix builder share this form.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import fsum
from typing import TypeVar

from mpiscar.basis.terms import FLIPPING, Lattice, Term, parse_operators

Operator = dict[tuple[int, int], complex]
Key = TypeVar("Key", bound=Hashable)

# Each symbol's amplitude on a site in state n, as (a, b) in a + b n.
_AMPLITUDES: dict[str, tuple[complex, complex]] = {
    "I": (1, 0), "X": (1, 0), "Y": (-1j, 2j), "Z": (-1, 2),
    "+": (1, -1), "-": (0, 1), "0": (1, -1), "1": (0, 1),
}  # fmt: skip


def collect(contributions: Iterable[tuple[Key, complex]]) -> dict[Key, complex]:
    """Sum by key, exactly, and drop what cancels to rounding."""
    parts = defaultdict(list)
    for key, value in contributions:
        parts[key].append(value)
    sums = {key: complex(fsum(v.real for v in vs), fsum(v.imag for v in vs)) for key, vs in parts.items()}
    return {key: total for key, total in sums.items() if abs(total) > 1e-15 * sum(map(abs, parts[key]))}


def expand(terms: Sequence[Term], lattice: Lattice) -> Operator:
    """The sum of `terms`, with the frozen sites read as 0."""
    return collect(pair for term in terms for pair in _monomials(term, lattice))


def _monomials(term: Term, lattice: Lattice) -> Iterator[tuple[tuple[int, int], complex]]:
    frozen = lattice.frozen_mask
    for sign, string in parse_operators(term.operators):
        for first, coupling in zip(term.first_sites, term.couplings, strict=True):
            flips, factors = 0, {0: complex(sign * coupling)}
            for site, symbol in enumerate(string, first):
                bit, (constant, slope) = lattice.bit(site), _AMPLITUDES[symbol]
                flips |= bit if symbol in FLIPPING else 0
                choices = [(0, constant), (bit, 0 if bit & frozen else slope)]
                factors = {ones | b: c * f for ones, c in factors.items() for b, f in choices if f}
            yield from (((flips, ones), c) for ones, c in factors.items())


def subsets(mask: int) -> Iterator[int]:
    subset = mask
    while subset:
        yield subset
        subset = (subset - 1) & mask
    yield 0


def complemented(operator: Operator, sites: Callable[[int], int]) -> Operator:
    """Replace n_i by 1 - n_i on the mask `sites(F)`."""
    return collect(
        ((flips, ones & ~sites(flips) | kept), c * (-1) ** kept.bit_count())
        for (flips, ones), c in operator.items()
        for kept in subsets(ones & sites(flips))
    )


def difference(left: Operator, right: Operator) -> Operator:
    return collect([*left.items(), *((key, -c) for key, c in right.items())])


def terms_at_fault(
    terms: Sequence[Term], lattice: Lattice, defect: Callable[[Operator], dict[Key, complex]]
) -> list[str]:
    """Name the terms behind a linear `defect` of their sum. Faults that cancel between terms are none."""
    total = defect(expand(terms, lattice))
    if not total:
        return []
    named = [term.name for term in terms if total.keys() & defect(expand([term], lattice)).keys()]
    return named or [term.name for term in terms]
