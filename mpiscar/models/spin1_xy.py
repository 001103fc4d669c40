"""The spin-1 XY magnet and its tower of bimagnons (Schecter and Iadecola, arXiv:1906.10131)."""

from math import comb, sqrt

import numpy as np
from pydantic import Field

from mpiscar.basis.constraints import Particles
from mpiscar.basis.model import Model, PointwiseScars, no_scars
from mpiscar.basis.sector import Sector
from mpiscar.models.lattice_table import LatticeTable
from mpiscar.models.table import Counts, Strength, preset

_SZ_SQUARED = np.diag([1.0, 0.0, 1.0])


def _bimagnon_scar_rows(sector: Sector, configurations: np.ndarray) -> np.ndarray:
    """S_m, at E = h (2m - n) + D n: m sites at +1 and the rest at -1, with a sign for each +1 on one sublattice."""
    lattice = sector.lattice
    if sector.label % 2:
        return np.zeros((len(configurations), 0))
    words = lattice.words(configurations)
    signs = 1.0 - 2.0 * (np.bitwise_count(words & lattice.mask(lattice.sublattice() or ())) & 1)
    amplitudes = np.where(words & lattice.uniform_word(1), 0.0, signs)
    return amplitudes[:, None] / sqrt(comb(lattice.n, sector.label // 2))


bimagnon_scar = PointwiseScars(_bimagnon_scar_rows)


@preset("spin1-xy")
class Spin1XyTable(LatticeTable):
    """H = J sum_bonds (S^x S^x + S^y S^y) + h sum S^z + D sum (S^z)^2, and on a chain J3 to the third neighbour."""

    title = "Spin-1 XY chain"
    sector_symbol = "$S^z + n$"
    counts = ("particles",)

    J: Strength = Field(1.0, description="The exchange on each bond.")
    h: Strength = Field(1.0, description="The field along z.")
    D: Strength = Field(0.1, description="The anisotropy.")
    J3: Strength = Field(0.1, description="The exchange with the third neighbour, on a chain only.")
    particles: Counts | None = Field(None, description="The sectors, by S^z + n. By default all.")

    def define(self) -> Model:
        lattice = self.sites(levels=3)
        terms = [
            lattice.term("XX + YY", self.J, sites=lattice.bonds, name="J"),
            lattice.term("Z", self.h, name="h"),
            lattice.term(_SZ_SQUARED, self.D, name="D"),
        ]
        if lattice.is_chain:
            terms.append(lattice.term("XIIX + YIIY", self.J3, name="J3"))
        labels = self.particles or range(2 * self.n + 1)
        return Model(
            self.name,
            lattice,
            tuple(terms),
            tuple(Sector(lattice, count, (Particles(value=count),)) for count in labels),
            exact_scars=no_scars if lattice.sublattice() is None else bimagnon_scar,
            connected=self.J != 0 and self.bonds is None,
        )

    def energy_unit(self) -> str | None:
        return "$J$" if self.J == 1 else None
