"""Stored states that differ only by complex conjugation, or by a sign for each level of each site.

Where H is real, conjugation takes the state at momentum k to the one at -k. Where such signs anticommute with H, they
take the state at E to the one at -E. Neither changes a probability or a Schmidt weight, so one measurement serves up
to four states. A level must be single within its block, since only then is its state the image of its partner's.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement, groupby

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.charges import chiral_weights, signs_of
from mpiscar.basis.model import Model
from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.methods.exact_scars import ExactScars
from mpiscar.store.records import SectorPlan, SliceKey
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates

_LEAST_GAP = 1e-6  # of the spectrum's width. Closer levels may be mixed, and differently so in two solves
_SAMPLED_STATES = 64  # of a block's basis, whose images show where the block goes
_WHOLE_WEIGHT = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class _Operation:
    """Conjugation or not, and then the signs that `chiral_weights` give, if any."""

    conjugates: bool
    weights: np.ndarray | None

    @property
    def energy_sign(self) -> int:
        return 1 if self.weights is None else -1

    def carries(self, source: Block, target: Block) -> bool:
        sample = np.unique(np.linspace(0, source.dimension - 1, _SAMPLED_STATES).astype(int))
        configurations = source.configurations_of(sample)
        images = source.site_rows(configurations)[:, sample]
        if self.conjugates:
            images = images.conj()
        if self.weights is not None:
            lattice = source.sector.lattice
            images = images * signs_of(lattice, self.weights, lattice.words(configurations))[:, None]
        projections = target.site_rows(configurations).conj().T @ images
        return bool(np.all((abs(projections) ** 2).sum(axis=0) > _WHOLE_WEIGHT))


def first_partners(store: Store, model: Model) -> np.ndarray | None:
    """For each stored state, the first of its partners, which may be itself. None where no state has another."""
    operations = _operations(model)
    if not operations or not store.diagonalized:
        return None
    stored = StoredStates.read(store)
    # An exact scar that is stored without its neighbours may not be alone in its level.
    if not stored.has_vector.all() or any(store.slice_attributes(k)["method"] == ExactScars.name for k in stored.keys):
        return None
    firsts = np.arange(len(stored.energies))
    for plan in store.plans.values():
        for states, images in _pairs(stored, model, plan, operations):
            np.minimum.at(firsts, np.maximum(states, images), np.minimum(states, images))
    while (firsts[firsts] != firsts).any():
        firsts = firsts[firsts]
    return firsts if (firsts != np.arange(len(firsts))).any() else None


def _operations(model: Model) -> list[_Operation]:
    weights = chiral_weights(model.operator)
    operations = [_Operation(True, None)] if model.operator.is_real else []
    if weights is not None:
        operations += [_Operation(False, weights), *(_Operation(True, weights) for _ in operations)]
    return operations


def _pairs(
    stored: StoredStates, model: Model, plan: SectorPlan, operations: list[_Operation]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some states of one sector, and their images. Only blocks of one family can be each other's images."""

    @cache
    def block(name: str) -> Block:
        return stored.store.block(SliceKey(plan.sector, name, 0), model.sector(plan.sector))

    by_family = sorted(plan.blocks, key=lambda symmetry: symmetry.family)
    for _, family in groupby(by_family, key=lambda symmetry: symmetry.family):
        singles = {symmetry.name: _single_states(stored, plan, symmetry.name) for symmetry in family}
        for source, target in combinations_with_replacement(singles, 2):
            for operation in operations:
                states, images = _matched(stored.energies, singles[source], singles[target], operation, plan.bounds)
                if (states != images).any() and operation.carries(block(source), block(target)):
                    yield states, images
        block.cache_clear()


def _single_states(stored: StoredStates, plan: SectorPlan, block: str) -> np.ndarray:
    """Those of a block that have no close neighbour in it, by ascending energy."""
    numbers = [number for number, key in enumerate(stored.keys) if (key.sector, key.block) == (plan.sector, block)]
    states = np.flatnonzero(np.isin(stored.slice_numbers, numbers))
    states = states[np.argsort(stored.energies[states])]
    is_wide = np.diff(stored.energies[states], prepend=-np.inf, append=np.inf) > _least_gap(plan.bounds)
    return states[is_wide[:-1] & is_wide[1:]]


def _least_gap(bounds: SpectralBounds) -> float:
    return max(_LEAST_GAP * bounds.width, 4 * bounds.tolerance)


def _matched(
    energies: np.ndarray, states: np.ndarray, others: np.ndarray, operation: _Operation, bounds: SpectralBounds
) -> tuple[np.ndarray, np.ndarray]:
    """The states whose image's energy is among those of the `others`, and those others."""
    if not len(others):
        return others, others
    wanted = operation.energy_sign * energies[states]
    nearest = others[np.searchsorted(energies[others], wanted - bounds.tolerance).clip(max=len(others) - 1)]
    is_there = np.abs(energies[nearest] - wanted) <= bounds.tolerance
    return states[is_there], nearest[is_there]
