from itertools import combinations

import numpy as np
import pytest

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.selection import find_symmetries
from mpiscar.basis.stabiliser import state_symmetry
from mpiscar.errors import InputError
from tests.basis.checks import check_blocks, smallest_gap
from tests.brute_force import sector_hamiltonian

a, b, c = np.random.default_rng(5).uniform(0.3, 1.7, 3).tolist()
HOP = "+- + -+"
OPEN = {"name": "custom"}
RING = {"name": "custom", "boundary": "periodic"}
ISING = [["ZZ", a], ["X", b], ["Z", c]]
XXZ = [["XX + YY", a], ["ZZ", b], ["XIX + YIY", c]]
PETERSEN = [
    [i + 1, j + 1] for (i, p), (j, q) in combinations(enumerate(combinations(range(5), 2)), 2) if not {*p} & {*q}
]
SHIFT = np.roll(np.eye(3), 1, axis=0)
POTTS = [{"matrix": np.diag(np.eye(3).ravel()), "coupling": a}, {"matrix": SHIFT + SHIFT.T, "coupling": b}]

# Each model with the labels of its first block.
MODELS = [
    ({"name": "xorx", "n": 9, "n_dw": 2, "lambda": a, "delta": b, "J": c}, "reflection"),
    ({"name": "pxp", "n": 10, "omega": a}, "reflection"),
    ({"name": "pxp", "n": 10, "omega": a, "boundary": "periodic"}, "k reflection"),
    ({"name": "pxp", "n": 9, "boundary": "periodic", "terms": [["Z", b], ["Z0X0I + I0X0Z", c]]}, "k reflection"),
    ({"name": "pxp", "n": 9, "boundary": "periodic", "terms": [["0X0Z", c]]}, "k"),
    ({"name": "pxp", "n": 10, "boundary": "periodic", "terms": [["Z", {"repeat": [a, b]}]]}, "k site_reflection"),
    ({"name": "pxp", "n": 11, "boundary": "periodic", "blockade": 2}, "k reflection"),
    ({"name": "pxp", "lattice": "ladder", "shape": [4, 2]}, "reflection leg_swap"),
    ({"name": "pxp", "lattice": "square", "shape": [3, 3]}, "reflection_x reflection_y diagonal_reflection"),
    ({"name": "pxp", "lattice": "triangular", "shape": [3, 4], "boundary": "periodic"}, "kx ky inversion"),
    ({"name": "rydberg", "lattice": "honeycomb", "shape": [2, 2]}, "inversion diagonal_reflection"),
    ({"name": "ssh", "n": 8, "J_o": a, "J_e": b, "J_nn": c}, "reflection flip"),
    ({"name": "ssh", "n": 10, "J_o": a, "terms": [["Z", b]]}, "reflection flip"),
    ({"name": "ssh", "n": 10, "J_nn": c}, "reflection flip"),
    ({"name": "ssh", "n": 7, "J_o": a}, ""),
    ({"name": "ssh", "n": 8, "terms": [[HOP, 1e-11, [1]]]}, "flip"),
    ({"name": "ssh", "n": 8, "terms": [[HOP, {"uniform": [-0.2, 0.2]}]]}, "flip"),
    ({"name": "ssh", "n": 8, "terms": [["Z", {"repeat": [b, -b]}]]}, "reflection_flip"),
    ({"name": "aklt", "n": 5, "particles": 5, "boundary": "periodic"}, "k reflection flip"),
    ({"name": "spin1-xy", "n": 5, "particles": 4}, "reflection"),
    ({**RING, "n": 8, "particles": 4, "terms": [["XX + YY", a], ["ZZ", b]]}, "k reflection flip"),
    ({**RING, "n": 8, "particles": 4, "terms": [[HOP, a]]}, "k reflection flip"),
    ({**RING, "n": 10, "particles": 3, "terms": [[HOP, {"repeat": [a, b]}]]}, "k reflection"),
    ({**RING, "n": 7, "terms": [["X", a], ["ZZ", b], ["YIY", c]]}, "k reflection flip"),
    ({**RING, "n": 8, "walls": 4, "terms": [["X - ZXZ", a], ["Z", b]]}, "k reflection"),
    ({**RING, "n": 8, "terms": [["X - ZXZ", a], ["Z", b]]}, "walls k reflection"),
    ({**RING, "n": 7, "terms": XXZ}, "particles k reflection"),
    ({**RING, "n": 6, "terms": [*XXZ, ["Z", 0.3]]}, "particles k reflection"),
    ({**RING, "n": 7, "particles": 3, "terms": [*XXZ, ["XY - YX", c]]}, "k"),
    ({**RING, "n": 7, "terms": [*ISING, ["XY", c], ["Y", a], ["YZ", b]]}, "k"),
    ({**RING, "n": 6, "terms": [["ZZ", a], ["Z", b]]}, "k reflection"),
    ({**OPEN, "n": 7, "terms": [["XX", a], ["YY", b], ["ZZ", c], ["XIX", 1]]}, "parity reflection"),
    ({**OPEN, "n": 6, "terms": [*ISING, ["Y", 0.3]]}, "reflection"),
    ({**OPEN, "n": 6, "terms": [["ZZ", a], ["XX", b], ["Y", c], ["ZIZ", 1]]}, "reflection twisted_flip"),
    ({**OPEN, "n": 10, "terms": ["+--+ + -++-", ["ZZ", a]]}, "reflection flip"),
    ({**OPEN, "n": 2, "terms": ISING}, "reflection"),
]


@pytest.mark.parametrize(("keys", "labels"), MODELS)
def test_blocks_split_the_kronecker_hamiltonian(keys, labels):
    table = mpiscar.model(**keys)
    model = table.build()
    np.testing.assert_allclose(table.matrix().toarray(), sector_hamiltonian(model, model.sector()), atol=1e-13)
    assert " ".join(next(iter(check_blocks(model, model.sector()))).labels) == labels


@pytest.mark.parametrize(
    "keys",
    [
        {**OPEN, "bonds": PETERSEN, "terms": [*ISING, ["XX", 0.4]]},
        {**OPEN, "bonds": PETERSEN, "terms": [*ISING, ["YX + XY", 0.4], ["Y", 0.3], ["ZY + YZ", 0.7]]},
        {**RING, "lattice": "square", "shape": [3, 3], "terms": [*ISING, ["XX", 0.4]]},
        {
            **RING,
            "n": 5,
            "levels": 3,
            "terms": [*POTTS, {**POTTS[0], "sites": [[1, 3], [2, 4], [3, 5], [4, 1], [5, 2]]}],
        },
        {**RING, "n": 7, "terms": [["XX", a], ["YY", b], ["ZZ", c], ["XIX", 1]]},
        {**OPEN, "n": 7, "terms": [["YY", b], ["ZIZ", c], ["XX", 1], ["XYZ", 0.3], ["ZZ", a]]},
    ],
    ids=["S5", "complex S5", "S3 wr Z2", "Potts", "anticommuting", "complex Paulis"],
)
def test_no_degeneracy_is_left_by_groups_that_do_not_commute(keys):
    model = mpiscar.model(**keys).build()
    assert np.diff(np.linalg.eigvalsh(sector_hamiltonian(model, model.sector()))).min() < 1e-10
    assert smallest_gap(check_blocks(model, model.sector())) > 1e-7


def test_a_strong_field_hides_no_weak_asymmetry():
    assert names({"name": "ssh", "n": 8, "terms": [["Z", 1e6], [HOP, 1e-9, [1]]]}) == ["flip=+1", "flip=-1"]


def test_a_model_with_no_symmetry_is_one_block():
    terms = [[string, {"uniform": [0.5, 1.5]}] for string in ("X", "Y", "Z", "ZZ", "XY", "XX")]
    model = mpiscar.model("custom", n=6, boundary="periodic", terms=terms).build()
    (symmetry,) = check_blocks(model, model.sector())
    assert (symmetry.name, symmetry.real, symmetry.ensemble, symmetry.resolved) == ("all", False, "unitary", True)


@pytest.mark.parametrize(
    "keys",
    [
        {"name": "pxp", "n": 12, "boundary": "periodic"},
        {**OPEN, "n": 6, "terms": [*ISING, ["Y", 0.3]]},
        {**RING, "n": 7, "particles": 3, "terms": [*XXZ, ["XY - YX", c]]},
    ],
)
def test_an_antiunitary_symmetry_makes_every_block_real(keys):
    model = mpiscar.model(**keys).build()
    assert all(s.real and s.ensemble == "orthogonal" for s in find_symmetries(model, model.sector()))


def test_rows_are_momentum_eigenstates_and_minus_k_is_a_copy():
    model = mpiscar.model("pxp", n=12, boundary="periodic").build()
    sector = model.sector()
    strings = [f"{x:012b}" for x in sector.configurations()]
    reflected = [strings.index(s[::-1]) for s in strings]
    from_the_left = [strings.index(s[1:] + s[0]) for s in strings]
    families = {}
    for symmetry in find_symmetries(model, sector):
        basis, k = Block.build(sector, symmetry).site_map.toarray(), symmetry.labels["k"]
        np.testing.assert_allclose(basis[from_the_left], np.exp(2j * np.pi * k / 12) * basis, atol=1e-13)
        if k % 6:
            assert families.setdefault(min(k, 12 - k), symmetry.family) == symmetry.family
        else:
            np.testing.assert_allclose(basis[reflected], symmetry.labels["reflection"] * basis, atol=1e-13)
    assert len(set(families.values())) == 5


def names(keys, *wanted):
    model = mpiscar.model(**keys).build()
    return [symmetry.name for symmetry in find_symmetries(model, model.sectors[-1], wanted)]


def test_the_labels_of_format_1_choose_the_same_levels():
    ring = {"name": "pxp", "n": 8, "boundary": "periodic"}
    assert names(ring, {"k": 1, "reflection": 1}, {"k": 2, "reflection": -1}, {"k": -1}) == ["k=1", "k=6", "k=7"]
    assert len(names(ring, {"reflection": 1})) == 5


@pytest.mark.parametrize(
    ("keys", "label"),
    [({**OPEN, "n": 7, "terms": XXZ}, "flip"), ({**RING, "n": 8, "terms": ["XIX", ["ZZ", a], ["Z", b]]}, "k")],
)
def test_a_named_symmetry_goes_before_the_charges_that_it_moves(keys, label):
    model = mpiscar.model(**keys).build()
    values = [1, -1] if label == "flip" else range(8)
    assert all(label in s.labels for s in check_blocks(model, model.sector(), [{label: value} for value in values]))


@pytest.mark.parametrize(
    ("keys", "block", "cause"),
    [
        ({"name": "pxp", "n": 8, "terms": [["Z", [1, 2, 3, 4, 5, 6, 7, 8]]]}, {"reflection": 1}, "'Z' breaks it"),
        ({"name": "ssh", "n": 7}, {"reflection": 1}, "J_o and J_e break it"),
        ({"name": "xorx", "n": 8}, {"flip": 1}, "leaves the sector"),
        ({"name": "pxp", "n": 8}, {"k": 0}, "the chain is open"),
        ({"name": "pxp", "n": 8}, {"reflexion": 1}, "Did you mean 'reflection'"),
        ({"name": "pxp", "n": 8, "boundary": "periodic"}, {"k": 8}, "Choose from"),
        ({**OPEN, "bonds": list(combinations(range(1, 11), 2)), "terms": ISING}, {}, "more than 4,096 elements"),
    ],
)
def test_a_missing_symmetry_is_refused_by_name(keys, block, cause):
    with pytest.raises(InputError, match=cause):
        names(keys, block)


@pytest.mark.parametrize(
    ("keys", "resolved"),
    [
        ({"n": 8, "terms": ["X"]}, False),
        ({"n": 8, "terms": [["XX", {"uniform": [0, 1]}]]}, False),
        ({"n": 6, "terms": [["YY + ZZ", a], ["XX", b], ["YIY + ZIZ", c]]}, False),
        ({"n": 6, "terms": ["XX + YY + ZZ", ["X", a]]}, False),
        ({"n": 4, "levels": 3, "terms": [{"matrix": np.eye(9)[[0, 3, 6, 1, 4, 7, 2, 5, 8]]}]}, False),
        ({"n": 6, "terms": ["XX + YY + ZZ", ["Z", a]]}, True),
        ({"n": 4, "spin": 1, "terms": ["XX + YY + ZZ"]}, True),
        ({"n": 6, "terms": XXZ}, True),
        ({"n": 6, "terms": ISING}, True),
    ],
    ids=[
        "free spins",
        "commuting terms",
        "U(1) about x",
        "SU(2) in a field along x",
        "SU(3)",
        "SU(2)",
        "spin 1",
        "XXZ",
        "Ising",
    ],
)
def test_a_symmetry_that_is_left_is_owned_up_to(keys, resolved):
    model = mpiscar.model("custom", **keys).build()
    assert {symmetry.resolved for symmetry in check_blocks(model, model.sector())} == {resolved}


@pytest.mark.parametrize(("pattern", "dimension"), [("10", 1 / 8), ("1100", 1 / 4), ("11010000", 1)])
def test_a_state_evolves_in_the_block_of_its_stabiliser(pattern, dimension):
    model = mpiscar.model(**RING, n=8, terms=XXZ).build()
    sector, state = model.sector(), np.array([model.lattice.parse(pattern, "state")])
    symmetry = state_symmetry([model.operator], sector, state, np.ones(1))
    block = Block.build(sector, symmetry)
    assert symmetry.configurations == (70 if pattern.count("1") == pattern.count("0") else 56)
    assert symmetry.share * 256 <= symmetry.configurations * dimension
    vector = block.project(state, np.ones(1))
    expected = np.linalg.matrix_power(sector_hamiltonian(model, sector), 3)[:, state[0]]
    matrix = build_matrix(model.operator, block)
    np.testing.assert_allclose(block.to_sites(matrix @ (matrix @ (matrix @ vector))), expected, atol=1e-10)
