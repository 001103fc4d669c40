"""A preset of one's own: the Ising chain in a tilted field."""

from pydantic import Field

import mpiscar


@mpiscar.preset("tilted-ising")
class TiltedIsing(mpiscar.ModelTable):
    title = "Tilted Ising chain"

    transverse: float = Field(0.9, description="The field along x.")

    def define(self):
        lattice = mpiscar.Lattice(self.n)
        terms = (lattice.term("ZZ"), lattice.term("X", self.transverse), lattice.term("Z", 0.8))
        return mpiscar.Model(self.name, lattice, terms, (mpiscar.Sector(lattice),))
