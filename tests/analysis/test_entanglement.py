import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import special, stats

from mpiscar.analysis.entanglement import bipartition
from mpiscar.analysis.windows import window
from mpiscar.basis.constraints import Blockade, Particles, Walls
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.sector import Sector
from mpiscar.models.pxp import pxp
from mpiscar.models.xorx import tower_scar, xorx


def plain_matrix(configurations, amplitudes, n, sites, levels=2):
    """From the full tensor. A single number is a cut."""
    axes = list(range(sites)) if isinstance(sites, int) else [site - 1 for site in sites]
    full = np.zeros(levels**n, complex)
    full[configurations] = amplitudes
    return np.moveaxis(full.reshape([levels] * n), axes, range(len(axes))).reshape(levels ** len(axes), -1)


def plain_weights(*arguments):
    return np.linalg.svd(plain_matrix(*arguments), compute_uv=False) ** 2


def plain_entropy(*arguments):
    return special.entr(plain_weights(*arguments)).sum()


def random_states(sector):
    states = np.random.default_rng(0).normal(size=(2, sector.dimension, 2)) @ [1, 1j]
    return states / np.linalg.norm(states, axis=1, keepdims=True)


@st.composite
def sectors(draw):
    levels = draw(st.sampled_from([2, 2, 3, 4]))
    n = draw(st.integers(3, {2: 12, 3: 7, 4: 6}[levels]))
    lattice = Lattice(n, draw(st.booleans()), tuple(draw(st.sets(st.integers(1, n), max_size=2))), levels)
    count = draw(st.integers(0, n // 2 + 1))
    conserved = draw(st.sampled_from([(), (Particles(value=count),), (Walls(value=count),)]))
    return Sector(lattice, constraints=conserved + draw(st.sampled_from([(), (Blockade(1),), (Blockade(2),)])))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(sectors())
def test_every_cut_of_any_sector_agrees_with_the_full_tensor(sector):
    assume(sector.dimension)
    states = np.random.default_rng(0).normal(size=(2, sector.dimension))
    states /= np.linalg.norm(states, axis=1, keepdims=True)
    n = sector.lattice.n
    for cut in range(1, n):
        expected = [plain_entropy(sector.configurations(), state, n, cut, sector.lattice.levels) for state in states]
        assert bipartition(sector, cut).entropy(states) == pytest.approx(expected, abs=1e-11)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(sectors(), st.data())
def test_any_sites_of_complex_states_agree_with_the_full_tensor(sector, data):
    assume(sector.dimension)
    n, states = sector.lattice.n, random_states(sector)
    sites = data.draw(st.lists(st.integers(1, n), min_size=1, max_size=min(n - 1, 5), unique=True))
    arguments = (sector.configurations(), states[1], n, sites, sector.lattice.levels)
    weights = plain_weights(*arguments)
    split = bipartition(sector, sites)
    spectrum = split.spectrum(states)[1]
    assert spectrum[spectrum > 1e-14] == pytest.approx(weights[weights > 1e-14], abs=1e-12)
    weights = weights[weights > 1e-20]
    renyi = {1: stats.entropy(weights), 1 + 1e-13: stats.entropy(weights), np.inf: -np.log(weights[0])}
    renyi |= {alpha: np.log(np.sum(weights**alpha)) / (1 - alpha) for alpha in (0, 0.5, 1.2, 2)}
    assert {alpha: split.entropy(states, alpha)[1] for alpha in renyi} == pytest.approx(renyi, abs=1e-10)

    view = window(sector, sites)
    matrix = plain_matrix(*arguments)[view.patterns]
    assert view.density_matrices(states)[1] == pytest.approx(matrix @ matrix.conj().T, abs=1e-12)
    assert view.from_matrices(view.matrices(states)) == pytest.approx(states)


def test_sites_that_interleave_under_a_blockade():
    sector, sites = Sector(Lattice(16, True), constraints=(Blockade(1),)), range(1, 17, 2)
    states = random_states(sector)
    expected = [plain_entropy(sector.configurations(), state, 16, sites) for state in states]
    assert bipartition(sector, sites).entropy(states) == pytest.approx(expected, abs=1e-11)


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
