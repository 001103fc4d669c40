"""The eigenstates that a search looks at, whether they are in memory or in a store."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from mpiscar.analysis.observables import Measure, measure_block
from mpiscar.basis.block import Block
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model
from mpiscar.basis.sampling import sample_block
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry
from mpiscar.spectrum.blocks import block_labels, block_problem
from mpiscar.spectrum.degenerate import Anchors, fix_basis
from mpiscar.spectrum.levels import SpectralBounds, level_numbers
from mpiscar.spectrum.methods.dense import diagonalize

EDGE_SHARE = 0.05
"""Of the levels at each end, where a state is not tested: neighbours are far apart there, and none is thermal."""

FEWEST_STATES = 200
"""Among fewer states that H mixes, "thermal" has no meaning, and low entropy or a revival can be chance."""
_FEWEST_MULTIPLETS = 100
_AMPLITUDES_AT_ONCE = 1 << 23


@dataclass(frozen=True, eq=False)
class Series:
    """The states with one set of quantum numbers, by ascending energy.

    `size` counts the states that H would mix with them if the lattice had no symmetry. Where the total spin is
    conserved, `multiplets` counts those of their own spin.
    """

    block: int
    sector: Sector
    fragment: int | None
    spin: float | None
    states: np.ndarray
    size: int
    multiplets: int

    @property
    def is_large(self) -> bool:
        return self.size >= FEWEST_STATES and self.multiplets >= _FEWEST_MULTIPLETS

    @property
    def can_be_thermal(self) -> bool:
        """Large enough for a scar that the job names, which is one test and not the best of many."""
        return 2 * self.size >= FEWEST_STATES and 2 * self.multiplets >= _FEWEST_MULTIPLETS

    @property
    def charges(self) -> tuple:
        """Equal for the series that differ only by a symmetry of the lattice, and so look alike in a window."""
        return self.sector.label, self.size, self.spin


class Eigenstates(ABC):
    """`columns` are the solver's. `whole` says that each block has all of its levels.

    A search may choose another basis inside a degenerate level. It is kept in `rotated` until the caller saves it.
    """

    def __init__(
        self,
        model: Model,
        blocks: Sequence[tuple[Sector, Symmetry]],
        block_numbers: np.ndarray,
        columns: Mapping[str, np.ndarray],
        bounds: Mapping[int, SpectralBounds],
        *,
        whole: bool,
    ) -> None:
        self.model = model
        self.blocks = blocks
        self.block_numbers = block_numbers
        self.columns = {name: np.array(values) for name, values in columns.items()}
        self.bounds = bounds
        self.whole = whole
        self.energies = self.columns["energy"]
        self.sectors = np.array([sector.label for sector, _ in blocks], int)[block_numbers]
        self.stretches = np.zeros(len(block_numbers), int)  # equal for states of a block with no level missing between
        self.has_vector = np.ones(len(block_numbers), bool)  # a large run may keep only some
        self.rotated: dict[int, np.ndarray] = {}

    @abstractmethod
    def block(self, number: int) -> Block: ...

    @abstractmethod
    def solved_amplitudes(self, states: np.ndarray) -> np.ndarray:
        """A column for each of some ascending states of one block, as the solver left it."""

    @abstractmethod
    def measure(self, name: str, measure: Measure) -> dict[str, np.ndarray]:
        """Columns over all the states, as the solver left them. They may be kept under `name`.

        The measure must be phase-blind, in the sense of `Column`.
        """

    @abstractmethod
    def covers(self, sector: int, low: float, high: float) -> bool:
        """Whether every level of the sector between these energies is here."""

    def amplitudes(self, states: np.ndarray) -> np.ndarray:
        amplitudes = np.array(self.solved_amplitudes(states))
        for column, state in enumerate(states.tolist()):
            if state in self.rotated:
                amplitudes[:, column] = self.rotated[state]
        return amplitudes

    def in_sites(self, states: Sequence[int] | np.ndarray) -> np.ndarray:
        """A column for each of some states of one sector, over its configurations."""
        ascending, places = np.unique(states, return_inverse=True)
        parts = [
            self.block(number).to_sites(self.amplitudes(ascending[self.block_numbers[ascending] == number]))
            for number in np.unique(self.block_numbers[ascending]).tolist()
        ]
        return np.hstack(parts)[:, places]

    def overlaps(self, configuration: int) -> np.ndarray:
        """|<configuration|state>|^2 of every state. It is 0 for those that have no vector."""
        overlaps = np.zeros(len(self.energies))
        for number, (sector, _) in enumerate(self.blocks):
            states = np.flatnonzero((self.block_numbers == number) & self.has_vector)
            if configuration not in sector or not len(states):
                continue
            projection = self.block(number).project(np.array([configuration]), np.ones(1))
            step = max(_AMPLITUDES_AT_ONCE // len(projection), 1)
            for first in range(0, len(states), step) if projection.any() else ():
                part = states[first : first + step]
                overlaps[part] = np.abs(projection.conj() @ self.amplitudes(part)) ** 2
        return overlaps

    @cached_property
    def levels(self) -> np.ndarray:
        """A number for each state, which the states of one sector at one energy share."""
        numbers = np.zeros(len(self.energies), int)
        for label, bounds in self.bounds.items():
            inside = self.sectors == label
            numbers[inside] = numbers.max(initial=0) + 1 + level_numbers(self.energies[inside], bounds.tolerance)
        return numbers

    @cached_property
    def series(self) -> list[Series]:
        return [series for number in np.unique(self.block_numbers).tolist() for series in self._block_series(number)]

    def _block_series(self, number: int) -> Iterator[Series]:
        sector, symmetry = self.blocks[number]
        states = np.flatnonzero(self.block_numbers == number)
        states = states[np.argsort(self.levels[states], kind="stable")]
        has_fragments = "fragment" in self.columns and self.block(number).fragments is not None
        for fragment, of_fragment in _split(states, self.columns["fragment"] if has_fragments else None):
            size = len(of_fragment) if has_fragments else symmetry.configurations or sector.dimension
            for spin, members in _split(of_fragment, self.columns.get("total_spin")):
                multiplets = size if spin is None else _multiplets(sector.lattice, spin)
                yield Series(
                    number, sector, None if fragment is None else int(fragment), spin, members, size, multiplets
                )

    @cached_property
    def positions(self) -> np.ndarray:
        """For each state, the share of its block's levels that lie below it."""
        positions = np.zeros(len(self.energies))
        for number in np.unique(self.block_numbers).tolist():
            states = np.flatnonzero(self.block_numbers == number)
            if self.whole:
                positions[states] = _midranks(self.levels[states])
            else:  # a local Hamiltonian's density of levels is close to a Gaussian
                block = self.block(number)
                sample = sample_block(self.model.operator, block.sector, block.symmetry)
                positions[states] = special.ndtr((self.energies[states] - sample.mean) / (sample.variance**0.5 or 1.0))
        return positions

    def in_bulk(self, edge_share: float) -> np.ndarray:
        """Which states lie in a large series, and outside this share of the levels at each end of the spectrum."""
        in_bulk = (edge_share <= self.positions) & (self.positions <= 1 - edge_share)
        for series in self.series:
            in_bulk[series.states] &= series.is_large
        return in_bulk


def _split(states: np.ndarray, column: np.ndarray | None) -> Iterator[tuple[float | None, np.ndarray]]:
    """The states with each value of a column. A column that is missing, or NaN, splits nothing."""
    if column is None or np.isnan(column[states]).all():
        yield None, states
        return
    order = np.argsort(column[states], kind="stable")
    values, firsts = np.unique(column[states][order], return_index=True)
    yield from zip(values.tolist(), np.split(states[order], firsts[1:]), strict=True)


def _midranks(levels: np.ndarray) -> np.ndarray:
    """From 0 at the lowest level to 1 at the highest, with the states of one level together at its middle."""
    ordered = np.sort(levels)
    ranks = (np.searchsorted(ordered, levels) + np.searchsorted(ordered, levels, side="right") - 1) / 2
    return np.where(levels == ordered[0], 0, np.where(levels == ordered[-1], 1, ranks / max(len(levels) - 1, 1)))


def _multiplets(lattice: Lattice, spin: float) -> int:
    """The states with S^z = S, less those with S^z = S + 1."""
    counts = (np.polynomial.Polynomial(np.ones(lattice.levels)) ** lattice.n).coef
    lowered = round(lattice.n * (lattice.levels - 1) / 2 - spin)
    return round(np.diff(counts, prepend=0)[lowered])


class DenseEigenstates(Eigenstates):
    """All the eigenstates of a small model, or of those of its blocks that hold the configuration `holding`."""

    def __init__(self, model: Model, *, symmetric: bool = True, holding: int | None = None) -> None:
        self._blocks: list[Block] = []
        self._vectors: list[np.ndarray] = []
        parts = []
        bounds = {}
        for sector in model.sectors:
            blocks = [Block.build(sector, symmetry) for symmetry in block_labels(model, sector, symmetric=symmetric)]
            blocks = [block for block in blocks if block.dimension and _holds(block, holding)]
            problems = [block_problem(model, block) for block in blocks]
            solutions = [diagonalize(problem) for problem in problems]
            if not solutions:
                continue
            energies = np.concatenate([pairs.energies for pairs in solutions])
            bounds[sector.label] = SpectralBounds(float(energies.min()), float(energies.max()))
            for block, problem, pairs in zip(blocks, problems, solutions, strict=True):
                vectors, columns = fix_basis(problem, pairs, Anchors.of(model, block), bounds[sector.label])
                self._blocks.append(block)
                self._vectors.append(vectors)
                parts.append(columns)
        counts = [block.dimension for block in self._blocks]
        self._firsts = np.cumsum([0, *counts])
        names = {name for part in parts for name in part}
        columns = {
            name: np.concatenate([part.get(name, np.full(len(part["energy"]), np.nan)) for part in parts])
            for name in names
        }
        labels = [(block.sector, block.symmetry) for block in self._blocks]
        super().__init__(model, labels, np.repeat(np.arange(len(counts)), counts), columns, bounds, whole=True)

    def block(self, number: int) -> Block:
        return self._blocks[number]

    def solved_amplitudes(self, states: np.ndarray) -> np.ndarray:
        number = self.block_numbers[states[0]]
        return self._vectors[number][:, states - self._firsts[number]]

    def measure(self, name: str, measure: Measure) -> dict[str, np.ndarray]:
        parts = [measure_block(measure, self.model, *pair) for pair in zip(self._blocks, self._vectors, strict=True)]
        return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}

    def covers(self, sector: int, low: float, high: float) -> bool:
        return True


def _holds(block: Block, configuration: int | None) -> bool:
    if configuration is None:
        return True
    return configuration in block.sector and bool(block.project(np.array([configuration]), np.ones(1)).any())
