"""The exact scars among some eigenstates: those given, of low rank or hidden, and the rest of their towers."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import combinations

import numpy as np
import scipy.linalg
from scipy.sparse.csgraph import connected_components

from mpiscar.basis.sector import Sector
from mpiscar.qcnn.engines.sliding import window_state
from mpiscar.qcnn.placement import SiteBasis
from mpiscar.scars import hidden
from mpiscar.scars.anchoring import anchor
from mpiscar.scars.eigenstates import Eigenstates, Series
from mpiscar.scars.rank import Windows, checked_windows
from mpiscar.scars.records import Tower
from mpiscar.scars.rule import Rule, find_rule, obeying_eigenstates, obeys
from mpiscar.scars.rule_text import rule_text
from mpiscar.text import counted

EXACT_EDGE_SHARE = 0.02
"""Of the levels at each end. Simple ground states and their first excitations are no scars, unless a tower has them."""

_WHOLE_WEIGHT = 1 - 1e-8  # of an eigenstate that lies in the span of the model's exact scars
_RARE_SHARE = 0.1  # of the states in the bulk
_RARE_COUNT = 20
_MOST_LEVELS = 40  # degenerate ones that are searched
_MOST_FOLLOWED_STATES = 200_000  # in a sector that is searched for the rest of a tower
_MOST_RUNGS = 200  # states that are tried as the next of a tower
_KINSHIP = 0.5  # the least overlap of two scars' supports in a window, as a share of the smaller, within one tower
_NO_WEIGHT = 1e-11
_SAME_ENERGY = 1e-7  # of the spectrum's width
_SAMPLES = 1 << 14  # configurations that show which patterns a sector allows


class ExactSearch:
    """`states` grows as the search goes on. `references` are kept in place when a level's basis turns."""

    def __init__(self, eigenstates: Eigenstates, windows: Windows, references: Sequence[int]) -> None:
        self._eigenstates = eigenstates
        self._windows = windows
        self._references = references
        self._in_bulk = eigenstates.in_bulk(EXACT_EDGE_SHARE)
        self._tolerance = _SAME_ENERGY * max(bounds.width for bounds in eigenstates.bounds.values())
        self.states: list[int] = np.flatnonzero(eigenstates.columns["exact_scar_weight"] > _WHOLE_WEIGHT).tolist()
        # A model that names no scars may have been solved round those that a short chain showed.
        self.given = list(self.states) if eigenstates.model.has_exact_scars else []
        self.skipped: list[str] = []

    @cached_property
    def suspects(self) -> dict[Series, np.ndarray]:
        """The states in the bulk whose middle window has a low rank."""
        suspects = {series: self._windows.suspects(series) for series in self._eigenstates.series if series.is_large}
        return {series: states[self._in_bulk[states]] for series, states in suspects.items() if len(states)}

    def are_rare(self) -> bool:
        """If they are not, something is conserved that was not found."""
        count = sum(map(len, self.suspects.values()))
        return count <= max(_RARE_COUNT, _RARE_SHARE * self._in_bulk.sum())

    @cached_property
    def degenerate_levels(self) -> list[dict[Series, np.ndarray]]:
        """The states of each level in the bulk that some series has twice, the largest level first."""
        levels = self._eigenstates.levels
        large = [series for series in self._eigenstates.series if series.is_large]
        repeated: set[tuple[tuple, int]] = set()
        for series in large:
            numbers = levels[series.states[self._in_bulk[series.states]]]
            repeated.update((series.charges, level) for level in numbers[1:][np.diff(numbers) == 0].tolist())
        found = []
        for charges, level in sorted(repeated, key=repr):
            inside = (levels == level) & self._eigenstates.has_vector
            parts = {each: each.states[inside[each.states]] for each in large if each.charges == charges}
            found.append({series: states for series, states in parts.items() if len(states)})
        return sorted(filter(None, found), key=_count, reverse=True)

    def add_low_ranks(self) -> None:
        for series, suspects in self.suspects.items():
            for state in suspects.tolist():
                vector = self._eigenstates.in_sites([state])
                if state not in self.states and self._windows.are_low([series], vector)[0]:
                    self._adopt(series.sector, self._eigenstates.energies[state], vector)

    def add_hidden(self) -> None:
        eigenstates = self._eigenstates
        levels = self.degenerate_levels
        affordable = [level for level in levels if hidden.is_affordable(next(iter(level)).sector, _count(level))]
        for level in affordable[:_MOST_LEVELS]:
            series, states = next(iter(level.items()))
            blocks = [eigenstates.in_sites(part) for part in level.values()]
            for scar in hidden.low_rank_states(series.sector, blocks, partial(self._windows.are_low, list(level))).T:
                self._adopt(series.sector, eigenstates.energies[states[0]], scar[:, None])
        if left := len(levels) - len(affordable[:_MOST_LEVELS]):
            self.skipped.append(f"{counted(left, 'degenerate level')}, which would take longer than the solve")

    def towers(self, *, complete: bool) -> list[Tower]:
        """The largest first. With `complete`, each gains the eigenstates that obey its rule, wherever they lie."""
        groups = sorted(self._groups(), key=lambda group: (set(self.given).isdisjoint(group), -len(group)))
        towers = []
        for number, group in enumerate(groups, 1):
            rule = tower_rule(self._eigenstates, group)
            if complete and rule and rule.suffices:
                group = group + self._add_obeying(rule)
            elif complete and rule:
                group = group + self._add_next_rungs(group, rule)
            states = sorted(group, key=lambda state: self._eigenstates.energies[state])
            tower = Tower(
                name=f"exact {number}",
                kind="exact",
                states=tuple(states),
                found=tuple(state for state in states if state not in self.given),
                convincing=tuple(state for state in states if self._is_convincing(state)),
                spacing=self._spacing(states),
                rule=rule_text(rule, self._allowed()) if rule else None,
            )
            towers.append(tower)
        return towers

    def _sector(self, state: int) -> Sector:
        return self._eigenstates.model.sector(int(self._eigenstates.sectors[state]))

    def _adopt(self, sector: Sector, energy: float, vectors: np.ndarray) -> list[int]:
        """Make eigenvectors of one energy into rows, as far as they are not rows yet."""
        eigenstates = self._eigenstates
        distances = np.where(eigenstates.sectors == sector.label, np.abs(eigenstates.energies - energy), np.inf)
        if distances.min() > self._tolerance:
            return []
        level = int(eigenstates.levels[distances.argmin()])
        new = anchor(eigenstates, sector, level, vectors, kept=self.states, references=self._references)
        self.states += new
        return new

    def _add_obeying(self, rule: Rule) -> list[int]:
        model = self._eigenstates.model
        new = []
        for sector in model.sectors:
            if sector.label in self._eigenstates.bounds and sector.dimension <= _MOST_FOLLOWED_STATES:
                energies, vectors = obeying_eigenstates(rule, model, sector)
                for energy in self._distinct(energies):
                    new += self._adopt(sector, energy, vectors[:, np.abs(energies - energy) <= self._tolerance])
        return new

    def _add_next_rungs(self, group: list[int], rule: Rule) -> list[int]:
        """Where a rule's solutions cannot be listed, as on a graph: the states that obey it and continue the ladder."""
        spacing = self._spacing(group)
        if spacing is None:
            return []
        eigenstates = self._eigenstates
        rungs = (eigenstates.energies - eigenstates.energies[group[0]]) / spacing
        is_on_a_rung = np.abs(rungs - rungs.round()) * spacing <= self._tolerance
        is_new = ~np.isin(rungs.round(), rungs[group].round()) & eigenstates.has_vector
        states = np.setdiff1d(np.flatnonzero(is_on_a_rung & is_new & eigenstates.columns["basis_fixed"]), self.states)
        new = [state for state in states[:_MOST_RUNGS].tolist() if obeys(rule, *_on_support(eigenstates, [state]))]
        self.states += new
        return new

    def _is_convincing(self, state: int) -> bool:
        """A given state must show the low rank that the others were found by. Its sector may be half as large."""
        (series,) = [series for series in self._eigenstates.series if state in series.states]
        if state not in self.given:
            return bool(self._in_bulk[state])
        inside = EXACT_EDGE_SHARE <= self._eigenstates.positions[state] <= 1 - EXACT_EDGE_SHARE
        if not inside or not series.can_be_thermal:
            return False
        return bool(self._windows.are_low([series], self._eigenstates.in_sites([state]))[0])

    def _groups(self) -> Iterator[list[int]]:
        """The given scars together. Of the others, those that look alike in a window and are evenly spaced."""
        if not self.states:
            return
        supports = self._supports()
        ranks = np.array([support.shape[1] for support in supports])
        overlaps = np.array([[np.sum(np.abs(a.conj().T @ b) ** 2) for b in supports] for a in supports])
        is_given = np.isin(self.states, self.given)
        are_kin = (overlaps >= _KINSHIP * np.minimum.outer(ranks, ranks)) | np.outer(is_given, is_given)
        families = connected_components(are_kin, directed=False)[1]
        for family in np.unique(families):
            left = np.array(self.states)[families == family].tolist()
            while left:
                group = self._longest_ladder(left)
                yield group
                left = [state for state in left if state not in group]

    def _supports(self) -> list[np.ndarray]:
        """For each scar, orthonormal columns over all the patterns of one window."""
        largest = max(map(self._sector, self.states), key=lambda sector: sector.dimension)
        supports = []
        for state in self.states:
            basis, vector = _on_support(self._eigenstates, [state])
            weights, directions = np.linalg.eigh(window_state(basis, checked_windows(largest)[0], vector))
            supports.append(directions[:, weights > _NO_WEIGHT])
        return supports

    def _distinct(self, energies: np.ndarray) -> np.ndarray:
        ascending = np.sort(energies)
        return ascending[np.diff(ascending, prepend=-np.inf) > self._tolerance]

    def _spacing(self, states: Sequence[int]) -> float | None:
        """The least gap between their energies, if all the gaps are multiples of it."""
        gaps = np.diff(self._distinct(self._eigenstates.energies[list(states)]))
        if not len(gaps) or np.abs(gaps - gaps.min() * np.round(gaps / gaps.min())).max() > self._tolerance:
            return None
        return float(gaps.min())

    def _longest_ladder(self, states: list[int]) -> list[int]:
        """The given ones among these states, or else the most that stand on evenly spaced rungs."""
        energies = self._eigenstates.energies[states]
        if self._spacing(states):
            return states
        if given := [state for state in states if state in self.given]:
            return given
        rungs = self._distinct(energies)
        best = [rungs[0]]
        for low, high in combinations(rungs, 2):
            ladder = [low, high]
            while np.abs(rungs - (ladder[-1] + high - low)).min() <= self._tolerance:
                ladder.append(ladder[-1] + high - low)
            if len(ladder) > max(len(best), 2):  # any two energies are evenly spaced
                best = ladder
        on_ladder = np.abs(np.subtract.outer(energies, best)).min(axis=1) <= len(best) * self._tolerance
        return np.array(states)[on_ladder].tolist()

    def _allowed(self) -> SiteBasis:
        model = self._eigenstates.model
        rng = np.random.default_rng(0)
        samples = [rng.permutation(sector.configurations())[:_SAMPLES] for sector in model.sectors]
        return SiteBasis(model.lattice, np.concatenate(samples))


def _count(level: dict[Series, np.ndarray]) -> int:
    return sum(map(len, level.values()))


def tower_rule(eigenstates: Eigenstates, states: Sequence[int], *, length: int = 0) -> Rule | None:
    """The rule that these states obey. See `find_rule`."""
    return find_rule(*_on_support(eigenstates, states), length=length)


def _on_support(eigenstates: Eigenstates, states: Sequence[int]) -> tuple[SiteBasis, np.ndarray]:
    """States of any sectors, as columns over the configurations that they touch."""
    model = eigenstates.model
    labels = eigenstates.sectors[list(states)]
    parts = []
    for label in np.unique(labels).tolist():
        basis = SiteBasis(model.lattice, model.sector(label).configurations())
        parts.append(basis.on_support(eigenstates.in_sites(np.array(states)[labels == label])))
    configurations = np.concatenate([basis.configurations for basis, _ in parts])
    return SiteBasis(model.lattice, configurations), scipy.linalg.block_diag(*(columns for _, columns in parts))
