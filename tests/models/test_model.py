import tomllib
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpiscar
from mpiscar.basis.terms import parse_operators
from mpiscar.errors import InputError
from mpiscar.models import MODELS
from mpiscar.workflow.job import Job
from tests.brute_force import sector_hamiltonian, string_operator


@pytest.mark.parametrize("m", range(6))
def test_xorx_scars_have_their_closed_forms(m):
    table = mpiscar.model("xorx", n=12, lambda_=0.7, delta=0.3, J=1.1)
    scar = table.build().exact_scars(table.build().sector(m))[:, 0]
    energy = 0.3 * (2 * m - 12) + 1.1 * (11 - 4 * m)
    np.testing.assert_allclose(table.matrix(m) @ scar, energy * scar, atol=1e-13)
    assert np.sum(scar**4) == pytest.approx(1 / comb(11 - m, m))


@pytest.mark.parametrize("pairs", [4, 5, 6])
def test_pxp_scars_have_their_closed_forms(pairs):
    table = mpiscar.model("pxp", n=2 * pairs + 2, omega=2)
    model, sign = table.build(), (-1) ** pairs
    scars = model.exact_scars(model.sectors[0])
    np.testing.assert_allclose(table.matrix() @ scars, scars * [0, np.sqrt(2), -np.sqrt(2), 0], atol=1e-13)
    assert abs(scars[:, 0] @ scars[:, 3]) == pytest.approx(2 / (3**pairs + sign))
    overlaps = (model.reference_vector(model.sectors[0]).T @ scars)[0] ** 2
    np.testing.assert_allclose(overlaps, 2 ** (pairs - 1) / (3**pairs + sign * np.array([1, -1, -1, 1])))


def test_extra_terms_keep_only_the_scars_that_survive():
    def count(name, terms, **keys):
        model = mpiscar.model(name, n=10, terms=terms, **keys).build()
        return model.exact_scars(model.sectors[0]).shape[1]

    assert count("pxp", [["Z", 0.3]]) == 0
    assert count("xorx", [["11", 0.3]], n_dw=2) == 1
    assert count("xorx", [["1I1", 0.3]], n_dw=2) == 0


def test_the_shipped_onsager_tower_is_exact():
    table = Job(**tomllib.loads(MODELS["custom"].template)).model
    model = table.build()
    for sector in model.sectors:
        (scar,) = model.exact_scars(sector).T
        np.testing.assert_allclose(table.matrix(sector.label) @ scar, (sector.label - 6) * scar, atol=1e-13)


@pytest.mark.parametrize(
    ("preset", "retyped"),
    [
        (
            {"name": "xorx", "n_dw": 2},
            {"frozen": [1, 10], "walls": 4, "terms": [["X - ZXZ", 0.5], ["Z", 0.1], ["ZZ", 1]]},
        ),
        ({"name": "pxp", "boundary": "periodic"}, {"boundary": "periodic", "blockade": True, "terms": ["0X0"]}),
        ({"name": "ssh"}, {"particles": 5, "terms": [["XX + YY", {"repeat": [0.75, 0.5]}], ["xiix + yiiy", -0.05]]}),
    ],
)
def test_a_preset_retyped_as_strings_is_the_same_matrix(preset, retyped):
    expected, actual = mpiscar.model(n=10, **preset).matrix(), mpiscar.model("custom", n=10, **retyped).matrix()
    assert actual.nnz == expected.nnz
    assert abs(actual - expected).max() < 1e-14


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"terms": ["ZZ", "+-"]}, r"not Hermitian, because of '\+-'\."),
        ({"terms": ["ZZ", "XX"], "particles": 3}, r"leaves its sector, because of 'XX'\."),
        ({"terms": ["XX", ["YY", 0.5]], "particles": 3}, "because of 'XX' and 'YY'"),
        ({"terms": ["0XI"], "blockade": True, "boundary": "periodic"}, "leaves its sector"),
        ({"terms": ["X"], "walls": 2}, "leaves its sector"),
        ({"terms": [["X", 1, [1]]], "frozen": [1]}, "leaves its sector"),
        ({"terms": [["ZZ", [1, 2]]]}, "2 couplings but stands on 5 sites"),
        ({"terms": [["ZZ", 1, [6]]]}, "does not fit"),
        ({"terms": ["PXP"]}, "P X P is '0X0'"),
        ({"terms": ["Z Z"]}, "no spaces"),
        ({"terms": ["Z"], "particles": 7}, "holds no states"),
        ({"terms": ["Z"], "particles": 2, "reference": "10"}, "none of the model's sectors"),
    ],
)
def test_faulty_hamiltonians_are_refused_by_name(keys, message):
    with pytest.raises(InputError, match=message):
        mpiscar.model("custom", n=6, **keys)


def test_terms_that_mend_each_other_are_accepted():
    apart = mpiscar.model("custom", n=6, particles=3, terms=["XX", "YY", ["+-", 2], ["-+", 2]]).matrix()
    assert abs(apart - mpiscar.model("custom", n=6, particles=3, terms=[["+- + -+", 4]]).matrix()).max() == 0


@settings(derandomize=True, max_examples=120, deadline=None)
@given(st.lists(st.text("XYZ+-01I", min_size=3, max_size=3), min_size=1, max_size=3), st.booleans())
def test_a_sum_is_accepted_exactly_when_it_is_hermitian(strings, ring):
    full = sum(string_operator(s, first, 4) for s in strings for first in range(1, 5 if ring else 3)).toarray()
    keys = {"n": 4, "boundary": "periodic" if ring else "open", "terms": strings}
    if np.allclose(full, full.conj().T):
        table = mpiscar.model("custom", **keys)
        np.testing.assert_allclose(
            table.matrix().toarray(), sector_hamiltonian(table.build(), table.build().sectors[0])
        )
    else:
        with pytest.raises(InputError, match="not Hermitian"):
            mpiscar.model("custom", **keys)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("XyZ+-01I p*\t", max_size=14) | st.text(max_size=6))
def test_any_text_parses_to_equal_lengths_or_is_refused(text):
    try:
        parts = parse_operators(text)
    except InputError:
        return
    assert len({len(string) for _, string in parts}) == 1
    assert parse_operators(" ".join(f"{sign:+d}"[0] + " " + string for sign, string in parts)[2:]) == parts


def test_random_couplings_follow_their_seed():
    def couplings(seed):
        table = mpiscar.model("ssh", n=6, disorder_seed=seed, terms=[["Z", {"uniform": [-1, 1]}]] * 2)
        return [term.couplings for term in table.build().terms[-2:]]

    assert couplings(0) == couplings(0) != couplings(1)
    assert couplings(0)[0] != couplings(0)[1]
    assert couplings(0)[0][0] == -0.3146314847254055  # stores rely on this staying the same
