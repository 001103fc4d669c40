"""The blocks of store format 1, whose real states hold k and -k together.

An element g reflects (r = 0 or 1), then moves t unit cells to the right, then flips every spin (f = 0 or 1). Basis
state a has, on that image of `representative[a]`, row c of D(g) times `weight[a]`:

    no k, or k = 0 or L/2:   D = diag(cos(2 pi k t / L) reflection^r flip^f, 0),    c = 0
    any other k:             D = flip^f rotation(2 pi k t / L) diag(1, -1)^r,       c = 1 if reflection = -1, else 0

`reflection_flip` takes the place of `reflection`, with a flip after each reflection.
"""

from itertools import product

import numpy as np

from mpiscar.basis.elements import Elements
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.representation import Representation
from mpiscar.basis.symmetry import Symmetry
from mpiscar.errors import StoreError


def standing_wave_representation(symmetry: Symmetry, lattice: Lattice) -> Representation:
    """A run that resumes must get its stored basis again, signs included.

    Those depend on rounding, so every element is listed, in the order and with the arithmetic of that format.
    """
    labels = symmetry.labels
    n = lattice.n
    k = labels.get("k", 0)
    paired = 2 * k % symmetry.cells != 0
    parity = labels.get("reflection") or labels.get("reflection_flip")
    elements = []
    matrices = []
    for reflect, flip, cell in product(range(1 + bool(parity)), range(1 + ("flip" in labels)), range(symmetry.cells)):
        sites = np.arange(n)[:: -1 if reflect else 1] + cell * n // symmetry.cells
        flips = bool(flip) ^ bool(reflect and "reflection_flip" in labels)
        element = Elements.of_sites(lattice, tuple((sites % n + 1).tolist()), flip=flips)
        if element is None:
            raise StoreError(f"The stored block '{symmetry.name}' does not fit the run's model.")
        elements.append(element)
        angle = 2 * np.pi * k * cell / symmetry.cells
        if paired:
            rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            matrix = rotation @ np.diag([1, (-1) ** reflect])
        else:
            matrix = np.array([[np.cos(angle).round() * (parity or 1) ** reflect]])
        matrices.append(matrix * labels.get("flip", 1) ** flip)
    component = int(paired and parity == -1)
    return Representation(Elements.joined(elements), np.array(matrices), component=component, tie=0.0)
