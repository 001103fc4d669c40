"""Symmetries belong to the Hamiltonian, so they must not depend on how its sites, levels and phases are named."""

from functools import reduce

import numpy as np
import pytest
from scipy import sparse

import mpiscar
from tests.basis.checks import check_blocks
from tests.basis.random_models import random_model
from tests.brute_force import term_matrix


def disguised(model, seed):
    """The same model, with its sites shuffled and each site's levels shuffled and given phases."""
    rng = np.random.default_rng(seed)
    levels = model.lattice.levels
    places = rng.permutation(model.n) + 1
    changes = [np.eye(levels)[rng.permutation(levels)] * np.exp(6j * rng.random(levels)) for _ in places]
    terms = []
    for term in model.terms:
        matrix = sparse.coo_array(term_matrix(term, levels)).toarray()
        for sites, coupling in zip(term.sites, term.couplings, strict=True):
            change = reduce(np.kron, [changes[site - 1] for site in sites])
            moved = [int(places[site - 1]) for site in sites]
            terms.append({"matrix": coupling * change @ matrix @ change.conj().T, "sites": [moved]})
    return mpiscar.model("custom", n=model.n, levels=levels, terms=terms).build()


def outline(matrices):
    return sorted((len(matrix), symmetry.ensemble) for symmetry, matrix in matrices.items())


def is_comparable(matrices):
    """Fragments and walls are handled in ways that depend on the names."""
    plain = all(s.resolved and not s.total_spin and s.representation.part.fragments is None for s in matrices)
    return plain and not any({"walls", "fragment"} & symmetry.labels.keys() for symmetry in matrices)


def compare(seed):
    keys = random_model(seed)
    if keys.keys() & {"blockade", "particles"}:
        return False
    model = mpiscar.model(**keys).build()
    hidden = disguised(model, seed)
    expected, found = check_blocks(model, model.sector()), check_blocks(hidden, hidden.sector())
    if not is_comparable(expected) or not is_comparable(found):
        return False
    assert outline(found) == outline(expected)
    return True


@pytest.mark.parametrize("first", [0, 140])
def test_a_disguised_model_has_the_same_blocks(first):
    assert sum(compare(seed) for seed in range(first, first + 10)) >= 3
