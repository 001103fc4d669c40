"""The symmetric subspace K of the PXP chain, and its quasimodes."""

from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector

if TYPE_CHECKING:
    from scipy import sparse

_ROWS_AT_ONCE = 1 << 18


@lru_cache(maxsize=1)
def symmetric_subspace(sector: Sector) -> "sparse.csr_array":
    """A row for each |n1, n2>: the normalised sum of all strings with n1 ones on one sublattice and n2 on the other."""
    from scipy import sparse

    configurations = sector.configurations()
    lattice = sector.lattice
    odd = lattice.mask(range(1, lattice.n + 1, 2) if lattice.is_chain else lattice.sublattice() or ())
    n1, n2 = (np.bitwise_count(configurations & sites).astype(np.int16) for sites in (odd, ~odd))
    _, rows, counts = np.unique(n1 * lattice.n + n2, return_inverse=True, return_counts=True)
    return sparse.csr_array((counts[rows] ** -0.5, (rows, np.arange(len(rows)))))


def quasimodes(model: Model) -> tuple[np.ndarray, np.ndarray]:
    """The distinct eigenvalues of H projected on K, and the reference state's weight on each."""
    from mpiscar.basis.block import Block
    from mpiscar.basis.matrix import build_matrix

    sector = model.sector()
    basis = symmetric_subspace(sector)
    sites = Block.build(sector)
    projected = np.zeros((basis.shape[0],) * 2, float if model.is_real else complex)
    columns = basis.T.tocsr()
    for first in range(0, sector.dimension, _ROWS_AT_ONCE):
        rows = range(first, min(first + _ROWS_AT_ONCE, sector.dimension))
        image = build_matrix(model.operator, sites, rows) @ columns
        projected += (columns[rows.start : rows.stop].T @ image).toarray()
    energies, vectors = np.linalg.eigh(projected)
    weights = (np.abs(vectors.T @ (basis @ model.reference_vector(sector))) ** 2).sum(axis=1)
    firsts = np.flatnonzero(np.diff(energies, prepend=-np.inf) > 1e-10 * np.ptp(energies))
    return energies[firsts], np.add.reduceat(weights, firsts)
