"""The basis of one symmetry block, and its map to sites."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from mpiscar.basis.orbits import fill_basis, fill_site_map, representative_of
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry
from mpiscar.communicator import SERIAL, Communicator


@dataclass(frozen=True, eq=False)
class Block:
    """Orthonormal real states, each spread over the orbit of one configuration.

    State a has amplitude D(g)[component, :] . weights[a] on the image under g of representatives[a], where D
    is the representation. Representatives ascend, and one may stand twice where k and -k differ.
    """

    sector: Sector
    symmetry: Symmetry
    representatives: np.ndarray
    weights: np.ndarray

    @classmethod
    def build(
        cls,
        sector: Sector,
        symmetry: Symmetry | None = None,
        *,
        comm: Communicator = SERIAL,
        orbit_of: int | None = None,
    ) -> "Block":
        """Without a symmetry the block is the whole sector, in the site basis.

        With `orbit_of`, it keeps only the states that contain that configuration.
        """
        symmetry, n = symmetry or Symmetry(), sector.lattice.n
        moves, matrices = symmetry.elements(n)
        if orbit_of is None:
            configurations = sector.configurations()
        else:
            configurations = np.array([representative_of(orbit_of, n, moves)[0]])
        representatives, weights = np.empty(len(configurations) + 1, np.int64), np.empty((len(configurations) + 1, 2))
        count = fill_basis(configurations, n, moves, matrices, representatives, weights)
        return cls(sector, symmetry, representatives[:count].copy(), weights[:count].copy())

    @classmethod
    def restore(cls, sector: Sector, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Block":
        return cls(sector, Symmetry.from_record(record), arrays["representative"], arrays["weight"])

    def record(self) -> dict[str, Any]:
        return self.symmetry.record()

    def arrays(self) -> dict[str, np.ndarray]:
        return {"representative": self.representatives, "weight": self.weights}

    @property
    def real(self) -> bool:
        return self.symmetry.real

    @property
    def fragments(self) -> np.ndarray | None:
        return None

    def project(self, configurations: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """The projection on this block of a state that is given on a few configurations of the sector."""
        return self.site_map[np.searchsorted(self.sector.configurations(), configurations)].T @ amplitudes

    @property
    def dimension(self) -> int:
        return len(self.representatives)

    @cached_property
    def site_map(self) -> sparse.csr_array:
        """The basis states as columns over the sector's configurations."""
        configurations, n = self.sector.configurations(), self.sector.lattice.n
        moves, matrices = self.symmetry.elements(n)
        characters = matrices[:, :, self.symmetry.component].copy()  # a row of the inverse is a column
        capacity = len(configurations) * (1 + self.symmetry.paired)
        starts = np.zeros(len(configurations) + 1, np.int64)
        columns, values = np.empty(capacity, np.int64), np.empty(capacity)
        fill_site_map(configurations, n, moves, characters, self.representatives, self.weights, starts, columns, values)
        entries = (values[: starts[-1]], columns[: starts[-1]], starts)
        return sparse.csr_array(entries, shape=(len(configurations), self.dimension))

    def to_sites(self, amplitudes: np.ndarray) -> np.ndarray:
        """Columns in this basis, as columns over the sector's configurations."""
        return self.site_map @ amplitudes

    def from_sites(self, vectors: np.ndarray) -> np.ndarray:
        """The projections on this block of columns over the sector's configurations."""
        return self.site_map.T @ vectors if vectors.size else np.zeros((self.dimension, 0))

    def signs(self, mask: int) -> np.ndarray:
        """(-1)^(number of 1s under `mask`) for each basis state's representative."""
        return 1.0 - 2.0 * (np.bitwise_count(self.representatives & mask) & 1)
