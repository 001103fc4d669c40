"""The space that a state moves in: in each sector that it occupies, one block.

The symmetries of H of which the state is an eigenvector form a group, its stabiliser, and the state stays an
eigenvector of them. Their block is as large as all the blocks of the full group that the state occupies, together.
Within it any operator O has the same mean as its average over the stabiliser, which keeps the block. So nothing is
ever expanded to the sites, but for the entropy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from mpiscar.basis.block import Block
from mpiscar.basis.charges import chiral_weights, signs_of
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.operator import Operator
from mpiscar.basis.sector import Sector
from mpiscar.basis.stabiliser import state_symmetry
from mpiscar.basis.symmetry import Symmetry
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.dynamics.charges import ABSENT, charge_parts
from mpiscar.dynamics.states import SparseState

_POWERS_OF_I = np.array([1, 1j, -1, -1j])


@dataclass(frozen=True, eq=False)
class Occupied:
    """A state's part in one sector, and the label of the block that holds it."""

    sector: Sector
    symmetry: Symmetry
    configurations: np.ndarray
    amplitudes: np.ndarray


def occupied_sectors(model: Model, state: SparseState, hamiltonians: Sequence[Operator]) -> list[Occupied]:
    """This builds no basis, so a plan can use it."""
    occupied = []
    for sector, inside in zip(model.sectors, state.by_sector(model), strict=True):
        if inside.any():
            part = (state.configurations[inside], state.amplitudes[inside])
            occupied.append(Occupied(sector, state_symmetry(list(hamiltonians), sector, *part), *part))
    return occupied


class Space:
    """The blocks' states, end to end, but for those with charges that the state lacks.

    Each rank holds the entries `rows` of every vector. `initial` are those of the state, and `conserved_parts` gives
    each a number that it shares with all those of the same sector and charges.
    """

    def __init__(self, occupied: Sequence[Occupied], hamiltonians: Sequence[Operator], comm: Communicator) -> None:
        self.blocks = [Block.build(part.sector, part.symmetry, comm=comm) for part in occupied]
        self._occupied = occupied
        self._chiral_weights = chiral_weights(hamiltonians[0])
        self._kept: list[np.ndarray] = []
        amplitudes = []
        numbers: list[np.ndarray] = []
        for block, part in zip(self.blocks, occupied, strict=True):
            charges = charge_parts(block, hamiltonians, part.configurations)
            kept = np.flatnonzero(charges != ABSENT)
            self._kept.append(kept)
            amplitudes.append(block.project(part.configurations, part.amplitudes)[kept])
            numbers.append(charges[kept] + (numbers[-1].max() + 1 if numbers else 0))
        self._starts = np.cumsum([0, *map(len, self._kept)])
        self.dimension = int(self._starts[-1])
        self.comm = comm if self.dimension >= comm.size else SERIAL  # or some rank would have no rows
        self.rows = self.comm.rows(self.dimension)
        self.initial = self.own(np.concatenate(amplitudes))
        self.conserved_parts = self.own(np.concatenate(numbers))

    def own(self, whole: np.ndarray) -> np.ndarray:
        """This rank's entries of whole vectors, which run along the last axis."""
        return whole[..., self.rows.start : self.rows.stop].copy()

    def whole(self, own: np.ndarray) -> np.ndarray | None:
        """The inverse of `own`, on rank 0 alone."""
        parts = self.comm.gather(0, own)
        return None if parts is None else np.concatenate(parts, axis=-1)

    def averaged(self, operator: Operator) -> list[Operator]:
        """For each block, an operator that keeps it and has the same means in it."""
        return [block.symmetry.averaged(operator) for block in self.blocks]

    def matrix(self, operators: Sequence[Operator]) -> sparse.csr_array:
        """This rank's rows of the block-diagonal matrix, from an operator for each block that keeps it."""
        parts = []
        for operator, block, kept, start in zip(operators, self.blocks, self._kept, self._starts, strict=False):
            own = kept[max(self.rows.start - start, 0) : max(self.rows.stop - start, 0)]
            span = range(own[0], own[-1] + 1) if len(own) else range(0)
            part = build_matrix(operator, block, span)
            parts.append(part if len(kept) == block.dimension else part[own - span.start][:, kept])
        return parts[0] if len(parts) == 1 else sparse.csr_array(sparse.block_diag(parts, format="csr"))

    def sublattice_signs(self, hamiltonian: Operator) -> np.ndarray | None:
        """+1 on this rank's rows of the state's sublattice, and -1 on the others, if H links only those to these.

        None also where the state is complex or lies on both. Otherwise the state's symmetries keep its sublattice,
        so each basis state that it reaches lies on one.
        """
        weights = chiral_weights(hamiltonian)
        if weights is None or len(self.blocks) > 1 or self.initial.dtype.kind != "f":
            return None
        (block,) = self.blocks
        lattice = block.sector.lattice
        of_state = signs_of(lattice, weights, lattice.words(self._occupied[0].configurations))
        if np.ptp(of_state):
            return None
        return of_state[0] * signs_of(lattice, weights, block.words[self.own(self._kept[0])])

    @cached_property
    def sites(self) -> "Sector | Sectors":
        """What lists the configurations of all the occupied sectors."""
        sectors = tuple(block.sector for block in self.blocks)
        return sectors[0] if len(sectors) == 1 else Sectors(sectors)

    def in_sectors(self, vector: np.ndarray) -> list[np.ndarray]:
        """A whole vector's amplitudes over each sector's configurations."""
        in_sectors = []
        for block, kept, part in zip(self.blocks, self._kept, np.split(vector, self._starts[1:-1]), strict=True):
            in_block = np.zeros(block.dimension, vector.dtype)
            in_block[kept] = part
            in_sectors.append(block.to_sites(in_block))
        return in_sectors

    def in_sites(self, vector: np.ndarray) -> np.ndarray:
        """A whole vector's amplitudes over `sites.configurations()`."""
        parts = self.in_sectors(vector)
        return np.concatenate(parts)[self.sites.order] if isinstance(self.sites, Sectors) else parts[0]

    def with_same_entanglement(self, vector: np.ndarray) -> np.ndarray:
        """`in_sites`, but real if a phase on each site's level makes it so. Its entropy then takes a third of the time.

        Under an H that links only the two sublattices, a real state on one stays real there and imaginary on the other.
        """
        amplitudes = self.in_sites(vector)
        if self._chiral_weights is not None and np.iscomplexobj(amplitudes):
            turned = amplitudes * _POWERS_OF_I[self._quarter_turns]
            if not (turned.real.any() and turned.imag.any()):
                return turned.real + turned.imag
        return amplitudes

    @cached_property
    def _quarter_turns(self) -> np.ndarray:
        """For each configuration, the sum over the sites of the chiral weights, modulo 4."""
        assert self._chiral_weights is not None
        rest = self.sites.configurations()
        turns = np.zeros(len(rest), np.uint8)
        for weights in self._chiral_weights.astype(np.uint8)[::-1]:
            rest, level = np.divmod(rest, self.sites.lattice.levels)
            turns += weights[level]
        return turns % len(_POWERS_OF_I)


@dataclass(frozen=True)
class Sectors:
    """Several sectors of one lattice, with their configurations merged."""

    sectors: tuple[Sector, ...]

    @property
    def lattice(self) -> Lattice:
        return self.sectors[0].lattice

    @cached_property
    def order(self) -> np.ndarray:
        """What sorts the sectors' configurations when they stand end to end."""
        return np.argsort(self._joined())

    def configurations(self) -> np.ndarray:
        return self._joined()[self.order]

    def _joined(self) -> np.ndarray:
        return np.concatenate([sector.configurations() for sector in self.sectors])
