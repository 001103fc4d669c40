"""A set of words as a decision diagram, which counts, lists, ranks and samples them without holding them.

Each path from the root takes one level for each site in turn, and spells a word. Prefixes that allow the same
endings share a node, so a chain's sector has a few nodes for each site, whatever its dimension (Knuth, The Art of
Computer Programming, section 7.1.4).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpiscar.basis.constraints import Constraint
from mpiscar.basis.lattice import Lattice
from mpiscar.errors import InputError

MAX_WIDTH = 200_000
"""Nodes for one site. A graph needs many where far-apart site numbers are bonded."""

NOWHERE = -1


@dataclass(frozen=True, eq=False)
class Diagram:
    """`children[node, level]` is the next node, or NOWHERE. `counts[node]` is its number of endings.

    Nodes are numbered site by site, and `starts` has each site's first. The root is 0, and all paths end in the last.
    """

    lattice: Lattice
    children: np.ndarray
    counts: np.ndarray
    starts: np.ndarray

    @classmethod
    def of_layers(cls, lattice: Lattice, layers: Sequence[np.ndarray], accepted: np.ndarray) -> "Diagram":
        """`layers` has each site's children, numbered within the next layer. Nodes with no accepted ending go."""
        endings = np.append(accepted.astype(np.int64), 0)  # NOWHERE reads the last entry
        numbers = np.where(endings > 0, 0, NOWHERE)
        kept = [np.full((1, lattice.levels), NOWHERE)]
        counts = [np.ones(1, np.int64)]
        for depth, layer in reversed(list(enumerate(layers))):
            endings = np.append(endings[layer].sum(axis=1), 0)
            alive = endings > 0
            alive[0] |= depth == 0  # an empty set keeps its root
            kept.insert(0, numbers[layer[alive[:-1]]])
            counts.insert(0, endings[alive])
            numbers = np.where(alive, np.cumsum(alive) - 1, NOWHERE)
        starts = np.cumsum([0, *map(len, kept)])
        children = [np.where(layer < 0, NOWHERE, layer + start) for layer, start in zip(kept, starts[1:], strict=True)]
        return cls(lattice, np.vstack(children).astype(np.int32), np.concatenate(counts), starts)

    @classmethod
    def of_words(cls, lattice: Lattice, words: np.ndarray) -> "Diagram":
        """Of ascending words. From the last site back, prefixes with the same children become one node."""
        layers: list[np.ndarray] = []
        nodes = np.zeros(len(words), np.int64)
        for _ in range(lattice.n):
            levels = lattice.level_of(words, lattice.n)
            words = words >> lattice.bits
            new = np.r_[True, words[1:] != words[:-1]]
            children = np.full((new.sum(), lattice.levels), NOWHERE, np.int32)
            children[np.cumsum(new) - 1, levels] = nodes
            layer, nodes = distinct_rows(children)
            layers.insert(0, layer)
            words = words[new]
        return cls.of_layers(lattice, layers, np.ones(1, bool))

    @property
    def dimension(self) -> int:
        return int(self.counts[0])

    def __contains__(self, word: int) -> bool:
        node = 0
        for level in self.lattice.word_digits(word):
            node = self.children[node, level]
            if node == NOWHERE:
                return False
        return True

    def between(self, start: int, stop: int) -> np.ndarray:
        """The words of these ranks."""
        from mpiscar.basis.elements import Elements
        from mpiscar.basis.orbits import smallest_of_orbits

        return smallest_of_orbits(self, Elements.identity(self.lattice), start, stop)[0]

    def index(self, words: np.ndarray) -> np.ndarray:
        """Each word's rank, or -1."""
        from mpiscar.basis.lookup import fill_ranks

        ranks = np.empty(words.shape, np.int64)
        flat = np.ascontiguousarray(words).ravel()
        fill_ranks(flat, self.children, self._earlier, self.lattice.n, self.lattice.bits, ranks.ravel())
        return ranks

    def at(self, ranks: np.ndarray) -> np.ndarray:
        """The words of any ranks."""
        nodes = np.zeros(len(ranks), np.int64)
        words = np.zeros(len(ranks), np.int64)
        for _ in range(self.lattice.n):
            levels = (self._earlier[nodes] <= ranks[:, None]).sum(axis=1) - 1
            ranks = ranks - self._earlier[nodes, levels]
            nodes = self.children[nodes, levels]
            words = words << self.lattice.bits | levels
        return words

    def sample(self, count: int, seed: int = 0) -> np.ndarray:
        """About `count` distinct words, drawn uniformly and ascending, or all where there are no more."""
        if self.dimension <= count:
            return self.at(np.arange(self.dimension))
        return self.at(np.unique(np.random.default_rng(seed).integers(self.dimension, size=count)))

    @cached_property
    def _earlier(self) -> np.ndarray:
        """For each node and level, the endings that start with a lower level."""
        endings = np.append(self.counts, 0)[self.children]
        return np.cumsum(endings, axis=1) - endings

    def _edges(self, depth: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The parent, level and child of each edge of one site."""
        parents, levels = np.nonzero(self.children[self.starts[depth] : self.starts[depth + 1]] != NOWHERE)
        parents += self.starts[depth]
        return parents, levels, self.children[parents, levels]

    @cached_property
    def occupations(self) -> np.ndarray:
        """For each site and level, how many words have it."""
        prefixes = np.zeros_like(self.counts)
        prefixes[0] = 1
        occupations = np.zeros((self.lattice.n, self.lattice.levels), np.int64)
        for depth in range(self.lattice.n):
            parents, levels, children = self._edges(depth)
            np.add.at(prefixes, children, prefixes[parents])
            np.add.at(occupations[depth], levels, prefixes[parents] * self.counts[children])
        return occupations

    @cached_property
    def witnesses(self) -> np.ndarray:
        """A word through each edge. A sum over single sites that is constant on these is constant on all."""
        first_ranks = np.zeros_like(self.counts)  # of some word through each node
        ranks = []
        for depth in range(self.lattice.n):
            parents, levels, children = self._edges(depth)
            ranks.append(first_ranks[parents] + self._earlier[parents, levels])
            first_ranks[children] = ranks[-1]
        return self.at(np.unique(np.concatenate(ranks)))


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's place among them. It is several times quicker than np.unique on an axis."""
    rows = np.ascontiguousarray(rows)
    packed = rows.view(np.dtype((np.void, rows.shape[1] * rows.itemsize))).ravel()
    _, firsts, places = np.unique(packed, return_index=True, return_inverse=True)
    return rows[firsts], places


def constrained_layers(lattice: Lattice, constraints: Sequence[Constraint]) -> tuple[list[np.ndarray], np.ndarray]:
    """Layers for `Diagram.of_layers`, and for each last node the constraints' sums. The caller picks among those.

    A node holds what the sites so far mean for the rest: each constraint's sum, and what each level of each later
    site would add to it.
    """
    tallies = [_Tally(constraint, lattice) for constraint in constraints]
    states = [tally.start for tally in tallies]
    width = 1
    layers = []
    for site in range(1, lattice.n + 1):
        alive = np.tile(np.arange(lattice.levels) < (1 if site in lattice.frozen else lattice.levels), width)
        states = [tally.step(state, site) for tally, state in zip(tallies, states, strict=True)]
        for tally, state in zip(tallies, states, strict=True):
            alive &= state[:, 0] < tally.ceiling
        nodes, places = distinct_rows(np.hstack([np.zeros((len(alive), 1), np.int32), *states])[alive])
        layer = np.full(len(alive), NOWHERE)
        layer[alive] = places
        layers.append(layer.reshape(width, lattice.levels))
        width = len(nodes)
        if width > MAX_WIDTH:
            raise InputError(
                f"The constraints tie the sites after {site} to the earlier ones in more than {MAX_WIDTH:,} ways, "
                "which is the limit. Number the sites so that bonded ones are close, or use fewer."
            )
        states = np.split(nodes, np.cumsum([1, *(state.shape[1] for state in states)]), axis=1)[1:-1]
    return layers, np.hstack([np.zeros((width, 0), np.int32), *states])


class _Tally:
    """One constraint's share of a node: its sum so far, then what pairs add for each level of each later site."""

    def __init__(self, constraint: Constraint, lattice: Lattice) -> None:
        n = lattice.n
        self.levels = lattice.levels
        self.modulus = constraint.modulus
        self.singles = np.zeros((n, self.levels), np.int32)
        self.pairs = np.zeros((n, self.levels, n, self.levels), np.int32)
        for sites, table in constraint.costs(lattice):
            if len(sites) == 1:
                self.singles[sites[0] - 1] += table
            else:
                self.pairs[min(sites) - 1, :, max(sites) - 1] += table if sites[0] < sites[1] else table.T
        self.has_pairs = self.pairs.any()
        self.start = np.zeros((1, 1 + n * self.levels if self.has_pairs else 1), np.int32)
        # Where sums only grow, a prefix that passes the value is lost, and all costs that pass it are alike.
        only_grows = not self.modulus and self.singles.min() >= 0 and self.pairs.min() >= 0
        bounded = only_grows and constraint.value is not None
        self.ceiling = (constraint.value or 0) + 1 if bounded else np.iinfo(np.int32).max

    def step(self, states: np.ndarray, site: int) -> np.ndarray:
        """Each state after each level of `site`."""
        sums = states[:, :1] + self.singles[site - 1]
        later = np.zeros((len(states), self.levels, 0), np.int32)
        if self.has_pairs:
            sums = sums + states[:, 1 : 1 + self.levels]
            later = states[:, None, 1 + self.levels :] + self.pairs[site - 1, :, site:].reshape(self.levels, -1)
        stepped = np.concatenate([sums[:, :, None], later], axis=2).reshape(sums.size, 1 + later.shape[2])
        return stepped % self.modulus if self.modulus else np.minimum(stepped, self.ceiling)
