"""Rotations of all spins together: whether H conserves the total spin, or the spin along an axis other than z."""

from functools import lru_cache
from itertools import combinations

import numpy as np

from mpiscar.basis.constraints import Particles
from mpiscar.basis.elements import Elements
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.operator import Operator, expand
from mpiscar.basis.sector import Sector

_NEARLY = 1e-12  # of a squared norm, whose rounding is about 1e-16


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


def _can_rotate(sector: Sector) -> bool:
    only_particles = all(isinstance(constraint, Particles) for constraint in sector.constraints)
    return only_particles and sector.lattice.spins and not sector.lattice.frozen and not sector.fragment


def _torque(operator: Operator, symbol: str) -> Operator:
    lattice = operator.lattice
    return expand([lattice.term(symbol)], lattice).commutator(operator).above_rounding(operator.scale)


def is_isotropic(operator: Operator, sector: Sector) -> bool:
    """Whether H is a scalar plus a uniform field along z, so that [S^+, H] is a multiple of S^+."""
    if not _can_rotate(sector) or len(_torque(operator, "Z")):
        return False
    torque = _torque(operator, "+")
    if not len(torque):
        return True
    raising = expand([operator.lattice.term("+")], operator.lattice)
    rate = torque.coefficients[0] / raising.coefficients[0]
    return not len((torque - complex(rate) * raising).above_rounding(operator.scale))


def keeps_total_spin(generators: Elements) -> bool:
    square = spin_squared(generators.lattice)
    differences = (generators[index].transformed(square) - square for index in range(len(generators)))
    return not any(len(difference.above_rounding(100 * square.scale)) for difference in differences)


def has_tilted_axis(operator: Operator, sector: Sector) -> bool:
    """Whether H conserves the spin along some axis but not along z. No block of configurations resolves that."""
    if sector.constraints or not _can_rotate(sector):
        return False
    torques = [_torque(operator, symbol) for symbol in "XYZ"]

    def norm(torque: Operator) -> float:
        return float(np.sum(np.abs(torque.coefficients) ** 2))

    gram = np.array([[norm(a + b) - norm(a - b) for a in torques] for b in torques])
    floor = _NEARLY * np.trace(gram)
    return bool(gram[2, 2] > floor and np.linalg.eigvalsh(gram)[0] <= floor)
