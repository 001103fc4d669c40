import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpiscar
from mpiscar.basis import block as block_module
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.sampling import sample_block
from mpiscar.basis.selection import find_symmetries
from tests.basis.checks import check_blocks
from tests.basis.random_models import random_model


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32))
def test_the_blocks_of_random_models_split_their_hamiltonians(seed):
    model = mpiscar.model(**random_model(seed)).build()
    check_blocks(model, model.sector())


def test_a_rank_builds_only_its_rows():
    model = mpiscar.model("pxp", n=24).build()
    block = Block.build(model.sectors[0])
    whole, part = build_matrix(model.operator, block), build_matrix(model.operator, block, range(1001, 40_000))
    assert (whole[1001:40_000] != part).nnz == 0
    assert whole.has_canonical_format


def test_threads_build_the_same_block_from_ranges(monkeypatch):
    model = mpiscar.model("pxp", n=26, boundary="periodic").build()
    (symmetry,) = find_symmetries(model, model.sector(), [{"k": 3}])
    expected = build_matrix(model.operator, Block.build(model.sector(), symmetry))
    monkeypatch.setattr(block_module, "thread_count", lambda: 3)
    monkeypatch.setattr(block_module, "_WORDS_AT_ONCE", 1001)
    assert (build_matrix(model.operator, Block.build(model.sector(), symmetry)) != expected).nnz == 0


def test_the_ring_of_turner_et_al_has_its_published_dimension_and_its_sample_agrees():
    model = mpiscar.model("pxp", n=32, boundary="periodic", terms=[["Z", 0.3]]).build()
    (symmetry,) = find_symmetries(model, model.sector(), [{"k": 0, "reflection": 1}])
    matrix = build_matrix(model.operator, Block.build(model.sector(), symmetry))
    assert matrix.shape[0] == 77_436
    mean = matrix.diagonal().mean()
    exact = (77_436, matrix.nnz / 77_436, mean, np.sum(matrix.data**2) / 77_436 - mean**2)
    assert sample_block(model.operator, model.sector(), symmetry) == pytest.approx(exact, rel=0.03)


def test_symmetries_hold_on_the_longest_ring():
    model = mpiscar.model("custom", n=62, boundary="periodic", particles=1, terms=["+- + -+"]).build()
    (symmetry,) = find_symmetries(model, model.sector(), [{"k": 5}])
    matrix = build_matrix(model.operator, Block.build(model.sector(), symmetry)).toarray()
    np.testing.assert_allclose(matrix, [[2 * np.cos(2 * np.pi * 5 / 62)]])
