"""A sweep's means against one of its keys, with a line for each setting of the others."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.page import Listing, Picture, Section
from mpiscar.report.summary import classifier, counted, setting

LABELS = {
    "marked": "share of states marked",
    "entropy": "mean half-chain entropy (nats)",
    "participation_ratio": "mean participation ratio Σ|ψ|⁴",
    "spacing_ratio": "mean ratio of level spacings",
}
MAX_LINES = 12
_MAX_TICKS = 8
_COLOURS = (style.BLUE, style.RED, style.GREEN, style.PURPLE, style.ORANGE, "black")


def facts(points: Sequence[Findings]) -> tuple[str | None, dict[str, str]]:
    """A warning, if any network failed, and the labelled sentences of the summary."""
    states = counted(sum(len(point.stored.rows) for point in points), "eigenstate")
    unproved = sum(bool(point.unproved_slices) for point in points)
    proof = f"counts not proved at {counted(unproved, 'point')}" if unproved else "counts proved"
    classifiers = dict.fromkeys(classifier(point.network) for point in points if point.network)
    lines = {"Points": f"{len(points):,}, with {states}; {proof}", "Classifier": "; ".join(classifiers) or "none"}
    lines["Tables"] = "table.csv has every state, and summary.csv the means with their errors"
    failed = [str(number) for number, point in enumerate(points) if point.failure]
    warning = (
        f"The network failed to learn the scars at {len(failed)} of {counted(len(points), 'point')} "
        f"({', '.join(failed[:12])}{', ...' * (len(failed) > 12)}). The shares marked there are no finding."
    )
    return warning if failed else None, lines


def sections(summary: pd.DataFrame, operators: Sequence[str]) -> list[Section]:
    keys = list(summary.columns[: summary.columns.get_loc("seeds")])
    columns = [name for name in (*LABELS, *operators[:4]) if name in summary and summary[name].notna().any()]
    headings = {key: (key, "") for key in (*keys, "seeds")}
    for column in columns:
        headings |= {column: (LABELS.get(column, f"mean {column}"), "#.4g"), f"{column}_error": ("±", ".2g")}
    note = "Means over each point's states, without those of arbitrary basis, and standard errors over the seeds."
    listing = [Listing("Means", note, summary, headings, limit=200)]
    if not columns or not keys:
        return [listing]
    caption = f"{note} At most {MAX_LINES} lines are drawn." if len(keys) > 1 else note
    return [Picture.of("sweep", style.CaptionedFigure("Trends", caption, trends(summary, keys, columns))), listing]


def trends(
    summary: pd.DataFrame, keys: Sequence[str], columns: Sequence[str], *, levels: Mapping[str, float] | None = None
) -> Figure:
    """`summary` is a sweep's, and `keys` are the swept ones in it. The key with the most values runs across.

    `levels` are named horizontal lines.
    """
    across = max(keys, key=lambda key: summary[key].nunique())
    others = [key for key in keys if key != across]
    numeric = pd.api.types.is_numeric_dtype(summary[across])
    summary = summary.sort_values(across, kind="stable") if numeric else summary
    lines = list(summary.groupby(others))[:MAX_LINES] if others else [((), summary)]
    figure, grid = style.panels(-(-len(columns) // 2), min(2, len(columns)))
    for axes, column in zip(grid.flat, columns, strict=False):
        looks = zip(cycle(_COLOURS), cycle("os^vD"), cycle(["-", "--", "-.", ":"]))
        for (values, line), (colour, marker, dashes) in zip(lines, looks, strict=False):
            name = ", ".join(f"{key} = {_plain(value)}" for key, value in zip(others, values, strict=True))
            x = line[across] if numeric else line[across].map(_plain)
            look = {"color": colour, "marker": marker, "ls": dashes if numeric else "", "ms": 4, "capsize": 2}
            axes.errorbar(x, line[column], line[f"{column}_error"].fillna(0), label=name or None, **look)
        for name, level in (levels or {}).items():
            axes.axhline(level, color="black", ls=":", lw=1, label=name)
        if numeric and 0 < 20 * summary[across].min() <= summary[across].max():
            axes.set_xscale("log")
            if len(ticks := summary[across].unique()) <= _MAX_TICKS:
                axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
                axes.set_xticks([], minor=True)
        axes.set(xlabel=across, ylabel=LABELS.get(column, f"mean {column}"))
    for axes in grid.flat[len(columns) :]:
        axes.remove()
    return style.finish(figure)


def _plain(value: object) -> str:
    """Short, and never read as mathematics."""
    return setting(value if isinstance(value, float) else str(value))[:40].replace("$", r"\$")
