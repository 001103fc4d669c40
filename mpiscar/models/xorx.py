"""The xorX chain and its tower of exact scars."""

from collections.abc import Sequence

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice


def xorx(
    n: int, *, n_dw: Sequence[int] | None = None, lambda_: float = 1.0, delta: float = 0.1, J: float = 1.0
) -> Model:
    """H = lambda sum (P0 X P1 + P1 X P0) + delta sum Z + J sum ZZ, open, with both ends frozen at 0.

    `n_dw` counts pairs of walls, that is, runs of 1s. By default the model holds every sector.
    """
    lattice = Lattice(n, frozen=(1, n))
    terms = (
        lattice.term("0X1 + 1X0", lambda_, name="lambda"),
        lattice.term("Z", delta, name="delta"),
        lattice.term("ZZ", J, name="J"),
    )
    labels = range((n + 1) // 2) if n_dw is None else n_dw
    return Model("xorx", lattice, terms, tuple(Sector(lattice, m, walls=2 * m) for m in labels), exact_scars=tower_scar)


def tower_scar(sector: Sector) -> np.ndarray:
    """S_m: amplitude (-1)^(sum of the positions of the 1s) on each string of m isolated 1s."""
    configurations, lattice = sector.configurations(), sector.lattice
    odd_sites = sum(map(lattice.bit, range(1, lattice.n + 1, 2)))
    signs = 1.0 - 2.0 * (np.bitwise_count(configurations & odd_sites) & 1)
    amplitudes = np.where(configurations & configurations >> 1, 0.0, signs)
    return amplitudes[:, None] / np.linalg.norm(amplitudes)
