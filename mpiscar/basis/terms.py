"""Local terms, written as operator strings.

A string has one character per site: X, Y, Z, + (|1><0|), - (|0><1|), the projectors 0 and 1, and I for a site
that is skipped. Z|1> = +|1>. Strings joined by " + " or " - " share one coupling and are centred on each
other, so "X - ZXZ" is X_i - Z_{i-1} X_i Z_{i+1}.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mpiscar.basis.lattice import Lattice as Sites
from mpiscar.errors import InputError

FLIPPING = "XY+-"
MAX_OPERATORS = 10
MAX_FLIPS = 6

Coupling = float | Sequence[float] | Callable[[int], float]
"""One value, a value per placement, or a function of the placement's first site."""


@dataclass(frozen=True)
class Term:
    """An operator string summed along the chain: one coupling for each site on which it starts."""

    name: str
    operators: str
    first_sites: tuple[int, ...]
    couplings: tuple[float, ...]


def parse_operators(operators: str) -> list[tuple[int, str]]:
    """Split a sum into (sign, string) pairs, padded with I to one length."""
    words = operators.upper().replace("\N{MINUS SIGN}", "-").split()
    strings, signs = words[::2], ["+", *words[1::2]]
    if len(words) % 2 == 0 or not set(signs) <= {"+", "-"}:
        raise InputError(
            f"Cannot read the operator string {operators!r}. Write one character per site with no spaces "
            "('+-', 'ZIZ'), and put spaces round the signs of a sum ('XX + YY')."
        )
    length = max(map(len, strings))
    for string in strings:
        if unknown := sorted(set(string) - set("IZ01" + FLIPPING)):
            raise InputError(
                f"The operator string {operators!r} holds {unknown[0]!r}. Use X, Y, Z, +, -, I, "
                "and 0 and 1 for the projectors (PXP is '0X0')."
            )
        if (length - len(string)) % 2:
            raise InputError(f"The parts of {operators!r} cannot be centred. Pad them to one length with I.")
        if len(string.replace("I", "")) > MAX_OPERATORS or sum(map(string.count, FLIPPING)) > MAX_FLIPS:
            raise InputError(
                f"The operator string {operators!r} is too long: the limit is {MAX_OPERATORS} operators "
                f"other than I, of which {MAX_FLIPS} may flip a spin."
            )
    return [(int(f"{sign}1"), string.center(length, "I")) for sign, string in zip(signs, strings, strict=True)]


@dataclass(frozen=True)
class Lattice(Sites):
    """A chain of spins 1/2, on which terms are placed."""

    @property
    def all_sites(self) -> int:
        return (1 << self.n) - 1

    @property
    def frozen_mask(self) -> int:
        return sum(map(self.bit, self.frozen))

    def bit(self, site: int) -> int:
        """Site 1 is the top bit. Sites past n wrap round."""
        return 1 << (self.n - site) % self.n

    def shifted(self, mask: int, steps: int = 1) -> int:
        """Move every site of `mask` to the right. On an open chain the last ones fall off."""
        return (mask >> steps | (mask << self.n - steps if self.ring else 0)) & self.all_sites

    def neighbours(self, mask: int) -> int:
        leftwards = self.shifted(mask, self.n - 1) if self.ring else mask << 1 & self.all_sites
        return self.shifted(mask) | leftwards

    def walls(self, configuration: int) -> int:
        bonds = self.all_sites if self.ring else self.all_sites >> 1
        return ((configuration ^ self.shifted(configuration)) & bonds).bit_count()

    def term(
        self, operators: str, coupling: Coupling = 1.0, *, sites: Sequence[int] | None = None, name: str = ""
    ) -> Term:
        """Place a string on `sites`, or by default wherever it fits and flips no frozen site."""
        name = name or repr(operators)
        strings = [string for _, string in parse_operators(operators)]
        length = len(strings[0])
        fitting = range(1, self.n + 1 if self.ring and length <= self.n else self.n - length + 2)
        if sites is None:
            flipped = {i for string in strings for i, symbol in enumerate(string) if symbol in FLIPPING}
            sites = [s for s in fitting if not any(self.bit(s + i) & self.frozen_mask for i in flipped)]
        elif outside := [site for site in sites if site not in fitting]:
            raise InputError(
                f"The term {name} does not fit on the chain when it starts on site {outside[0]}. "
                f"Sites are numbered from 1 to {self.n}."
            )
        if callable(coupling):
            values = [coupling(site) for site in sites]
        elif isinstance(coupling, Sequence):
            values = list(coupling)
        else:
            values = [coupling] * len(sites)
        if len(values) != len(sites):
            raise InputError(
                f"The term {name} has {len(values)} couplings but stands on {len(sites)} sites. "
                "Give one for each, or {repeat = [...]} for a pattern."
            )
        return Term(name, operators, tuple(sites), tuple(map(float, values)))
