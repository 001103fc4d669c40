from itertools import combinations
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpiscar
from mpiscar.basis.constraints import Blockade, Particles, Walls
from mpiscar.basis.graphs import own_graph
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.sector import Sector
from mpiscar.models.pxp import pxp
from mpiscar.models.ssh import ssh
from mpiscar.models.xorx import xorx
from tests.brute_force import allowed, sector_hamiltonian


@st.composite
def sectors(draw):
    levels = draw(st.integers(2, 4))
    n = draw(st.integers(2, 9 if levels == 2 else 5))
    bonds = draw(st.none() | st.sets(st.sampled_from(list(combinations(range(1, n + 1), 2))), min_size=1))
    frozen = tuple(draw(st.sets(st.integers(1, n), max_size=2)))
    lattice = Lattice(n, draw(st.booleans()), frozen, levels, graph=bonds and own_graph(n, sorted(bonds)))
    constraints = [kind(value=draw(st.integers(0, n))) for kind in draw(st.sets(st.sampled_from([Particles, Walls])))]
    return Sector(lattice, 0, (*constraints, *draw(st.lists(st.builds(Blockade, st.integers(1, 3)), max_size=1))))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(sectors())
def test_listing_equals_filtering(sector):
    expected = allowed(sector)
    everything = np.arange(sector.lattice.levels**sector.lattice.n)
    assert sector.dimension == len(expected)
    np.testing.assert_array_equal(sector.configurations(), expected)
    np.testing.assert_array_equal(sector.between(3, 11), expected[3:11])
    np.testing.assert_array_equal(sector.sample(10**6), expected)
    np.testing.assert_array_equal(sector.index(expected), np.arange(len(expected)))
    np.testing.assert_array_equal(everything[sector.index(everything) >= 0], expected)
    assert [x for x in everything[:20] if x in sector] == expected[expected < 20].tolist()


def test_dimensions_match_closed_forms():
    assert [sector.dimension for sector in xorx(12).sectors] == [1, 55, 330, 462, 165, 11]
    assert [pxp(n + 2).sectors[0].dimension for n in (8, 10, 12, 14)] == [55, 144, 377, 987]
    assert [pxp(n, ring=True).sectors[0].dimension for n in (8, 10, 12, 14)] == [47, 123, 322, 843]
    assert ssh(62).sectors[0].dimension == comb(62, 31)


@pytest.mark.parametrize(
    ("keys", "dimension"),
    [
        ({"name": "custom", "n": 24, "terms": ["00X00"], "blockade": 2}, 9642),
        ({"name": "pxp", "n": 24, "blockade": 2}, 9642),
        ({"name": "pxp", "lattice": "square", "shape": [4, 4]}, 743),
        ({"name": "pxp", "lattice": "square", "shape": [6, 6]}, 2_406_862),
        ({"name": "custom", "n": 24, "terms": ["0X0"], "fragment": "0"}, 103_682),
    ],
)
def test_periodic_blockades_have_their_known_dimensions(keys, dimension):
    assert mpiscar.model(boundary="periodic", **keys).build().sector().dimension == dimension


@pytest.mark.parametrize("n_dw", [1, 2])
def test_the_longest_chain_is_listed_directly(n_dw):
    configurations = xorx(62, n_dw=[n_dw]).sectors[0].configurations()
    assert len(configurations) == comb(61, 2 * n_dw)
    assert np.all(np.diff(configurations) > 0)
    assert np.all(np.bitwise_count(configurations ^ configurations >> 1) == 2 * n_dw)


def test_a_fragment_is_a_connected_component():
    table = mpiscar.model("custom", n=6, spin=1, terms=["+-- + -++", ["Z", 0.3]], fragment="021120")
    model = table.build()
    assert 1 < model.sector().dimension < 100
    np.testing.assert_allclose(table.matrix().toarray(), sector_hamiltonian(model, model.sector()), atol=1e-13)


def test_a_fragment_of_the_longest_chain_is_listed_without_the_rest():
    table = mpiscar.model("custom", n=62, terms=["+- + -+"], fragment="11" + "0" * 60)
    assert len(table.basis()) == comb(62, 2)
