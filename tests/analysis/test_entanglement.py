import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special, stats

from mpiscar.analysis.entanglement import bipartition
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice
from mpiscar.models.pxp import pxp
from mpiscar.models.xorx import tower_scar, xorx


def plain_entropy(configurations, amplitudes, n, cut):
    full = np.zeros(2**n)
    full[configurations] = amplitudes
    return special.entr(np.linalg.svd(full.reshape(2**cut, -1), compute_uv=False) ** 2).sum()


@st.composite
def sectors(draw):
    n = draw(st.integers(3, 12))
    chain = Lattice(n, draw(st.booleans()), tuple(draw(st.sets(st.integers(1, n), max_size=2))))
    conserved = draw(st.dictionaries(st.sampled_from(["particles", "walls"]), st.integers(0, n // 2 + 1), max_size=1))
    return Sector(chain, blockade=draw(st.booleans()), **conserved)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(sectors())
def test_every_cut_of_any_sector_agrees_with_the_full_tensor(sector):
    assume(sector.dimension)
    states = np.random.default_rng(0).normal(size=(2, sector.dimension))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    n = sector.lattice.n
    for cut in range(1, n):
        expected = [plain_entropy(sector.configurations(), state, n, cut) for state in states]
        assert bipartition(sector, cut).entropy(states) == pytest.approx(expected, abs=1e-11)


def test_a_scar_of_forty_sites_has_the_entropy_of_its_counting_matrix():
    """Strings with the same number of 1s and the same bit at the cut are alike, so the Schmidt matrix is tiny."""
    sector, free = xorx(40, n_dw=[2]).sector(), 19
    halves = [(ones, bit, special.comb(free - ones, ones - bit)) for ones in range(3) for bit in (0, 1)]
    matrix = [[np.sqrt(a * b) * (i + j == 2 and not x * y) for j, y, b in halves] for i, x, a in halves]
    expected = stats.entropy(np.linalg.svd(matrix, compute_uv=False) ** 2)
    assert bipartition(sector, 20).entropy(tower_scar(sector).T) == pytest.approx([expected], abs=1e-11)


@pytest.mark.parametrize(("free_sites", "expected"), [(8, np.log(2)), (10, 0.85621), (12, np.log(2))])
def test_entropy_of_gamma_12(free_sites, expected):
    model = pxp(free_sites + 2)
    gammas = model.exact_scars(model.sector())
    assert bipartition(model.sector(), model.n // 2).entropy(gammas.T)[1] == pytest.approx(expected, abs=1e-5)
