"""The bound on missed levels, on diagonal matrices, where the truth is plain."""

import numpy as np
import pytest

from mpiscar.communicator import SERIAL
from mpiscar.spectrum.linalg import completeness
from mpiscar.spectrum.linalg.krylov import KrylovBasis
from mpiscar.spectrum.linalg.ritz import RitzPairs

INTERVAL = (-0.1, 0.1)


def verdicts(values, seed, *, harmonic, width=8, steps=45):
    """After each step at which all Ritz values in the interval have converged: their number, and the verdict."""
    random = np.random.default_rng(seed)
    basis = KrylovBasis(
        len(values), len(values), float, SERIAL, lambda columns: random.normal(size=(len(values), columns))
    )
    basis.start_afresh(width)
    for _ in range(steps):
        basis.extend(lambda columns: columns * (values if harmonic else 1 / values)[:, None])
        ritz = RitzPairs.harmonic(basis.projection, 0.0) if harmonic else RitzPairs.of_inverse(basis.projection)
        found = np.flatnonzero(np.abs(ritz.offsets) < INTERVAL[1])
        if np.all(ritz.residuals[found] < 1e-9):
            yield len(found), completeness.is_complete(ritz, found, basis.start, INTERVAL, len(values))


def spectrum(inside, nearest_outside):
    return np.r_[inside, np.linspace(nearest_outside, 1, 400), -np.linspace(0.6, 1, 400)]


@pytest.mark.parametrize("harmonic", [False, True])
@pytest.mark.parametrize("inside", [[], [0.01, -0.05], [0.03] * 3, [0.02, 0.02 + 1e-11]], ids=str)
def test_a_complete_set_is_accepted_and_no_other(inside, harmonic):
    seen = list(verdicts(spectrum(inside, 0.6), 0, harmonic=harmonic))
    assert {count for count, complete in seen if complete} == {len(inside)}


@pytest.mark.parametrize("harmonic", [False, True])
@pytest.mark.parametrize(
    "values",
    [spectrum([0.01, 0.0999999], 0.1000001), spectrum([0.03] * 9, 0.6), spectrum(0.03 + 1e-12 * np.arange(12), 0.6)],
    ids=["hidden by a band", "more copies than vectors", "nearly so"],
)
def test_a_level_that_has_not_shown_is_never_ruled_out(values, harmonic):
    seen = list(verdicts(values, 1, harmonic=harmonic))
    truth = np.count_nonzero(np.abs(values) < INTERVAL[1])
    assert any(count < truth for count, _ in seen)
    assert not any(complete for count, complete in seen if count < truth)


@pytest.mark.parametrize("columns", [1, 3, 8])
def test_the_bound_on_small_singular_values_holds_where_it_can_be_sampled(monkeypatch, columns):
    monkeypatch.setattr(completeness, "RISK", 0.4)
    bound = completeness._unlikely_singular_value(8, columns, dimension=1)
    least = np.linalg.svd(np.random.default_rng(0).normal(size=(20_000, 8, columns)), compute_uv=False)[:, -1]
    assert 0 < np.mean(least < bound) < 0.4 / 8
