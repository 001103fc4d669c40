"""The far-coupling SSH chain of spins."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from mpiscar.basis.constraints import Particles
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.models.table import Counts, ModelTable, Strength, preset


def ssh(
    n: int, *, J_o: float = 1.5, J_e: float = 1.0, J_nn: float = -0.1, particles: Sequence[int] | None = None
) -> Model:
    """H = sum J_i (s+_i s-_{i+1} + h.c.) + J_nn sum (s+_i s-_{i+3} + h.c.), open, by default half filled.

    J_i is J_o for odd i and J_e for even i. The reference state 10011001... exists where 4 divides n.
    """
    lattice = Lattice(n)
    terms = (
        lattice.term("+- + -+", J_o, sites=range(1, n, 2), name="J_o"),
        lattice.term("+- + -+", J_e, sites=range(2, n, 2), name="J_e"),
        lattice.term("+II- + -II+", J_nn, name="J_nn"),
    )
    sectors = tuple(Sector(lattice, count, (Particles(value=count),)) for count in particles or [n // 2])
    reference = None if n % 4 else int("1001" * (n // 4), 2)
    return Model("ssh", lattice, terms, sectors, reference=reference, towers=n // 4, connected=J_o * J_e != 0)


@preset("ssh")
class SshTable(ModelTable):
    """The far-coupling SSH chain."""

    title = "SSH chain"
    counts = ("particles",)

    J_o: Strength = Field(1.5, description="The hopping inside a dimer.")
    J_e: Strength = Field(1.0, description="The hopping between dimers.")
    J_nn: Strength = Field(-0.1, description="The hopping to the third neighbour.")
    particles: Counts | None = Field(None, description="The sectors, by their number of 1s. By default floor(n/2).")

    def define(self) -> Model:
        return ssh(self.n, J_o=self.J_o, J_e=self.J_e, J_nn=self.J_nn, particles=self.particles)

    def resized(self, n: int, **changes: Any) -> ModelTable:
        if self.reference is None:  # the preset's own lies at half filling
            changes = {"particles": None, **changes}
        return super().resized(n, **changes)

    def energy_unit(self) -> str | None:
        return "$J_e$" if self.J_e == 1 else None

    def broadening(self) -> float:
        return 0.25 * abs(self.J_e)  # as in Fig. 13 of Feng et al.
