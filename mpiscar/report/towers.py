"""Overlaps with the reference state, and the towers that the marked states form: the paper's Figs. 12 and 13."""

import numpy as np

from mpiscar.analysis.densities import difference_density, energy_density
from mpiscar.models.effective_pxp import quasimodes
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.general import QUICK_DIMENSION
from mpiscar.report.style import CaptionedFigure
from mpiscar.scars.towers import NO_OVERLAP


def broadening(findings: Findings) -> float:
    """The job's, or the paper's for its models, or 1% of the table's range."""
    record = findings.model.record()
    preset = abs(0.05 * record.get("omega", 0) + 0.25 * record.get("J_e", 0))
    own = findings.stored.store.job["analysis"]["broadening"]
    return own or preset or 0.01 * np.ptp(findings.table["energy"]) or 1.0


def towers(findings: Findings) -> CaptionedFigure | None:
    model, states, width = findings.model, findings.states, broadening(findings)
    overlapping = states[states["reference_overlap"] > NO_OVERLAP]
    if not len(overlapping):
        return None
    marked = overlapping[overlapping["marked"]]
    scatters, densities = 1 + ("k_weight" in states), 2 * (len(marked) > 1)
    figure, grid = style.panels(*((2, 2) if scatters + densities == 4 else (1, scatters + densities)))
    panels = list(grid.flat)
    style.scatter(panels[0], overlapping, model, "reference_overlap")
    if scatters == 2:
        style.scatter(panels[1], overlapping, model, "k_weight")
        if model.build().sector().dimension <= QUICK_DIMENSION:
            energies, weights = quasimodes(model.build())
            low, high = panels[0].get_xlim()
            shown = (weights > panels[0].get_ylim()[0]) & (low < energies) & (energies < high)
            look = {"color": style.ORANGE, "mfc": "none", "ms": 5.5, "mew": 1.2}
            panels[0].plot(energies[shown], weights[shown], "s", label="quasimodes of K", **look)
    if densities:
        extra = marked[marked["candidate"]]
        for axes, density in zip(panels[scatters:], (energy_density, difference_density), strict=True):
            axes.plot(*density(marked["energy"].to_numpy(), width), color=style.RED, label="all marked states")
            if 1 < len(extra) < len(marked):
                curve = density(extra["energy"].to_numpy(), width)
                axes.plot(*curve, ":", color="black", lw=1, label="without the known scars")
            axes.set_ylim(bottom=0)
        panels[-2].set(xlabel=style.label("energy", model), ylabel="marked states per unit energy")
        panels[-1].set(xlabel=style.label("difference", model), ylabel="pairs per unit energy")
    caption = f"States whose overlap with {model.build().reference:0{model.n}b} is not zero."
    caption += f" Densities are broadened by a Gaussian of standard deviation {width:.3g}." * bool(densities)
    return CaptionedFigure("Towers", caption, style.finish(figure))
