"""What can be asked of a model without solving it. Where it is too large for that, a shorter chain answers."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.scars import charges
from mpiscar.scars.eigenstates import FEWEST_STATES
from mpiscar.scars.revivals import ProductState, Quenches, pattern_of, periodic_states
from mpiscar.scars.towers import has_towers, names_towers
from mpiscar.spectrum.blocks import block_labels

LONGEST_SHORT_CHAIN = 20
_MOST_QUENCHED_STATES = 100_000  # in a sector: the quenches take about a second
_MOST_SOLVED_STATES = 7000  # in all sectors, and in one block: a dense solve and its search take a few seconds
_MOST_SOLVED_IN_A_BLOCK = 2100
# A short chain should allow the same periodic patterns and momenta as the long one: its length should leave the same
# remainder by the first of these that it can.
_PERIODS = (12, 4, 6, 2, 1)

Resize = Callable[[int, bool], Model | None]
"""The model on a number of sites, at the same filling or (given True) at every filling. None if there is none."""


def largest_sector(model: Model) -> int:
    return max(sector.dimension for sector in model.sectors)


def largest_block(model: Model) -> float:
    """An estimate of its dimension."""
    return max(label.share * sector.dimension for sector in model.sectors for label in block_labels(model, sector))


class Probes:
    def __init__(self, model: Model, resize: Resize = lambda n, every_filling: None) -> None:
        self.model = model
        self._resize = resize

    @cached_property
    def is_integrable(self) -> bool:
        tested = self._own_or_shorter(lambda model: largest_sector(model) <= charges.MOST_STATES)
        return tested is not None and charges.has_local_charge(tested)

    @cached_property
    def reference(self) -> ProductState | None:
        """The test of the model's reference state, if its scars are to come from one."""
        if not names_towers(self.model):
            return None
        tested = self._own_or_shorter(lambda model: _is_quenchable(model) and names_towers(model)) or self.model
        (sector,) = [sector for sector in tested.sectors if has_towers(tested, sector)]
        assert tested.reference is not None and self.model.reference is not None
        return replace(Quenches(tested, sector).examine(tested.reference), configuration=self.model.reference)

    @cached_property
    def reviving_states(self) -> list[ProductState] | None:
        """The periodic product states that revive, best first. None where the model is too large to tell."""
        if not any(map(self._sector_of, periodic_states(self.model.lattice))):
            return []
        tested = self._own_or_shorter(_is_quenchable)
        if tested is None:
            return None
        periodic = periodic_states(tested.lattice)
        found = []
        for sector in tested.sectors:
            inside = [configuration for configuration in periodic if configuration in sector]
            if inside and sector.dimension >= FEWEST_STATES:
                found += Quenches(tested, sector).reviving(inside)
        found.sort(key=lambda state: -state.fidelity)
        return found if tested is self.model else list(self._on_the_long_chain(tested, found))

    def examine(self, configuration: int) -> ProductState | None:
        """The test of any product state. None where it lies outside the sectors, or the model is too large."""
        sector = self._sector_of(configuration)
        return Quenches(self.model, sector).examine(configuration) if sector and _is_quenchable(self.model) else None

    @cached_property
    def solvable(self) -> Model | None:
        """A version of the model that is quickly solved whole, and yet has a sector that can be thermal."""
        return self.model if _is_solvable(self.model) else self.shorter_solvable

    @cached_property
    def shorter_solvable(self) -> Model | None:
        return self._shorter(_is_solvable, every_filling=True)

    def _sector_of(self, configuration: int) -> Sector | None:
        return next((sector for sector in self.model.sectors if configuration in sector), None)

    def _own_or_shorter(self, fits: Callable[[Model], bool]) -> Model | None:
        if fits(self.model):
            return self.model
        # At a dilute chain's own filling, a short one has too few states.
        return self._shorter(fits, every_filling=False) or self._shorter(fits, every_filling=True)

    def _shorter(self, fits: Callable[[Model], bool], *, every_filling: bool) -> Model | None:
        n = self.model.n
        lengths = range(min(n - 1, LONGEST_SHORT_CHAIN), 1, -1)
        for period in _PERIODS:
            for length in (length for length in lengths if (n - length) % period == 0):
                short = self._resize(length, every_filling)
                if short is not None and largest_sector(short) < FEWEST_STATES:
                    break
                if short is not None and fits(short):
                    return short
        return None

    def _on_the_long_chain(self, short: Model, states: list[ProductState]) -> Iterator[ProductState]:
        lattice = self.model.lattice
        periodic = {pattern_of(lattice, configuration): configuration for configuration in periodic_states(lattice)}
        for state in states:
            configuration = periodic.get(pattern_of(short.lattice, state.configuration))
            if configuration is not None and self._sector_of(configuration):
                yield replace(state, configuration=configuration)


def _is_solvable(model: Model) -> bool:
    total = sum(sector.dimension for sector in model.sectors)
    return total <= _MOST_SOLVED_STATES and largest_block(model) <= _MOST_SOLVED_IN_A_BLOCK


def _is_quenchable(model: Model) -> bool:
    return largest_sector(model) <= _MOST_QUENCHED_STATES
