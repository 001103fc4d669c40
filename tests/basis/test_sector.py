from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice
from mpiscar.models.pxp import pxp
from mpiscar.models.ssh import ssh
from mpiscar.models.xorx import xorx
from tests.brute_force import allowed


@st.composite
def sectors(draw):
    n = draw(st.integers(3, 9))
    lattice = Lattice(n, draw(st.booleans()), tuple(draw(st.sets(st.integers(1, n), max_size=2))))
    conserved = draw(st.dictionaries(st.sampled_from(["particles", "walls"]), st.integers(0, n), max_size=1))
    return Sector(lattice, blockade=draw(st.booleans()), **conserved)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(sectors())
def test_listing_equals_filtering(sector):
    expected = allowed(sector)
    assert sector.dimension == len(expected)
    np.testing.assert_array_equal(sector.configurations(), expected)
    assert [x for x in range(2**sector.lattice.n) if x in sector] == expected.tolist()


def test_dimensions_match_closed_forms():
    assert [sector.dimension for sector in xorx(12).sectors] == [1, 55, 330, 462, 165, 11]
    assert [pxp(n + 2).sectors[0].dimension for n in (8, 10, 12, 14)] == [55, 144, 377, 987]
    assert [pxp(n, ring=True).sectors[0].dimension for n in (8, 10, 12, 14)] == [47, 123, 322, 843]
    assert ssh(62).sectors[0].dimension == comb(62, 31)


@pytest.mark.parametrize("n_dw", [1, 2])
def test_the_longest_chain_is_listed_directly(n_dw):
    configurations = xorx(62, n_dw=[n_dw]).sectors[0].configurations()
    assert len(configurations) == comb(61, 2 * n_dw)
    assert np.all(np.diff(configurations) > 0)
    assert np.all(np.bitwise_count(configurations ^ configurations >> 1) == 2 * n_dw)
