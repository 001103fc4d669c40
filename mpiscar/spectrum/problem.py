"""What every solver is given, and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.spectrum.devices import make_product

if TYPE_CHECKING:
    from mpiscar.spectrum.linalg.product import Product

_COLUMNS_AT_ONCE = 64  # so that no second copy of all the vectors is made


@dataclass(frozen=True, eq=False)
class Problem:
    """This rank's rows of a block's Hamiltonian, which is real symmetric or complex Hermitian.

    `signs` are those rows of a diagonal matrix that anticommutes with H, if there is one. `fragments` numbers the
    rows by the disconnected part of the block that they lie in, where the block gathers many small ones. `scars` are
    orthonormal columns that span the exact scars, for the method that needs them. The plan sets the last three
    fields: whether to use the GPU, and whether to keep copies of the matrix and of its factor.
    """

    matrix: sparse.csr_array
    comm: Communicator = SERIAL
    signs: np.ndarray | None = None
    fragments: np.ndarray | None = None
    scars: np.ndarray | None = None
    gpu: bool = False
    matrix_on_each_node: bool = True
    factor_on_each_rank: bool = False

    @property
    def dimension(self) -> int:
        return self.matrix.shape[1]

    @property
    def rows(self) -> range:
        return self.comm.rows(self.dimension)

    @property
    def is_complex(self) -> bool:
        return self.matrix.dtype.kind == "c"

    @cached_property
    def product(self) -> "Product":
        return make_product(self.matrix, self.comm, gpu=self.gpu, signs=self.signs)

    def times(self, columns: np.ndarray) -> np.ndarray:
        """H on a few columns. For a small block on one rank, SciPy is done before a kernel has loaded."""
        if self.comm.size == 1 and "product" not in vars(self) and isinstance(columns, np.ndarray):
            return self.matrix @ columns
        return self.product @ columns

    def random(self, columns: int, seed: int) -> np.ndarray:
        """This rank's rows of standard normal columns, which do not depend on the number of ranks.

        They come from Box and Muller's formula, since it takes a fixed count of uniform numbers. In a complex block,
        the real and the imaginary part are each standard normal.
        """
        stream = np.random.PCG64(seed).advance(2 * self.rows.start * columns)
        uniform = np.random.Generator(stream).random((len(self.rows), columns, 2))
        radii = np.sqrt(-2 * np.log1p(-uniform[..., 0]))
        angles = 2 * np.pi * uniform[..., 1]
        return radii * (np.exp(1j * angles) if self.is_complex else np.cos(angles))

    def residuals(self, pairs: "Eigenpairs") -> np.ndarray:
        """|H v - E v| of each pair."""
        norms = np.empty(len(pairs.energies))
        for first in range(0, len(norms), _COLUMNS_AT_ONCE):
            part = slice(first, first + _COLUMNS_AT_ONCE)
            vectors = pairs.vectors[:, part]
            norms[part] = self.comm.norms(self.times(vectors) - vectors * pairs.energies[part])
        return norms

    def departure_from_orthonormality(self, vectors: np.ndarray) -> float:
        overlaps = self.comm.inner(vectors, vectors)
        return float(np.abs(overlaps - np.eye(len(overlaps))).max(initial=0))

    def no_pairs(self) -> "Eigenpairs":
        return Eigenpairs(np.empty(0), np.empty((len(self.rows), 0), self.matrix.dtype))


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
