"""Scars that a user names, and those of a preset that survive extra terms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mpiscar.basis.model import ScarFormula
from mpiscar.basis.operator import Operator
from mpiscar.basis.sector import Sector

State = tuple[np.ndarray, np.ndarray]
"""Ascending configurations and their amplitudes."""


def apply(operator: Operator, state: State) -> State:
    """The real part of an operator on a sparse state, across sectors. What cancels is dropped."""
    configurations, amplitudes = state
    factors: dict[int, np.ndarray] = {}
    for (flips, ones), c in operator.items():
        factors[flips] = factors.get(flips, 0) + c.real * (configurations & ones == ones)
    reached = np.concatenate([configurations[:0], *(configurations[f != 0] ^ flips for flips, f in factors.items())])
    parts = np.concatenate([amplitudes[:0], *((f * amplitudes)[f != 0] for f in factors.values())])
    unique, where = np.unique(reached, return_inverse=True)
    sums = np.bincount(where, parts)
    kept = np.abs(sums) > 1e-13 * np.abs(parts).max(initial=0)
    return unique[kept], sums[kept]


def mean_value(operator: Operator, state: State) -> float:
    support = (state[0][state[1] != 0], state[1][state[1] != 0])
    image = apply(operator, support)
    _, here, there = np.intersect1d(support[0], image[0], assume_unique=True, return_indices=True)
    return float(support[1][here] @ image[1][there])


def _in_sector(state: State, sector: Sector) -> np.ndarray:
    vector = np.zeros(sector.dimension)
    _, here, there = np.intersect1d(sector.configurations(), state[0], assume_unique=True, return_indices=True)
    vector[here] = state[1][there]
    return vector


@dataclass(frozen=True, eq=False)
class NamedScars:
    """Explicit superpositions, and the tower Q^m |vacuum> for m = 0, 1, ... of a raising operator Q."""

    states: tuple[Mapping[int, float], ...]
    raising: Operator | None = None
    vacuum: int = 0

    def __call__(self, sector: Sector) -> np.ndarray:
        states = [(np.array(list(state), np.int64), np.array(list(state.values()))) for state in self.states]
        if self.raising is not None:
            rung = (np.array([self.vacuum]), np.ones(1))
            for _ in range(sector.lattice.n + 1):
                states.append(rung)
                rung = apply(self.raising, (rung[0], rung[1] / np.linalg.norm(rung[1])))
                if not len(rung[0]) or len(rung[0]) > sector.dimension:  # too wide to lie in this sector
                    break
        vectors = np.column_stack([_in_sector(state, sector) for state in states])
        norms = np.linalg.norm(vectors, axis=0)
        return vectors[:, norms > 0] / norms[norms > 0]


@dataclass(frozen=True, eq=False)
class SurvivingScars:
    """Those of a preset's exact scars that are still eigenstates of the full Hamiltonian."""

    formula: ScarFormula
    hamiltonian: Operator

    def __call__(self, sector: Sector) -> np.ndarray:
        scars, scale = self.formula(sector), sum(map(abs, self.hamiltonian.values()))
        survives = []
        for scar in scars.T:
            image = _in_sector(apply(self.hamiltonian, (sector.configurations()[scar != 0], scar[scar != 0])), sector)
            survives.append(np.linalg.norm(image - (scar @ image) * scar) <= 1e-12 * scale)
        return scars[:, np.array(survives, bool)]
