"""The xorX chain and its tower of exact scars."""

from collections.abc import Sequence
from functools import partial
from math import comb, sqrt
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from mpiscar.analysis.columns import Column, SiteStates
from mpiscar.basis.constraints import Walls
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model, PointwiseScars
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.models.effective_xorx import BOUND_STATES
from mpiscar.models.table import Counts, ModelTable, Strength, preset

if TYPE_CHECKING:
    from mpiscar.report.findings import Findings
    from mpiscar.report.style import CaptionedFigure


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
    sectors = tuple(Sector(lattice, m, (Walls(value=2 * m),)) for m in labels)
    return Model("xorx", lattice, terms, sectors, exact_scars=tower_scar, connected=lambda_ != 0)


def _tower_scar_rows(sector: Sector, configurations: np.ndarray) -> np.ndarray:
    """S_m: amplitude (-1)^(sum of the positions of the 1s) on each of the C(n-m-1, m) strings of m isolated 1s."""
    lattice = sector.lattice
    odd_sites = lattice.mask(range(1, lattice.n + 1, 2))
    signs = 1.0 - 2.0 * (np.bitwise_count(configurations & odd_sites) & 1)
    amplitudes = np.where(configurations & configurations >> 1, 0.0, signs)
    return amplitudes[:, None] / sqrt(comb(lattice.n - sector.label - 1, sector.label))


tower_scar = PointwiseScars(_tower_scar_rows)


def bound_state_weight(name: str, states: SiteStates) -> np.ndarray:
    configurations = BOUND_STATES[name].configurations(states.model.n, states.sector.label)
    places = states.sector.index(configurations)
    return states.probabilities[:, places[places >= 0]].sum(axis=1)


@preset("xorx")
class XorxTable(ModelTable):
    """The xorX chain."""

    title = "xorX chain"
    sector_symbol = r"$n_\mathrm{dw}$"
    counts = ("n_dw",)

    n_dw: Counts | None = Field(None, description="The sectors, by pairs of domain walls. By default all.")
    lambda_: Strength = Field(1.0, alias="lambda", description="The amplitude of a flip.")
    delta: Strength = Field(0.1, description="The field along Z.")
    J: Strength = Field(1.0, description="The Ising coupling.")

    def define(self) -> Model:
        if self.n_dw and self.n_dw[-1] > (self.n - 1) // 2:
            raise InputError(f"n_dw counts pairs of walls, so it runs from 0 to {(self.n - 1) // 2} at n = {self.n}.")
        return xorx(self.n, n_dw=self.n_dw, lambda_=self.lambda_, delta=self.delta, J=self.J)

    def energy_unit(self) -> str | None:
        return "$J$" if self.J == 1 else None

    def columns(self) -> list[Column]:
        return [
            Column(
                f"{name}_weight",
                f"The weight on the strings that hold one {name}magnetic bound state.",
                partial(bound_state_weight, name),
                label=f"weight in the {name} subspace",
                phase_blind=True,
            )
            for name in BOUND_STATES
        ]

    def figures(self, findings: "Findings") -> dict[str, "CaptionedFigure | None"]:
        from mpiscar.models import xorx_figures

        return {
            "magnetisation": xorx_figures.magnetisation(self, findings),
            "bound-states": xorx_figures.subspace_weights(self, findings),
            "single-wall": xorx_figures.single_wall(self, findings),
        }
