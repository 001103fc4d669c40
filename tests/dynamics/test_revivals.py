import numpy as np
import pytest

from mpiscar.dynamics.revivals import first_revival

TIMES = np.linspace(0, 30, 301)


def test_damped_and_perfect_revivals():
    perfect = np.cos(TIMES / 1.5) ** 20
    damped = first_revival(TIMES, perfect * np.exp(-TIMES / 17))
    assert [damped.period, damped.height, damped.decay_time] == pytest.approx([4.71, 0.758, 17], rel=0.01)
    assert first_revival(TIMES, perfect).decay_time == np.inf


@pytest.mark.parametrize(
    "fidelity",
    [np.ones(301), np.exp(-(TIMES**2)) + 1e-3 * np.sin(TIMES) ** 2, 0.9 + 0.1 * np.cos(TIMES)],
    ids=["stationary", "thermal", "ripple"],
)
def test_curves_with_no_revival(fidelity):
    assert first_revival(TIMES, fidelity) is None
