"""The figures that any model has. Each function gives None where the run has nothing to show in it."""

from contextlib import suppress
from typing import Any

import numpy as np

from mpiscar.analysis.level_statistics import ENSEMBLES, GOE, GSE, GUE, POISSON
from mpiscar.analysis.matching import distinct_partners
from mpiscar.dynamics.fidelity import fidelity
from mpiscar.errors import InputError
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.style import CaptionedFigure

QUICK_DIMENSION = 400_000
"""The report builds a sector's matrix only up to this size, which takes a few seconds."""

_FEWEST_RATIOS = 50
_MAX_EXTRAS = 6
_TIMES = 541
_PERIODS = 4.5
_QUENCH_PHASE_PER_SITE = 25
_ONE_LEVEL = 1e-9  # relative. Energies that spread less than this have no revival to draw
_SAME_RUNG = 0.3  # scars closer than this share of an even spacing are one rung of a tower
_FEWEST_RUNGS = 10
_CONTROL = "unmarked, matched in energy"
_REVIVAL_LOOKS = {
    "known scars": (style.BLUE, "--"),
    "other marked states": (style.RED, "-"),
    "unmarked states": (style.GREEN, "-."),
    _CONTROL: ("black", ":"),
    "reference state": (style.PURPLE, "-"),
}
_ENSEMBLE_LOOKS: dict[str, dict[str, Any]] = {
    GOE.name: {"color": style.BLUE},
    GUE.name: {"color": style.GREEN},
    GSE.name: {"color": style.PURPLE},
    POISSON.name: {"color": style.RED, "ls": "--"},
}

Curves = dict[str, tuple[np.ndarray, np.ndarray]]


def entropy_and_participation(findings: Findings) -> CaptionedFigure:
    figure, _, titles = style.by_sector(findings.states, findings.model, ["entropy", "participation_ratio"])
    caption = "Scar-like states lie below the band of thermal entropies, and above that of participation ratios."
    return CaptionedFigure("Entropy and participation ratio", caption, style.finish(figure, titles))


def scores(findings: Findings) -> CaptionedFigure | None:
    if not findings.network:
        return None
    figure, grid = style.panels(1, 2, sharey=True)
    for axes, x in zip(grid.flat, ("energy", "entropy_significance"), strict=True):
        style.scatter(axes, findings.states, findings.model, "q", x)
        axes.axhline(findings.network["threshold"], color="black", ls=":", lw=1, label="threshold")
    caption = (
        "The output q of each state, in all sectors. In (b), which has only states with thermal neighbours, the "
        "network picks what is at the top, and entropy alone what is on the right."
    )
    return CaptionedFigure("What the network adds", caption, style.finish(figure))


def revivals(findings: Findings) -> CaptionedFigure | None:
    drawn = {
        "superpositions of eigenstates": _superpositions(findings),
        "quench": _quench(findings),
    }
    drawn = {title: curves for title, curves in drawn.items() if curves}
    if not drawn:
        return None
    figure, grid = style.panels(1, len(drawn), sharey=True)
    for axes, curves in zip(grid.flat, drawn.values(), strict=True):
        for name, curve in curves.items():
            colour, dashes = _REVIVAL_LOOKS[name]
            axes.plot(*curve, dashes, color=colour, label=name)
        axes.set(xlabel=style.label("time", findings.model), ylabel="fidelity F(t)", ylim=(0, 1.03))
    caption = (
        "The revival of an equal superposition of eigenstates depends on their energies alone. So the dotted "
        "control replaces each marked state by an unmarked one of nearly the same energy."
    )
    has_control = any(_CONTROL in curves for curves in drawn.values())
    return CaptionedFigure("Revivals", caption if has_control else "", style.finish(figure, list(drawn)))


def _superpositions(findings: Findings) -> Curves:
    states = findings.states
    energies = states["energy"].to_numpy()
    scars = np.flatnonzero(states["known_scar"])
    marked = np.flatnonzero(states["marked"] & ~states["known_scar"])
    others = np.flatnonzero(~states["marked"] & ~states["known_scar"])
    if max(len(scars), len(marked)) < 2 or np.ptp(energies) <= _ONE_LEVEL * np.abs(energies).max():
        return {}
    times = np.linspace(0, _PERIODS * _revival_period(energies, scars), _TIMES)
    sets = {
        "known scars": scars,
        "other marked states": marked,
        "unmarked states": others,
        _CONTROL: distinct_partners(energies, marked, others),
    }
    return {name: (times, fidelity(energies[members], times)) for name, members in sets.items() if len(members) > 1}


def _quench(findings: Findings) -> Curves:
    """The time follows the bandwidth per site, whatever the window. That shows about five revivals of a preset."""
    model = findings.model.build()
    if model.reference is None:
        return {}
    for sector in model.sectors:
        if model.reference in sector and sector.dimension <= QUICK_DIMENSION:
            from mpiscar.dynamics.quench import pattern_fidelity

            width_per_site = findings.stored.store.plans[sector.label].bounds.width / model.n
            times = np.linspace(0, _QUENCH_PHASE_PER_SITE / (width_per_site or 1), _TIMES)
            with suppress(InputError):  # a huge offset of the energies makes even these times too long
                return {"reference state": (times, pattern_fidelity(model, model.reference, times))}
    return {}


def _revival_period(energies: np.ndarray, scars: np.ndarray) -> float:
    """From the typical spacing of the scars, or without one from the spread of all the energies."""
    gaps = np.diff(energies[scars])
    even_spacing = np.ptp(energies) / max(_FEWEST_RUNGS, len(scars))
    between_rungs = gaps[gaps > _SAME_RUNG * even_spacing]
    spacing = np.median(between_rungs) if len(between_rungs) else energies.std()
    return float(2 * np.pi / spacing)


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
        sentences.append(
            f"The mean of {len(ratios):,} ratios is {ratios.mean():.3f} ± {ratios.std() / np.sqrt(len(ratios)):.3f}, "
            f"where a chaotic model gives {ensemble.mean_ratio:.3f} ({ensemble.name}) and an integrable or localised "
            f"one {POISSON.mean_ratio:.3f} (Poisson)."
        )
    sentences.append("Ratios are taken within each symmetry block, without zero modes or the spectrum's edges.")
    return CaptionedFigure("Level statistics", " ".join(sentences), style.finish(figure))


def extra_columns(findings: Findings) -> CaptionedFigure | None:
    columns = findings.added_columns[:_MAX_EXTRAS]
    if not columns:
        return None
    figure, _, titles = style.by_sector(findings.states, findings.model, columns)
    return CaptionedFigure(
        "Observables", "The columns that were added to the standard ones.", style.finish(figure, titles)
    )
