"""A basis for degenerate levels that depends on physics, not on the solver."""

from dataclasses import dataclass

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.errors import MpiscarError
from mpiscar.spectrum.levels import RESIDUAL_LIMIT, SpectralBounds, level_numbers
from mpiscar.spectrum.problem import Eigenpairs, Problem

_NEGLIGIBLE = 1e-6  # a projection shorter than this is mostly the solver's error


@dataclass(frozen=True, eq=False)
class Anchors:
    """Rows of the exact scars' projections on a block (orthonormal), and of the reference state's, if any."""

    scars: np.ndarray
    reference: np.ndarray

    @classmethod
    def of(cls, model: Model, block: Block, rows: range | None = None) -> "Anchors":
        scars = independent(block.from_sites(model.exact_scars(block.sector)))
        reference = block.from_sites(model.reference_vector(block.sector))
        part = slice(None) if rows is None else slice(rows.start, rows.stop)
        return cls(scars[part], reference[part])


def independent(columns: np.ndarray) -> np.ndarray:
    """Gram-Schmidt in the given order, leaving out the columns that add nothing."""
    basis = np.empty((len(columns), 0))
    for column in columns.T:
        for _ in range(2):
            column = column - basis @ (basis.T @ column)
        if (length := np.linalg.norm(column)) > _NEGLIGIBLE:
            basis = np.column_stack([basis, column / length])
    return basis


def fix_basis(
    problem: Problem, pairs: Eigenpairs, anchors: Anchors, bounds: SpectralBounds
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Final vectors, and what is known of each.

    In each level the scars' projections come first, then that of the reference state. The rest are arbitrary,
    unless only one is left. Each sign is set against one fixed vector.
    """
    comm, energies, vectors = problem.comm, pairs.energies, np.array(pairs.vectors, order="F")
    limit = RESIDUAL_LIMIT * bounds.radius
    numbers = level_numbers(energies, bounds.tolerance)
    degeneracy = np.bincount(numbers)[numbers]
    fixed = degeneracy == 1
    for number in np.unique(numbers[~fixed]):
        level = slice(*np.searchsorted(numbers, [number, number + 1]))
        anchored = independent(comm.inner(vectors[:, level], np.hstack([anchors.scars, anchors.reference])))
        if count := anchored.shape[1]:
            rotated = vectors[:, level] @ comm.bcast(np.linalg.qr(anchored, mode="complete").Q)
            # A long run of nearly equal energies can span more than the limit. It then stays as it came.
            if np.all(problem.residuals(Eigenpairs(energies[level], rotated)) <= limit):
                vectors[:, level] = rotated
                fixed[level][: count + (count + 1 == len(anchored))] = True
    vectors *= np.where(comm.inner(problem.random(1, seed=0), vectors) < 0, -1.0, 1.0)

    residuals = problem.residuals(Eigenpairs(energies, vectors))
    if not np.all(residuals <= limit):
        raise MpiscarError(
            f"A state near E = {energies[np.argmax(residuals)]:.6g} has residual {residuals.max():.1e}, above the "
            f"limit of {limit:.1e}. Try another spectrum.method."
        )
    return vectors, {
        "energy": energies,
        "residual": residuals,
        "degeneracy": degeneracy,
        "basis_fixed": fixed,
        "exact_scar_weight": (comm.inner(anchors.scars, vectors) ** 2).sum(axis=0),
        "reference_weight": (comm.inner(anchors.reference, vectors) ** 2).sum(axis=0),
    }
