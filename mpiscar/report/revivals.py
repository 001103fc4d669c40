"""Revivals: of equal superpositions of eigenstates, and of the reference state."""

from contextlib import suppress

import numpy as np

from mpiscar.analysis.matching import distinct_partners
from mpiscar.dynamics.fidelity import fidelity
from mpiscar.dynamics.revivals import first_revival
from mpiscar.errors import InputError
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.style import CaptionedFigure

QUICK_DIMENSION = 400_000
"""The report builds a sector's matrix only up to this size, which takes a few seconds."""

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

Curves = dict[str, tuple[np.ndarray, np.ndarray]]


def revivals(findings: Findings) -> CaptionedFigure | None:
    drawn = {
        "superpositions of eigenstates": _superpositions(findings),
        "quench of the reference state": _quench(findings),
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
    return CaptionedFigure("Revivals", _caption(drawn), style.finish(figure, list(drawn)))


def _caption(drawn: dict[str, Curves]) -> str:
    curves = {name: curve for own in drawn.values() for name, curve in own.items()}
    heights = "; ".join(f"{name}, {_height(*curve)}" for name, curve in curves.items())
    sentences = [f"The first peak of the fidelity after it has collapsed: {heights}."]
    if set(curves) - {"reference state"}:
        sentences.append("An equal superposition revives by its energies alone, and that of a few states often does.")
    if _CONTROL in curves:
        sentences.append("So the dotted control replaces each other marked state by an unmarked one of like energy.")
    return " ".join(sentences)


def _height(times: np.ndarray, values: np.ndarray) -> str:
    revival = first_revival(times, values)
    return f"{revival.height:.2f} at t = {revival.period:.3g}" if revival else "no peak"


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
