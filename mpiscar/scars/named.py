"""Scars that a user names, and those of a preset that survive extra terms."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mpiscar.basis.model import Model, ScarFormula, scar_rows
from mpiscar.basis.operator import Operator
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError

MAX_RUNG = 10_000_000
"""Configurations in one state of a tower from a raising operator, which is held whole."""

_ROWS_AT_ONCE = 1 << 17
_ROWS_CHECKED = 1 << 15  # of H psi = E psi. A smaller sector is checked on all its rows

State = tuple[np.ndarray, np.ndarray]
"""Ascending configurations and their amplitudes."""


def apply(operator: Operator, state: State) -> State:
    """An operator on a sparse state, across sectors. What cancels is dropped."""
    return operator.apply(*state)


def mean_value(operator: Operator, state: State) -> float:
    configurations = state[0][state[1] != 0]
    amplitudes = state[1][state[1] != 0]
    return float(np.vdot(amplitudes, _amplitudes_on(operator.apply(configurations, amplitudes), configurations)).real)


def _amplitudes_on(state: State, configurations: np.ndarray) -> np.ndarray:
    if not len(state[0]):
        return np.zeros(len(configurations))
    places = np.searchsorted(state[0], configurations).clip(max=len(state[0]) - 1)
    return np.where(state[0][places] == configurations, state[1][places], 0)


def scar_count(model: Model, sector: Sector) -> int:
    """How many exact scars the model names in a sector."""
    return scar_rows(model.exact_scars, sector, sector.between(0, 1)).shape[1]


def exact_scar_energies(model: Model, sector: Sector) -> list[float]:
    """<psi|H|psi> of each, summed over the sector range by range."""
    energies = np.zeros(scar_count(model, sector))
    for first in range(0, sector.dimension if len(energies) else 0, _ROWS_AT_ONCE):
        configurations = sector.between(first, first + _ROWS_AT_ONCE)
        states = scar_rows(model.exact_scars, sector, configurations)
        support = states.any(axis=1)
        images = _image_rows(model.exact_scars, model.operator, sector, configurations[support])
        energies += np.einsum("ij,ij->j", states[support].conj(), images).real
    return energies.tolist()


def _image_rows(formula: ScarFormula, operator: Operator, sector: Sector, configurations: np.ndarray) -> np.ndarray:
    """Some rows of an operator that keeps the sector, applied to each scar."""
    lattice = sector.lattice
    rows, reached, elements = operator.transitions.rows(lattice.words(configurations))
    reached, places = np.unique(reached, return_inverse=True)
    parts = elements[:, None] * scar_rows(formula, sector, lattice.configurations(reached))[places]
    images = np.zeros((len(configurations), parts.shape[1]), parts.dtype)
    np.add.at(images, rows, parts)
    return images


@dataclass(frozen=True, eq=False)
class NamedScars:
    """Explicit superpositions, and the tower Q^m |vacuum> for m = 0, 1, ... of a raising operator Q."""

    states: tuple[Mapping[int, float], ...]
    raising: Operator | None = None
    vacuum: int = 0

    def __call__(self, sector: Sector, configurations: np.ndarray) -> np.ndarray:
        columns = [_amplitudes_on(state, configurations) for state in _named_in(self, sector)]
        return np.column_stack(columns) if columns else np.zeros((len(configurations), 0))


@lru_cache(maxsize=2)
def _named_in(scars: NamedScars, sector: Sector) -> list[State]:
    """The part of each that lies in the sector, if any does, normalised."""
    states = [(np.array(sorted(state)), np.array([state[x] for x in sorted(state)])) for state in scars.states]
    parts = []
    for configurations, amplitudes in (*states, *_tower(scars, sector)):
        inside = (sector.index(configurations) >= 0) & (amplitudes != 0)
        if inside.any():
            parts.append((configurations[inside], amplitudes[inside] / np.linalg.norm(amplitudes[inside])))
    return parts


def _tower(scars: NamedScars, sector: Sector) -> Iterator[State]:
    """Up to the state that Q annihilates, or that has left the sector for good."""
    if scars.raising is None:
        return
    rung = (np.array([scars.vacuum]), np.ones(1))
    for _ in range(_highest_rung(scars.raising, scars.vacuum, sector)):
        yield rung
        if len(rung[0]) > MAX_RUNG:
            raise InputError(f"A power of raising spreads over more than {MAX_RUNG:,} configurations. Lower n.")
        rung = scars.raising.apply(rung[0], rung[1] / np.linalg.norm(rung[1]))
        if not len(rung[0]):
            return
    yield rung


def _highest_rung(raising: Operator, vacuum: int, sector: Sector) -> int:
    """Where Q always raises a constraint's sum, or always lowers it, few powers can reach the sector's value."""
    lattice = sector.lattice
    highest = lattice.n * (lattice.levels - 1)
    for constraint in sector.constraints:
        change = constraint.change(raising).within(sector.excluded)
        same_moves = np.array_equal(change.after, raising.after) and np.array_equal(change.before, raising.before)
        if len(change) and same_moves and not constraint.modulus:
            steps = np.rint((change.coefficients / raising.coefficients).real)
            if np.ptp(steps) == 0 and np.allclose(change.coefficients, steps * raising.coefficients):
                start = constraint.operator(lattice).diagonal(np.array([vacuum]))[0]
                highest = min(highest, int(((constraint.value or 0) - start) // steps[0]))
    return highest


@dataclass(frozen=True, eq=False)
class SurvivingScars:
    """Those of a preset's exact scars that are still eigenstates of the full Hamiltonian."""

    formula: ScarFormula
    hamiltonian: Operator

    def __call__(self, sector: Sector, configurations: np.ndarray) -> np.ndarray:
        survives = _survivors(self, sector)
        if not survives.any():
            return np.zeros((len(configurations), 0))
        return scar_rows(self.formula, sector, configurations)[:, survives]


@lru_cache(maxsize=64)
def _survivors(scars: SurvivingScars, sector: Sector) -> np.ndarray:
    configurations = sector.sample(_ROWS_CHECKED)
    states = scar_rows(scars.formula, sector, configurations)
    images = _image_rows(scars.formula, scars.hamiltonian, sector, configurations)
    norms = np.linalg.norm(states, axis=0)
    energies = np.einsum("ij,ij->j", states.conj(), images) / np.where(norms, norms, 1) ** 2
    scale = np.abs(scars.hamiltonian.coefficients).sum()
    return (norms > 0) & (np.linalg.norm(images - energies * states, axis=0) <= 1e-12 * scale * norms)


@dataclass(frozen=True, eq=False)
class ScarsOfFragment:
    """The parts of the scars of a `whole` sector that lie in one of its fragments. They are eigenstates too."""

    formula: ScarFormula
    whole: Sector

    def __call__(self, sector: Sector, configurations: np.ndarray) -> np.ndarray:
        norms = _norms_in_fragment(self, sector)
        return scar_rows(self.formula, self.whole, configurations)[:, norms > 0] / norms[norms > 0]


@lru_cache(maxsize=8)
def _norms_in_fragment(scars: ScarsOfFragment, sector: Sector) -> np.ndarray:
    return np.linalg.norm(scar_rows(scars.formula, scars.whole, sector.configurations()), axis=0)
