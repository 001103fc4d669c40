"""A campaign's success rate along training, and its extrapolations to zero noise."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, MaxNLocator, NullFormatter

from mpiscar.hardware.mitigation.summary import Analysis, CampaignResults, Estimate, Fit, Level
from mpiscar.report.style import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, SKY, CaptionedFigure, label_every_panel

SCAR_COLOUR = BLUE
PAULI_COLOUR = RED
CONTROL_COLOURS = (GREEN, PURPLE, ORANGE, GREY, SKY)
CONTROL_MARKERS = "s^vDP"

_EXTRAPOLATIONS = {
    "fidelity": "for a perfect input, by its fidelity",
    "fold": "for a perfect input, by folding",
    "circuit_fold": "for a perfect circuit",
}


def figures(results: CampaignResults) -> dict[str, CaptionedFigure]:
    """By file stem. Each choice of twirling, decoupling and readout correction has a figure of its mitigation."""
    if not results.outcomes:
        return {}
    first = results.outcomes[0]
    caption = _training_caption(results, first)
    drawn = {"hardware-training": CaptionedFigure("On hardware", caption, training_figure(results, first))}
    for index, analysis in enumerate(results.outcomes):
        suffix = "-" + analysis.label.lower().replace(", ", "-").replace(" ", "-") if index else ""
        drawn[f"hardware-mitigation{suffix}"] = CaptionedFigure(
            f"Error mitigation ({analysis.label})", _mitigation_caption(analysis), mitigation_figure(results, analysis)
        )
    return drawn


def _training_caption(results: CampaignResults, analysis: Analysis) -> str:
    scar, *controls = analysis.p1
    caption = (
        "P1 is the share of a circuit's repetitions, or shots, that the network reads as a scar. A group is one round "
        f"of all the circuits. On {results.label}, the scar has P1 = {analysis.p1[scar]}, and without noise "
        f"{results.trained_noiseless[scar]:.4f}."
    )
    if controls:
        highest = max(analysis.p1[control].value for control in controls)
        caption += f" The controls, which are states that are no scars, reach at most {highest:.4f}."
    return caption


def _mitigation_caption(analysis: Analysis) -> str:
    scar = next(iter(analysis.p1))
    ends = [
        f"{fit.zero_noise} {how}" for series, how in _EXTRAPOLATIONS.items() if (fit := analysis.fits[series].get(scar))
    ]
    outcome = f"becomes {'; '.join(ends)}" if ends else "has too few usable points to be extrapolated"
    return (
        "Noise is raised on purpose, by random Pauli gates or by folding a circuit U into U(U†U)^r, and then "
        f"extrapolated to none. The scar's P1 of {analysis.p1[scar]} {outcome}. Errors are over the groups."
    )


def training_figure(results: CampaignResults, analysis: Analysis) -> Figure:
    figure = _figure(results, analysis, (8.2, 3.9))
    training, drift = figure.subplots(1, 2, sharey=True)
    label_every_panel(figure)
    rows = analysis.sweeps["checkpoint"]
    steps = [row.level for row in rows]
    for index, state in enumerate(analysis.p1):
        style = _style(index)
        _points(training, steps, rows, state, style)
        training.plot(steps, [results.noiseless[int(step)][state] for step in steps], "--", lw=0.9, c=style["color"])
        drift.plot(analysis.groups, analysis.by_group[state], ls="-", lw=0.6, **style)
    training.set(xlabel="training iteration", ylabel="$P_1$ (share of shots read as a scar)", ylim=(-0.04, 1.04))
    training.set_title("(a) along training", loc="left")
    drift.set(xlabel="group", ylabel="$P_1$")
    drift.set_title("(b) trained network, group by group", loc="left")
    drift.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    _legend(figure, analysis, Line2D([], [], ls="--", lw=0.9, color="black", label="without noise"))
    return figure


def mitigation_figure(results: CampaignResults, analysis: Analysis) -> Figure:
    """The scar above and the controls below, each on its own scale."""
    folded = ["fold", "circuit_fold"] if len(analysis.sweeps["circuit_fold"]) > 1 else ["fold"]
    figure = _figure(results, analysis, (3.9 * (1 + len(folded)), 6.6))
    axes = figure.subplots(2, 1 + len(folded), sharex="col", height_ratios=(3, 2))
    label_every_panel(figure)
    for index, state in enumerate(analysis.p1):
        by_fidelity, *by_folds = axes[min(index, 1)]
        _fidelity_panel(by_fidelity, analysis, state, _style(index))
        for panel, series in zip(by_folds, folded, strict=True):
            _fold_panel(panel, analysis, series, state, _style(index))

    scar = next(iter(analysis.p1))
    perfect = analysis.perfect_input.get(scar)
    noiseless = results.trained_noiseless[scar]
    panels = (
        ("fidelity", "(a) power law, on log-log axes", r"input fidelity $\mathcal{F}_\mathrm{in}$", perfect),
        ("fold", "(b) folded preparation, linear", r"$r$ in $U(U^\dagger U)^r$", perfect),
        ("circuit_fold", "(c) folded whole circuit, exponential", r"$r$ in $U(U^\dagger U)^r$", noiseless),
    )
    for (top, bottom), (name, title, xlabel, aim) in zip(axes.T, panels, strict=False):
        top.set_title(f"{title}\n{_verdict(analysis.fits[name][scar])}", loc="left")
        if aim is not None:
            label = f"{'without noise' if name == 'circuit_fold' else 'perfect input'}: {aim:.3f}"
            top.axhline(aim, color="black", ls=":", lw=1, label=label)
        if top.get_legend_handles_labels()[0]:
            top.legend(loc="lower right" if name == "fidelity" else "lower left", frameon=False)
        top.set(xlabel=xlabel, ylabel="$P_1$ of the scar")
        bottom.set(xlabel=xlabel, ylabel="$P_1$ of the controls")
    for axis in (axes[0, 0].yaxis, axes[1, 0].yaxis, axes[1, 0].xaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FormatStrFormatter("%g"))
        axis.set_minor_formatter(NullFormatter())
    _legend(
        figure,
        analysis,
        Line2D([], [], ls="", marker="o", color="black", mfc="white", label="left out of the fit"),
        Line2D([], [], ls="", marker="*", ms=10, color="black", label="extrapolated"),
    )
    return figure


def _figure(results: CampaignResults, analysis: Analysis, size: tuple[float, float]) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    shots = f"{len(analysis.groups)} $\\times$ {results.shots:,} shots"
    backend = results.label.replace("$", r"\$")
    figure.suptitle(f"{backend}, $n$ = {results.n}\n{shots}, {analysis.label}")
    return figure


def _style(index: int) -> dict:
    if index == 0:
        return {"color": SCAR_COLOUR, "marker": "o", "ms": 5}
    turn = (index - 1) % len(CONTROL_COLOURS)
    return {"color": CONTROL_COLOURS[turn], "marker": CONTROL_MARKERS[turn], "ms": 4}


def _legend(figure: Figure, analysis: Analysis, *more: Line2D) -> None:
    states = [Line2D([], [], ls="", label=state, **_style(index)) for index, state in enumerate(analysis.p1)]
    figure.legend(
        handles=[*states, *more],
        loc="outside lower center",
        ncols=4 if figure.get_figwidth() < 10 and len(more) > 1 else 7,
        frameon=False,
    )


def _points(axes: Axes, x: Sequence[float], rows: Sequence[Level], state: str, style: dict) -> None:
    p1 = [row.p1[state] for row in rows]
    axes.errorbar(x, [p.value for p in p1], [np.nan_to_num(p.error) for p in p1], ls="", lw=1, **style)


def _sweep(axes: Axes, rows: Sequence[Level], place: Callable[[Level], float], state: str, style: dict) -> None:
    for fitted, face in ((True, style["color"]), (False, "white")):
        chosen = [row for row in rows if row.fitted == fitted]
        _points(axes, [place(row) for row in chosen], chosen, state, style | {"mfc": face})


def _fit_line(axes: Axes, x: np.ndarray, y: np.ndarray, end: Estimate, colour: str) -> None:
    axes.plot(x, y, lw=1, color=colour)
    axes.errorbar(x[0], end.value, np.nan_to_num(end.error), marker="*", ms=10, lw=1, color=colour)


def _fidelity(row: Level) -> float:
    return row.input_fidelity.value if row.input_fidelity and row.input_fidelity.value > 0 else math.nan


def _fidelity_panel(axes: Axes, analysis: Analysis, state: str, style: dict) -> None:
    is_scar = style["color"] == SCAR_COLOUR
    # A control near 0 has no logarithm, so only the scar's P1 gets that scale.
    axes.set(xscale="log", yscale="log" if is_scar else "linear")
    pauli_style = style | {"color": PAULI_COLOUR, "marker": "X", "ms": 6} if is_scar else style
    for series, label, look in (("fold", "folding", style), ("pauli", "random Paulis", pauli_style)):
        _sweep(axes, analysis.sweeps[series], _fidelity, state, look)
        if is_scar and analysis.sweeps[series]:
            axes.plot([], [], ls="", label=label, **look)
    fit = analysis.fits["fidelity"][state]
    if fit:
        used = [_fidelity(row) for series in ("fold", "pauli") for row in analysis.sweeps[series] if row.fitted]
        x = np.geomspace(1, min(used))
        _fit_line(axes, x, fit.zero_noise.value * x**fit.slope, fit.zero_noise, style["color"])


def _fold_panel(axes: Axes, analysis: Analysis, series: str, state: str, style: dict) -> None:
    rows = analysis.sweeps[series]
    _sweep(axes, rows, lambda row: row.level, state, style)
    levels = [row.level for row in rows]
    axes.set_xticks([-0.5, *levels], ["$-1/2$", *(f"{level:g}" for level in levels)])
    fit = analysis.fits[series][state]
    if fit:
        r = np.linspace(-0.5, max(row.level for row in rows if row.fitted))
        start = fit.zero_noise.value
        change = fit.slope * (1 + 2 * r)
        y = start + change if series == "fold" else 0.5 + (start - 0.5) * np.exp(change)
        _fit_line(axes, r, y, fit.zero_noise, style["color"])


def _verdict(fit: Fit | None) -> str:
    if fit is None:
        return "no fit: too few usable points"
    return rf"$P_1 \to$ {fit.zero_noise}" + (", outside [0, 1]" if fit.unphysical else "")
