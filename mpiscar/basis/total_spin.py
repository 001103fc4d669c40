"""Rotations of all spins together: whether H conserves the total spin, or other sums that are not diagonal."""

from dataclasses import replace
from functools import lru_cache
from itertools import combinations

import numpy as np

from mpiscar.basis.constraints import Particles
from mpiscar.basis.diagram import distinct_rows
from mpiscar.basis.elements import Elements
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator, expand
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import site_matrix

_CONSERVED = 1e-11  # the size of a commutator with H, beside H's largest coefficient
_ALL_MATRICES_UP_TO = 4  # levels


@lru_cache(maxsize=2)
def spin_squared(lattice: Lattice) -> Operator:
    """S^2 = n s (s + 1) + 2 sum_{i<j} S_i . S_j."""
    spin = (lattice.levels - 1) / 2
    pairs = list(combinations(range(1, lattice.n + 1), 2))
    terms = [
        lattice.term("I", spin * (spin + 1)),
        lattice.term("+- + -+", sites=pairs),
        lattice.term("ZZ", 0.5 if lattice.levels == 2 else 2, sites=pairs),
    ]
    return expand(terms, lattice)


def _is_uniform(sector: Sector) -> bool:
    only_particles = all(isinstance(constraint, Particles) for constraint in sector.constraints)
    return only_particles and not sector.lattice.frozen


def _torque(operator: Operator, generator: str | np.ndarray) -> Operator:
    lattice = operator.lattice
    return expand([lattice.term(generator)], lattice).commutator(operator).above_rounding(operator.scale)


def is_isotropic(operator: Operator, sector: Sector) -> bool:
    """Whether S^2 keeps the sector and commutes with H, because H is a scalar plus a uniform field."""
    lattice = sector.lattice
    if not _is_uniform(sector) or not lattice.spins:
        return False
    if sector.fragment:
        particles = Particles(value=int(lattice.digits(sector.fragment.configuration).sum()))
        if sector.dimension != Sector(lattice, 0, (particles,)).dimension:
            return False
    torque = _torque(operator, "+")
    for symbol, after, before in (("+", 1, 0), ("Z", 1, 1)):  # what a field gives, as read off the last site
        total = expand([lattice.term(symbol)], lattice)
        torque -= _coefficient(torque, after, before) / _coefficient(total, after, before) * total
    return not len(torque.above_rounding(lattice.n * operator.scale))


def _coefficient(operator: Operator, after: int, before: int) -> complex:
    return complex(operator.coefficients[(operator.after == after) & (operator.before == before)].sum())


def conserves_sz(operator: Operator) -> bool:
    return not len(_torque(operator, "Z"))


def keeps_total_spin(generators: Elements) -> bool:
    square = spin_squared(generators.lattice)
    differences = (generators[index].transformed(square) - square for index in range(len(generators)))
    return not any(len(difference.above_rounding(100 * square.scale)) for difference in differences)


def mixing_generators(operator: Operator, sector: Sector) -> int:
    """How many sums sum_i A_i, of one matrix A that is not diagonal, commute with H: 2 for SU(2), 6 for SU(3).

    No block of configurations resolves them. Beyond four levels, only the spin operators are tried.
    """
    lattice = sector.lattice
    if not _is_uniform(sector):
        return 0
    if lattice.levels <= _ALL_MATRICES_UP_TO:
        matrices = list(np.eye(lattice.levels**2).reshape(-1, lattice.levels, lattice.levels))
    else:
        matrices = [site_matrix(symbol, replace(lattice, spins=True)) for symbol in "+-Z"]
    torques = [_torque(operator, matrix) for matrix in matrices]
    keys, rows = distinct_rows(np.vstack([np.column_stack([torque.after, torque.before]) for torque in torques]))
    table = np.zeros((len(keys) + 1, len(torques)), complex)
    columns = np.repeat(np.arange(len(torques)), list(map(len, torques)))
    table[rows, columns] = np.concatenate([torque.coefficients for torque in torques])

    def conserved(part: np.ndarray) -> int:
        return part.shape[1] - int(np.linalg.matrix_rank(part, tol=_CONSERVED * operator.scale))

    return conserved(table) - conserved(table[:, [np.diagonal(matrix).any() for matrix in matrices]])
