"""The span of a short chain's known scars, with no store."""

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.scars.towers import NO_OVERLAP, find_towers, has_towers, numerical_scars
from mpiscar.spectrum.blocks import block_labels, block_problem
from mpiscar.spectrum.degenerate import Anchors, independent
from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.methods.dense import DenseSolver

MAX_DENSE_BLOCK = 8000


def scar_span(model: Model, sector: Sector, *, symmetric: bool = True) -> np.ndarray:
    """Orthonormal columns, over the sector's configurations, that span the scars' projections on the blocks.

    Exact scars cost nothing. Numerical ones need a dense solve of the blocks that the reference state lies in.
    """
    blocks = [Block.build(sector, symmetry) for symmetry in block_labels(model, sector, symmetric=symmetric)]
    anchors = [Anchors.of(model, block) for block in blocks]
    columns = [block.to_sites(anchor.scars) for block, anchor in zip(blocks, anchors, strict=True)]
    if has_towers(model, sector):
        columns += _numerical(model, sector, symmetric)
    return independent(np.hstack(columns))


def _numerical(model: Model, sector: Sector, symmetric: bool) -> list[np.ndarray]:
    solved = []
    for symmetry in block_labels(model, sector):
        block = Block.build(sector, symmetry)
        reference = block.from_sites(model.reference_vector(sector))[:, 0]
        if reference @ reference > NO_OVERLAP:
            if block.dimension > MAX_DENSE_BLOCK:
                raise InputError(
                    f"Finding the scars of {model.n} sites needs a dense solve of dimension {block.dimension:,}; "
                    f"the limit is {MAX_DENSE_BLOCK:,}. Train on a shorter chain, with qcnn.sliding_sites."
                )
            pairs = DenseSolver(block_problem(model, block)).pairs
            solved.append((block, pairs, reference @ pairs.vectors))

    energies = np.concatenate([pairs.energies for _, pairs, _ in solved])
    amplitudes = np.concatenate([amplitudes for *_, amplitudes in solved])
    towers, tolerance = find_towers(model, sector), SpectralBounds(energies.min(), energies.max()).tolerance
    scars = numerical_scars(towers, energies, amplitudes**2, tolerance, lambda *_: True)
    # One column for each tower: the reference state's projection on its winning level.
    weights = np.array([amplitudes * scars * (t.low <= energies) * (energies < t.high) for t in towers]).T
    weights = weights[:, weights.any(axis=0)]
    weights /= np.linalg.norm(weights, axis=0)
    parts = np.split(weights, np.cumsum([block.dimension for block, *_ in solved])[:-1])
    columns = [block.to_sites(pairs.vectors @ part) for (block, pairs, _), part in zip(solved, parts, strict=True)]
    return columns if symmetric else [np.sum(columns, axis=0)]
