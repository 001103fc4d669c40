from itertools import combinations

import numpy as np
import pytest

import mpiscar
from mpiscar.errors import InputError
from mpiscar.scars.named import exact_scar_energies
from mpiscar.workflow.job import Job
from tests.brute_force import allowed, string_operator
from tests.support import FAULTS


def scar_energies(table):
    """By sector, after a check that each is a unit eigenvector."""
    model, energies = table.build(), {}
    for sector in model.sectors:
        for scar, energy in zip(model.exact_scars(sector).T, exact_scar_energies(model, sector), strict=True):
            image = table.matrix(sector.label) @ scar
            energies[sector.label] = energy
            assert np.linalg.norm(scar) == pytest.approx(1)
            np.testing.assert_allclose(image, energies[sector.label] * scar, atol=1e-12)
    return energies


@pytest.mark.parametrize(
    "sites",
    [
        {"n": 6},
        {"n": 6, "boundary": "periodic"},
        {"lattice": "ladder", "n": 6},
        {"lattice": "honeycomb", "shape": [3, 1]},
    ],
)
def test_the_bimagnon_tower(sites):
    expected = {2 * m: 0.7 * (2 * m - 6) + 0.3 * 6 for m in range(7)}
    assert scar_energies(mpiscar.model("spin1-xy", h=0.7, D=0.3, **sites)) == pytest.approx(expected)


@pytest.mark.parametrize("sites", [{"n": 5, "boundary": "periodic"}, {"lattice": "triangular", "shape": [2, 2]}])
def test_there_is_no_bimagnon_tower_without_two_sublattices(sites):
    assert not scar_energies(mpiscar.model("spin1-xy", **sites))


@pytest.mark.parametrize(
    ("n", "boundary", "expected"),
    [
        (8, "periodic", {8: 0, 10: 2, 12: 4, 14: 6, 16: 8}),
        (6, "periodic", {6: 0, 8: 2, 10: 4}),
        (5, "periodic", {5: 0}),
        (6, "open", {7: 0, 9: 2, 11: 4}),
        (5, "open", {6: 0, 8: 2, 10: 4}),
    ],
)
def test_the_aklt_tower(n, boundary, expected):
    assert scar_energies(mpiscar.model("aklt", n=n, boundary=boundary)) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("blockade", [True, False])
def test_a_rydberg_ring_has_its_tails(blockade):
    table = mpiscar.model("rydberg", n=8, boundary="periodic", omega=1.4, detuning=0.3, V=5, blockade=blockade)
    excited = [string_operator("1", site, 8) for site in range(1, 9)]
    full = sum(0.7 * string_operator("X", site, 8) for site in range(1, 9)) - 0.3 * sum(excited)
    full += sum(5 / min(j - i, 8 + i - j) ** 6 * excited[i] @ excited[j] for i, j in combinations(range(8), 2))
    rows = allowed(table.build().sector())
    assert len(rows) == (47 if blockade else 256)
    np.testing.assert_allclose(table.matrix().toarray(), full.toarray()[np.ix_(rows, rows)], atol=1e-13)
    assert table.build().reference == 0b10101010


@pytest.mark.parametrize(
    ("lattice", "shape", "neighbours", "second"),
    [("square", [4, 5], 4, 2), ("triangular", [5, 4], 6, 3), ("honeycomb", [3, 4], 3, 3), ("ladder", [5, 2], 3, 2)],
)
def test_lattices_have_their_neighbours_and_distances(lattice, shape, neighbours, second):
    model = mpiscar.model("rydberg", lattice=lattice, shape=shape, boundary="periodic", V=1).build()
    assert {len(model.lattice.neighbours_of(site)) for site in range(1, model.n + 1)} == {neighbours}
    tails = dict(zip(model.terms[-1].sites, model.terms[-1].couplings, strict=True))
    assert {pair for pair, value in tails.items() if value == 1} == {tuple(sorted(b)) for b in model.lattice.bonds}
    assert sorted(set(tails.values()))[-2] == pytest.approx(second**-3)


def test_the_reference_state_of_a_blockade():
    def reference(**keys):
        model = mpiscar.model("pxp", **keys).build()
        return model.reference and model.lattice.text(model.reference)

    assert reference(lattice="square", shape=[3, 3]) == "101010101"
    assert reference(n=6, boundary="periodic", blockade=2) == "100100"
    assert reference(n=8) == "01010100"
    assert reference(n=7) is reference(lattice="triangular", shape=[3, 3]) is None


def test_the_top_of_a_tower_from_raising():
    energies = scar_energies(Job.load(FAULTS / "top-of-tower.toml").model)
    assert list(energies.values()) == pytest.approx([-4, -2, 0, 2, 4, 6], abs=1e-12)


def test_a_low_rung_of_a_long_chain_needs_no_higher_one():
    raising = [{"operators": "++", "coupling": {"repeat": [1, -1]}}]
    table = mpiscar.model("custom", n=60, boundary="periodic", particles=2, terms=["+- + -+"], raising=raising)
    assert scar_energies(table) == pytest.approx({2: 0}, abs=1e-12)


def test_a_complex_raising_operator():
    table = mpiscar.model("custom", n=4, terms=["Z"], particles=1, raising=["Y", ["X", {"repeat": [1, 0]}]])
    first = table.build().exact_scars(table.build().sector())[:, 0]
    np.testing.assert_allclose(first, np.array([-1j, 1 - 1j, -1j, 1 - 1j]) / np.sqrt(6))


def test_a_fragment_keeps_its_part_of_a_scar():
    assert scar_energies(mpiscar.model("xorx", n=8, fragment="00101000")) == pytest.approx({2: 0.1 * (4 - 8) - 1})


def test_a_matrix_counts_its_first_site_first():
    matrix = np.kron(np.diag([0, 1, 2]), [[0, 1j, 0], [-1j, 0, 0], [0, 0, 5]])
    given = mpiscar.model("custom", n=2, levels=3, terms=[{"matrix": matrix, "sites": [[2, 1]]}]).matrix()
    np.testing.assert_allclose(given.toarray(), matrix.reshape(3, 3, 3, 3).transpose(1, 0, 3, 2).reshape(9, 9))


def test_keys_that_format_1_lacks_are_recorded_only_where_set():
    record = Job(model={"name": "custom", "n": 4, "blockade": 1, "terms": ["Z"]}).record()["model"]
    assert record["blockade"] is True
    assert record["terms"][0].keys() == {"operators", "coupling", "sites"}
    assert not record.keys() & {"lattice", "shape", "bonds", "spin", "levels", "fragment"}
    sweep = Job(model={"name": "pxp", "lattice": "square", "shape": [2, 2]}, sweep={"model.shape": [[2, 3], [3, 3]]})
    assert [point.model.n for point in sweep.points()] == [6, 9]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"n": 32, "spin": 1}, "the limit is 62 bits"),
        ({"lattice": "square", "shape": [8, 8]}, "64 sites, and the limit is 62"),
        ({"n": 4, "levels": 17}, "the limit is 16"),
        ({"n": 9, "terms": [{"matrix": np.eye(512)}]}, "the limit is 256"),
        ({"n": 9, "terms": [{"matrix": np.ones((128, 128))}]}, "the limit is 10,000"),
        ({"n": 4, "terms": [{"matrix": np.eye(3)}]}, "must be square, with 2 rows"),
        ({"n": 4, "terms": [{"matrix": [[0, 1], [0, 0]]}]}, "not Hermitian, because of matrix"),
        ({"n": 4, "terms": [{"matrix": [[0, 1], [1, 0]], "imaginary": [[0]]}]}, "the same shape"),
        ({"n": 4, "terms": [{"coupling": 2}]}, "exactly one of operators and matrix"),
        ({"n": 4, "levels": 3}, "is no spin"),
        ({"n": 4, "terms": ["2"]}, "the levels 0 to 1"),
        ({"n": 4, "spin": 0.7}, "multiple of 0.5"),
        ({"n": 4, "terms": [{"operators": "ZZ", "sites": [[1, 1]]}]}, "2 different ones"),
        ({"n": 4, "terms": [{"operators": "ZZZ", "on": "bonds"}]}, "3 different ones"),
        ({"lattice": "square", "shape": [3, 3], "terms": ["ZZZ"]}, "Off a chain"),
        ({"lattice": "square", "n": 9}, "takes two numbers"),
        ({"lattice": "square", "shape": [3, 3], "n": 8}, "cannot have n = 8"),
        ({"shape": [3, 3]}, "shape needs a lattice"),
        ({"bonds": [[1, 2], [2, 1]]}, "twice"),
        ({"bonds": [[1, 2], [2, 5]], "n": 4}, "from 1 to 4"),
        ({"n": 4, "blockade": True, "terms": ["X"]}, "projected = true"),
        ({"n": 4, "blockade": True, "fragment": "1100"}, "none of the model's sectors"),
    ],
)
def test_bad_models_and_limits_are_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        mpiscar.model("custom", **{"terms": ["Z"], **keys})
