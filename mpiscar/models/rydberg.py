"""An array of Rydberg atoms, with the tails of their interaction (Bernien et al., arXiv:1707.04344)."""

from itertools import combinations, product

import numpy as np
from pydantic import Field

from mpiscar.basis.constraints import Blockade
from mpiscar.basis.graphs import Graph
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.models.lattice_table import LatticeTable, Reach
from mpiscar.models.product_states import densest_packing
from mpiscar.models.table import Strength, preset

_WINDINGS = range(-8, 9)  # the nearest image on a long, thin, oblique torus can be several periods away


def squared_distances(graph: Graph, pairs: list[tuple[int, int]]) -> np.ndarray:
    """In units of a bond, to the nearest periodic image. They are whole numbers on all the lattices here."""
    positions = np.array(graph.positions)
    first, second = np.array(pairs).T - 1
    windings = np.array(list(product(_WINDINGS, repeat=len(graph.periods))))
    offsets = windings @ np.array(graph.periods).reshape(-1, 2)
    separations = (positions[first] - positions[second])[:, None] + offsets
    return np.rint((separations**2).sum(axis=2).min(axis=1))


@preset("rydberg")
class RydbergTable(LatticeTable):
    """H = (omega/2) sum X - detuning sum n + V sum_{i<j} n_i n_j / r_ij^6, projected on the blockade."""

    title = "Rydberg chain"

    omega: Strength = Field(2.0, description="The Rabi frequency.")
    detuning: Strength = Field(0.0, description="The laser's detuning.")
    V: Strength = Field(24.0, description="The interaction of two excited atoms one bond apart.")
    blockade: Reach = Field(
        True, description="Leaves out states with two 1s within this many bonds. `false` keeps all."
    )

    def define(self) -> Model:
        if self.bonds is not None:
            raise InputError("The 1/r^6 tails need distances, which bonds does not give. Use lattice and shape.")
        lattice = self.sites()
        pairs = list(combinations(range(1, self.n + 1), 2))
        terms = (
            lattice.term("X", self.omega / 2, name="omega", projected=True),
            lattice.term("1", -self.detuning, name="detuning"),
            lattice.term("11", list(self.V / squared_distances(lattice.geometry, pairs) ** 3), sites=pairs, name="V"),
        )
        sector = Sector(lattice, 0, (Blockade(int(self.blockade)),) if self.blockade else ())
        reference = densest_packing(lattice, max(self.blockade, 1))
        if reference is None and lattice.is_chain and not lattice.ring:  # the pattern may end anywhere
            reference = lattice.mask(range(1, self.n + 1, max(self.blockade, 1) + 1))
        return Model(self.name, lattice, terms, (sector,), reference=reference, towers=None, connected=self.omega != 0)

    def energy_unit(self) -> str | None:
        return "Ω/2" if self.omega == 2 else None
