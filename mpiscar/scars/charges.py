"""Whether a model is integrable, by a search for local conserved charges.

Spacing ratios cannot tell at the sizes that are solved whole: the PXP ring of 16 sites has 0.38, and an XXZ ring of
12 has 0.44. But an integrable chain conserves a sum of operators on three or four neighbouring sites, and a chaotic
one does not (Grabowski and Mathieu, J. Phys. A 28, 4777, 1995). With Q = sum_a c_a O_a over a basis of such
operators, (H Q - Q H) v = 0 for random vectors v is a linear system for c. Its solutions count unless they are H
itself or a symmetry on one or two sites, such as a total spin.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.qcnn.engines.sliding import tiles
from mpiscar.qcnn.placement import SiteBasis, windows

MOST_STATES = 20_000  # in the sector that is tested
_SYMMETRY_WIDTH = 2
# The first that is affordable is searched. An open chain conserves only the even charges.
_RING_WIDTHS = (3,)
_OPEN_WIDTHS = (4, 3)
_MOST_UNKNOWNS = 1900  # about a second
_EQUATIONS_PER_UNKNOWN = 3
_CONSERVED = 1e-6  # the most |[H, Q] v| of a charge, relative to the largest. Its square is near rounding
_INDEPENDENT = 1e-3  # the least length of what a new charge adds to the others


@dataclass(frozen=True, eq=False)
class _LocalOperators:
    """The operators |p><q| on each window. Number `numbers[i]` takes basis state `sources[i]` to `targets[i]`."""

    count: int
    numbers: np.ndarray
    sources: np.ndarray
    targets: np.ndarray

    @classmethod
    def on(cls, basis: SiteBasis, width: int) -> "_LocalOperators":
        size = basis.lattice.levels**width
        parts = []
        for place, window in enumerate(windows(basis.lattice, width)):
            for tile in tiles(basis, window):
                names = (place * size + tile.patterns[:, None]) * size + tile.patterns
                entries = np.broadcast_arrays(names[:, :, None], tile.rows[None, :, :], tile.rows[:, None, :])
                parts.append(np.reshape(entries, (3, -1)))
        names, sources, targets = np.hstack(parts)
        distinct, numbers = np.unique(names, return_inverse=True)
        return cls(len(distinct), numbers, sources, targets)

    def images(self, vector: np.ndarray) -> sparse.csr_array:
        """A column O_a v for each operator."""
        return sparse.csr_array((vector[self.sources], (self.targets, self.numbers)), shape=(len(vector), self.count))


def has_local_charge(model: Model) -> bool:
    """Whether H conserves a sum of operators on three or four sites, on the largest set of states that it connects.

    >>> import mpiscar
    >>> xxz = ["XX + YY", ("ZZ", 0.7)]
    >>> [has_local_charge(mpiscar.model("custom", n=10, terms=terms).build()) for terms in (xxz, [*xxz, "ZIZ"])]
    [True, False]
    """
    sector = max(model.sectors, key=lambda sector: sector.dimension)
    matrix = build_matrix(model.operator, Block.build(sector))
    components = connected_components(abs(matrix), directed=False)[1]
    connected = np.flatnonzero(components == np.bincount(components).argmax())
    basis = SiteBasis(model.lattice, sector.configurations()[connected])
    matrix = matrix[connected][:, connected]
    for width in _RING_WIDTHS if model.lattice.ring else _OPEN_WIDTHS:
        if width <= model.n // 2 and _unknowns(basis, width) <= _MOST_UNKNOWNS:
            return _has_charge(matrix, _LocalOperators.on(basis, width), _LocalOperators.on(basis, _SYMMETRY_WIDTH))
    return False


def _unknowns(basis: SiteBasis, width: int) -> int:
    """About how many operators there are, from the middle window."""
    places = windows(basis.lattice, width)
    pairs = {(p, q) for tile in tiles(basis, places[len(places) // 2]) for p in tile.patterns for q in tile.patterns}
    return len(pairs) * len(places)


def _has_charge(matrix: sparse.csr_array, wide: _LocalOperators, narrow: _LocalOperators) -> bool:
    rng = np.random.default_rng(0)
    dimension = matrix.shape[0]
    equations = _EQUATIONS_PER_UNKNOWN * wide.count
    vectors = rng.normal(size=(-(-equations // dimension), dimension))
    rows = rng.permutation(dimension)[:equations]

    def conserved_images(operators: _LocalOperators) -> np.ndarray:
        """A column Q v for each solution Q, on the chosen rows of each v."""
        images = [operators.images(vector) for vector in vectors]
        commutators = [
            matrix[rows] @ image - operators.images(matrix @ vector)[rows]
            for image, vector in zip(images, vectors, strict=True)
        ]
        system = sparse.vstack(commutators).toarray()
        squares, combinations = np.linalg.eigh(system.conj().T @ system)
        solutions = combinations[:, squares <= _CONSERVED**2 * squares[-1]]
        return sparse.vstack([image[rows] for image in images]) @ solutions

    energy = (matrix[rows] @ vectors.T).T.ravel()
    expected = np.column_stack([conserved_images(narrow), energy / (np.linalg.norm(energy) or 1.0)])
    return _rank(np.hstack([expected, conserved_images(wide)])) > _rank(expected)


def _rank(columns: np.ndarray) -> int:
    return int(np.sum(np.linalg.eigvalsh(columns.conj().T @ columns) > _INDEPENDENT**2))
