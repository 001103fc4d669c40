"""The values of conserved charges that a state has, where it has several."""

from collections.abc import Sequence

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.charges import varying_charges
from mpiscar.basis.operator import Operator

ABSENT = -1


def charge_parts(block: Block, hamiltonians: Sequence[Operator], configurations: np.ndarray) -> np.ndarray:
    """Number the block's states by their charges, with ABSENT for charges that none of `configurations` has.

    Values that the block's symmetries exchange, such as S^z and -S^z, share their basis states and so their number.
    """
    if len(configurations) == 1:
        return np.zeros(block.dimension, int)
    sector = block.sector
    lattice = sector.lattice
    charges = varying_charges([operator.within(sector.excluded) for operator in hamiltonians], sector)[0].values()
    factors = np.random.default_rng(0).integers(1 << 62, size=len(charges))

    def tags(some: np.ndarray) -> np.ndarray:
        """A random combination of the charges, which tells their values apart."""
        total = np.zeros(len(some), np.int64)
        for charge, factor in zip(charges, factors, strict=True):
            values = np.rint(charge.operator(lattice).diagonal(some).real).astype(np.int64)
            total += factor * (values % charge.modulus if charge.modulus else values)
        return total

    occupied, witnesses = np.unique(tags(configurations), return_index=True)
    if len(occupied) == 1:
        return np.zeros(block.dimension, int)
    images = block.representation.elements.images(lattice.words(configurations[witnesses]))
    lowest_tags = tags(lattice.configurations(images.ravel())).reshape(images.shape).min(axis=1)
    numbers = np.unique(lowest_tags, return_inverse=True)[1]
    of_states = tags(block.representatives)
    places = np.searchsorted(occupied, of_states).clip(max=len(occupied) - 1)
    return np.where(occupied[places] == of_states, numbers[places], ABSENT)
