import numpy as np
import pytest
from scipy import integrate, special

from mpiscar.dynamics import chebyshev


@pytest.mark.parametrize(("z", "order"), [(0.01, 1), (3.0, 6), (50.0, 51), (50.0, 70), (400.0, 440)])
def test_the_bound_covers_the_error_inside_the_interval_and_outside(z, order):
    assert integrate.quad(lambda s: special.jv(order, s), 0, z)[0] <= chebyshev.bessel_integral(order, z)
    x = np.linspace(-1.02, 1.02, 501)
    polynomials = np.polynomial.chebyshev.chebvander(x, order + 1)
    orders = np.arange(order + 1)
    series = polynomials[:, :-1] @ (np.where(orders, 2, 1) * (-1j) ** orders * special.jv(orders, z))
    bound = np.abs(polynomials[:, -2:]).sum(axis=1) * chebyshev.bessel_integral(order, z)
    assert (np.abs(series - np.exp(-1j * z * x)) <= bound).all()


def test_the_coefficients_are_bessel_functions():
    phases = np.array([0, 1e-9, -2.5, 399.0])
    orders = np.array([chebyshev.order_for(z) for z in phases])
    k = np.arange(orders[-1] + 2)
    expected = np.where(k, 2, 1) * special.jv(k, phases[:, None])
    assert chebyshev.coefficients(phases, orders, len(k)) == pytest.approx(expected, abs=5e-14)
