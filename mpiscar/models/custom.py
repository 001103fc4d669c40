"""A model of the user's own terms."""

from pydantic import Field

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.settings import TermTable
from mpiscar.basis.terms import Lattice
from mpiscar.errors import InputError
from mpiscar.models.table import Boundary, Counts, ModelTable, preset
from mpiscar.settings import OneOrMore


@preset("custom")
class CustomTable(ModelTable):
    """A Hamiltonian of your own."""

    title = "Custom chain"
    counts = ("particles", "walls")

    terms: tuple[TermTable, ...] = Field(min_length=1)
    boundary: Boundary = "open"
    frozen: OneOrMore[int] = ()
    blockade: bool = False
    particles: Counts | None = None
    walls: Counts | None = None

    def define(self) -> Model:
        if self.particles and self.walls:
            raise InputError("Choose the sector by particles or by walls, not both.")
        lattice = Lattice(self.n, ring=self.boundary == "periodic", frozen=tuple(sorted(set(self.frozen))))
        sectors = [Sector(lattice, count, particles=count, blockade=self.blockade) for count in self.particles or ()]
        sectors += [Sector(lattice, count, walls=count, blockade=self.blockade) for count in self.walls or ()]
        return Model("custom", lattice, (), tuple(sectors or [Sector(lattice, blockade=self.blockade)]))
