"""The three quasiparticles of the xorX chain: a single wall, and two magnon bound states.

Each bound state moves through four shapes, which gives a 4 x 4 Bloch matrix h(k) = delta D + lambda T(k). The
sector's other runs of 1s stay frozen at length one.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


def scar_energy(n: int, m: int, *, delta: float, J: float) -> float:
    return delta * (2 * m - n) + J * (n - 1 - 4 * m)


def single_wall_band(k: np.ndarray, *, lambda_: float, delta: float) -> np.ndarray:
    """The upper of E_k = +-sqrt(delta^2 + 4 lambda^2 cos^2(k/2))."""
    return np.hypot(delta, 2 * lambda_ * np.cos(k / 2))


def single_wall_levels(n: int, *, lambda_: float, delta: float, J: float) -> np.ndarray:
    """The exact spectrum of sector m = n/2 - 1, for even n: the scar, and E_m + delta +- E_k at k = 2 pi q / n."""
    scar = scar_energy(n, n // 2 - 1, delta=delta, J=J)
    band = single_wall_band(2 * np.pi * np.arange(1, n // 2) / n, lambda_=lambda_, delta=delta)
    return np.sort(np.r_[scar, scar + delta + band, scar + delta - band])


@dataclass(frozen=True, eq=False)
class Band:
    """One branch over momenta, placed on the many-body spectrum."""

    energy: np.ndarray
    sz_mean: np.ndarray
    sz_variance: np.ndarray


@dataclass(frozen=True)
class BoundState:
    """`hops` gives the upper triangle of T(k). `branch` counts from the lowest, and is the one that meets the scar."""

    shapes: tuple[str, ...]
    hops: Callable[[np.ndarray], dict[tuple[int, int], np.ndarray | float]]
    branch: int

    @property
    def runs(self) -> int:
        """How many runs of 1s it holds, and so the first sector that has it."""
        return ("0" + self.shapes[0]).count("01")

    def band(self, k: np.ndarray, n: int, m: int, *, lambda_: float, delta: float, J: float) -> Band:
        """Energies and S_z are measured from the scar's, whose shape is the first."""
        extra_sz = np.array([2.0 * (shape.count("1") - self.runs) for shape in self.shapes])
        bloch = np.zeros((len(k), 4, 4), complex) + np.diag(delta * extra_sz)
        for (row, column), amplitude in self.hops(k).items():
            bloch[:, row, column] = lambda_ * amplitude
        energies, vectors = np.linalg.eigh(bloch, UPLO="U")
        branch = self.branch if delta >= 0 else -1 - self.branch
        weights = np.abs(vectors[:, :, branch]) ** 2
        mean = weights @ extra_sz
        energy = scar_energy(n, m, delta=delta, J=J) + energies[:, branch]
        return Band(energy, 2 * m - n + 2 + mean, weights @ extra_sz**2 - mean**2)

    def configurations(self, n: int, m: int) -> np.ndarray:
        """Any shape anywhere, with the other runs packed against either end as ...01010."""
        found = set()
        for shape in self.shapes if m >= self.runs else ():
            packed = "0" + "10" * (m - self.runs)
            room = n - len(packed) - len(shape)
            for gap in range(room):
                string = packed + "0" * gap + shape + "0" * (room - gap)
                found |= {int(string, 2), int(string[::-1], 2)}
        return np.array(sorted(found), np.int64)


BOUND_STATES = {
    "ferro": BoundState(
        ("1", "11", "111", "1111"), lambda k: {(i, i + 1): 1 + np.exp(1j * k) for i in range(3)}, branch=0
    ),
    "antiferro": BoundState(
        ("101", "1011", "1001", "1101"),
        lambda k: {(0, 1): 1.0, (1, 2): 1.0, (2, 3): 1.0, (0, 3): np.exp(1j * k)},
        branch=1,
    ),
}
