import numpy as np
import pytest
from scipy import sparse

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.symmetry import chiral_partner, chiral_sites, find_symmetries
from mpiscar.errors import InputError
from tests.brute_force import sector_hamiltonian

a, b, c = np.random.default_rng(5).uniform(0.3, 1.7, 3).tolist()
HOP = "+- + -+"
RING = {"name": "custom", "boundary": "periodic"}

# Each model with the labels that its blocks must carry.
MODELS = [
    ({"name": "xorx", "n": 9, "n_dw": 2, "lambda": a, "delta": b, "J": c}, {"reflection"}),
    ({"name": "pxp", "n": 10, "omega": a}, {"reflection"}),
    ({"name": "pxp", "n": 10, "omega": a, "boundary": "periodic"}, {"k", "reflection"}),
    ({"name": "pxp", "n": 9, "boundary": "periodic", "terms": [["Z", b], ["Z0X0I + I0X0Z", c]]}, {"k", "reflection"}),
    ({"name": "pxp", "n": 9, "boundary": "periodic", "terms": [["0X0Z", c]]}, {"k"}),
    ({"name": "ssh", "n": 8, "J_o": a, "J_e": b, "J_nn": c}, {"reflection", "flip"}),
    ({"name": "ssh", "n": 10, "J_o": a, "terms": [["Z", b]]}, {"reflection", "flip"}),
    ({"name": "ssh", "n": 10, "J_nn": c}, {"reflection", "flip"}),
    ({"name": "ssh", "n": 7, "J_o": a}, set()),
    ({"name": "ssh", "n": 8, "terms": [[HOP, {"uniform": [-0.2, 0.2]}]]}, {"flip"}),
    ({"name": "ssh", "n": 8, "terms": [["Z", {"repeat": [b, -b]}]]}, {"reflection_flip"}),
    ({**RING, "n": 8, "particles": 4, "terms": [["XX + YY", a], ["ZZ", b]]}, {"k", "reflection", "flip"}),
    ({**RING, "n": 8, "particles": 4, "terms": [[HOP, a]]}, {"k", "reflection", "flip"}),
    ({**RING, "n": 10, "particles": 3, "terms": [[HOP, {"repeat": [a, b]}]]}, {"k", "reflection"}),
    ({**RING, "n": 7, "terms": [["X", a], ["ZZ", b], ["YIY", c]]}, {"k", "reflection", "flip"}),
    ({**RING, "n": 8, "walls": 4, "terms": [["X - ZXZ", a], ["Z", b]]}, {"k", "reflection"}),
]


@pytest.mark.parametrize(("keys", "labels"), MODELS)
def test_blocks_split_the_kronecker_hamiltonian(keys, labels):
    table = mpiscar.model(**keys)
    model = table.build()
    sector = model.sectors[0]
    expected = sector_hamiltonian(model, sector)
    np.testing.assert_allclose(table.matrix().toarray(), expected, atol=1e-13)

    blocks = {symmetry: Block.build(sector, symmetry) for symmetry in find_symmetries(model, sector)}
    assert all(symmetry.labels.keys() == labels for symmetry in blocks)
    matrices = {symmetry: build_matrix(model.operator, block) for symmetry, block in blocks.items()}
    basis = sparse.hstack([block.site_map for block in blocks.values()]).toarray()
    np.testing.assert_allclose(basis.T @ basis, np.eye(sector.dimension), atol=1e-13)
    np.testing.assert_allclose(basis.T @ expected @ basis, sparse.block_diag(matrices.values()).toarray(), atol=1e-12)

    mask = chiral_sites(model)
    for symmetry, block in blocks.items():
        if mask and (partner := chiral_partner(symmetry, sector, mask)):
            signs = block.signs(mask)
            mirrored = -signs[:, None] * matrices[symmetry].toarray() * signs
            np.testing.assert_allclose(matrices[partner].toarray(), mirrored, atol=1e-12)


def test_labels_are_eigenvalues_of_their_operators():
    model = mpiscar.model("pxp", n=12, boundary="periodic").build()
    sector = model.sectors[0]
    strings = [f"{x:012b}" for x in sector.configurations()]
    reflected, left, right = (
        [strings.index(move(s)) for s in strings]
        for move in (lambda s: s[::-1], lambda s: s[1:] + s[0], lambda s: s[-1] + s[:-1])
    )
    for symmetry in find_symmetries(model, sector):
        basis = Block.build(sector, symmetry).site_map.toarray()
        np.testing.assert_allclose(basis[reflected], symmetry.reflection * basis, atol=1e-13)
        np.testing.assert_allclose(basis[left] + basis[right], 2 * np.cos(np.pi * symmetry.k / 6) * basis, atol=1e-13)


def test_a_rank_builds_only_its_rows():
    model = mpiscar.model("pxp", n=24).build()
    block = Block.build(model.sectors[0])
    whole, part = build_matrix(model.operator, block), build_matrix(model.operator, block, range(1001, 40_000))
    assert (whole[1001:40_000] != part).nnz == 0


def test_the_ring_of_turner_et_al_has_its_published_dimension():
    model = mpiscar.model("pxp", n=32, boundary="periodic").build()
    (symmetry,) = find_symmetries(model, model.sectors[0], [{"k": 0, "reflection": 1}])
    assert Block.build(model.sectors[0], symmetry).dimension == 77_436


def test_symmetries_hold_on_the_longest_ring():
    table = mpiscar.model("custom", n=62, boundary="periodic", particles=1, terms=[HOP])
    model = table.build()
    for symmetry in find_symmetries(model, model.sectors[0], [{"k": 5}]):
        matrix = build_matrix(model.operator, Block.build(model.sectors[0], symmetry)).toarray()
        np.testing.assert_allclose(matrix, [[2 * np.cos(2 * np.pi * 5 / 62)]])


@pytest.mark.parametrize(
    ("keys", "block", "cause"),
    [
        ({"name": "pxp", "n": 8, "terms": [["Z", [1, 2, 3, 4, 5, 6, 7, 8]]]}, {"reflection": 1}, "'Z' breaks it"),
        ({"name": "ssh", "n": 7}, {"reflection": 1}, "J_o and J_e break it"),
        ({"name": "xorx", "n": 8}, {"flip": 1}, "leaves the sector"),
        ({"name": "pxp", "n": 8}, {"k": 0}, "the chain is open"),
        ({"name": "pxp", "n": 8, "boundary": "periodic"}, {"k": 7}, "k and -k"),
    ],
)
def test_a_missing_symmetry_is_refused_by_name(keys, block, cause):
    model = mpiscar.model(**keys).build()
    with pytest.raises(InputError, match=cause):
        find_symmetries(model, model.sectors[-1], [block])
