"""The phases that make a permutation, which keeps the moduli of H's elements, keep their values too.

With the phase exp(i theta) on each point, an element gains the angles of its heads less those of its tails. That is
a linear equation modulo 2 pi for each element.
"""

import numpy as np

from mpiscar.basis.automorphisms import Hypergraph, mixed
from mpiscar.basis.charges import Moves
from mpiscar.basis.diagram import distinct_rows
from mpiscar.basis.elements import snapped

# The angles gather rounding along a chain of moves.
_SLACK_IN_TOLERANCES = 20
_SLACK_IN_ANGLE = 1e-12


class Gauge:
    """For a graph whose edges are elements with these `values`, each known to within its tolerance."""

    def __init__(self, graph: Hypergraph, values: np.ndarray, tolerances: np.ndarray) -> None:
        self.graph = graph
        self.values = values
        self.slack = _SLACK_IN_TOLERANCES * tolerances + _SLACK_IN_ANGLE * np.abs(values)
        self.names = mixed(np.arange(len(graph.colours)))
        hashes = graph.edge_hashes(self.names) + graph.edge_colours
        self.order = np.argsort(hashes)
        self.hashes = hashes[self.order]
        self._systems: dict[bytes, tuple[np.ndarray, np.ndarray, Moves]] = {}

    def _system(self, decided: np.ndarray) -> tuple[np.ndarray, np.ndarray, Moves]:
        """The edges between decided points from the smallest up, the move that each makes, and those moves."""
        key = decided.tobytes()
        if key not in self._systems:
            edges = np.flatnonzero((decided[self.graph.heads] & decided[self.graph.tails]).all(axis=1))
            edges = edges[np.argsort(np.abs(self.values[edges]), kind="stable")]
            changes = np.zeros((len(edges), len(decided)), np.int8)
            rows = np.arange(len(edges))[:, None]
            np.add.at(changes, (rows, self.graph.heads[edges]), 1)
            np.add.at(changes, (rows, self.graph.tails[edges]), -1)
            distinct, moves_made = distinct_rows(changes)
            self._systems[key] = (edges, moves_made, Moves(distinct))
        return self._systems[key]

    def phases(self, images: np.ndarray, decided: np.ndarray, *, antiunitary: bool) -> np.ndarray | None:
        """A phase for each point that serves all edges between `decided` points, if there is one."""
        edges, moves_made, moves = self._system(decided)
        hashes = (self.graph.edge_hashes(self.names[images]) + self.graph.edge_colours)[edges]
        places = np.searchsorted(self.hashes, hashes).clip(max=len(self.hashes) - 1)
        if (self.hashes[places] != hashes).any():
            return None
        wanted = self.values[self.order[places]]
        given = self.values[edges].conj() if antiunitary else self.values[edges]
        turns = np.zeros(len(moves.changes))
        turns[moves_made] = np.angle(wanted / given)  # each move's largest element has the last word
        angles = moves.angles(turns)
        reached = given * np.exp(1j * (moves.changes @ angles))[moves_made]
        return snapped(np.exp(1j * angles)) if (np.abs(reached - wanted) <= self.slack[edges]).all() else None
