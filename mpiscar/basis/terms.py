"""Local terms: an operator string or a matrix, summed over tuples of sites.

A string has one character per site: X, Y, Z, + and -, a digit for the projector on that level, and I for a site
that is skipped. On two levels X, Y and Z are Pauli matrices with Z|1> = +|1>, and on more they are S^x, S^y and
S^z. Strings joined by " + " or " - " share one coupling and are centred on each other, so "X - ZXZ" is
X_i - Z_{i-1} X_i Z_{i+1}.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpiscar.basis.lattice import Lattice
from mpiscar.errors import InputError

FLIPPING = "XY+-"
PROJECTORS = "0123456789"
MAX_OPERATORS = 10
MAX_FLIPS = 6
MAX_MATRIX_ROWS = 256
MAX_ELEMENTS = 10_000
"""Non-zero elements of one string or matrix. Each is tested on every row of H, at every placement."""

_ROUNDING = 1e-14  # of a matrix's largest element: what a computed matrix has in place of 0

Coupling = float | Sequence[float] | Callable[[int], float]
"""One value, a value per placement, or a function of the placement's first site."""

Sites = Sequence[int] | Sequence[Sequence[int]]
"""The site on which each placement starts, or all the sites of each."""


@dataclass(frozen=True)
class Product:
    """Elements <after| . |before> on some `positions` of a placement. `after` and `before` have a level for each."""

    positions: tuple[int, ...]
    after: np.ndarray
    before: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Term:
    """The sum over `sites` of a coupling times `operators`, which is a string or the rows of a matrix.

    A `projected` term stands between projectors on the sector, so it needs none of its own to respect a blockade.
    """

    name: str
    operators: str | tuple[tuple[complex, ...], ...]
    sites: tuple[tuple[int, ...], ...]
    couplings: tuple[float, ...]
    projected: bool = False

    def split(self) -> list[tuple[tuple[int, ...], "Term"]]:
        """The sites of each placement, and that placement as a term of its own."""
        placements = zip(self.sites, self.couplings, strict=True)
        return [(sites, replace(self, sites=(sites,), couplings=(coupling,))) for sites, coupling in placements]

    def products(self, lattice: Lattice) -> list[Product]:
        if isinstance(self.operators, str):
            return [_string_product(sign, string, lattice) for sign, string in parse_operators(self.operators)]
        return [_matrix_product(np.array(self.operators), lattice)]


def parse_operators(operators: str) -> list[tuple[int, str]]:
    """Split a sum into (sign, string) pairs, padded with I to one length."""
    words = operators.upper().replace("\N{MINUS SIGN}", "-").split()
    strings = words[::2]
    signs = ["+", *words[1::2]]
    if len(words) % 2 == 0 or not set(signs) <= {"+", "-"}:
        raise InputError(
            f"Cannot read the operator string {operators!r}. Write one character per site with no spaces "
            "('+-', 'ZIZ'), and put spaces round the signs of a sum ('XX + YY')."
        )
    length = max(map(len, strings))
    for string in strings:
        if unknown := sorted(set(string) - set("IZ" + FLIPPING + PROJECTORS)):
            raise InputError(
                f"The operator string {operators!r} holds {unknown[0]!r}. Use X, Y, Z, +, -, I, "
                "and 0 and 1 for the projectors (P X P is '0X0')."
            )
        if (length - len(string)) % 2:
            raise InputError(f"The parts of {operators!r} cannot be centred. Pad them to one length with I.")
        if len(string.replace("I", "")) > MAX_OPERATORS or sum(map(string.count, FLIPPING)) > MAX_FLIPS:
            raise InputError(
                f"The operator string {operators!r} is too long: the limit is {MAX_OPERATORS} operators "
                f"other than I, of which {MAX_FLIPS} may flip a spin."
            )
    return [(int(f"{sign}1"), string.center(length, "I")) for sign, string in zip(signs, strings, strict=True)]


def site_matrix(symbol: str, lattice: Lattice) -> np.ndarray:
    """One character of a string, over the levels of a site."""
    levels = np.arange(lattice.levels)
    if symbol in PROJECTORS:
        if int(symbol) >= lattice.levels:
            raise InputError(f"A string projects on level {symbol}, but a site has the levels 0 to {levels[-1]}.")
        return np.diag(levels == int(symbol)).astype(float)
    if not lattice.spins:
        raise InputError(
            f"A site with `levels` is no spin, and has no {symbol}. Give the term as a matrix, or use spin."
        )
    raising = np.diag(np.sqrt(levels[1:] * levels[:0:-1]), -1)
    scale = 1.0 if lattice.levels == 2 else 0.5  # Pauli matrices are twice the spin
    return {
        "X": scale * (raising + raising.T),
        "Y": -1j * scale * (raising - raising.T),
        "Z": np.diag(lattice.sz),
        "+": raising,
        "-": raising.T,
    }[symbol]


def _string_product(sign: int, string: str, lattice: Lattice) -> Product:
    positions = tuple(position for position, symbol in enumerate(string) if symbol != "I")
    matrices = [site_matrix(string[position], lattice) for position in positions]
    counts = [int(np.count_nonzero(matrix)) for matrix in matrices]
    _refuse_past_limit(prod(counts), f"The string {string!r}")
    choices = np.indices(counts).reshape(len(counts), prod(counts))
    after = np.zeros(choices.T.shape, np.int64)
    before = np.zeros(choices.T.shape, np.int64)
    values = np.full(len(after), complex(sign))
    for index, (matrix, choice) in enumerate(zip(matrices, choices, strict=True)):
        rows, columns = np.nonzero(matrix)
        after[:, index] = rows[choice]
        before[:, index] = columns[choice]
        values *= matrix[rows, columns][choice]
    return Product(positions, after, before, values)


def _matrix_product(matrix: np.ndarray, lattice: Lattice) -> Product:
    width = round(np.log(len(matrix)) / np.log(lattice.levels))
    rows, columns = np.nonzero(matrix)
    places = lattice.levels ** np.arange(width - 1, -1, -1)
    after = rows[:, None] // places % lattice.levels
    before = columns[:, None] // places % lattice.levels
    return Product(tuple(range(width)), after, before, matrix[rows, columns])


def _refuse_past_limit(elements: int, subject: str) -> None:
    if elements > MAX_ELEMENTS:
        raise InputError(f"{subject} has {elements:,} non-zero elements, and the limit is {MAX_ELEMENTS:,}. Split it.")


def make_term(
    lattice: Lattice,
    operators: str | ArrayLike,
    coupling: Coupling,
    *,
    sites: Sites | None,
    name: str,
    projected: bool,
) -> Term:
    """See `Lattice.term`."""
    if isinstance(operators, str):
        term = Term(name or repr(operators), operators, (), ())
        width = len(parse_operators(operators)[0][1])
    else:
        term = Term(name or "matrix", _checked_matrix(operators, lattice), (), ())
        width = len(term.products(lattice)[0].positions)
    flipped = {
        position
        for product in term.products(lattice)
        for position, changes in zip(product.positions, (product.after != product.before).any(axis=0), strict=True)
        if changes
    }
    if sites is None or sites is lattice.bonds:
        everywhere = _everywhere(lattice, width, term.name) if sites is None else lattice.bonds
        placements = [_checked_sites(lattice, width, term.name, placement) for placement in everywhere]
        placements = [p for p in placements if not any(p[position] in lattice.frozen for position in flipped)]
    else:
        placements = [_checked_sites(lattice, width, term.name, placement) for placement in sites]
    couplings = _couplings(coupling, placements, term.name)
    return Term(term.name, term.operators, tuple(placements), couplings, projected)


def _checked_matrix(rows: Any, lattice: Lattice) -> tuple[tuple[complex, ...], ...]:
    if len(rows) > MAX_MATRIX_ROWS:
        raise InputError(f"A matrix has {len(rows):,} rows, and the limit is {MAX_MATRIX_ROWS}. Use fewer sites.")
    sizes = [lattice.levels**width for width in range(1, 9)]
    if len(rows) not in sizes or any(len(row) != len(rows) for row in rows):
        raise InputError(
            f"A matrix must be square, with {sizes[0]} rows for one site of {lattice.levels} levels, {sizes[1]} for "
            f"two, and so on. This one has {len(rows)} rows."
        )
    matrix = np.array(rows, complex)
    for part in (matrix.real, matrix.imag):
        part[np.abs(part) <= _ROUNDING * np.abs(matrix).max()] = 0
    _refuse_past_limit(int(np.count_nonzero(matrix)), "A matrix")
    return tuple(map(tuple, matrix.tolist()))


def _everywhere(lattice: Lattice, width: int, name: str) -> Sequence[Any]:
    if lattice.is_chain or width == 1:
        wraps = lattice.ring and width <= lattice.n
        return range(1, lattice.n + 1 if wraps else lattice.n - width + 2)
    if width == 2:
        return lattice.bonds
    raise InputError(f"The term {name} takes {width} sites. Off a chain, list them, as in sites = [[1, 2, 3]].")


def _checked_sites(lattice: Lattice, width: int, name: str, placement: Any) -> tuple[int, ...]:
    n = lattice.n
    if not isinstance(placement, Integral):
        sites = tuple(map(int, placement))
        if len(sites) != width or len(set(sites)) != width or not all(1 <= site <= n for site in sites):
            raise InputError(
                f"The term {name} does not fit on the sites {list(sites)}. It takes {width} different ones, "
                f"numbered from 1 to {n}."
            )
        return sites
    if not lattice.is_chain and width > 1:
        raise InputError(f"The term {name} takes {width} sites. Off a chain, list all of them for each placement.")
    if placement not in _everywhere(lattice, width, name):
        raise InputError(
            f"The term {name} does not fit on the lattice when it starts on site {placement}. "
            f"Sites are numbered from 1 to {n}."
        )
    return tuple((int(placement) + offset - 1) % n + 1 for offset in range(width))


def _couplings(coupling: Coupling, placements: Sequence[tuple[int, ...]], name: str) -> tuple[float, ...]:
    if callable(coupling):
        values = [coupling(sites[0]) for sites in placements]
    elif isinstance(coupling, Sequence | np.ndarray):
        values = list(coupling)
    else:
        values = [coupling] * len(placements)
    if len(values) != len(placements):
        raise InputError(
            f"The term {name} has {len(values)} couplings but stands on {len(placements)} sites. "
            "Give one for each, or {repeat = [...]} for a pattern."
        )
    return tuple(map(float, values))
