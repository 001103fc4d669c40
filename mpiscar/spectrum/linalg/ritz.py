"""Ritz pairs for the eigenvalues of an operator F nearest a pole p, from a Krylov basis of F or of (F - p)^-1.

Ordinary Ritz values wander through the inside of a spectrum. Those of the inverse cannot: they approach from outside.
A basis of F itself yields them too, as harmonic Ritz values (Paige, Parlett and van der Vorst, Numer. Linear Algebra
Appl. 2, 115 (1995)). If (F - p) Q[:, :done] = Z R, with Z orthonormal, then (F - p)^-1 Z = Q[:, :done] R^-1. That is
again a Krylov decomposition, of the inverse.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

_FARTHEST = 1e100  # stands for a Ritz value of the inverse that is exactly 0


@dataclass(frozen=True, eq=False)
class RitzPairs:
    """Of the inverse: (F - p)^-1 z_i = z_i / offsets[i] + frontier @ couplings[:, i].

    So p + offsets[i] estimates an eigenvalue of F. `frame` takes coordinates on Z and its frontier to those on the
    Krylov basis, and is None where the two are the same.
    """

    offsets: np.ndarray
    couplings: np.ndarray
    vectors: np.ndarray
    frame: np.ndarray | None

    @classmethod
    def of_inverse(cls, projection: np.ndarray, frame: np.ndarray | None = None) -> "RitzPairs":
        done = projection.shape[1]
        values, vectors = linalg.eigh(projection[:done], lower=False, driver="evd")
        offsets = 1 / np.where(np.abs(values) > 1 / _FARTHEST, values, 1 / _FARTHEST)
        return cls(offsets, projection[done:] @ vectors, vectors, frame)

    @classmethod
    def harmonic(cls, projection: np.ndarray, pole: float) -> "RitzPairs":
        size, done = projection.shape
        frame, triangle = linalg.qr(projection - pole * np.eye(size, done))
        pivots = np.diagonal(triangle)
        np.fill_diagonal(triangle, np.where(pivots == 0, 1 / _FARTHEST, pivots))  # a pole on a level shows as such
        inverse = linalg.solve_triangular(triangle[:done], frame[:done], trans="C").conj().T
        return cls.of_inverse(inverse, frame)

    @property
    def residuals(self) -> np.ndarray:
        """|F v - (p + offset) v| of each of the `improved` vectors."""
        return np.linalg.norm(self.couplings, axis=0) * self.offsets**2

    def improved(self, chosen: np.ndarray) -> np.ndarray:
        """The coordinates of offset (F - p)^-1 z: one more step of inverse iteration, at no cost."""
        images = np.vstack([self.vectors[:, chosen], self.couplings[:, chosen] * self.offsets[chosen]])
        return images if self.frame is None else self.frame @ images

    def restart_frame(self, chosen: np.ndarray) -> np.ndarray:
        """What `KrylovBasis.restart` needs to keep these pairs."""
        if self.frame is None:
            return linalg.block_diag(self.vectors[:, chosen], np.eye(len(self.couplings)))
        kept = self.improved(chosen)
        return np.linalg.qr(np.hstack([kept, self.frame[:, len(self.offsets) :]])).Q

    def overlaps(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """block^+ z_i and block^+ frontier, for a block that the first columns of the basis span."""
        padded = np.zeros((coordinates.shape[1], len(self.offsets) + len(self.couplings)), coordinates.dtype)
        padded[:, : len(coordinates)] = coordinates.conj().T
        if self.frame is not None:
            padded = padded @ self.frame
        done = len(self.offsets)
        return padded[:, :done] @ self.vectors, padded[:, done:]


def reach(projection: np.ndarray, values: np.ndarray) -> np.ndarray:
    """|r^+ (T - value)^-1 e_1| for an unrestarted basis of F: how strongly each value still links its two ends.

    It falls as the residuals of the levels near that value do. T is block tridiagonal, so this costs next to nothing
    beside the Ritz pairs.
    """
    size, done = projection.shape
    width = size - done
    bands = min(2 * width, done) - 1
    banded = np.zeros((2 * bands + 1, done), projection.dtype)
    for offset in range(-bands, bands + 1):
        banded[bands - offset, max(offset, 0) : done + min(offset, 0)] = np.diagonal(projection[:done], offset)
    diagonal = banded[bands].copy()
    reaches = []
    for value in values:
        banded[bands] = diagonal - value
        solution = linalg.solve_banded((bands, bands), banded, np.eye(done, width), check_finite=False)
        reaches.append(np.linalg.norm(projection[done:] @ solution))
    return np.array(reaches)
