"""A sweep's means against one of its keys, with a line for each setting of the others."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpiscar.analysis.columns import COLUMNS
from mpiscar.report import style
from mpiscar.report.style import CaptionedFigure
from mpiscar.text import values_text

LABELS = {
    "marked": "share of states marked",
    "entropy": "mean half-chain entropy (nats)",
    "participation_ratio": "mean participation ratio Σ|ψ|⁴",
    "spacing_ratio": "mean ratio of level spacings",
}
MAX_LINES = 12
_MAX_ADDED_COLUMNS = 4
_MAX_TICKS = 8
_LOGARITHMIC_SPAN = 20


def drawn_columns(summary: pd.DataFrame, added_columns: Sequence[str]) -> list[str]:
    wanted = [*LABELS, *added_columns[:_MAX_ADDED_COLUMNS]]
    return [name for name in wanted if name in summary and summary[name].notna().any()]


def note(summary: pd.DataFrame) -> str:
    errors = ", and errors are over the seeds" if (summary["seeds"] > 1).any() else ""
    return f"Means are over each point's states, without arbitrary vectors{errors}."


def captioned(summary: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> CaptionedFigure:
    sentences = [_extremes(summary, keys, column) for column in columns]
    sentences.append(note(summary))
    across = widest_key(summary, keys)
    others = [key for key in keys if key != across]
    lines = summary.groupby(others).ngroups if others else 1
    if lines > MAX_LINES:
        sentences.append(f"The first {MAX_LINES} of {lines:,} lines are drawn.")
    return CaptionedFigure("Trends", " ".join(sentences), trends(summary, keys, columns))


def _extremes(summary: pd.DataFrame, keys: Sequence[str], column: str) -> str:
    def at(row: int) -> str:
        values = values_text({key: summary[key][row] for key in keys})
        return f"{summary[column][row]:z.3g} ({values})"

    lowest, highest = summary[column].idxmin(), summary[column].idxmax()
    if lowest == highest:
        return f"The {label(column)} is {summary[column][lowest]:z.3g} wherever it was measured."
    return f"The {label(column)} ranges from {at(lowest)} to {at(highest)}."


def widest_key(summary: pd.DataFrame, keys: Sequence[str]) -> str:
    return max(keys, key=lambda key: summary[key].nunique())


def label(name: str) -> str:
    if name in LABELS:
        return LABELS[name]
    return f"mean {COLUMNS[name].label or name}" if name in COLUMNS else f"mean {name}"


def trends(
    summary: pd.DataFrame, keys: Sequence[str], columns: Sequence[str], *, levels: Mapping[str, float] | None = None
) -> Figure:
    """`summary` is a sweep's, and `keys` are the swept ones in it. The key with the most values runs across.

    `levels` are named horizontal lines.
    """
    across = widest_key(summary, keys)
    others = [key for key in keys if key != across]
    is_numeric = summary[across].dtype.kind in "iuf"
    if is_numeric:
        summary = summary.sort_values(across, kind="stable")
    lines = list(summary.groupby(others))[:MAX_LINES] if others else [((), summary)]
    figure, panels = style.two_abreast(len(columns))
    for axes, column in zip(panels, columns, strict=True):
        for (values, line), look in zip(lines, style.line_looks(), strict=False):
            name = ", ".join(f"{key} = {style.plain_text(value)}" for key, value in zip(others, values, strict=True))
            x = line[across] if is_numeric else line[across].map(style.plain_text)
            errors = line[f"{column}_error"].fillna(0)
            axes.errorbar(
                x,
                line[column],
                errors,
                label=name or None,
                ms=4,
                capsize=2,
                **(look if is_numeric else look | {"ls": ""}),
            )
        for name, level in (levels or {}).items():
            axes.axhline(level, color="black", ls=":", lw=1, label=name)
        if is_numeric:
            _logarithmic_if_wide(axes, summary[across])
        axes.set(xlabel=across, ylabel=label(column))
    return style.finish(figure)


def _logarithmic_if_wide(axes: Axes, values: pd.Series) -> None:
    if 0 < _LOGARITHMIC_SPAN * values.min() <= values.max():
        axes.set_xscale("log")
        ticks = values.unique()
        if len(ticks) <= _MAX_TICKS:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_xticks([], minor=True)
