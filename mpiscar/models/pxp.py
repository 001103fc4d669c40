"""The PXP model, and the four exact scars of its open chain (Lin and Motrunich, arXiv:1810.00888)."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from mpiscar.analysis.columns import Column, SiteStates
from mpiscar.basis.constraints import Blockade
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model, PointwiseScars, no_scars
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.models.effective_pxp import quasimodes, symmetric_subspace
from mpiscar.models.lattice_table import LatticeTable, Reach
from mpiscar.models.product_states import densest_packing, matrix_products
from mpiscar.models.table import Strength, preset

if TYPE_CHECKING:
    from mpiscar.report.findings import Findings
    from mpiscar.report.style import CaptionedFigure

_QUASIMODE_DIMENSION = 400_000  # they take about a second here

# Matrix product tensors of a pair of sites, indexed by its two bits: 00, 01, 10, 11.
_PAIR = np.array([[[0, -1], [1, 0]], [[0, 0], [0, -np.sqrt(2)]], [[np.sqrt(2), 0], [0, 0]], [[0, 0], [0, 0]]])
_ENDS = np.array([[1.0, 1.0], [1.0, -1.0]])


def pxp(n: int, *, omega: float = 2.0, ring: bool = False) -> Model:
    """H = (omega/2) sum P0 X P0. An open chain has both ends frozen at 0, so n - 2 of its sites are free."""
    return _on_lattice(Lattice(n, ring=ring, frozen=() if ring else (1, n)), omega=omega, reach=1)


def _on_lattice(lattice: Lattice, *, omega: float, reach: int) -> Model:
    """A site flips where all within `reach` bonds of it are at 0."""
    has_gammas = bool(lattice.frozen) and reach == 1 and lattice.n % 2 == 0 and lattice.n > 2
    return Model(
        "pxp",
        lattice,
        (lattice.term("X", omega / 2, name="omega", projected=True),),
        (Sector(lattice, 0, (Blockade(reach),)),),
        reference=densest_packing(lattice, reach),
        towers=len(lattice.free_sites) // 2 if lattice.is_chain and reach == 1 else None,
        exact_scars=gamma_scars if has_gammas else no_scars,
        connected=omega != 0,
    )


def _gamma_scars_rows(sector: Sector, configurations: np.ndarray) -> np.ndarray:
    """Gamma_11, Gamma_12, Gamma_21 and Gamma_22, at E = 0, +omega/sqrt2, -omega/sqrt2 and 0.

    Gamma_ab has amplitude v_a A[first pair] ... A[last pair] v_b. On h pairs its squared norm is 2 (3^h +- (-1)^h).
    """
    pairs = sector.lattice.n // 2 - 1
    amplitudes = matrix_products(_ENDS, [_PAIR] * pairs, configurations >> 1) @ _ENDS.T
    return amplitudes.reshape(-1, 4) / np.sqrt(2 * (3.0**pairs + (-1) ** pairs * np.array([1, -1, -1, 1])))


gamma_scars = PointwiseScars(_gamma_scars_rows)


def symmetric_weight(states: SiteStates) -> np.ndarray:
    return (np.abs(symmetric_subspace(states.sector) @ states.amplitudes.T) ** 2).sum(axis=0)


@preset("pxp")
class PxpTable(LatticeTable):
    """The PXP model."""

    title = "PXP chain"
    later_keys = (*LatticeTable.later_keys, "blockade")

    omega: Strength = Field(2.0, description="The Rabi frequency.")
    blockade: Reach = Field(True, description="No two 1s lie within this many bonds. `true` is 1.")

    def define(self) -> Model:
        if not self.blockade:
            raise InputError("The PXP model needs a blockade of 1 bond or more.")
        frozen = (1, self.n) if self.is_chain and self.boundary == "open" else ()
        return _on_lattice(self.sites(frozen=frozen), omega=self.omega, reach=int(self.blockade))

    @property
    def _has_sublattices(self) -> bool:
        return self.blockade == 1 and (self.is_chain or self.build().lattice.sublattice() is not None)

    def energy_unit(self) -> str | None:
        return "Ω/2" if self.omega == 2 else None

    def broadening(self) -> float:
        return 0.1 * abs(self.omega) / 2  # as in Fig. 12 of Feng et al.

    def columns(self) -> list[Column]:
        if not self._has_sublattices:
            return []
        description = "The weight in K, the span of the equal sums of strings with given fillings of both sublattices."
        return [Column("k_weight", description, symmetric_weight, label="weight in the subspace K", phase_blind=True)]

    def figures(self, findings: "Findings") -> dict[str, "CaptionedFigure | None"]:
        from mpiscar.report.towers import towers

        if not self._has_sublattices:
            return {}
        model = self.build()
        modes = quasimodes(model) if model.sector().dimension <= _QUASIMODE_DIMENSION else None
        return {"towers": towers(findings, subspace="k_weight", quasimodes=modes)}
