import numpy as np
import pytest

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.spectrum.blocks import block_labels, block_problem, copy_block, copy_pairs
from mpiscar.spectrum.degenerate import Anchors, fix_basis
from mpiscar.spectrum.levels import SpectralBounds, level_numbers
from mpiscar.spectrum.problem import Eigenpairs
from tests.brute_force import string_operator


def fixed(model, symmetry, seed=0):
    """`fix_basis` on eigenvectors that are mixed at random within each level."""
    block = Block.build(model.sector(), symmetry)
    problem = block_problem(model, block)
    energies, vectors = np.linalg.eigh(problem.matrix.toarray())
    numbers = level_numbers(energies, 1e-11)
    noise = np.random.default_rng(seed).normal(size=vectors.shape) * (numbers[:, None] == numbers)
    pairs = Eigenpairs(energies, vectors @ np.linalg.qr(noise).Q)
    bounds = SpectralBounds(energies[0] - 1, energies[-1] + 1)
    return block, *fix_basis(problem, pairs, Anchors.of(model, block), bounds)


def test_degenerate_levels_are_rotated_to_a_definite_total_spin():
    """The Haldane-Shastry ring, whose levels hold several spins."""
    terms = [
        {"operators": "XX + YY + ZZ", "sites": [[i + 1, (i + r) % 8 + 1] for i in range(8)], "coupling": coupling}
        for r, coupling in ((r, np.sin(np.pi * r / 8) ** -2) for r in range(1, 8))
    ]
    model = mpiscar.model("custom", n=8, boundary="periodic", particles=3, terms=terms).build()
    totals = [sum(string_operator(axis, site, 8) / 2 for site in range(1, 9)) for axis in "XYZ"]
    square = sum(total @ total for total in totals).toarray()
    rows = model.sector().configurations()
    spins, mixed = [], 0
    for symmetry in block_labels(model, model.sector()):
        block, vectors, columns = fixed(model, symmetry)
        states, spin = block.to_sites(vectors), columns["total_spin"]
        np.testing.assert_allclose(square[np.ix_(rows, rows)] @ states, states * spin * (spin + 1), atol=1e-10)
        spins += list(spin)
        mixed += np.sum((np.diff(columns["energy"]) < 1e-9) & (np.diff(spin) != 0))
    assert mixed
    assert np.bincount(np.array(spins, int)).tolist() == [0, 28, 20, 7, 1]


@pytest.mark.parametrize(
    ("terms", "conserved"),
    [
        (["XX + YY + ZZ", ["Z", 0.3]], True),
        (["XX + YY + ZZ", "XYZ + YZX + ZXY - XZY - YXZ - ZYX"], True),
        (["XX + YY", ["ZZ", 1.000001]], False),
        (["XX + YY + ZZ", ["Z", 0.3, [1]]], False),
    ],
)
def test_total_spin_is_a_column_only_where_it_is_conserved(terms, conserved):
    model = mpiscar.model("custom", n=6, particles=2, terms=terms).build()
    assert ("total_spin" in fixed(model, block_labels(model, model.sector())[0])[2]) == conserved


@pytest.mark.parametrize(
    ("keys", "spins"),
    [
        ({"terms": ["XX + YY + ZZ"], "fragment": "1100"}, [0, 0, 1, 1, 1, 2]),
        ({"terms": ["XX + YY + ZZ", ["X", 0.3], ["Y", 0.2]]}, [0] * 2 + [1] * 9 + [2] * 5),
    ],
)
def test_total_spin_in_a_fragment_and_in_a_tilted_field(keys, spins):
    model = mpiscar.model("custom", n=4, **keys).build()
    symmetries = block_labels(model, model.sector())
    solved = [fixed(model, s)[2] for s in symmetries if Block.build(model.sector(), s).dimension]
    assert sorted(spin for columns in solved for spin in columns["total_spin"]) == spins


def test_fragments_are_never_mixed():
    model = mpiscar.model("custom", n=8, terms=["+--+ + -++-"]).build()
    block, vectors, columns = fixed(model, block_labels(model, model.sector())[0])
    assert np.abs(vectors[block.fragments[:, None] != columns["fragment"]]).max() < 1e-12
    assert columns["degeneracy"].max() < 3 < np.sum(np.abs(columns["energy"]) < 1e-12)


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "pxp", "n": 12},
        {"name": "pxp", "n": 12, "boundary": "periodic", "reference": "101000100000"},
        {"name": "pxp", "n": 10, "terms": [["0Y0", {"uniform": [0, 1]}], ["0X0Z", 0.4], ["Z0Y0", 0.3]]},
    ],
)
def test_the_fixed_states_do_not_depend_on_the_solver(keys):
    model = mpiscar.model(**keys).build()
    for symmetry in block_labels(model, model.sector())[:3]:
        (_, first, columns), (_, second, _) = (fixed(model, symmetry, seed) for seed in (1, 2))
        kept = columns["basis_fixed"]
        np.testing.assert_allclose(first[:, kept], second[:, kept], atol=1e-9)
        assert columns["reference_weight"][~kept].max(initial=0) < 1e-20
        assert columns["exact_scar_weight"][~kept].max(initial=0) < 1e-20


def test_anchors_need_no_whole_sector(monkeypatch):
    model = mpiscar.model("xorx", n=16, n_dw=4, reference="0101010100000000").build()
    block = Block.build(model.sector(), block_labels(model, model.sector())[0])
    expected = block.from_sites(np.hstack([model.exact_scars(block.sector), model.reference_vector(block.sector)]))
    monkeypatch.delattr(type(block.sector), "configurations")
    anchors = Anchors.of(model, block, range(100, 3000))
    np.testing.assert_allclose(np.hstack([anchors.scars, anchors.reference]), expected[100:3000], atol=1e-14)


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "ssh", "n": 10},
        {"name": "pxp", "n": 9, "boundary": "periodic", "terms": [["0X0Z", 0.4]]},
        {"name": "custom", "n": 8, "boundary": "periodic", "terms": ["XX + YY", ["XIIX + YIIY", 0.4]]},
    ],
)
def test_any_block_of_a_family_gives_the_pairs_of_the_others(keys):
    model = mpiscar.model(**keys).build()
    symmetries = block_labels(model, model.sector())
    sources = {symmetry.family: Block.build(model.sector(), symmetry) for symmetry in symmetries}
    assert len(sources) < len(symmetries)
    for symmetry in symmetries:
        source = sources[symmetry.family]
        target = copy_block(source, symmetry)
        pairs = Eigenpairs(*np.linalg.eigh(block_problem(model, source).matrix.toarray()))
        for mirrored in (False, True) if symmetry.chiral else (symmetry.mirrored != source.symmetry.mirrored,):
            copied = copy_pairs(pairs, source, target, range(source.dimension), mirrored=mirrored)
            np.testing.assert_allclose(copied.energies, -pairs.energies[::-1] if mirrored else pairs.energies)
            matrix = block_problem(model, target).matrix
            np.testing.assert_allclose(matrix @ copied.vectors, copied.vectors * copied.energies, atol=1e-12)
