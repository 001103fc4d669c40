"""Overlaps with the reference state, and the towers that the marked states form."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mpiscar.analysis.densities import difference_density, energy_density
from mpiscar.report import style
from mpiscar.report.columns import column_text
from mpiscar.report.findings import Findings
from mpiscar.report.preset import Preset
from mpiscar.report.style import CaptionedFigure
from mpiscar.scars.towers import NO_OVERLAP
from mpiscar.text import counted

_SHARE_OF_RANGE = 0.01


def broadening(findings: Findings) -> float:
    """The job's, or the preset's, or 1% of the table's range."""
    of_job = findings.stored.store.job["analysis"]["broadening"]
    of_preset = findings.model.broadening()
    return of_job or of_preset or _SHARE_OF_RANGE * np.ptp(findings.table["energy"]) or 1.0


def towers(
    findings: Findings, *, subspace: str | None = None, quasimodes: tuple[np.ndarray, np.ndarray] | None = None
) -> CaptionedFigure | None:
    """The overlaps, and the densities of the marked states' energies and of their differences.

    Args:
        findings: The run.
        subspace: A column that gets a panel of its own, such as the weight in an effective model's subspace.
        quasimodes: That effective model's energies, and the reference state's weight on each.
    """
    model = findings.model
    overlapping = findings.states[findings.states["reference_overlap"] > NO_OVERLAP]
    if not len(overlapping):
        return None
    marked = overlapping[overlapping["marked"]]
    scattered = [name for name in ("reference_overlap", subspace) if name and name in overlapping]
    has_densities = len(marked) > 1
    figure, panels = style.two_abreast(len(scattered) + (2 if has_densities else 0))
    for axes, column in zip(panels, scattered, strict=False):
        style.scatter(axes, overlapping, model, column)
    if quasimodes is not None:
        _draw_quasimodes(panels[0], *quasimodes)
    caption = _weights(findings, overlapping)
    if subspace and subspace in overlapping:
        caption += f" Panel (b): {column_text(subspace, model).meaning}"
    if has_densities:
        width = broadening(findings)
        _draw_densities(panels[-2], panels[-1], marked, width, model)
        caption += f" The densities are of the marked ones, as Gaussians of standard deviation {width:.3g}."
    return CaptionedFigure("Overlaps and towers", caption, style.finish(figure))


def _weights(findings: Findings, overlapping: pd.DataFrame) -> str:
    """How the reference state's weight is shared among the states that are drawn."""
    weights = overlapping["reference_overlap"]
    text = (
        f"Of {counted(len(findings.states), 'state')}, {len(weights):,} overlap with the reference state, and they "
        f"hold {weights.sum():.0%} of its weight."
    )
    of_scars = weights[overlapping["scar"]]
    if of_scars.empty:
        return f"{text} None is a scar, and the largest overlap is {weights.max():.2g}."
    return f"{text} The state has {of_scars.sum():.0%} on {counted(len(of_scars), 'scar')} alone."


def _draw_quasimodes(axes: Axes, energies: np.ndarray, weights: np.ndarray) -> None:
    low, high = axes.get_xlim()
    shown = (weights > axes.get_ylim()[0]) & (low < energies) & (energies < high)
    axes.plot(energies[shown], weights[shown], "s", label="quasimodes", color=style.ORANGE, mfc="none", ms=5.5, mew=1.2)


def _draw_densities(of_energies: Axes, of_differences: Axes, marked: pd.DataFrame, width: float, model: Preset) -> None:
    unknown = marked[~marked["known_scar"]]
    for axes, density in ((of_energies, energy_density), (of_differences, difference_density)):
        axes.plot(*density(marked["energy"].to_numpy(), width), color=style.RED, label="marked states with an overlap")
        if 1 < len(unknown) < len(marked):
            curve = density(unknown["energy"].to_numpy(), width)
            axes.plot(*curve, ":", color="black", lw=1, label="without the known scars")
        axes.set_ylim(bottom=0)
    of_energies.set(xlabel=style.label("energy", model), ylabel="marked states per unit energy")
    of_differences.set(xlabel=style.label("difference", model), ylabel="pairs per unit energy")
