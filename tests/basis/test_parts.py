import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

import mpiscar
from mpiscar.basis import parts
from mpiscar.basis.block import Block
from mpiscar.basis.charges import Moves
from mpiscar.basis.representation import Part
from mpiscar.basis.selection import find_symmetries
from tests.basis.checks import check_blocks

PAIR_HOPPING = {"name": "custom", "terms": ["+--+ + -++-", ["ZZ", {"uniform": [0, 1]}]]}


def test_fragments_are_the_components_of_the_matrix(monkeypatch):
    monkeypatch.setattr(parts, "SMALL", 12)
    table = mpiscar.model(n=11, **PAIR_HOPPING)
    model = table.build()
    sector = model.sector()
    count, components = connected_components(table.matrix())
    found = []
    for part in parts.split_fragments(model.operator, sector, Part(sector.diagram)):
        expected = components[part.diagram.between(0, sector.dimension)]
        numbers = np.full(len(expected), part.labels["fragment"]) if part.fragments is None else part.fragments
        assert (part.fragments is None) == (np.bincount(numbers).max() > 12)
        found += set(zip(numbers, expected, strict=True))
    assert len(found) == len({number for number, _ in found}) == count


def test_large_fragments_have_their_own_symmetries_and_small_ones_share_blocks(monkeypatch):
    monkeypatch.setattr(parts, "SMALL", 8)
    model = mpiscar.model("custom", n=10, boundary="periodic", terms=["+--+ + -++-", ["ZZ", 0.3]]).build()
    labels = [symmetry.labels["fragment"] for symmetry in check_blocks(model, model.sector())]
    assert {0, 1, 2} <= set(labels)


def test_many_small_fragments_make_few_blocks():
    model = mpiscar.model(n=14, **PAIR_HOPPING).build()
    blocks = [Block.build(model.sector(), symmetry) for symmetry in find_symmetries(model, model.sector())]
    assert [block.symmetry.name for block in blocks] == ["flip=+1", "flip=-1"]
    assert len(set(blocks[0].fragments)) > 1000


@pytest.mark.parametrize(
    ("keys", "connected"),
    [
        ({"terms": ["X", "ZZ"]}, True),
        ({"terms": ["XX + YY"], "particles": 9}, True),
        ({"terms": ["0X1 + 1X0"], "frozen": [1, 20], "walls": 8}, True),
        ({"terms": ["0X1 + 1X0"], "frozen": [1, 20]}, False),
        ({"terms": ["+--+ + -++-"], "particles": 10}, False),
    ],
)
def test_a_sample_tells_whether_a_large_sector_is_connected(keys, connected):
    model = mpiscar.model("custom", n=20, **keys).build()
    assert parts._seems_connected(model.operator, model.sector().diagram) == connected


@pytest.mark.parametrize("seed", range(20))
def test_the_charges_tell_apart_exactly_the_classes_of_the_moves(seed):
    """Modulo 12, by walking through the group that the moves generate."""
    changes = np.random.default_rng(seed).integers(-2, 3, (3, 3))
    reached = {tuple(row) for row in np.indices((12,) * 3).reshape(3, -1).T @ changes % 12}
    points = np.indices((12,) * 3).reshape(3, -1).T
    neutral = np.ones(len(points), bool)
    for weights, modulus in Moves(changes).charges():
        neutral &= points @ weights % np.gcd(modulus, 12) == 0
    assert {tuple(point) for point in points[neutral]} == reached
