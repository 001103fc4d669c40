"""What all figures share. Colours are Okabe and Ito's, and each class of state also has its own marker."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpiscar.report.columns import measured_column
from mpiscar.report.preset import Preset

BLUE, RED, GREEN, PURPLE, ORANGE, SKY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"
GREY = "#999999"

DOTS_PER_INCH = 150

RC: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "savefig.dpi": DOTS_PER_INCH,
}

_DERIVED_LABELS = {
    "entropy_significance": "entropy significance (standard deviations)",
    "significance": "significance (standard deviations)",
    "q": "QCNN output q",
}
_SMALLEST = 1e-12  # a logarithmic axis leaves out smaller values, which are zero but for rounding
_LOGARITHMIC_SPAN = 30  # the ratio of the largest value to the smallest above which such an axis is used
_CROWDED = 12_000  # square points of ink
_LEGEND_CHARACTERS_PER_INCH = 11
_MAX_SECTORS = 3
_MOST_NAMED_SECTORS = 8
_PANEL_INCHES = 4.2  # at this width its text stays legible on a phone


@dataclass(frozen=True)
class CaptionedFigure:
    """A figure, with the heading and caption that the page gives it."""

    heading: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Mark:
    """How the page's own plots draw one kind of point. `marker` is Bokeh's name for the `symbol`."""

    name: str
    many: str
    colour: str
    marker: str
    symbol: str
    size: int
    filled: bool = False
    one: str = ""  # what a picked state of this kind is called, where it has no reason of its own


def label(name: str, model: Preset, *, default: str | None = None) -> str:
    """The text on an axis, for a column of the table, "difference" (of energies) or "time"."""
    unit = model.energy_unit() or "the couplings"
    with_units = {
        "energy": f"energy E (units of {unit})",
        "difference": f"energy difference ΔE (units of {unit})",
        "time": f"time t (ħ = 1, energies in units of {unit})",
    }
    column = measured_column(name, model)
    if column and column.label:
        return column.label
    return (with_units | _DERIVED_LABELS).get(name, default or name)


def panels(rows: int, columns: int, **sharing: Any) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(_PANEL_INCHES * columns, 0.7 + 2.7 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    label_every_panel(figure)
    return figure, grid


def label_every_panel(figure: Figure) -> None:
    """Panels that share an axis each keep its numbers, since a narrow page sets them apart."""
    for axes in figure.axes:
        axes.tick_params(labelleft=True, labelbottom=True)


def two_abreast(count: int) -> tuple[Figure, list[Axes]]:
    """This many panels, in rows of two."""
    figure, grid = panels(math.ceil(count / 2), min(2, count))
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def line_looks() -> Iterator[dict[str, Any]]:
    """Sixty lines that differ, in print too."""
    colours = cycle([BLUE, RED, GREEN, PURPLE, ORANGE, "black"])
    for colour, marker, dashes in zip(colours, cycle("os^vD"), cycle(["-", "--", "-.", ":"])):
        yield {"color": colour, "marker": marker, "ls": dashes}


def plain_text(value: object) -> str:
    """A swept value for a legend: short, and never read as mathematics."""
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text[:40].replace("$", r"\$")


def finish(figure: Figure, titles: Sequence[str] = ()) -> Figure:
    """Letter the panels, and gather their legends into one."""
    entries: dict[str, Any] = {}
    for index, axes in enumerate(figure.axes):
        letter = f"({ascii_lowercase[index]}) " if len(figure.axes) > 1 else ""
        axes.set_title(letter + (titles[index] if titles else ""), loc="left", y=1)
        handles, names = axes.get_legend_handles_labels()
        entries.update(zip(names, handles, strict=True))
    if entries:
        entry_width = max(map(len, entries)) + 4  # characters, with its marker
        per_row = max(1, int(figure.get_figwidth() * _LEGEND_CHARACTERS_PER_INCH / entry_width))
        figure.legend(entries.values(), entries, loc="outside lower center", ncols=min(len(entries), per_row))
    return figure


def scatter(axes: Axes, states: pd.DataFrame, model: Preset, y: str, x: str = "energy") -> Axes:
    """Draw `Findings.states`: other states as dots, marked ones as crosses, scars as diamonds, candidates in rings."""
    column = measured_column(y, model)
    if column and column.logarithmic and (states[y] > _SMALLEST).any():
        states = states[states[y] > _SMALLEST]
        if states[y].max() > _LOGARITHMIC_SPAN * states[y].min():
            axes.set_yscale("log")
    marked = states["marked"]
    scars = states["scar"]
    dot_size = 2.6 if len(states) > 50 else 5
    _marks(axes, states.loc[~marked & ~scars], x, y, "other states", marker="o", ms=dot_size, mew=0, color=GREY)
    _marks(axes, states.loc[marked], x, y, "marked by the QCNN", marker="x", ms=4.6, mew=1.1, color=RED)
    _marks(axes, states.loc[scars], x, y, "scars", marker="D", ms=7.5, mew=1.3, mfc="none", color=BLUE)
    candidates = states.loc[states["candidate"]]
    _marks(axes, candidates, x, y, "candidates", marker="o", ms=8, mew=1.1, mfc="none", color="black")
    axes.set(xlabel=label(x, model), ylabel=label(y, model))
    return axes


def _marks(axes: Axes, states: pd.DataFrame, x: str, y: str, name: str, **look: Any) -> None:
    """A cloud shows its density through fainter, smaller marks, while the legend keeps a plain one."""
    if not len(states):
        return
    axes.plot([], [], ls="", label=name, **look)
    if len(states) * look["ms"] ** 2 > _CROWDED:
        look |= {"ms": 0.65 * look["ms"], "mew": 0.5 * look["mew"], "alpha": 0.6, "rasterized": True}
    axes.plot(states[x], states[y], ls="", zorder=2.5, **look)


def by_sector(
    states: pd.DataFrame, model: Preset, columns: Sequence[str]
) -> tuple[Figure, list[tuple[int, ...]], list[str]]:
    """A row of panels for each column, over the sectors. Of more than three, all but the largest two share a panel.

    Returns the figure, and the sectors and the title of each panel.
    """
    by_size = states["sector"].value_counts().index.tolist()
    apart = len(by_size) if len(by_size) <= _MAX_SECTORS else _MAX_SECTORS - 1
    groups: list[tuple[int, ...]] = [(sector,) for sector in sorted(by_size[:apart])]
    if by_size[apart:]:
        groups.append(tuple(sorted(by_size[apart:])))
    figure = panels(len(columns), len(groups))[0] if len(groups) > 1 else two_abreast(len(columns))[0]
    cells = [(column, sectors) for column in columns for sectors in groups]
    for axes, (column, sectors) in zip(figure.axes, cells, strict=True):
        scatter(axes, states[states["sector"].isin(sectors)], model, column)
    return figure, [sectors for _, sectors in cells], [_sector_title(model, sectors) for _, sectors in cells]


def _sector_title(model: Preset, sectors: tuple[int, ...]) -> str:
    if len(sectors) > _MOST_NAMED_SECTORS:
        return f"the other {len(sectors)} sectors"
    labels = ", ".join(map(str, sectors))
    if model.sector_symbol:
        return f"{model.sector_symbol} = {labels}"
    return f"sector {labels}" if len(model.build().sectors) > 1 else ""
