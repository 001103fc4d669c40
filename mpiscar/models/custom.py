"""A model of the user's own terms."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from mpiscar.basis.constraints import Blockade, Particles, Walls
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.settings import TermTable
from mpiscar.errors import InputError
from mpiscar.models.lattice_table import LatticeTable, Reach
from mpiscar.models.table import Counts, preset
from mpiscar.settings import OneOrMore


def _halves(spin: Any) -> Any:
    """TOML has no fractions, so "3/2" stands for 1.5."""
    if isinstance(spin, str) and spin.strip().endswith("/2"):
        return float(spin.strip().removesuffix("/2")) / 2
    return spin


@preset("custom")
class CustomTable(LatticeTable):
    """A Hamiltonian of your own."""

    title = "Custom chain"
    counts = ("particles", "walls")
    later_keys = (*LatticeTable.later_keys, "spin", "levels")

    terms: tuple[TermTable, ...] = Field(min_length=1, description="The Hamiltonian.")
    spin: Annotated[float, BeforeValidator(_halves)] = Field(
        0.5, gt=0, le=100, multiple_of=0.5, description="The spin S of each site. Level j has S^z = j - S."
    )
    levels: int | None = Field(None, ge=2, description="In place of `spin`: the number of states of a site.")
    frozen: OneOrMore[int] = Field((), description="Sites that are held at level 0.")
    blockade: Reach = Field(False, description="No two sites within this many bonds are both above 0. `true` is 1.")
    particles: Counts | None = Field(None, description="The sectors, by the sum of the levels, which is S^z + n S.")
    walls: Counts | None = Field(None, description="The sectors, by the number of bonds whose sites differ.")

    def define(self) -> Model:
        if self.particles and self.walls:
            raise InputError("Choose the sector by particles or by walls, not both.")
        spin_levels = round(2 * self.spin) + 1
        if self.levels and self.spin != 0.5 and self.levels != spin_levels:
            raise InputError(f"spin = {self.spin:g} has {spin_levels} levels. Give spin or levels, not both.")
        levels = self.levels or spin_levels
        lattice = self.sites(levels=levels, spins=levels == spin_levels, frozen=tuple(sorted(set(self.frozen))))
        blockade = (Blockade(int(self.blockade)),) if self.blockade else ()
        sectors = [Sector(lattice, count, (*blockade, Particles(value=count))) for count in self.particles or ()]
        sectors += [Sector(lattice, count, (*blockade, Walls(value=count))) for count in self.walls or ()]
        return Model("custom", lattice, (), tuple(sectors or [Sector(lattice, 0, blockade)]))
