"""Chaotic models, each with a symmetry that its job does not name. Left in, it would pull the ratio towards 0.42."""

import numpy as np
import pytest

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.selection import find_symmetries

RATIOS = {"orthogonal": 0.5307, "unitary": 0.5996, "symplectic": 0.6744}  # Atas et al., arXiv:1212.5611
RING = {"name": "custom", "boundary": "periodic"}
ISING = [["ZZ", 1.0], ["X", 0.9045], ["Z", 0.809]]
XXZ = [["XX + YY", 1.0], ["ZZ", 0.7], ["XIX + YIY", 0.6], ["ZIZ", 0.35]]
SHIFT = np.roll(np.eye(3), 1, axis=0)
SAME = np.diag(np.eye(3).ravel())
POTTS = [
    {"matrix": SAME, "coupling": -2.0},
    {"matrix": SHIFT + SHIFT.T, "coupling": 0.8},
    {"matrix": SAME, "coupling": 1.3, "sites": [[i, i + 2] for i in range(1, 7)]},
]
RANDOM = {"uniform": [0.5, 1.5]}

MODELS = {
    "site reflection": (
        {"name": "pxp", "n": 20, "boundary": "periodic", "terms": [["Z", {"repeat": [0.4, -0.2]}]]},
        "orthogonal",
    ),
    "ladder's legs": ({"name": "custom", "lattice": "ladder", "shape": [6, 2], "terms": ISING}, "orthogonal"),
    "triangular torus": (
        {**RING, "lattice": "triangular", "shape": [4, 4], "particles": 7, "terms": [["XX + YY", 1], ["ZZ", 0.6]]},
        "orthogonal",
    ),
    "square torus, a hypercube": (
        {**RING, "lattice": "square", "shape": [4, 4], "terms": [["ZZ", 1], ["X", 1.9], ["Z", 0.8]]},
        "orthogonal",
    ),
    "Potts' permutations": ({"name": "custom", "n": 8, "levels": 3, "terms": POTTS}, "orthogonal"),
    "anticommuting Paulis": (
        {"name": "custom", "n": 13, "terms": [["XX", 1], ["YY", 0.6], ["ZZ", 0.8], ["XIX", 0.5], ["ZIZ", -0.4]]},
        "orthogonal",
    ),
    "product of Y": (
        {"name": "custom", "n": 12, "terms": [["ZZ", 1], ["XX", 0.4], ["Y", 0.9], ["ZIZ", 0.6]]},
        "orthogonal",
    ),
    "particles": ({"name": "custom", "n": 13, "terms": XXZ}, "orthogonal"),
    "walls": ({"name": "custom", "n": 14, "frozen": [1, 14], "terms": ["0X1 + 1X0", ["Z", 0.5]]}, "orthogonal"),
    "spin-1 flip": ({"name": "spin1-xy", "n": 9, "particles": 9, "J3": 0.5, "D": 0.6}, "orthogonal"),
    "complex momenta": (
        {**RING, "n": 12, "terms": [*ISING, ["XY", 0.5], ["YZ", 0.4], ["Y", 0.3], ["ZIX", 0.6]]},
        "unitary",
    ),
    "Kramers' pairs": (
        {"name": "custom", "n": 11, "terms": [[s, RANDOM] for s in ("XX", "YY", "ZZ", "XY", "YZ", "ZIX", "XIY")]},
        "symplectic",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_spacing_ratio_is_that_of_random_matrices(name):
    keys, ensemble = MODELS[name]
    model = mpiscar.model(**keys).build()
    ratios = []
    for symmetry in {s.family: s for s in find_symmetries(model, model.sector())}.values():
        block = Block.build(model.sector(), symmetry)
        if block.dimension >= 100:
            assert symmetry.ensemble == ensemble
            levels = np.linalg.eigvalsh(build_matrix(model.operator, block).toarray())
            levels = levels[:: 2 if ensemble == "symplectic" else 1]
            gaps = np.diff(levels[len(levels) // 6 : -len(levels) // 6])
            ratios += list(np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1]))
    print(f"{name}: {np.mean(ratios):.3f} from {len(ratios)} ratios")
    assert np.mean(ratios) == pytest.approx(RATIOS[ensemble], abs=0.03)
