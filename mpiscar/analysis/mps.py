"""A state as a matrix product, by successive singular value decompositions, with no d^n array.

Schollwoeck, Ann. Phys. 326, 96 (2011), section 4.1.3. What is left after each site is a matrix over the bond and
the endings of configurations that the state has, and not over all endings.
"""

import numpy as np


def matrix_product_state(
    configurations: np.ndarray,
    amplitudes: np.ndarray,
    n: int,
    levels: int,
    *,
    cutoff: float,
    max_bond: int | None = None,
) -> list[np.ndarray]:
    """Left-canonical tensors A[left, level, right] of a unit vector, one for each site.

    Each bond drops its smallest Schmidt weights up to a sum of `cutoff`, and keeps at most `max_bond`.

    >>> cat = matrix_product_state(np.array([0b000, 0b111]), np.array([0.6, 0.8]), 3, 2, cutoff=0)
    >>> [tensor.shape for tensor in cat]
    [(1, 2, 2), (2, 2, 2), (2, 2, 1)]
    """
    endings = configurations
    rest = amplitudes[None, :]
    tensors = []
    for sites_left in range(n - 1, -1, -1):
        level, shorter = np.divmod(endings, levels**sites_left)
        endings, column = np.unique(shorter, return_inverse=True)
        matrix = np.zeros((len(rest), levels, len(endings)), rest.dtype)
        matrix[:, level, column] = rest
        left, singular_values, right = np.linalg.svd(matrix.reshape(-1, len(endings)), full_matrices=False)
        dropped_from = np.cumsum(singular_values[::-1] ** 2)[::-1]
        kept = singular_values[: max(1, np.count_nonzero(dropped_from > cutoff))][:max_bond]
        bond = len(kept)
        tensors.append(left[:, :bond].reshape(len(rest), levels, bond))
        rest = (kept / np.linalg.norm(kept))[:, None] * right[:bond]
    tensors[-1] = tensors[-1] * rest[0, 0]  # the state's sign or phase
    return tensors
