import numpy as np
import pytest
from scipy.special import entr

import mpiscar
from mpiscar.analysis.columns import SiteStates
from mpiscar.analysis.portraits import entropy_by_cut, outline
from mpiscar.basis.block import Block
from mpiscar.results.states import read_states
from tests.runs import analysed

MODELS = {
    "blockade": ({"name": "pxp", "n": 9, "boundary": "periodic"}, [-1, 1]),
    "walls": ({"name": "xorx", "n": 9, "n_dw": 2}, [-1, 1]),
    "spin 1": ({"name": "spin1-xy", "n": 5, "particles": 4}, [-1, 0, 1]),
    "levels": ({"name": "custom", "n": 3, "levels": 3, "terms": [{"matrix": np.ones((3, 3)).tolist()}]}, [0, 1, 2]),
}


@pytest.mark.parametrize(("keys", "values"), MODELS.values(), ids=MODELS)
def test_a_portrait_agrees_with_the_whole_tensor(keys, values):
    model = mpiscar.model(**keys).build()
    sector = model.sector()
    n, levels = model.n, len(values)
    amplitudes = np.random.default_rng(0).normal(size=(3, sector.dimension, 2)) @ [1, 1j]
    amplitudes /= np.linalg.norm(amplitudes, axis=1, keepdims=True)
    states = SiteStates(model, sector, amplitudes)
    portraits = outline(Block.build(sector), amplitudes.T) | entropy_by_cut(states)
    for state, own in enumerate(amplitudes):
        whole = np.zeros(levels**n, complex)
        whole[sector.configurations()] = own
        weights = np.abs(whole) ** 2
        heaviest = np.argsort(-weights)[:5]
        assert portraits["configurations"][state].tolist() == heaviest.tolist()
        assert portraits["weights"][state] == pytest.approx(weights[heaviest])
        on_sites = [weights.reshape(levels**site, levels, -1).sum(axis=(0, 2)) @ values for site in range(n)]
        assert portraits["profile"][state] == pytest.approx(on_sites, abs=1e-5)
        schmidt = [np.linalg.svd(whole.reshape(levels**cut, -1), compute_uv=False) ** 2 for cut in range(1, n)]
        assert portraits["entropies"][state] == pytest.approx([entr(p).sum() for p in schmidt], abs=1e-10)


def test_configurations_of_one_weight_are_counted_together():
    model = mpiscar.model("pxp", n=6).build()
    weights = np.array([[0.1, 0, 0.25, 0.1, 0.25, 0.1, 0.2, 0]]) * (1 + 1e-9 * np.arange(8))
    main = outline(Block.build(model.sector()), np.sqrt(weights).T)
    assert main["weights"][0] == pytest.approx([0.25, 0.2, 0.1, 0, 0])
    assert main["ties"][0].tolist() == [2, 1, 3, 0, 0]
    assert main["configurations"][0, :3].tolist() == [4, 18, 0]


@pytest.mark.parametrize("keys", [{"n": 10}, {"lattice": "square", "shape": [3, 3]}], ids=["ring", "torus"])
def test_outlines_in_symmetry_blocks_are_those_of_the_expanded_states(keys):
    run = analysed({"name": "pxp", "boundary": "periodic", **keys}, until="diagonalize")
    for _, states in read_states(run.stored, run.stored.rows):
        in_block = outline(states.block, states.amplitudes)
        expanded = outline(Block.build(states.block.sector), states.in_sites())
        for name, values in expanded.items():
            assert in_block[name] == pytest.approx(values, abs=1e-5), name
