"""What must hold for the blocks of any model, checked against the dense Hamiltonian."""

import json

import numpy as np
from scipy import sparse

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.selection import find_symmetries
from tests.brute_force import sector_hamiltonian


def check_blocks(model, sector, wanted=()):
    """The blocks' bases are orthonormal and complete, and split H into their matrices. Returns those by symmetry."""
    expected = sector_hamiltonian(model, sector)
    symmetries = find_symmetries(model, sector, wanted)
    assert len({symmetry.name for symmetry in symmetries}) == len(symmetries)
    blocks = [block for symmetry in symmetries if (block := Block.build(sector, symmetry)).dimension]
    matrices = {block.symmetry: build_matrix(model.operator, block).toarray() for block in blocks}
    basis = sparse.hstack([block.site_map for block in blocks]).toarray()
    np.testing.assert_allclose(basis.conj().T @ basis, np.eye(sector.dimension), atol=1e-12)
    np.testing.assert_allclose(expected @ basis, basis @ sparse.block_diag(matrices.values()), atol=1e-11)

    sources = {}
    for block in blocks:
        symmetry, matrix = block.symmetry, matrices[block.symmetry]
        assert (matrix.dtype == float) == symmetry.real
        as_source = (matrix.conj() if block.representation.conjugated else matrix) * (-1 if symmetry.mirrored else 1)
        np.testing.assert_allclose(as_source, sources.setdefault(symmetry.family, as_source), atol=1e-11)
        signs = block.chiral_signs(range(block.dimension))
        assert (signs is not None) == symmetry.chiral
        if symmetry.chiral:
            np.testing.assert_allclose(signs[:, None] * matrix * signs, -matrix, atol=1e-12)
        if block.fragments is not None:
            assert not matrix[block.fragments[:, None] != block.fragments].any()
    for block in blocks[-2:]:
        restored = Block.restore(sector, json.loads(json.dumps(block.record())), block.arrays())
        assert restored.symmetry == block.symmetry
        assert abs(restored.site_map - block.site_map).max() < 1e-14
    return matrices


def smallest_gap(matrices):
    """Within any block. Where a symmetry that does not commute with the others is left, it is 0."""
    return min(np.diff(np.linalg.eigvalsh(matrix)).min(initial=np.inf) for matrix in matrices.values())
