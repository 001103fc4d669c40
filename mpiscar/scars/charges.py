"""Whether a model is integrable, by a search for local conserved charges.

Spacing ratios cannot tell at the sizes that are solved whole: the PXP ring of 16 sites has 0.38, and an XXZ ring of
12 has 0.44. But an integrable chain conserves a sum of operators on three or four neighbouring sites, and a chaotic
one does not (Grabowski and Mathieu, J. Phys. A 28, 4777, 1995). With Q = sum_a c_a O_a over a basis of such
operators, (H Q - Q H) v = 0 for random vectors v is a linear system for c. Its solutions count unless they are H
itself or a symmetry on one or two sites, such as a total spin.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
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
_MOST_UNKNOWNS = 1900  # up to a second, where H is complex
_EQUATIONS_PER_UNKNOWN = 3
_CONSERVED = 1e-6  # the most |[H, Q] v| of a charge, relative to the largest. Its square is near rounding
_DAMPING_STEPS = 8  # which leave less than `_INDEPENDENT` of what is twice that far from being conserved
_TRIALS = 4  # random conserved operators. If there is a new charge, each one holds some of it
_INDEPENDENT = 1e-3  # the least length of what a new charge adds to the others


@dataclass(frozen=True, eq=False)
class _LocalOperators:
    """Operators on each window. Number `numbers[i]` takes basis state `sources[i]` to `signs[i]` times `targets[i]`."""

    count: int
    numbers: np.ndarray
    sources: np.ndarray
    targets: np.ndarray
    signs: np.ndarray

    @classmethod
    def on(cls, basis: SiteBasis, width: int, parities: Sequence[int]) -> Iterator["_LocalOperators"]:
        """The operators |p><q| + parity |q><p|, for each of some parities 1, -1 or 0."""
        size = basis.lattice.levels**width
        parts = []
        for place, window in enumerate(windows(basis.lattice, width)):
            for tile in tiles(basis, window):
                patterns = place * size + tile.patterns
                entries = (patterns[:, None, None], patterns[:, None], tile.rows[None, :, :], tile.rows[:, None, :])
                parts.append(np.reshape(np.broadcast_arrays(*entries), (len(entries), -1)))
        table = np.hstack(parts)
        for parity in parities:
            p, q, sources, targets = table[:, table[0] != table[1]] if parity < 0 else table
            signs = np.sign(q - p) if parity < 0 else np.ones(len(p))
            names = np.minimum(p, q) * size + np.maximum(p, q) % size if parity else p * size + q % size
            is_used = np.bincount(names) > 0
            yield cls(int(is_used.sum()), np.cumsum(is_used)[names] - 1, sources, targets, signs)

    def images(self, vector: np.ndarray) -> sparse.csr_array:
        """A column O_a v for each operator."""
        values = self.signs * vector[self.sources]
        return sparse.csr_array((values, (self.targets, self.numbers)), shape=(len(vector), self.count))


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
            # A real H conserves the symmetric and the antisymmetric part of Q apart, which is a quarter of the work.
            parities = (0,) if np.iscomplexobj(matrix.data) else (1, -1)
            wide = _LocalOperators.on(basis, width, parities)
            narrow = _LocalOperators.on(basis, _SYMMETRY_WIDTH, parities)
            return any(_has_charge(matrix, *operators) for operators in zip(wide, narrow, strict=True))
    return False


def _unknowns(basis: SiteBasis, width: int) -> int:
    """About how many operators there are, from the middle window."""
    places = windows(basis.lattice, width)
    pairs = {(p, q) for tile in tiles(basis, places[len(places) // 2]) for p in tile.patterns for q in tile.patterns}
    return len(pairs) * len(places)


def _has_charge(matrix: sparse.csr_array, wide: _LocalOperators, narrow: _LocalOperators) -> bool:
    if not wide.count:
        return False
    rng = np.random.default_rng(0)
    dimension = matrix.shape[0]
    equations = _EQUATIONS_PER_UNKNOWN * wide.count
    vectors = rng.normal(size=(-(-equations // dimension), dimension))
    rows = rng.permutation(dimension)[:equations]
    chosen_rows = matrix[rows]

    def conserved_images(operators: _LocalOperators, trials: np.ndarray) -> np.ndarray:
        """A column Q v, on the chosen rows of each v, for the conserved part Q of each column of coefficients."""
        images = [operators.images(vector) for vector in vectors]
        commutators = [
            chosen_rows @ image - operators.images(matrix @ vector)[rows]
            for image, vector in zip(images, vectors, strict=True)
        ]
        solutions = _null_parts(sparse.vstack(commutators).toarray(), trials)
        return np.vstack([(image @ solutions)[rows] for image in images])

    energy = (chosen_rows @ vectors.T).T.ravel()
    symmetries = conserved_images(narrow, np.eye(narrow.count))
    expected = np.column_stack([symmetries, energy / (np.linalg.norm(energy) or 1.0)])
    charges = conserved_images(wide, rng.normal(size=(wide.count, _TRIALS)))
    return _rank(np.hstack([expected, charges])) > _rank(expected)


def _null_parts(system: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The projections of some columns on the null space of S, by inverse iteration.

    Each step applies eps / (S^+ S + eps). Its Cholesky factor costs a twentieth of the eigenvectors of S^+ S.
    """
    gram = system.conj().T @ system
    eps = _CONSERVED**2 * (np.abs(gram).sum(axis=0).max(initial=0) or 1.0)
    gram[np.diag_indices_from(gram)] += eps
    factor = linalg.cho_factor(gram, overwrite_a=True, check_finite=False)
    for _ in range(_DAMPING_STEPS):
        trials = eps * linalg.cho_solve(factor, trials, check_finite=False)
    return trials


def _rank(columns: np.ndarray) -> int:
    return int(np.sum(np.linalg.eigvalsh(columns.conj().T @ columns) > _INDEPENDENT**2))
