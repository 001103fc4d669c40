"""Diagonal symmetries: the sums over single sites that no move of H changes, exactly or modulo an integer.

A move changes how often each point (site, level) is taken by an integer vector. Bringing the matrix of these
vectors to diagonal form, as for Smith's normal form, gives every such charge. It also solves the linear equations
for the phases of a symmetry, and for the signs that anticommute with H.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from mpiscar.basis.constraints import Charge, Constraint, Walls
from mpiscar.basis.diagram import distinct_rows
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator
from mpiscar.basis.sector import Sector


class Moves:
    """U `changes` B is diagonal, for invertible integer matrices U and B. U is kept as its row operations."""

    def __init__(self, changes: np.ndarray) -> None:
        self.changes = changes
        self.basis = np.eye(changes.shape[1], dtype=np.int64)
        self.pivots: dict[int, tuple[int, int]] = {}  # by column: its row and its value
        self._operations: list[tuple[int, np.ndarray, np.ndarray]] = []
        rest = changes.astype(np.int64)
        while rest.any():
            self._reduce(rest)

    def _reduce(self, rest: np.ndarray) -> None:
        """One step of Euclid's algorithm on the row and the column of the smallest entry."""
        sizes = np.where(rest, np.abs(rest), np.iinfo(np.int64).max)
        row, column = map(int, np.unravel_index(sizes.argmin(), rest.shape))
        pivot = int(rest[row, column])
        others = np.setdiff1d(np.flatnonzero(rest[:, column]), row, assume_unique=True)
        quotients = rest[others, column] // pivot
        rest[others] -= np.outer(quotients, rest[row])
        self._operations.append((row, others, quotients))
        quotients = rest[row] // pivot
        quotients[column] = 0
        self.basis -= np.outer(self.basis[:, column], quotients)
        touched = np.flatnonzero(rest[:, column])
        rest[touched] -= np.outer(rest[touched, column], quotients)
        if len(touched) == 1 and np.count_nonzero(rest[row]) == 1:
            self.pivots[column] = (row, pivot)
            rest[row, column] = 0

    def charges(self) -> Iterator[tuple[np.ndarray, int]]:
        """Weights that generate all conserved sums, each with its modulus, which is 0 for an exact one."""
        for column, weights in enumerate(self.basis.T):
            modulus = abs(self.pivots[column][1]) if column in self.pivots else 0
            if modulus != 1:
                yield (weights % modulus if modulus else weights), modulus

    def _reduced(self, right: np.ndarray) -> np.ndarray:
        right = right.copy()
        for row, others, quotients in self._operations:
            right[others] -= quotients * right[row]
        return right

    def angles(self, wanted: np.ndarray) -> np.ndarray:
        """Angles with `changes` @ angles = `wanted` modulo 2 pi, if there are any. The caller checks."""
        right = self._reduced(wanted)
        solution = np.zeros(len(self.basis))
        for column, (row, pivot) in self.pivots.items():
            solution[column] = right[row] / pivot
        return self.basis @ solution

    def odd_weights(self) -> np.ndarray | None:
        """Weights of 0 and 1 whose sum every move changes by an odd number."""
        right = self._reduced(np.ones(len(self.changes), np.int64))
        solution = np.zeros(len(self.basis), np.int64)
        for column, (row, pivot) in self.pivots.items():
            solution[column] = right[row] * pivot % 2
        weights = self.basis @ solution % 2
        return weights if (self.changes @ weights % 2).all() else None


def taken_points(lattice: Lattice, words: np.ndarray) -> np.ndarray:
    """For each word, 1 on its points and 0 on the others. Level 0 is left at 0, since the others decide it."""
    taken = lattice.word_digits(words)[:, :, None] == np.arange(lattice.levels)
    taken[:, :, 0] = False
    return taken.reshape(len(words), lattice.n * lattice.levels).astype(np.int8)


@lru_cache(maxsize=8)
def moves_of(*operators: Operator) -> Moves:
    lattice = operators[0].lattice
    after = np.concatenate([operator.after for operator in operators])
    before = np.concatenate([operator.before for operator in operators])
    moved = lattice.occupied(after ^ before)
    pairs, _ = distinct_rows(np.sort(np.column_stack([after & moved, before & moved])[moved != 0], axis=1))
    return Moves(taken_points(lattice, pairs[:, 0]) - taken_points(lattice, pairs[:, 1]))


def exact_charges(*operators: Operator) -> np.ndarray:
    """Rows of weights that span the sums that are conserved exactly."""
    moves = moves_of(*operators)
    levels = operators[0].lattice.levels  # no move counts level 0, so a weight there only seems conserved
    exact = [weights for weights, modulus in moves.charges() if not modulus and not weights[::levels].any()]
    return np.array(exact, float).reshape(len(exact), len(moves.basis))


def chiral_weights(operator: Operator) -> np.ndarray | None:
    """For each site and level, 0 or 1: (-1) to their sum anticommutes with H, and so sends each level E to -E."""
    if (operator.after == operator.before).any():
        return None
    weights = moves_of(operator).odd_weights()
    return None if weights is None else weights.reshape(operator.lattice.n, -1)


def signs_of(lattice: Lattice, weights: np.ndarray, words: np.ndarray) -> np.ndarray:
    """(-1) to the sum of `chiral_weights` on each word."""
    parities = np.zeros(len(words), np.uint8)
    for level in range(1, lattice.levels):
        elsewhere = lattice.occupied(words ^ lattice.uniform_word(level))
        parities ^= np.bitwise_count(~elsewhere & int(weights[:, level] @ (1 << lattice.shifts)))
    return 1.0 - 2.0 * (parities & 1)


def varying_charges(operators: Sequence[Operator], sector: Sector) -> tuple[dict[str, Constraint], int]:
    """Conserved sums that are not constant on the sector, by name, and how many it takes to generate them all.

    Those that physics has a name for come first. The rest are numbered, and may repeat what those say.
    """
    lattice = sector.lattice
    moves = moves_of(*operators)
    taken = taken_points(lattice, sector.diagram.witnesses).astype(np.int64)

    def unchanged(changes: np.ndarray, modulus: int) -> bool:
        return not (changes % modulus if modulus else changes).any()

    def charge(weights: np.ndarray, modulus: int) -> Charge:
        return Charge(tuple(map(tuple, weights.reshape(lattice.n, -1).tolist())), value=None, modulus=modulus)

    found = [charge(w, modulus) for w, modulus in moves.charges() if not unchanged((taken - taken[0]) @ w, modulus)]
    named: dict[str, Constraint] = {
        name: charge(weights, modulus)
        for name, (weights, modulus) in _familiar_charges(lattice).items()
        if unchanged(moves.changes @ weights, modulus) and not unchanged((taken - taken[0]) @ weights, modulus)
    }
    numbered = {f"charge{number}": constraint for number, constraint in enumerate(found, 1)}
    walls = Walls(value=None)
    has_walls = not any(isinstance(constraint, Walls) for constraint in sector.constraints) and all(
        not len(walls.change(operator).within(sector.excluded).above_rounding(operator.scale)) for operator in operators
    )
    if has_walls:
        named["walls"] = walls
    return named | numbered, len(found)


def _familiar_charges(lattice: Lattice) -> dict[str, tuple[np.ndarray, int]]:
    levels = np.tile(np.arange(lattice.levels), lattice.n)
    sites = np.repeat(np.arange(1, lattice.n + 1), lattice.levels)
    charges = {"particles": (levels, 0), "parity": (levels, 2)}
    charges |= {f"level{level}": ((levels == level).astype(int), 0) for level in range(1, lattice.levels)}
    if lattice.is_chain:
        charges["dipole"] = (sites * levels, lattice.n if lattice.ring else 0)
    return charges
