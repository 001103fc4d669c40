"""Block Lanczos on a transform of H that lifts one slice of the spectrum above the rest."""

from itertools import count as counter
from typing import Protocol

import numpy as np
from scipy import linalg

from mpiscar.spectrum.levels import RESIDUAL_LIMIT, SpectralBounds
from mpiscar.spectrum.linalg.krylov import KrylovBasis, NotConverged
from mpiscar.spectrum.problem import Eigenpairs, Problem

_WIDEST_BLOCK = 64
_MAX_RESTARTS = 40


class Transform(Protocol):
    """A symmetric operator S with the eigenvectors of H, acting on `rows` of this rank's rows."""

    rows: np.ndarray
    block_width: int

    def apply(self, columns: np.ndarray) -> np.ndarray: ...

    def prominence(self, values: np.ndarray) -> np.ndarray:
        """At least 1 for the eigenvalue of S of every level in the slice, and lower far from it."""

    def error(self, values: np.ndarray, residuals: np.ndarray) -> np.ndarray:
        """The residuals in H to expect from these in S."""

    def lift(self, columns: np.ndarray) -> np.ndarray:
        """From an invariant subspace of S to one of H, on all of this rank's rows."""


def basis_capacity(levels: int, block_width: int) -> int:
    """Enough for most slices to converge without a restart."""
    return 4 * levels + 28 * block_width


def block_lanczos(
    problem: Problem,
    transform: Transform,
    low: float,
    high: float,
    bounds: SpectralBounds,
    *,
    levels: int,
    proved: bool,
) -> Eigenpairs:
    """Every eigenpair with low <= E < high. `levels` is their number if `proved`, and otherwise a guess.

    A block of b random vectors finds at most b copies of a level. So whenever the iteration settles while
    copies are missing (or, with no proof, could be), it keeps what it has and starts a new block.
    """
    seeds, width = counter(1), transform.block_width
    basis = KrylovBasis(
        len(transform.rows),
        basis_capacity(levels, width),
        problem.comm,
        lambda columns: problem.random(columns, next(seeds))[transform.rows],
    )
    basis.start_afresh(width)
    goal = 0.5 * bounds.tolerance
    injected, restarts, disappointments, next_check = width, 0, 0, 2 * levels + 6 * width
    while restarts < _MAX_RESTARTS and disappointments < 3:
        while basis.done < min(next_check, basis.size) and basis.has_room:
            problem.check_stop()
            basis.extend(transform.apply)
        values, coordinates, residuals = basis.ritz()
        prominence = transform.prominence(values)
        ranking = np.argsort(-prominence)
        wanted, rest = np.split(ranking, [np.count_nonzero(prominence >= 1)])
        exhausted = basis.done == basis.size
        converged = np.all(transform.error(values[wanted], residuals[wanted]) <= goal)
        # The best of the rest must have come to rest outside, or a level could still be on its way in.
        doubt = transform.prominence(values[rest[:2]] + 1e3 * residuals[rest[:2]] * np.sign(values[rest[:2]]))
        settled = converged and np.all(doubt < 1)
        copies = _most_copies(transform, values[wanted], 1e3 * bounds.tolerance)
        complete = len(wanted) >= levels if proved else settled and copies < injected

        if exhausted or (converged and complete):
            columns = basis.improved(values[wanted], coordinates[:, wanted])
            for _ in range(disappointments):  # real steps also remove the rounding that the basis has gathered
                columns = transform.apply(columns) / values[wanted]
            pairs = rayleigh_ritz(problem, transform.lift(columns)).within(low, high)
            del columns
            if is_accurate(problem, pairs, bounds) and (not proved or len(pairs.energies) == levels):
                return pairs
            goal, disappointments = goal / 10, disappointments + 1
        elif settled:
            width = min(2 * width, _WIDEST_BLOCK)
            basis.lock(values[wanted], coordinates[:, wanted])
            basis.reserve(max(levels, len(wanted)) + basis_capacity(0, width))
            basis.start_afresh(width)
            injected, restarts = injected + width, 0 if injected <= len(wanted) else restarts + _MAX_RESTARTS // 4
        elif not basis.has_room:
            basis.reserve(basis_capacity(len(wanted), width))
            if not basis.has_room:
                kept = ranking[: (len(wanted) + basis.done) // 2]
                basis.restart(values[kept], coordinates[:, kept])
                restarts += 1
        next_check = basis.done + max(width, basis.done // 16)
    raise NotConverged(f"The levels in [{low:.6g}, {high:.6g}] did not converge. Try another spectrum.method.")


def rayleigh_ritz(problem: Problem, columns: np.ndarray) -> Eigenpairs:
    """The best approximations to eigenpairs of H in the span of nearly orthonormal columns."""
    if not columns.shape[1]:
        return Eigenpairs(np.empty(0), columns)
    comm = problem.comm
    projected, overlaps = comm.inner(columns, problem.product @ columns), comm.inner(columns, columns)
    energies, rotation = comm.bcast(linalg.eigh(projected, overlaps))
    return Eigenpairs(energies, (rotation.T @ columns.T).T)


def is_accurate(problem: Problem, pairs: Eigenpairs, bounds: SpectralBounds) -> bool:
    """By true residuals, with room to spare for rotations inside degenerate levels."""
    return bool(np.all(problem.residuals(pairs) <= 0.5 * RESIDUAL_LIMIT * bounds.radius))


def _most_copies(transform: Transform, values: np.ndarray, resolution: float) -> int:
    """The longest run of Ritz values that are too close, in energy, for a residual to tell them apart."""
    values = np.sort(values)
    apart = transform.error(values[1:], np.diff(values)) > resolution
    return int(np.bincount(np.r_[0, np.cumsum(apart)]).max())
