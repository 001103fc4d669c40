"""What every solver is given, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.spectrum.linalg.old_product import Product


@dataclass(frozen=True, eq=False)
class Problem:
    """This rank's rows of a block's Hamiltonian.

    `signs` are those rows of a diagonal matrix that anticommutes with H, if there is one. Solvers call
    `check_stop` on all ranks together between steps, and it may raise.
    """

    matrix: sparse.csr_array
    comm: Communicator = SERIAL
    signs: np.ndarray | None = None
    check_stop: Callable[[], None] = lambda: None

    @property
    def dimension(self) -> int:
        return self.matrix.shape[1]

    @property
    def rows(self) -> range:
        return self.comm.rows(self.dimension)

    @cached_property
    def product(self) -> Product:
        return Product(self.matrix, self.comm)

    def random(self, columns: int, seed: int) -> np.ndarray:
        """This rank's rows of random columns that do not depend on the number of ranks."""
        stream = np.random.PCG64(seed).advance(self.rows.start * columns)
        return np.random.Generator(stream).random((len(self.rows), columns)) - 0.5

    def residuals(self, pairs: "Eigenpairs") -> np.ndarray:
        energies, vectors = pairs.energies, pairs.vectors
        norms = np.empty(len(energies))
        for first in range(0, len(energies), 64):  # in parts, to keep no second copy of the vectors
            part = slice(first, first + 64)
            norms[part] = self.comm.norms(self.product @ vectors[:, part] - vectors[:, part] * energies[part])
        return norms


@dataclass(frozen=True, eq=False)
class Eigenpairs:
    """Ascending energies, and this rank's rows of their orthonormal vectors."""

    energies: np.ndarray
    vectors: np.ndarray

    def within(self, low: float, high: float) -> "Eigenpairs":
        kept = slice(*np.searchsorted(self.energies, [low, high]))
        return Eigenpairs(self.energies[kept], self.vectors[:, kept])

    def mirrored(self, signs: np.ndarray) -> "Eigenpairs":
        """The partners at -E."""
        return Eigenpairs(-self.energies[::-1], self.vectors[:, ::-1] * signs[:, None])
