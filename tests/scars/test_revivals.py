import numpy as np
import pytest
import scipy.linalg

import mpiscar
from mpiscar.basis.lattice import Lattice
from mpiscar.scars.revivals import Quenches, pattern_of, periodic_states


def quenches(name, **keys):
    model = mpiscar.model(name, **keys).build()
    return model, Quenches(model, model.sector())


def test_the_first_revival_is_that_of_the_matrix_exponential():
    table = mpiscar.model("ssh", n=12)
    model, sector = quenches("ssh", n=12)
    state = sector.examine(model.reference)
    energies, vectors = scipy.linalg.eigh(table.matrix().toarray())
    weights = vectors[table.basis() == model.reference][0] ** 2
    assert state.fidelity == pytest.approx(abs(weights @ np.exp(-1j * energies * state.period)) ** 2, abs=1e-4)
    assert (state.fidelity, 2 * np.pi / state.period) == pytest.approx((0.654, 3.23), abs=5e-3)
    assert state.fault is None


@pytest.mark.parametrize(
    ("terms", "reference", "fault"),
    [
        (["ZZ", ("X", 0.9045), ("Z", 0.809)], "10", "edge of the spectrum"),
        (["ZZ", ("X", 0.9045), ("Z", 0.809)], "1100", "does not revive"),
        ([("ZZ", 0.1), "X"], "1100", "does not stand out"),
        (["ZZ", "ZIZ"], "1100", "does not revive"),
    ],
)
def test_a_state_that_signals_no_scars_says_why(terms, reference, fault):
    model, sector = quenches("custom", n=8, boundary="periodic", terms=terms, reference=reference)
    assert fault in sector.examine(model.reference).fault


def test_periodic_states_fill_the_free_sites_and_close_on_a_ring():
    chain = Lattice(8, frozen=(1, 8))
    assert {"01001000", "01010100", "01001100"} <= set(map(chain.text, periodic_states(chain)))
    assert pattern_of(chain, int("01001000", 2)) == "100"
    ring = Lattice(10, ring=True)
    assert sorted(pattern_of(ring, state) for state in periodic_states(ring)) == ["0", "01", "1", "10"]
