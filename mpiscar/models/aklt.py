"""The spin-1 AKLT chain and its tower of exact scars (Moudgalya, Rachel, Bernevig and Regnault, arXiv:1708.05021)."""

from functools import lru_cache

import numpy as np
from pydantic import Field

from mpiscar.basis.constraints import Particles
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model, PointwiseScars
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import site_matrix
from mpiscar.models.product_states import matrix_products
from mpiscar.models.table import Boundary, Counts, ModelTable, Strength, preset

# The ground state's matrices for S^z = -1, 0 and +1, in a gauge in which sums of their products are exact.
_GROUND = np.array([[[0, 0], [-1, 0]], [[-1, 0], [0, 1]], [[0, 2], [0, 0]]], float)
_ROWS_AT_ONCE = 1 << 18


def spin_two_projector(lattice: Lattice) -> np.ndarray:
    """1/3 + (S . S)/2 + (S . S)^2/6 on two sites."""
    exchange = sum(np.kron(site_matrix(axis, lattice), site_matrix(axis, lattice)) for axis in "XYZ")
    return np.eye(9) / 3 + exchange / 2 + np.linalg.matrix_power(exchange, 2) / 6


def _tower_amplitudes(lattice: Lattice, configurations: np.ndarray) -> np.ndarray:
    """exp(Q) on the ground state, with Q = sum (-1)^j (S^+_j)^2. Its part in one sector is one power of Q.

    An open chain starts from the ground state with both edge spins up.
    """
    tensors = [_GROUND.copy() for _ in range(lattice.n)]
    if not lattice.ring or lattice.n % 2 == 0:  # on an odd ring only the ground state is exact
        for site, tensor in enumerate(tensors, 1):
            tensor[2] += 2 * (-1) ** site * _GROUND[0]
    products = matrix_products(np.eye(2), tensors, configurations)
    return np.trace(products, axis1=1, axis2=2) if lattice.ring else products[:, 0, 1]


@lru_cache(maxsize=128)
def _tower_norm(sector: Sector) -> float:
    lowest = sector.lattice.n + (0 if sector.lattice.ring else 1)
    if sector.label < lowest or (sector.label - lowest) % 2:
        return 0.0
    parts = (sector.between(first, first + _ROWS_AT_ONCE) for first in range(0, sector.dimension, _ROWS_AT_ONCE))
    return float(np.sqrt(sum(np.sum(_tower_amplitudes(sector.lattice, part) ** 2) for part in parts)))


def _tower_scar_rows(sector: Sector, configurations: np.ndarray) -> np.ndarray:
    """Q^m on the ground state, at E = 2 m J. It has S^z = 2m on a ring, and 2m + 1 on an open chain."""
    if not _tower_norm(sector):
        return np.zeros((len(configurations), 0))
    return _tower_amplitudes(sector.lattice, configurations)[:, None] / _tower_norm(sector)


tower_scar = PointwiseScars(_tower_scar_rows)


@preset("aklt")
class AkltTable(ModelTable):
    """H = J sum of the projectors of neighbours on spin 2."""

    title = "AKLT chain"
    sector_symbol = "$S^z + n$"
    counts = ("particles",)

    J: Strength = Field(1.0, description="The coupling.")
    boundary: Boundary = Field("open", description='Or `"periodic"`.')
    particles: Counts | None = Field(None, description="The sectors, by S^z + n. By default all.")

    def define(self) -> Model:
        lattice = Lattice(self.n, ring=self.boundary == "periodic", levels=3)
        term = lattice.term(spin_two_projector(lattice), self.J, name="J")
        labels = self.particles or range(2 * self.n + 1)
        sectors = tuple(Sector(lattice, count, (Particles(value=count),)) for count in labels)
        return Model(self.name, lattice, (term,), sectors, exact_scars=tower_scar, connected=self.J != 0)

    def energy_unit(self) -> str | None:
        return "$J$" if self.J == 1 else None
