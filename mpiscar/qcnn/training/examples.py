"""The two classes of states that a network learns to tell apart.

q is linear in the density matrix, so a class enters the loss only through its mean state. A random
superposition of its members gives that mean q to about 1 / sqrt(members), and a step needs only a few.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

_RANK_TOLERANCE = 1e-7


def orthonormal(columns: NDArray) -> NDArray:
    """A basis of the columns' span."""
    return scipy.linalg.orth(columns, _RANK_TOLERANCE) if columns.size else columns


@dataclass(frozen=True, eq=False)
class Mixture:
    """The mixed state proportional to Q F F^+ Q, where Q projects the orthonormal `without` away."""

    factor: Any  # F: a NumPy or sparse matrix
    without: NDArray | None = None

    @cached_property
    def scale(self) -> float:
        """What gives the factor a trace of 1."""
        trace = abs(self.factor.conj() * self.factor).sum()
        if self.without is not None:
            trace -= np.sum(abs(self.factor.conj().T @ self.without) ** 2)
        return float(trace**-0.5) if trace > _RANK_TOLERANCE else 0.0

    @property
    def members(self) -> int:
        return int(self.factor.shape[1])

    def superpose(self, coefficients: NDArray) -> NDArray:
        """Over the columns of the identity, the results' q add up to the mixture's."""
        states = self.factor @ coefficients
        if self.without is not None:
            states = states - self.without @ (self.without.conj().T @ states)
        return self.scale * states

    def draw(self, rng: np.random.Generator, count: int) -> NDArray:
        """States whose q add up to an unbiased estimate of the mixture's, exact if it has no more members."""
        if self.members <= count:
            return self.superpose(np.eye(self.members, count))
        phases = np.array([1, 1j, -1, -1j]) / np.sqrt(count)
        return self.superpose(phases[rng.integers(4, size=(self.members, count))])


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    """States as columns over `configurations`, in which site 1 is the top bit.

    Label 1 goes to every state in the span of `scars`. With `on_average` it goes instead to the mixture of
    those columns, which suits a class too wide to hold each of its states to a high q.
    Label 0 goes to the mixture of the columns of `others`. Without those it goes to all that is orthogonal to
    the scars and to the `held_out` states, which training never sees.

    The mixture of the columns of `neighbours` has the scars' own distribution of energies. It takes half of
    label 0, on which a network that only reads the energy can gain nothing.
    """

    configurations: NDArray[np.int64]
    scars: NDArray
    others: Any = None
    held_out: NDArray | None = None
    neighbours: NDArray | None = None
    on_average: bool = False

    @cached_property
    def span(self) -> NDArray:
        return orthonormal(self.scars)

    @cached_property
    def scar_mixture(self) -> Mixture:
        return Mixture(self.scars if self.on_average else self.span)

    @cached_property
    def other_mixture(self) -> Mixture:
        if self.others is not None:
            return Mixture(self.others)
        unlabelled = self.span if self.held_out is None else orthonormal(np.hstack([self.span, self.held_out]))
        return Mixture(scipy.sparse.eye_array(len(self.configurations), format="csr"), unlabelled)

    @cached_property
    def negative_mixture(self) -> Mixture:
        """What training draws label 0 from."""
        others = self.other_mixture
        if self.neighbours is None:
            return others
        parts = [mixture.scale * mixture.factor for mixture in (others, Mixture(self.neighbours))]
        return Mixture(scipy.sparse.hstack([scipy.sparse.csr_array(part) for part in parts]), others.without)
