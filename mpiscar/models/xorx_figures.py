"""The xorX chain against its effective models."""

import numpy as np
from matplotlib.axes import Axes

from mpiscar.models.effective_xorx import BOUND_STATES, scar_energy, single_wall_band
from mpiscar.models.xorx import XorxTable
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.general import medians
from mpiscar.report.style import CaptionedFigure

_BAND_LOOKS = {"ferro": (style.GREEN, "-"), "antiferro": (style.PURPLE, "--")}


def single_wall(model: XorxTable, findings: Findings) -> CaptionedFigure | None:
    if model.terms or model.n % 2:
        return None
    n, m = model.n, model.n // 2 - 1
    states = findings.states[findings.states["sector"] == m]
    if len(states) != n - 1:
        return None
    figure, ((bands, entropies),) = style.panels(1, 2)
    k, centre = np.linspace(0, 1, 101), scar_energy(n, m, delta=model.delta, J=model.J) + model.delta
    band = single_wall_band(np.pi * k, lambda_=model.lambda_, delta=model.delta)
    for sign in (1, -1):
        bands.plot(k, centre + sign * band, color=style.GREEN, label="single-wall band")
    standing_waves = 1 - np.abs(np.arange(n - 1) - m) * 2 / n  # up the lower band, through the scar, down the upper
    style.scatter(bands, states.assign(k=standing_waves), model, "energy", "k").set_xlabel(
        "momentum k (units of π per two-site cell)"
    )
    style.scatter(entropies, states, model, "entropy").set_ylim(0, 1.15 * states["entropy"].max() or 1)
    caption = (
        f"Sector {m} holds one wall between two antiferromagnetic domains. It is integrable, and the line is its exact "
        f"band. None of its {len(states)} states has an entropy above {states['entropy'].max():.3f}."
    )
    return CaptionedFigure("The single wall", caption, style.finish(figure))


def magnetisation(model: XorxTable, findings: Findings) -> CaptionedFigure | None:
    columns = ["sz_mean", "sz_variance"]
    figure, sectors, titles = style.by_sector(findings.states, model, columns)
    has_bands = False
    for index, (axes, own) in enumerate(zip(figure.axes, sectors, strict=True)):
        if len(own) == 1 and not model.terms and model.delta:
            has_bands |= _draw_bands(axes, model, own[0], columns[len(columns) * index // len(sectors)])
    caption = f"S_z is the sum of Z over the inner sites. {medians(findings, columns)}"
    if has_bands:
        caption += " Curves are the bands of the bound states in an effective model, which end on the scar."
    return CaptionedFigure("Magnetisation", caption, style.finish(figure, titles))


def _draw_bands(axes: Axes, model: XorxTable, sector: int, column: str) -> bool:
    """Returns whether the sector has any."""
    limits = axes.get_xlim()
    k = np.linspace(0, np.pi, 401)
    fitting = {name: state for name, state in BOUND_STATES.items() if sector >= state.runs}
    for name, state in fitting.items():
        band = state.band(k, model.n, sector, lambda_=model.lambda_, delta=model.delta, J=model.J)
        colour, dashes = _BAND_LOOKS[name]
        axes.plot(band.energy, getattr(band, column), dashes, color=colour, lw=1.8, label=f"{name} bound state")
    axes.set_xlim(limits)
    return bool(fitting)


def subspace_weights(model: XorxTable, findings: Findings) -> CaptionedFigure | None:
    columns = ["ferro_weight", "antiferro_weight"]
    figure, _, titles = style.by_sector(findings.states, model, columns)
    caption = (
        "The weight on the configurations that hold one bound state (ferro: 1, 11, 111 or 1111; antiferro: 101, 1011, "
        f"1001 or 1101), with the other 1s packed against an end. {medians(findings, columns)}"
    )
    return CaptionedFigure("Bound-state subspaces", caption, style.finish(figure, titles))
