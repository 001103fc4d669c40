"""A basis for degenerate levels that depends on physics, not on the solver."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model, scar_rows
from mpiscar.basis.total_spin import spin_squared
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import MpiscarError
from mpiscar.spectrum.levels import RESIDUAL_LIMIT, SpectralBounds, level_numbers
from mpiscar.spectrum.problem import Eigenpairs, Problem

_NEGLIGIBLE = 1e-6  # a projection shorter than this is mostly the solver's error
_PURE = 1e-9  # how far from one fragment a vector may lie and need no rotation


@dataclass(frozen=True, eq=False)
class Anchors:
    """Some rows of what tells the states of one level apart.

    `scars` are orthonormal columns that span the exact scars' projections on the block, and `reference` is that of
    the reference state, if there is one. `fragments` numbers the basis states, and `spin_squared` is S^2.
    """

    scars: np.ndarray
    reference: np.ndarray
    fragments: np.ndarray | None = None
    spin_squared: sparse.csr_array | None = None

    @classmethod
    def of(cls, model: Model, block: Block, rows: range | None = None, comm: Communicator | None = None) -> "Anchors":
        """With the `comm` whose ranks share the rows, it is collective, and each rank computes only its own."""
        sector = block.sector
        whole = range(block.dimension)
        rows = whole if rows is None else rows
        own = slice(rows.start, rows.stop)
        scars = np.zeros((len(rows), 0))
        if model.has_exact_scars:
            scars = block.project_function(partial(scar_rows, model.exact_scars, sector), rows if comm else whole)
            scars = independent(_real_span(scars) if block.real else scars, comm or SERIAL)
            scars = scars if comm else scars[own]
        reference = np.zeros((len(rows), 0))
        if model.reference is not None and model.reference in sector:
            reference = block.site_rows(np.array([model.reference]))[:, own].toarray().conj().T

        fragments = None if block.fragments is None else block.fragments[own]
        if fragments is None and "fragment" in block.symmetry.labels:
            fragments = np.full(len(rows), block.symmetry.labels["fragment"])
        square = build_matrix(spin_squared(model.lattice), block, rows) if block.symmetry.total_spin else None
        return cls(scars, reference, fragments, square)


def _real_span(columns: np.ndarray) -> np.ndarray:
    """Each column's real part and then its imaginary part."""
    return np.ascontiguousarray(columns).view(float) if np.iscomplexobj(columns) else columns


def independent(columns: np.ndarray, comm: Communicator = SERIAL) -> np.ndarray:
    """Gram-Schmidt in the given order, leaving out the columns that add nothing."""
    basis = np.empty((len(columns), 0), np.result_type(columns, float))
    for index in range(columns.shape[1]):
        column = columns[:, [index]]
        for _ in range(2):
            column = column - basis @ comm.inner(basis, column)
        length = comm.norms(column)[0]
        if length > _NEGLIGIBLE:
            basis = np.hstack([basis, column / length])
    return basis


def fix_basis(
    problem: Problem, pairs: Eigenpairs, anchors: Anchors, bounds: SpectralBounds
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Final vectors, and what is known of each.

    A level is first split by fragment and by total spin. In each piece the scars' projections come first, then that
    of the reference state. The rest are arbitrary, unless only one is left. Each phase is set against one fixed vector.
    """
    comm = problem.comm
    states = _States(problem, pairs, RESIDUAL_LIMIT * bounds.radius)
    pieces = level_numbers(pairs.energies, bounds.tolerance)
    columns = {}
    if anchors.fragments is not None:
        columns["fragment"] = states.split_by_fragment(pieces, anchors.fragments)
        pieces = _subdivided(pieces, columns["fragment"])
    if anchors.spin_squared is not None:
        columns["total_spin"] = states.split_by_spin(pieces, Problem(anchors.spin_squared, comm))
        pieces = _subdivided(pieces, columns["total_spin"])

    degeneracy = np.bincount(pieces)[pieces]
    fixed = degeneracy == 1
    targets = np.hstack([anchors.scars, anchors.reference])
    for members in _degenerate(pieces) if targets.shape[1] else ():
        overlaps = comm.inner(states.vectors[:, members], targets)
        anchored = independent(overlaps if np.iscomplexobj(states.vectors) else _real_span(overlaps))
        count = anchored.shape[1]
        if count and states.rotate(members, np.linalg.qr(anchored, mode="complete").Q):
            fixed[members[: len(members) if count + 1 == len(members) else count]] = True

    vectors = states.vectors
    vectors *= _unit(comm.inner(problem.random(1, seed=0), vectors).conj())
    residuals = problem.residuals(Eigenpairs(pairs.energies, vectors))
    if not np.all(residuals <= states.limit):
        raise MpiscarError(
            f"A state near E = {pairs.energies[np.argmax(residuals)]:.6g} has residual {residuals.max():.1e}, above "
            f"the limit of {states.limit:.1e}. Try another spectrum.method."
        )
    return vectors, {
        "energy": pairs.energies,
        "residual": residuals,
        "degeneracy": degeneracy,
        "basis_fixed": fixed,
        "exact_scar_weight": (np.abs(comm.inner(anchors.scars, vectors)) ** 2).sum(axis=0),
        "reference_weight": (np.abs(comm.inner(anchors.reference, vectors)) ** 2).sum(axis=0),
        **columns,
    }


def _unit(values: np.ndarray) -> np.ndarray:
    values = np.where(values == 0, 1, values)
    return values / np.abs(values)


def _subdivided(pieces: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.unique(np.column_stack([pieces, values]), axis=0, return_inverse=True)[1].ravel()


def _degenerate(pieces: np.ndarray) -> list[np.ndarray]:
    """The members of each piece that has several."""
    several = np.flatnonzero(np.bincount(pieces)[pieces] > 1)
    several = several[np.argsort(pieces[several], kind="stable")]
    return np.split(several, np.flatnonzero(np.diff(pieces[several])) + 1) if len(several) else []


class _States:
    """Eigenvectors that are being rotated within their levels. Each keeps its place, and so its energy."""

    def __init__(self, problem: Problem, pairs: Eigenpairs, limit: float) -> None:
        self.problem = problem
        self.comm = problem.comm
        self.energies = pairs.energies
        self.vectors = np.array(pairs.vectors, problem.matrix.dtype, order="F")
        self.limit = limit

    def rotate(self, members: np.ndarray, unitary: np.ndarray) -> bool:
        """A long run of nearly equal energies can span more than the residual limit. It then stays as it came."""
        rotated = self.vectors[:, members] @ self.comm.bcast(unitary)
        if not np.all(self.problem.residuals(Eigenpairs(self.energies[members], rotated)) <= self.limit):
            return False
        self.vectors[:, members] = rotated
        return True

    def _diagonalise(self, members: np.ndarray, images: np.ndarray) -> None:
        """Rotate to the eigenvectors of the operator that gave these `images`, in the order of their energies."""
        unitary = np.linalg.eigh(self.comm.inner(self.vectors[:, members], images))[1]
        energies = (self.energies[members] - self.energies[members[0]]) @ np.abs(unitary) ** 2
        steps = np.round(energies / (0.5 * self.limit or 1.0))  # energies that differ by rounding keep their order
        self.rotate(members, unitary[:, np.argsort(steps, kind="stable")])

    def _means(self, members: np.ndarray | slice, images: np.ndarray) -> np.ndarray:
        return self.comm.sum(np.einsum("ij,ij->j", self.vectors[:, members].conj(), images).real)

    def split_by_fragment(self, levels: np.ndarray, fragments: np.ndarray) -> np.ndarray:
        """The fragment of each state, once those that a solver has mixed are apart."""
        for members in _degenerate(levels):
            images = fragments[:, None] * self.vectors[:, members]
            spread = self.comm.norms(images - self.vectors[:, members] * np.rint(self._means(members, images)))
            if spread.max() > _PURE:
                self._diagonalise(members, images)
        return np.rint(self.comm.sum(fragments @ np.abs(self.vectors) ** 2)).astype(np.int64)

    def split_by_spin(self, levels: np.ndarray, square: Problem) -> np.ndarray:
        """The total spin S of each state, from S^2 = S (S + 1), once levels are rotated to have one."""
        for members in _degenerate(levels):
            self._diagonalise(members, square.times(self.vectors[:, members]))
        values = np.zeros(len(levels))
        for members in np.array_split(np.arange(len(levels)), 1 + len(levels) // 64) if len(levels) else ():
            values[members] = self._means(members, square.times(self.vectors[:, members]))
        return (np.rint(np.sqrt(1 + 4 * values)) - 1) / 2
