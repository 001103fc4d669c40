"""What several presets build their states from."""

from collections.abc import Sequence

import numpy as np

from mpiscar.basis.lattice import Lattice


def densest_packing(lattice: Lattice, reach: int) -> int | None:
    """1s as close as a blockade lets them, from the first free site on. None where that pattern does not fit.

    It has the period reach + 1 on a chain, and is the Neel state on any other bipartite lattice.
    """
    free = lattice.free_sites
    if lattice.is_chain:
        sites = None if len(free) % (reach + 1) else free[:: reach + 1]
    else:
        sites = lattice.sublattice() if reach == 1 else None
    return None if sites is None else lattice.mask(sites)


def matrix_products(left: np.ndarray, tensors: Sequence[np.ndarray], configurations: np.ndarray) -> np.ndarray:
    """left A_1[x_1] A_2[x_2] ... for each ascending x, whose digits count the first axes of the tensors A.

    Configurations that share a prefix share its product.
    """
    products = left[None]
    places = np.zeros(len(configurations), np.int64)
    weight = int(np.prod([len(tensor) for tensor in tensors], dtype=np.int64))
    for tensor in tensors:
        weight //= len(tensor)
        prefixes = configurations // weight
        new = np.diff(prefixes, prepend=-1) != 0
        products = products[places[new]] @ tensor[prefixes[new] % len(tensor)]
        places = np.cumsum(new) - 1
    return products[places]
