"""The search for local charges, on chains whose integrability is known."""

import pytest

import mpiscar
from mpiscar.scars.charges import has_local_charge

XXZ = ["XX + YY", ("ZZ", 0.7)]
RING = {"boundary": "periodic", "particles": 5}


@pytest.mark.parametrize(
    ("terms", "keys", "integrable"),
    [
        (XXZ, {"particles": 5}, True),  # its first charge is a symmetric matrix
        (XXZ, RING, True),  # an antisymmetric one
        ([*XXZ, ("XY - YX", 0.3)], RING, True),  # a complex one
        ([*XXZ, ("ZIZ", 1e-3)], {"particles": 5}, False),
        ([*XXZ, ("ZIZ", 1e-3)], RING, False),
        ([*XXZ, ("XY - YX", 0.3), ("ZIZ", 0.5)], RING, False),
        (["XX + YY + ZZ", ("XIX + YIY + ZIZ", 0.3)], {"boundary": "periodic"}, False),  # the total spin is no charge
        (["ZZ", ("X", 0.8)], {}, True),
        (["ZZ", ("X", 0.8), ("Z", 0.5)], {}, False),
        (["ZZ"], {}, False),  # nothing is connected
    ],
)
def test_only_integrable_chains_have_a_charge(terms, keys, integrable):
    assert has_local_charge(mpiscar.model("custom", n=10, terms=terms, **keys).build()) is integrable
