"""The automorphisms of a coloured hypergraph, by individualisation and refinement.

The method is that of nauty (McKay and Piperno, J. Symb. Comput. 60, 94 (2014)), with 64-bit hashes for colours.
It is written out here because the caller must be able to turn down an automorphism in the middle of the search.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Accept = Callable[[np.ndarray, np.ndarray], bool]
"""Given the images of the points, and which of those are decided, whether an automorphism may follow."""

MAX_REJECTIONS = 500
"""Choices that the caller may turn down. More mean that the graph is far more symmetric than its problem."""


class TooManyAutomorphisms(Exception):
    pass


def mixed(values: np.ndarray, salt: int = 0) -> np.ndarray:
    """The hash of SplitMix64 (Steele, Lea and Flood, 2014)."""
    values = values.astype(np.uint64) + np.uint64((salt + 1) * 0x9E3779B97F4A7C15 % 2**64)
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)


@dataclass(frozen=True, eq=False)
class Hypergraph:
    """Points in sites of `levels` each. An edge is a set of arrows, each from a point of `tails` to one of `heads`.

    An automorphism keeps the points' `colours`, the edges' `edge_colours`, and which points share a site.
    """

    levels: int
    colours: np.ndarray
    heads: np.ndarray
    tails: np.ndarray
    edge_colours: np.ndarray

    def edge_hashes(self, colours: np.ndarray) -> np.ndarray:
        return mixed(mixed(colours, 1)[self.heads] + mixed(colours, 2)[self.tails]).sum(axis=1)

    def refined(self, colours: np.ndarray) -> np.ndarray:
        """Tell points apart by the colours round them, until that tells no more."""
        count = 0
        while len(set(colours.tolist())) > count:
            count = len(set(colours.tolist()))
            edges = mixed(self.edge_hashes(colours) + self.edge_colours.astype(np.uint64))
            sites = mixed(colours, 3).reshape(-1, self.levels).sum(axis=1)
            colours = mixed(colours, 4) + np.repeat(mixed(sites), self.levels)
            np.add.at(colours, self.heads.ravel(), np.repeat(edges, self.heads.shape[1]))
            np.add.at(colours, self.tails.ravel(), np.repeat(mixed(edges), self.tails.shape[1]))
        return colours

    def singling_out(self, colours: np.ndarray, point: int) -> np.ndarray:
        return self.refined(np.where(np.arange(len(colours)) == point, mixed(colours, 5), colours))


def automorphisms(graph: Hypergraph, accept: Accept, limit: int, first: int) -> tuple[list[np.ndarray], bool]:
    """Generators of the accepted automorphisms, as the image of each point, and whether the search came to its end.

    The group's order is at most `limit`. The image of the point `first` is decided before all others.
    """
    search = _Search(graph, accept, first)
    generators: list[np.ndarray] = []
    order = 1
    for depth, point in reversed(list(enumerate(search.base))):  # up the chain of stabilisers
        colours = search.path[depth]
        orbit = {point}
        for other in np.flatnonzero(colours == colours[point]).tolist():
            if other in orbit:
                continue
            found = search.completed(graph.singling_out(colours, other), depth + 1)
            if found is not None:
                generators.append(found)
                orbit = _orbit(point, generators)
            if order * len(orbit) > limit:
                raise TooManyAutomorphisms
            if search.rejections > MAX_REJECTIONS:
                return generators, False
        order *= len(orbit)
    return generators, True


class _Search:
    """`path` holds the colours after singling out each point of `base` in turn, until no two points are alike."""

    def __init__(self, graph: Hypergraph, accept: Accept, first: int) -> None:
        self.graph = graph
        self.accept = accept
        self.rejections = 0
        self.base: list[int] = []
        self.path = [graph.refined(graph.colours)]
        self.decided = [_alone(self.path[0])]
        while not self.decided[-1].all():
            self.base.append(self._next_point() if self.decided[-1][first] else first)
            self.path.append(graph.singling_out(self.path[-1], self.base[-1]))
            self.decided.append(_alone(self.path[-1]))

    def _next_point(self) -> int:
        """The one with most edges to points that have been decided, so that a wrong choice shows early."""
        decided = self.decided[-1]
        heads = self.graph.heads
        ties = (decided & ~self.decided[0])[heads].sum(axis=1)
        scores = np.bincount(heads.ravel(), np.repeat(ties, heads.shape[1]), len(decided))
        return int(np.where(decided, -1, scores).argmax())

    def completed(self, colours: np.ndarray, depth: int) -> np.ndarray | None:
        """An accepted automorphism that takes the colours of `path[depth]` to these."""
        model = self.path[depth]
        if self.rejections > MAX_REJECTIONS or not np.array_equal(np.sort(colours), np.sort(model)):
            return None
        images = np.argsort(colours)[np.argsort(np.argsort(model))]
        if not self.accept(images, self.decided[depth]):
            self.rejections += 1
            return None
        if depth == len(self.base):
            return images
        for point in np.flatnonzero(colours == model[self.base[depth]]).tolist():
            found = self.completed(self.graph.singling_out(colours, point), depth + 1)
            if found is not None:
                return found
        return None


def _alone(colours: np.ndarray) -> np.ndarray:
    _, classes, sizes = np.unique(colours, return_inverse=True, return_counts=True)
    return sizes[classes] == 1


def _orbit(point: int, generators: list[np.ndarray]) -> set[int]:
    orbit = {point}
    shell = {point}
    while shell:
        shell = {int(images[member]) for images in generators for member in shell} - orbit
        orbit |= shell
    return orbit
