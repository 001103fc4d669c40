"""The PXP chain and the four exact scars of its open form (Lin and Motrunich, arXiv:1810.00888)."""

from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from mpiscar.analysis.columns import Column, SiteStates
from mpiscar.basis.model import Model, no_scars
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice
from mpiscar.models.effective_pxp import quasimodes, symmetric_subspace
from mpiscar.models.table import Boundary, ModelTable, Strength, preset

if TYPE_CHECKING:
    from mpiscar.report.findings import Findings
    from mpiscar.report.style import CaptionedFigure

_QUASIMODE_DIMENSION = 400_000  # they take about a second here

# Matrix product tensors of a pair of sites, indexed by its two bits: 00, 01, 10.
_PAIR = np.array([[[0, -1], [1, 0]], [[0, 0], [0, -np.sqrt(2)]], [[np.sqrt(2), 0], [0, 0]]])
_ENDS = np.array([[1.0, 1.0], [1.0, -1.0]])


def pxp(n: int, *, omega: float = 2.0, ring: bool = False) -> Model:
    """H = (omega/2) sum P0 X P0. An open chain has both ends frozen at 0, so n - 2 of its sites are free.

    The reference state Z2 = 1010... on the free sites exists where n is even.
    """
    lattice = Lattice(n, ring=ring, frozen=() if ring else (1, n))
    free_sites = [site for site in range(1, n + 1) if site not in lattice.frozen]
    return Model(
        "pxp",
        lattice,
        (lattice.term("0X0", omega / 2, name="omega"),),
        (Sector(lattice, blockade=True),),
        reference=None if n % 2 else sum(map(lattice.bit, free_sites[::2])),
        towers=len(free_sites) // 2,
        exact_scars=no_scars if ring or n % 2 else gamma_scars,
    )


def gamma_scars(sector: Sector) -> np.ndarray:
    """Gamma_11, Gamma_12, Gamma_21 and Gamma_22, at E = 0, +omega/sqrt2, -omega/sqrt2 and 0.

    Gamma_ab has amplitude v_a A[first pair] ... A[last pair] v_b.
    """
    configurations = sector.configurations()
    product = _ENDS[None]
    prefixes = np.zeros(1, np.int64)
    for shift in range(sector.lattice.n - 3, 0, -2):  # strings that share a prefix share its product
        longer = np.unique(configurations >> shift)
        product = product[np.searchsorted(prefixes, longer >> 2)] @ _PAIR[longer & 3]
        prefixes = longer
    amplitudes = (product @ _ENDS.T).reshape(-1, 4)
    return amplitudes / np.linalg.norm(amplitudes, axis=0)


def symmetric_weight(states: SiteStates) -> np.ndarray:
    return (np.abs(symmetric_subspace(states.sector) @ states.amplitudes.T) ** 2).sum(axis=0)


@preset("pxp")
class PxpTable(ModelTable):
    """The PXP model."""

    title = "PXP chain"

    omega: Strength = Field(2.0, description="The Rabi frequency.")
    boundary: Boundary = "open"

    def define(self) -> Model:
        return pxp(self.n, omega=self.omega, ring=self.boundary == "periodic")

    def energy_unit(self) -> str | None:
        return "Ω/2" if self.omega == 2 else None

    def broadening(self) -> float:
        return 0.1 * abs(self.omega) / 2  # as in Fig. 12 of Feng et al.

    def columns(self) -> list[Column]:
        description = "The weight in K, the span of the equal sums of strings with given fillings of both sublattices."
        return [Column("k_weight", description, symmetric_weight, label="weight in the subspace K")]

    def figures(self, findings: "Findings") -> dict[str, "CaptionedFigure | None"]:
        from mpiscar.report.towers import towers

        model = self.build()
        modes = quasimodes(model) if model.sector().dimension <= _QUASIMODE_DIMENSION else None
        return {"fig12": towers(findings, subspace="k_weight", quasimodes=modes)}
