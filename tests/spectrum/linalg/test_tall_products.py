import numpy as np
import pytest

from mpiscar.communicator import SERIAL
from mpiscar.spectrum.linalg import tall_products


@pytest.mark.parametrize(
    ("rows", "columns", "width", "dtype", "by_kernels"),
    [
        (2001, 64, 8, float, True),
        (9001, 72, 16, float, True),  # several bands, the last of them short
        (2001, 67, 8, float, False),
        (2001, 64, 5, float, False),
        (2001, 64, 8, complex, False),
    ],
)
def test_a_block_loses_its_parts_along_the_basis(monkeypatch, rows, columns, width, dtype, by_kernels):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    numbers = np.random.default_rng(0).normal(size=(rows, 2 * (columns + width))).view(dtype)
    orthonormal = np.asfortranarray(np.linalg.qr(numbers[:, : columns + width]).Q)
    basis, outside = orthonormal[:, :columns], orthonormal[:, columns:]
    parts = numbers[:columns, :width]
    block = np.asfortranarray(outside + basis @ parts)
    assert tall_products._suits_kernels(basis, block, np) == by_kernels
    np.testing.assert_allclose(tall_products.project_out(basis, block, SERIAL), parts, atol=1e-13)
    np.testing.assert_allclose(block, outside, atol=1e-13)
