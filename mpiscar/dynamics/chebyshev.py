"""The Chebyshev series of exp(-i z x), and a bound on its error that needs no knowledge of the spectrum.

    exp(-i z x) = sum_k (2 - delta_k0) (-i)^k J_k(z) T_k(x)        Tal-Ezer and Kosloff, J. Chem. Phys. 81, 3967 (1984)

Cut after order N, the sum p(z) obeys Schroedinger's equation i p' = x p but for two terms, J_(N+1) T_N and
J_N T_(N+1). So by Duhamel's formula, for any Hermitian x and any vector v,

    |exp(-i z x) v - p(z) v| <= (|T_N(x) v| + |T_(N+1)(x) v|) * integral from 0 to z of max(|J_N|, |J_(N+1)|).

The two norms are at most |v| if the spectrum of x lies in [-1, 1]. They are measured, so that is never assumed.
"""

import math
from bisect import bisect_left

import numpy as np

TOLERANCE = 1e-15
"""The integral above, for one series. The longest evolution that is accepted has 30,000 of them."""


def bessel_integral(order: int, z: float) -> float:
    """An upper bound on the integral of |J_order| from 0 to z, and on that of any higher order, for z < order.

    Kapteyn's inequality (DLMF 10.14.5 and 10.14.7) bounds J_N(s) by K(s) = exp(sqrt(N^2 - s^2) - N arccosh(N/s)),
    whose logarithmic derivative, sqrt(N^2 - s^2) / s, is least at s = z.
    """
    if z == 0:
        return 0.0
    root = math.sqrt(order**2 - z**2)
    return math.exp(root - order * math.acosh(order / z)) * z / root


def order_for(z: float) -> int:
    """The lowest order at which the series for |z| meets the tolerance.

    >>> order_for(100.0)
    152
    """
    z = abs(float(z))
    orders = range(math.floor(z) + 1, 2 * math.floor(z) + 50)  # the last of which always meets it
    return orders[bisect_left(orders, True, key=lambda order: bessel_integral(order, z) <= TOLERANCE)]


def coefficients(phases: np.ndarray, orders: np.ndarray, count: int) -> np.ndarray:
    """(2 - delta_k0) J_k(z) for k below `count`, in a row for each z of `phases`, with zeros past that row's order.

    J_k(z) are the Fourier coefficients of exp(i z sin theta), so one FFT gives them all.
    """
    points = 2 * count  # the orders that fold back onto those kept are past `count`, and so below the tolerance
    angles = 2 * np.pi * np.arange(points) / points
    bessel = np.fft.fft(np.exp(1j * np.outer(phases, np.sin(angles))))[:, :count].real / points
    bessel[:, 1:] *= 2
    bessel[np.arange(count) > orders[:, None]] = 0
    return bessel


def quadrature(moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Nodes x_m and signed weights w_m with sum_m w_m T_k(x_m) = moments[k] for every k given."""
    count = len(moments)
    angles = np.pi * (np.arange(count) + 0.5) / count
    terms = moments * np.exp(-0.5j * np.pi * np.arange(count) / count)
    cosine_sums = np.fft.fft(terms, 2 * count)[:count].real
    return np.cos(angles), (2 * cosine_sums - moments[0]) / count
