"""The figure of level statistics, and what they say about chaos."""

from typing import Any

import numpy as np

from mpiscar.analysis.level_statistics import EDGE, ENSEMBLES, GOE, GSE, GUE, POISSON, Ensemble
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.style import CaptionedFigure
from mpiscar.scars.verdict import CLEARLY_CHAOTIC, Spacings

_FEWEST_RATIOS = 50
_WITHIN_ERROR = 2  # standard errors
_ENSEMBLE_LOOKS: dict[str, dict[str, Any]] = {
    GOE.name: {"color": style.BLUE},
    GUE.name: {"color": style.GREEN},
    GSE.name: {"color": style.PURPLE},
    POISSON.name: {"color": style.RED, "ls": "--"},
}


def level_spacings(findings: Findings) -> CaptionedFigure | None:
    """A panel for each ensemble, since only some blocks of a model may have an antiunitary symmetry."""
    pooled = {}
    for ensemble in ENSEMBLES.values():
        parts = [series.ratios for series in findings.level_series if series.ensemble is ensemble]
        if sum(map(len, parts)) >= _FEWEST_RATIOS:
            pooled[ensemble] = np.concatenate(parts)
    if not pooled:
        return None
    figure, panels = style.two_abreast(len(pooled))
    r = np.linspace(0, 1, 101)
    sentences = []
    for axes, (ensemble, ratios) in zip(panels, pooled.items(), strict=True):
        bins = int(np.clip(len(ratios) ** 0.4, 5, 40))
        axes.stairs(*np.histogram(ratios, bins, (0, 1), density=True), fill=True, color="#cccccc", label="this run")
        for curve in (ensemble, POISSON):
            axes.plot(r, curve.density(r), label=f"{curve.name}: {curve.mean_ratio:.3f}", **_ENSEMBLE_LOOKS[curve.name])
        axes.set(xlabel="ratio r of consecutive level spacings", ylabel="probability density", xlim=(0, 1))
        sentences.append(reading(ratios, ensemble))
    sentences.append(
        f"Ratios are taken within each block that was solved, without levels at E = 0 and {EDGE:.0%} of the energy "
        "range at each end. Small blocks and fragments count here, but not in the verdict."
    )
    return CaptionedFigure("Level statistics", " ".join(sentences), style.finish(figure))


def reading(ratios: np.ndarray, ensemble: Ensemble) -> str:
    """What these spacing ratios show, in the verdict's words where they lie between the two kinds."""
    mean = float(ratios.mean())
    error = ratios.std(ddof=1) / np.sqrt(len(ratios))
    spacings = Spacings(len(ratios), mean, ensemble.mean_ratio)
    excess = mean - ensemble.mean_ratio
    shortfall = POISSON.mean_ratio - mean
    leeway = max(_WITHIN_ERROR * error, (1 - CLEARLY_CHAOTIC) * (ensemble.mean_ratio - POISSON.mean_ratio))
    if max(abs(excess), abs(shortfall)) < _WITHIN_ERROR * error:
        conclusion = "The error is too large to tell them apart"
    elif excess > leeway:
        conclusion = "These levels are more evenly spaced than either"
    elif shortfall > leeway:
        conclusion = "These levels cluster more than either, so they show no sign of chaos"
    else:
        conclusion = f"These levels {spacings.repulsion}"
    return (
        f"The mean of {len(ratios):,} spacing ratios is {mean:.3f} ± {error:.3f}. Independent levels give "
        f"{POISSON.mean_ratio:.3f} (Poisson), and chaotic ones {ensemble.mean_ratio:.3f} ({ensemble.name}). "
        f"{conclusion}."
    )
