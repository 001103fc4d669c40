import tomllib

import numpy as np
import pytest

import mpiscar
from mpiscar.qcnn.placement import SiteBasis
from mpiscar.scars.rule import find_rule, obeying_eigenstates
from mpiscar.scars.rule_text import rule_text
from scripts.benchmarks import scar_models


def rule_of(family, **keys):
    """A family's model over all configurations, its scars as columns, and their rule."""
    model, scars = family(np.random.default_rng(0), **keys)
    model = {key: value for key, value in model.items() if key not in ("walls", "particles", "blockade")}
    table = mpiscar.model(**model)
    basis = SiteBasis(table.build().lattice, table.basis())
    columns = np.column_stack([scar.ravel()[basis.configurations] / np.linalg.norm(scar) for scar in scars])
    return model, basis, columns, find_rule(basis, columns)


@pytest.mark.parametrize(
    ("family", "n"),
    [(scar_models.xorx, 10), (scar_models.onsager, 8), (scar_models.embedded, 6), (scar_models.spin_1_xy, 6)],
)
def test_the_printed_terms_are_positive_and_their_ground_space_is_the_tower(family, n):
    model, basis, scars, rule = rule_of(family, n=n)
    matrix = mpiscar.model(**model | tomllib.loads(rule_text(rule, basis))).matrix().toarray()
    assert np.abs(matrix @ scars).max() < 1e-9
    levels = np.linalg.eigvalsh(matrix)
    assert levels[0] > -1e-9
    assert scars.shape[1] <= np.sum(levels < 1e-9) <= 3 * scars.shape[1]


def test_a_short_chains_rule_gives_the_scar_of_a_long_one():
    rule = rule_of(scar_models.xorx, n=10)[3]
    long = mpiscar.model("xorx", n=30, n_dw=2, delta=0.3).build()
    energies, vectors = obeying_eigenstates(rule, long, long.sector())
    assert energies == pytest.approx([0.3 * (4 - 30) + 30 - 1 - 8])
    assert abs(vectors[:, 0] @ long.exact_scars(long.sector())[:, 0]) == pytest.approx(1, abs=1e-12)


def test_a_state_that_obeys_the_rule_is_refused_where_it_is_no_eigenstate():
    rule = rule_of(scar_models.xorx, n=10)[3]
    broken = mpiscar.model("xorx", n=12, n_dw=2, terms=[scar_models.disordered("Z", 1e-6)]).build()
    assert not len(obeying_eigenstates(rule, broken, broken.sector())[0])


def test_a_random_state_has_no_rule():
    table = mpiscar.model("custom", n=8, terms=["X"])
    state = np.random.default_rng(0).normal(size=(256, 1)) / 16
    assert find_rule(SiteBasis(table.build().lattice, table.basis()), state) is None
