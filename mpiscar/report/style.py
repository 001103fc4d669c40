"""What all figures share. Colours are Okabe and Ito's, and each class of state also has its own marker."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpiscar.models.table import ModelTable

BLUE, RED, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY = "#999999"

RC: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "savefig.dpi": 130,
}

_LABELS = {
    "entropy": "half-chain entropy (nats)",
    "entropy_deficit": "entropy deficit (nats)",
    "participation_ratio": "participation ratio Σ|ψ|⁴",
    "reference_overlap": "overlap |⟨reference|ψ⟩|²",
    "sz_mean": "mean of $S_z$",
    "sz_variance": "variance of $S_z$",
    "ferro_weight": "weight in the ferro subspace",
    "antiferro_weight": "weight in the antiferro subspace",
    "k_weight": "weight in the subspace K",
    "q": "QCNN output q",
}
_UNITS = {"xorx": ("J", 1, "$J$"), "pxp": ("omega", 2, "Ω/2"), "ssh": ("J_e", 1, "$J_e$")}
_LOGARITHMIC = ("participation_ratio", "reference_overlap")
_SMALLEST = 1e-12
_CROWDED = 12_000  # square points of ink


@dataclass(frozen=True)
class CaptionedFigure:
    """A figure, with the heading and caption that the page gives it."""

    heading: str
    caption: str
    figure: Figure


def label(column: str, model: ModelTable) -> str:
    """Energies are drawn as the table has them, so a coupling names their unit only where it is 1."""
    key, value, symbol = _UNITS.get(model.name, ("", None, ""))
    unit = symbol if getattr(model, key, 0) == value else "the couplings"
    if column in ("energy", "difference"):
        return f"energy {'E' if column == 'energy' else 'difference ΔE'} (units of {unit})"
    if column == "time":
        return f"time t (ħ = 1, energies in units of {unit})"
    if column.removeprefix("entropy_").isdecimal():
        return f"entropy of sites 1 to {column.removeprefix('entropy_')} (nats)"
    return _LABELS.get(column, column)


def panels(rows: int, columns: int, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(max(4.3 * columns, 7), 0.7 + 2.7 * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **sharing)


def finish(figure: Figure, titles: Sequence[str] = ()) -> Figure:
    """Letter the panels, and gather their legends into one."""
    entries: dict[str, Any] = {}
    for index, axes in enumerate(figure.axes):
        letter = f"({ascii_lowercase[index]}) " * (len(figure.axes) > 1)
        axes.set_title(letter + (titles[index] if titles else ""), loc="left", y=1)
        entries |= zip(*axes.get_legend_handles_labels()[::-1], strict=True)
    if entries:
        per_row = max(1, int(figure.get_figwidth() * 11 / (max(map(len, entries)) + 4)))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=min(len(entries), per_row))
    return figure


def scatter(axes: Axes, states: pd.DataFrame, model: ModelTable, y: str, x: str = "energy") -> Axes:
    """Draw `Findings.states`: other states as dots, marked ones as crosses, known scars as diamonds."""
    if y in _LOGARITHMIC and (states[y] > _SMALLEST).any():
        states = states[states[y] > _SMALLEST]
        axes.set_yscale("log" if states[y].max() > 30 * states[y].min() else "linear")
    marked, known = states["marked"], states["known_scar"]
    classes: list[tuple[str, pd.Series, dict[str, Any]]] = [
        (
            "other states",
            ~marked & ~known,
            {"marker": "o", "ms": 2.6 if len(states) > 50 else 5, "mew": 0, "color": GREY},
        ),
        ("marked by the QCNN", marked, {"marker": "x", "ms": 4.6, "mew": 1.1, "color": RED}),
        ("known scars", known, {"marker": "D", "ms": 7.5, "mew": 1.3, "mfc": "none", "color": BLUE}),
    ]
    for name, mask, look in classes:
        if count := int(mask.sum()):
            # A cloud shows its density through fainter, smaller marks, while the legend keeps a plain one.
            axes.plot([], [], ls="", label=name, **look)
            if count * look["ms"] ** 2 > _CROWDED:
                look |= {"ms": 0.65 * look["ms"], "mew": 0.5 * look["mew"], "alpha": 0.6, "rasterized": True}
            axes.plot(states.loc[mask, x], states.loc[mask, y], ls="", zorder=2.5, **look)
    axes.set(xlabel=label(x, model), ylabel=label(y, model))
    return axes


def by_sector(states: pd.DataFrame, model: ModelTable, columns: Sequence[str]) -> tuple[Figure, list[int], list[str]]:
    """A row of panels for each column, over the sectors: up to three, or else the two with the most states."""
    sizes = states["sector"].value_counts()
    sectors = sorted(sizes.index[: 3 if len(sizes) <= 3 else 2])
    stacked = len(sectors) > 1
    shape = (len(columns), len(sectors)) if stacked else (-(-len(columns) // 2), min(2, len(columns)))
    figure, grid = panels(*shape)
    cells = [(column, sector) for column in columns for sector in sectors]
    for axes, (column, sector) in zip(grid.flat, cells, strict=False):
        scatter(axes, states[states["sector"] == sector], model, column)
    for axes in grid.flat[len(cells) :]:
        axes.remove()
    name = r"$n_\mathrm{dw}$ =" if model.name == "xorx" else "sector"
    named = len(model.build().sectors) > 1 or model.name == "xorx"
    return figure, [sector for _, sector in cells], [f"{name} {sector}" * named for _, sector in cells]
