"""The blocks of store format 1, whose real states hold k and -k together. docs/store.md gives the formula."""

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
