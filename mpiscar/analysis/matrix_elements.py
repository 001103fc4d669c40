"""<a|O|b> between states of any blocks and sectors. The operator need share no symmetry with the Hamiltonian."""

from collections.abc import Sequence

import numpy as np

from mpiscar.analysis.columns.expectation import site_matrix
from mpiscar.basis.block import Block
from mpiscar.basis.operator import expand
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Term

_AMPLITUDES_AT_ONCE = 1 << 22  # on the sites: 64 MB


def matrix_elements(term: Term, bras: Sequence[tuple[Block, np.ndarray]], block: Block, kets: np.ndarray) -> np.ndarray:
    """A row for each column of the `bras`, in their order, and a column for each column of `kets`.

    Only a few kets are on the sites at a time. Their images are projected on each block of bras.
    """
    sectors = dict.fromkeys(bra_block.sector for bra_block, _ in bras)
    step = max(1, _AMPLITUDES_AT_ONCE // sum(sector.dimension for sector in {block.sector, *sectors}))
    parts = []
    for first in range(0, kets.shape[1], step):
        in_sites = block.to_sites(kets[:, first : first + step])
        images = {sector: _images(term, block.sector, sector, in_sites) for sector in sectors}
        projected = [states.conj().T @ bra_block.from_sites(images[bra_block.sector]) for bra_block, states in bras]
        parts.append(np.vstack(projected))
    return np.hstack(parts)


def _images(term: Term, source: Sector, target: Sector, columns: np.ndarray) -> np.ndarray:
    """The parts in `target` of O times columns over `source`."""
    if source == target:
        return site_matrix(term, source) @ columns
    operator = expand([term], source.lattice)
    images = np.zeros((target.dimension, columns.shape[1]), columns.dtype if operator.is_real else complex)
    for image, column in zip(images.T, columns.T, strict=True):
        reached, amplitudes = operator.apply(source.configurations(), column)
        places = target.index(reached)
        image[places[places >= 0]] = amplitudes[places >= 0]
    return images
