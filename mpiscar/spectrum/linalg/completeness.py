"""A bound on the chance that block Lanczos has missed a level, for any spectrum.

docs/reference/solver.md gives the whole argument.

Let W be the block of b Gaussian vectors that the run started from, and u an eigenvector at offset t from the pole.
The Krylov decomposition fixes u's overlap with W in terms of its overlap f with the frontier, where |f| <= 1:

    W^+ u = M(t) f,    M(t) = W^+ frontier + sum_i (W^+ z_i) r_i^+ t t_i / (t_i - t).

Here z_i, t_i and r_i are the Ritz vectors, offsets and couplings. Take a stretch of offsets with k converged Ritz
values. Their terms have rank k. If the other terms are below e there, and the stretch holds k + 1 eigenvectors U, then
the b x (k + 1) matrix W^+ U has a singular value below e sqrt(k + 1). But that matrix is Gaussian, so this is unlikely.
"""

import math
from itertools import pairwise

import numpy as np

from mpiscar.spectrum.linalg.ritz import RitzPairs

RISK = 1e-15
"""For each random block. A run of a million of them stays below 1e-9."""

_UNRESOLVED = 1e7  # Ritz values closer than this many residuals share a stretch, or their terms would swamp the bound
_GRID_POINTS = 65
_GRID_RATIO = 1.3  # between successive points' distances from the nearest pole of M
_GRID_SAFETY = 10  # M is a rational function, sampled more finely than the distance to its poles


def most_copies(ritz: RitzPairs, converged: np.ndarray) -> int:
    """The longest run of these Ritz values that their residuals cannot tell apart."""
    return max(map(len, _clusters(ritz, converged)))


def is_complete(
    ritz: RitzPairs, found: np.ndarray, start: np.ndarray, offsets: tuple[float, float], dimension: int
) -> bool:
    """Whether the interval of `offsets` holds no more eigenvalues than the Ritz values `found` in it, but for `RISK`.

    `start` holds the coordinates of W in the Krylov basis, and `dimension` is that of the whole space.
    """
    width = start.shape[1]
    on_ritz_vectors, on_frontier = ritz.overlaps(start)
    outer_terms = _outer_terms(ritz, found, on_ritz_vectors, on_frontier, offsets)

    # The terms of converged values are tiny one by one, so the triangle inequality serves.
    positions = ritz.offsets[found]
    strengths = np.linalg.norm(on_ritz_vectors[:, found], axis=0) * np.linalg.norm(ritz.couplings[:, found], axis=0)
    strengths *= np.abs(positions) * max(np.abs(offsets))
    clusters = _clusters(ritz, found)
    borders = [(ritz.offsets[a[-1]] + ritz.offsets[b[0]]) / 2 for a, b in pairwise(clusters)]
    for cluster, low, high in zip(clusters, [offsets[0], *borders], [*borders, offsets[1]], strict=True):
        others = ~np.isin(found, cluster)
        distances = np.maximum(low - positions[others], positions[others] - high)
        bound = outer_terms + np.sum(strengths[others] / distances)
        levels = len(cluster) + 1
        if not bound * math.sqrt(levels) < _unlikely_singular_value(width, levels, dimension):
            return False
    return True


def _clusters(ritz: RitzPairs, chosen: np.ndarray) -> list[np.ndarray]:
    """Ascending runs of indices. With nothing chosen, there is one empty run."""
    order = chosen[np.argsort(ritz.offsets[chosen])]
    offsets = ritz.offsets[order]
    rounding = np.finfo(float).eps * np.abs(offsets).max(initial=0)
    blur = _UNRESOLVED * np.maximum(ritz.residuals[order], rounding)
    return np.split(order, 1 + np.flatnonzero(np.diff(offsets) > blur[1:] + blur[:-1]))


def _outer_terms(
    ritz: RitzPairs, found: np.ndarray, on_ritz_vectors: np.ndarray, on_frontier: np.ndarray,
    offsets: tuple[float, float],
) -> float:  # fmt: skip
    """The largest norm over the interval of M without the terms of `found`. These terms are large, but cancel."""
    rest = np.setdiff1d(np.arange(len(ritz.offsets)), found)
    poles = ritz.offsets[rest]
    points = _graded_grid(*offsets, poles)[:, None]
    terms = on_ritz_vectors[:, None, rest] * ritz.couplings[None, :, rest].conj()
    values = on_frontier.ravel() + (points * poles / (poles - points)) @ terms.reshape(on_frontier.size, len(rest)).T
    return _GRID_SAFETY * float(np.linalg.norm(values, axis=1).max())


def _graded_grid(low: float, high: float, poles: np.ndarray) -> np.ndarray:
    """Even steps, and towards each end steps that shrink with the distance to the nearest pole outside."""
    length = high - low
    points = [np.linspace(low, high, _GRID_POINTS)]
    for end, inwards in ((low, 1), (high, -1)):
        nearest = np.clip(np.abs(poles - end).min(initial=length), np.finfo(float).eps * length, length)
        distances = nearest * (_GRID_RATIO ** np.arange(math.log(length / nearest, _GRID_RATIO)) - 1)
        points.append(end + inwards * distances)
    return np.concatenate(points)


def _unlikely_singular_value(rows: int, columns: int, dimension: int) -> float:
    """An s so small that, but for `RISK`, no run of up to `rows` neighbouring eigenvectors has one below it.

    If the least singular value of a Gaussian matrix of j columns is below s, then some column lies within s sqrt(j) of
    the others' span. That distance squared is chi-squared with v = rows - j + 1 degrees of freedom, and
    P(chi^2 < x) <= (x / 2)^(v / 2) / Gamma(v / 2 + 1). There are at most dimension x rows such runs.
    """
    freedom = rows - columns + 1
    if freedom < 1:
        return 0.0
    log_chance = math.log(RISK / (dimension * rows * columns))
    square = 2 * math.exp((log_chance + math.lgamma(freedom / 2 + 1)) * 2 / freedom)
    return math.sqrt(square / columns)
