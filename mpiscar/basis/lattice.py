"""Sites, their levels, and the two ways to write a product state as one integer.

A configuration is an integer in base `levels`, with site 1 as the most significant digit. Kernels use its word,
which gives each site a whole number of bits. Both sort alike, and they are equal where `levels` is a power of 2.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mpiscar.basis.graphs import Bond, Graph, chain
from mpiscar.errors import InputError

if TYPE_CHECKING:
    from mpiscar.basis.terms import Coupling, Sites, Term

MAX_BITS = 62
"""A word is a signed 64-bit integer, with one bit to spare for the end of a range."""

DIGITS = "0123456789abcdef"
MAX_LEVELS = len(DIGITS)


@dataclass(frozen=True)
class Lattice:
    """Sites 1..n with the levels 0..levels-1: a chain, or the sites of `graph`. Frozen sites are held at 0.

    `ring` is whether the boundary is periodic. Where `spins` is false, the levels have no S^z, S^+ or S^-.

    >>> Lattice(3, levels=3).digits(11).tolist()
    [1, 0, 2]
    """

    n: int
    ring: bool = False
    frozen: tuple[int, ...] = ()
    levels: int = 2
    spins: bool = True
    graph: Graph | None = None

    def __post_init__(self) -> None:
        if not 2 <= self.levels <= MAX_LEVELS:
            raise InputError(f"A site has {self.levels} levels, and the limit is {MAX_LEVELS}. Choose fewer.")
        if self.n * self.bits > MAX_BITS:
            raise InputError(
                f"{self.n} sites of {self.levels} levels need {self.n * self.bits} bits for a configuration, and the "
                f"limit is {MAX_BITS} bits. Use at most {MAX_BITS // self.bits} sites."
            )
        if not all(1 <= site <= self.n for site in self.frozen):
            raise InputError(f"frozen names a site outside the lattice. Sites are numbered from 1 to {self.n}.")

    @property
    def is_chain(self) -> bool:
        return self.graph is None

    @cached_property
    def geometry(self) -> Graph:
        return self.graph or chain(self.n, ring=self.ring)

    @property
    def bonds(self) -> tuple[Bond, ...]:
        return self.geometry.bonds

    @property
    def free_sites(self) -> tuple[int, ...]:
        return tuple(site for site in range(1, self.n + 1) if site not in self.frozen)

    @property
    def sz(self) -> np.ndarray:
        """The value of Z on each level: -1 and 1 for two levels, and otherwise S^z = level - S."""
        return np.array([-1.0, 1.0]) if self.levels == 2 else np.arange(self.levels) - (self.levels - 1) / 2

    def neighbours_of(self, site: int, reach: int = 1) -> tuple[int, ...]:
        """The other sites within `reach` bonds, ascending."""
        found = {site}
        for _ in range(min(reach, self.n)):
            found |= {end for bond in self.bonds if not found.isdisjoint(bond) for end in bond}
        return tuple(sorted(found - {site}))

    def sublattice(self) -> tuple[int, ...] | None:
        """The free sites an even number of bonds from the first one. None where an odd loop makes that ambiguous."""
        parities: dict[int, int] = {}
        for root in self.free_sites:
            queue = [] if root in parities else [root]
            parities.setdefault(root, 0)
            for site in queue:
                for other in self.neighbours_of(site):
                    if other not in parities:
                        parities[other] = 1 - parities[site]
                        queue.append(other)
                    elif parities[other] == parities[site]:
                        return None
        return tuple(site for site in self.free_sites if parities[site] == 0)

    def term(
        self,
        operators: str | ArrayLike,
        coupling: "Coupling" = 1.0,
        *,
        sites: "Sites | None" = None,
        name: str = "",
        projected: bool = False,
    ) -> "Term":
        """A local operator, summed over its placements.

        Args:
            operators: A string such as "XX + YY", or a matrix with the first site as its most significant digit.
            coupling: One value, a value for each placement, or a function of the placement's first site.
            sites: The sites of each placement, or on a chain just its first. By default the term stands wherever
                it fits along a chain, and otherwise on each site or each bond, but nowhere that it would flip a
                frozen site. `lattice.bonds` also leaves those out.
            name: What messages call it.
            projected: Whether to drop the elements that would leave a blockade or flip a frozen site.

        Returns:
            A term for a `Model`.

        >>> Lattice(3, ring=True).term("ZZ").sites
        ((1, 2), (2, 3), (3, 1))
        """
        from mpiscar.basis.terms import make_term

        return make_term(self, operators, coupling, sites=sites, name=name, projected=projected)

    def digits(self, configurations: ArrayLike) -> np.ndarray:
        """The level of each site, along a new last axis."""
        return self.word_digits(self.words(configurations))

    def configuration(self, digits: ArrayLike) -> np.ndarray:
        """The inverse of `digits`."""
        return np.asarray(digits, np.int64) @ self.levels ** np.arange(self.n - 1, -1, -1)

    def text(self, configuration: int) -> str:
        return "".join(DIGITS[level] for level in self.digits(configuration))

    def parse(self, pattern: str, key: str) -> int:
        """The configuration of a string of levels that repeats to fill the sites. `key` names it in a message."""
        allowed = DIGITS[: self.levels]
        if not isinstance(pattern, str) or not pattern or set(pattern.lower()) - set(allowed) or self.n % len(pattern):
            symbols = "0s and 1s" if self.levels == 2 else f"digits from 0 to {allowed[-1]}"
            raise InputError(f"{key} {pattern!r} must be {self.n} {symbols}, or a pattern that repeats to fill them.")
        return int(pattern * (self.n // len(pattern)), self.levels)

    @property
    def bits(self) -> int:
        """How many bits a site takes in a word."""
        return (self.levels - 1).bit_length()

    def shift(self, site: int) -> int:
        """The place of a site's lowest bit in a word."""
        return (self.n - site) * self.bits

    @property
    def shifts(self) -> np.ndarray:
        return np.arange(self.n - 1, -1, -1) * self.bits

    def mask(self, sites: Iterable[int]) -> int:
        """The bits of these sites in a word."""
        return sum((1 << self.bits) - 1 << self.shift(site) for site in set(sites))

    def occupied(self, words: np.ndarray) -> np.ndarray:
        """For each word, the mask of its sites that are not at 0."""
        merged = words
        for bit in range(1, self.bits):
            merged = merged | words >> bit
        return (merged & self.uniform_word(1)) * ((1 << self.bits) - 1)

    def uniform_word(self, level: int) -> int:
        return level * ((1 << self.n * self.bits) - 1) // ((1 << self.bits) - 1)

    def level_of(self, words: np.ndarray, site: int) -> np.ndarray:
        return words >> self.shift(site) & (1 << self.bits) - 1

    def word_digits(self, words: ArrayLike) -> np.ndarray:
        words = np.asarray(words, np.int64)
        digits = np.empty((self.n, *words.shape), np.uint8)  # site by site, so that no int64 array has n columns
        for site in range(1, self.n + 1):
            digits[site - 1] = self.level_of(words, site)
        return np.moveaxis(digits, 0, -1)

    def words(self, configurations: ArrayLike) -> np.ndarray:
        return self._rebased(configurations, self.levels, 1 << self.bits)

    def configurations(self, words: ArrayLike) -> np.ndarray:
        return self._rebased(words, 1 << self.bits, self.levels)

    def _rebased(self, numbers: ArrayLike, old: int, new: int) -> np.ndarray:
        rest = np.asarray(numbers, np.int64)
        if old == new:
            return rest
        total = np.zeros_like(rest)
        for place in range(self.n):
            higher = rest // old
            total += (rest - higher * old) * new**place
            rest = higher
        return total
