"""Eigenvalues in SIMD lanes, against spectra that are known by construction and against LAPACK."""

import numpy as np
import pytest

from mpiscar.analysis import lane_eigenvalues
from mpiscar.analysis.lane_eigenvalues import density_eigenvalues


def spectra(rng, size):
    """Thermal, graded, of low rank, flat, clustered, pure and empty."""
    ranks = np.arange(size)
    return np.sort(
        [
            rng.exponential(size=size),
            10.0 ** -(ranks * rng.uniform(0.1, 8)),
            rng.random(size) * (ranks < size // 3),
            np.ones(size),
            rng.integers(0, 3, size) + 1e-15 * rng.random(size),
            ranks == 0,
            np.zeros(size),
        ]
    )


def with_spectra(rng, values, dtype, coupled):
    """Matrices that mix only their first `coupled` rows, with the rows shuffled."""
    count, size = values.shape
    random = rng.normal(size=(count, coupled, 2 * coupled))
    unitaries = np.tile(np.eye(size, dtype=dtype), (count, 1, 1))
    unitaries[:, :coupled, :coupled] = np.linalg.qr(random.view(dtype)[..., :coupled]).Q
    unitaries = unitaries[:, rng.permutation(size)]
    return unitaries * rng.permuted(values, axis=1)[:, None] @ unitaries.conj().mT


@pytest.fixture
def without_lapack(monkeypatch):
    monkeypatch.delattr(np.linalg, "eigvalsh")


@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.usefixtures("without_lapack")
def test_hard_spectra_come_back_to_rounding(dtype):
    rng = np.random.default_rng(0)
    for size in rng.integers(8, 90, 40):
        values = np.vstack([spectra(rng, size), 1e-40 * spectra(rng, size)[:4]])
        matrices = with_spectra(rng, values, dtype, coupled=rng.choice([1, size // 2, size]))
        errors = np.abs(density_eigenvalues(matrices) - values).max(axis=1)
        assert np.all(errors <= 5e-15 * values.sum(axis=1) + 1e-160)


@pytest.mark.usefixtures("without_lapack")
def test_a_shift_that_meets_a_pivot_exactly():
    """The path graph's Laplacian, in whole numbers, has the eigenvalues 2 - 2 cos(pi k / (n + 1))."""
    for size in range(8, 20):
        matrix = 2 * np.eye(size, dtype=int) - np.eye(size, k=1, dtype=int) - np.eye(size, k=-1, dtype=int)
        expected = 2 - 2 * np.cos(np.pi * np.arange(1, size + 1) / (size + 1))
        np.testing.assert_allclose(density_eigenvalues(np.array([matrix] * 4)), [expected] * 4, atol=1e-14)


def test_lapack_takes_over_where_the_iteration_fails(monkeypatch):
    rng = np.random.default_rng(1)
    values = spectra(rng, 12)
    monkeypatch.setattr(lane_eigenvalues, "_iterate", lambda *_: False)
    np.testing.assert_allclose(density_eigenvalues(with_spectra(rng, values, float, 12)), values, atol=1e-13)
