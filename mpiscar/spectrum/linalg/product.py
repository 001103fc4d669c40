"""A block's matrix times several vectors: plain products, Chebyshev series and Chebyshev moments.

All three are runs of one step on two arrays of vectors that take turns,

    target <- scale (H - shift) source + weight input - target,

so a device implements only that step. An array keeps `lanes` vectors side by side in each row, and one scattered
read then serves them all. Complex numbers never reach a kernel: see `real_form`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from mpiscar.communicator import Communicator, to_host

BOTH_SUBLATTICES = -1
INPUT = 2  # arrays 0 and 1 take turns

STEP = np.dtype([("source", "i8"), ("target", "i8"), ("sublattice", "i8"), ("scale", "f8"), ("weight", "f8")])
"""Which array a step reads, which it updates and on which rows, and its two factors."""


@dataclass(frozen=True, eq=False)
class Series:
    """sum_k c_k T_k((H - centre) / radius), with real coefficients.

    `even` promises that the centre and all odd coefficients are 0, and that the vectors vanish on the second
    sublattice. Each step then updates only one sublattice, for half of the work. The result's rows on the
    second sublattice mean nothing.
    """

    coefficients: np.ndarray
    centre: float
    radius: float
    even: bool = False

    def steps(self) -> np.ndarray:
        """Clenshaw's recurrence, b_k = 2 x b_(k+1) - b_(k+2) + c_k v. It leaves the sum in array 0."""
        orders = np.arange(len(self.coefficients))[::-1]
        steps = np.zeros(len(orders), STEP)
        steps["scale"] = np.where(orders > 0, 2, 1) / self.radius
        steps["weight"] = self.coefficients[orders]
        if self.even:  # b_k lies on sublattice k mod 2, so one array holds both b_(k+1) and b_(k+2)
            steps["sublattice"] = orders % 2
        else:
            steps["sublattice"] = BOTH_SUBLATTICES
            steps["target"] = orders % 2
            steps["source"] = 1 - orders % 2
        return steps


def _one_step(source: int, target: int, scale: float) -> np.ndarray:
    return np.array([(source, target, BOTH_SUBLATTICES, scale, 0.0)], STEP)


def real_form(matrix: sparse.csr_array) -> sparse.csr_array:
    """Each entry a + ib as the block [[a, -b], [b, a]], which acts on (real, imaginary) pairs of rows.

    A Hermitian matrix becomes a real symmetric one with each level twice.
    """
    entries = matrix.data
    blocks = np.stack([entries.real, -entries.imag, entries.imag, entries.real], axis=1).reshape(-1, 2, 2)
    shape = (2 * matrix.shape[0], 2 * matrix.shape[1])
    real = sparse.bsr_array((blocks, matrix.indices, matrix.indptr), shape=shape).tocsr()
    real.eliminate_zeros()
    return real


def on_real_columns(apply: Callable[[Any], Any], columns: Any, *, complex_matrix: bool, xp: Any = np) -> Any:
    """Apply a linear map of real columns to real or complex ones, where it stands for a matrix's `real_form`."""
    rows, width = columns.shape
    if complex_matrix:
        image = apply(xp.stack([columns.real, columns.imag], axis=1).reshape(2 * rows, width))
        return image[0::2] + 1j * image[1::2]
    if columns.dtype.kind == "c":  # a real matrix treats the two parts as separate vectors
        return xp.ascontiguousarray(apply(xp.ascontiguousarray(columns).view(float))).view(complex)
    return apply(columns)


class Product(ABC):
    """H on columns that hold this rank's rows. Every method is collective over `comm`.

    Columns are arrays of the module `xp`, NumPy or CuPy. `block_width` of them take no longer than one.
    """

    xp: Any = np
    sent_bytes = 0  # from this rank to other nodes

    def __init__(self, comm: Communicator, lanes: int, *, is_complex: bool) -> None:
        self.comm = comm
        self.lanes = lanes
        self.block_width = lanes
        self.is_complex = is_complex

    def __matmul__(self, columns: Any) -> Any:
        return self._apply(columns, _one_step(INPUT, 0, 1.0), 0.0)

    def step(self, source: int, target: int, scale: float, shift: float) -> None:
        """target <- scale (H - shift) source - target, on arrays that `load` or `read` has filled."""
        self.run(_one_step(source, target, scale), shift)

    def series(self, series: Series, columns: Any) -> Any:
        return self._apply(columns, series.steps(), series.centre)

    def moments(self, columns: np.ndarray, centre: float, radius: float) -> "Moments":
        """Of `lanes` real columns. A complex matrix takes twice as many rows, as its `real_form` does."""
        return Moments(self, columns, centre, radius)

    def _apply(self, columns: Any, steps: np.ndarray, shift: float) -> Any:
        def on_real(real: Any) -> Any:
            result = self.xp.empty_like(real)
            for first in range(0, real.shape[1], self.lanes):
                part = real[:, first : first + self.lanes]
                self.load(part)
                self.run(steps, shift)
                result[:, first : first + self.lanes] = self.read()[:, : part.shape[1]]
            return result

        result = on_real_columns(on_real, self.xp.asarray(columns), complex_matrix=self.is_complex, xp=self.xp)
        return to_host(result) if isinstance(columns, np.ndarray) else result

    @abstractmethod
    def load(self, columns: Any) -> None:
        """Put at most `lanes` real columns in the input array, and zeros in the other two."""

    @abstractmethod
    def run(self, steps: np.ndarray, shift: float) -> None: ...

    @abstractmethod
    def read(self, array: int = 0) -> Any:
        """This rank's rows of an array. Where the rows were not reordered, this is a view that may be written."""

    @abstractmethod
    def overlap(self, left: int, right: int) -> float:
        """This rank's part of the sum over all entries of the product of two arrays."""


class Moments:
    """mu_k = sum_v <v|T_k(x)|v>, which can be extended. No other use of the product may come in between.

    Each product gives two, from T_2k = 2 T_k^2 - T_0 and T_(2k+1) = 2 T_(k+1) T_k - T_1.
    """

    def __init__(self, product: Product, columns: np.ndarray, centre: float, radius: float) -> None:
        self._product = product
        self._centre = centre
        self._radius = radius
        self.overlaps: list[float] = []
        product.load(product.xp.asarray(columns))
        product.run(Series(np.ones(1), centre, radius).steps(), centre)  # T_0 v

    def up_to(self, count: int) -> np.ndarray:
        product = self._product
        for order in range(len(self.overlaps) // 2, count // 2):
            current, following = order % 2, 1 - order % 2
            scale = (2 if order else 1) / self._radius
            product.step(current, following, scale, self._centre)
            self.overlaps += [product.overlap(current, current), product.overlap(current, following)]
        overlaps = product.comm.sum(np.reshape(self.overlaps, (-1, 2)))
        return (2 * overlaps - overlaps[0]).ravel()
