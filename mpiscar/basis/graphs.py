"""The geometry of sites: which are bonded, where they lie, and the permutations that have a name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from math import sqrt

from mpiscar.errors import InputError

Bond = tuple[int, int]
Point = tuple[float, float]
Permutation = tuple[int, ...]
"""Where each of the sites 1..n goes."""

_HEIGHT = sqrt(3) / 2  # of an equilateral triangle


@dataclass(frozen=True)
class Graph:
    """Sites 1..n and their bonds, each directed as a term on it reads its two sites.

    `permutations` only lend their names to symmetries that are found, in this order of preference. Bonded sites
    lie one unit apart in `positions`, and `periods` are the vectors that lead round a periodic lattice.
    """

    kind: str
    n: int
    bonds: tuple[Bond, ...]
    permutations: tuple[tuple[str, Permutation], ...] = ()
    positions: tuple[Point, ...] = ()
    periods: tuple[Point, ...] = ()


@dataclass(frozen=True)
class _UnitCell:
    """`bonds` are (site in the cell, site in the other cell, that cell's offset in x, its offset in y)."""

    vectors: tuple[Point, Point]
    sites: tuple[Point, ...]
    bonds: tuple[tuple[int, int, int, int], ...]


_SQUARE = _UnitCell(((1, 0), (0, 1)), ((0, 0),), ((0, 0, 1, 0), (0, 0, 0, 1)))
_CELLS = {
    "ladder": _SQUARE,
    "square": _SQUARE,
    "triangular": _UnitCell(((1, 0), (0.5, _HEIGHT)), ((0, 0),), ((0, 0, 1, 0), (0, 0, 0, 1), (0, 0, -1, 1))),
    "honeycomb": _UnitCell(
        ((1.5, _HEIGHT), (1.5, -_HEIGHT)), ((0, 0), (1, 0)), ((0, 1, 0, 0), (0, 1, -1, 0), (0, 1, 0, -1))
    ),
}


def chain(n: int, *, ring: bool) -> Graph:
    sites = range(1, n + 1)
    bonds = [(site, site % n + 1) for site in sites if ring or site < n]
    permutations = [("k", tuple(site % n + 1 for site in sites))] if ring else []
    permutations.append(("reflection", tuple(n + 1 - site for site in sites)))
    if ring:
        permutations.append(("site_reflection", tuple((1 - site) % n + 1 for site in sites)))
    positions = tuple((float(site), 0.0) for site in sites)
    return Graph("chain", n, _distinct(bonds), tuple(permutations), positions, ((n, 0),) if ring else ())


def own_graph(n: int, bonds: Sequence[Bond]) -> Graph:
    for bond in bonds:
        if bond[0] == bond[1] or not all(1 <= site <= n for site in bond):
            raise InputError(f"bonds holds {list(bond)}. A bond joins two different sites, numbered from 1 to {n}.")
    if len(_distinct(bonds)) < len(bonds):
        raise InputError("bonds joins a pair of sites twice. List each pair once.")
    return Graph("graph", n, tuple(bonds))


def sites_per_cell(kind: str) -> int:
    return len(_CELLS[kind].sites)


def plane_lattice(kind: str, length: int, width: int, *, periodic: bool) -> Graph:
    """`length` by `width` unit cells. Sites count through a cell, then along the width, then along the length.

    A ladder is a square lattice that is never periodic across its width.
    """
    cell = _CELLS[kind]
    wraps_x = periodic
    wraps_y = periodic and kind != "ladder"
    places = list(product(range(length), range(width), range(len(cell.sites))))
    numbers = {place: number for number, place in enumerate(places, 1)}

    bonds = []
    for x, y in product(range(length), range(width)):
        for first, second, dx, dy in cell.bonds:
            other = ((x + dx) % length if wraps_x else x + dx, (y + dy) % width if wraps_y else y + dy, second)
            if other in numbers:
                bonds.append((numbers[x, y, first], numbers[other]))

    last = len(cell.sites) - 1
    moves: dict[str, Callable[[int, int, int], tuple[int, int, int]]] = {}
    if wraps_x:
        moves["kx" if wraps_y else "k"] = lambda x, y, s: ((x + 1) % length, y, s)
    if wraps_y:
        moves["ky"] = lambda x, y, s: (x, (y + 1) % width, s)
    if cell is _SQUARE:
        moves["reflection" if kind == "ladder" else "reflection_x"] = lambda x, y, s: (length - 1 - x, y, s)
        moves["leg_swap" if kind == "ladder" else "reflection_y"] = lambda x, y, s: (x, width - 1 - y, s)
    moves["inversion"] = lambda x, y, s: (length - 1 - x, width - 1 - y, last - s)
    if length == width:
        moves["diagonal_reflection"] = lambda x, y, s: (y, x, s)
    permutations = tuple((name, tuple(numbers[move(*place)] for place in places)) for name, move in moves.items())

    (ax, ay), (bx, by) = cell.vectors
    positions = tuple((x * ax + y * bx + cell.sites[s][0], x * ay + y * by + cell.sites[s][1]) for x, y, s in places)
    periods = [(length * ax, length * ay)] if wraps_x else []
    periods += [(width * bx, width * by)] if wraps_y else []
    return Graph(kind, len(places), _distinct(bonds), permutations, positions, tuple(periods))


def _distinct(bonds: Sequence[Bond]) -> tuple[Bond, ...]:
    """A periodic side of one or two cells would join a site to itself, or a pair twice."""
    firsts: dict[frozenset[int], Bond] = {}
    for bond in bonds:
        if bond[0] != bond[1]:
            firsts.setdefault(frozenset(bond), bond)
    return tuple(firsts.values())
