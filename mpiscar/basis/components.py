"""The connected components of a graph that is too large to hold."""

import numpy as np

from mpiscar.jit import kernel


class Components:
    """The connected components of a graph whose edges arrive in parts, by union-find with path halving."""

    def __init__(self, size: int) -> None:
        self.parents = np.arange(size)

    def join(self, left: np.ndarray, right: np.ndarray) -> None:
        _join(self.parents, left.astype(np.int64), right.astype(np.int64))

    def firsts(self) -> np.ndarray:
        """The first vertex of each one's component."""
        while not np.array_equal(self.parents[self.parents], self.parents):
            self.parents = self.parents[self.parents]
        return self.parents


@kernel
def _join(parents: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for edge in range(len(left)):
        a = left[edge]
        b = right[edge]
        while parents[a] != a:
            parents[a] = parents[parents[a]]
            a = parents[a]
        while parents[b] != b:
            parents[b] = parents[parents[b]]
            b = parents[b]
        parents[max(a, b)] = min(a, b)
