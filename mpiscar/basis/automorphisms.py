"""The automorphisms of a coloured hypergraph, by individualisation and refinement.

The method is that of nauty (McKay and Piperno, J. Symb. Comput. 60, 94 (2014)), with 64-bit hashes for colours.
It is written out here because the caller must be able to turn down an automorphism in the middle of the search.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

MAX_REJECTIONS = 200
"""Automorphisms that the caller may turn down. More mean that the graph is far more symmetric than its problem."""


class TooManyAutomorphisms(Exception):
    pass


class TooManyRejections(Exception):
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


def automorphisms(graph: Hypergraph, accept: Callable[[np.ndarray], bool], limit: int) -> list[np.ndarray]:
    """Generators of the group of accepted automorphisms, as the image of each point. Its order is at most `limit`."""
    search = _Search(graph, accept)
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
        order *= len(orbit)
        if order > limit:
            raise TooManyAutomorphisms
    return generators


class _Search:
    """`path` holds the colours after singling out each point of `base` in turn, until no two points are alike."""

    def __init__(self, graph: Hypergraph, accept: Callable[[np.ndarray], bool]) -> None:
        self.graph = graph
        self.accept = accept
        self.rejections = 0
        self.base: list[int] = []
        self.path = [graph.refined(graph.colours)]
        while True:
            _, classes, sizes = np.unique(self.path[-1], return_inverse=True, return_counts=True)
            if sizes.max() == 1:
                break
            self.base.append(int(sizes[classes].argmax()))
            self.path.append(graph.singling_out(self.path[-1], self.base[-1]))

    def completed(self, colours: np.ndarray, depth: int) -> np.ndarray | None:
        """An accepted automorphism that takes the colours of `path[depth]` to these."""
        model = self.path[depth]
        if not np.array_equal(np.sort(colours), np.sort(model)):
            return None
        if depth == len(self.base):
            images = np.argsort(colours)[np.argsort(np.argsort(model))]
            if self.accept(images):
                return images
            self.rejections += 1
            if self.rejections > MAX_REJECTIONS:
                raise TooManyRejections
            return None
        for point in np.flatnonzero(colours == model[self.base[depth]]).tolist():
            found = self.completed(self.graph.singling_out(colours, point), depth + 1)
            if found is not None:
                return found
        return None


def _orbit(point: int, generators: list[np.ndarray]) -> set[int]:
    orbit = {point}
    shell = {point}
    while shell:
        shell = {int(images[member]) for images in generators for member in shell} - orbit
        orbit |= shell
    return orbit
