"""A sweep's means against one of its keys, with a line for each setting of the others."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mpiscar.analysis.columns import COLUMNS
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.page import Listing, Picture, Section
from mpiscar.report.summary import classifier
from mpiscar.text import counted

LABELS = {
    "marked": "share of states marked",
    "entropy": "mean half-chain entropy (nats)",
    "participation_ratio": "mean participation ratio Σ|ψ|⁴",
    "spacing_ratio": "mean ratio of level spacings",
}
MAX_LINES = 12
_MAX_ADDED_COLUMNS = 4
_MAX_NAMED_POINTS = 12
_MAX_TICKS = 8
_LOGARITHMIC_SPAN = 20


def facts(points: Sequence[Findings]) -> dict[str, str]:
    """The labelled sentences of the summary."""
    states = counted(sum(len(point.stored.rows) for point in points), "eigenstate")
    unproved = sum(bool(point.unproved_slices) for point in points)
    proof = f"counts not proved at {counted(unproved, 'point')}" if unproved else "counts proved"
    classifiers = dict.fromkeys(classifier(point.network) for point in points if point.network)
    return {
        "Verdict": _verdicts(points),
        "Points": f"{len(points):,}, with {states}; {proof}",
        "Classifier": "; ".join(classifiers) or "none",
        "Tables": "table.csv has every state, and summary.csv the means with their errors",
    }


def _verdicts(points: Sequence[Findings]) -> str:
    by_verdict: dict[str, list[int]] = {}
    for number, point in enumerate(points):
        by_verdict.setdefault(point.scars.verdict, []).append(number)
    parts = [f"{verdict} at {counted(len(own), 'point')} ({_some(own)})" for verdict, own in by_verdict.items()]
    return "; ".join(parts)


def warning(points: Sequence[Findings]) -> str | None:
    failed = [number for number, point in enumerate(points) if point.failure]
    if not failed:
        return None
    return (
        f"The network failed to learn the scars at {len(failed)} of {counted(len(points), 'point')} "
        f"({_some(failed)}). The shares marked there are no finding."
    )


def _some(numbers: Sequence[int]) -> str:
    named = ", ".join(map(str, numbers[:_MAX_NAMED_POINTS]))
    return named if len(numbers) <= _MAX_NAMED_POINTS else f"{named}, ..."


def sections(summary: pd.DataFrame, added_columns: Sequence[str]) -> list[Section]:
    keys = list(summary.columns[: summary.columns.get_loc("seeds")])
    wanted = [*LABELS, *added_columns[:_MAX_ADDED_COLUMNS]]
    columns = [name for name in wanted if name in summary and summary[name].notna().any()]
    headings = {key: (key, "") for key in (*keys, "seeds", "verdict")}
    for column in columns:
        headings |= {column: (_label(column), "#.4g"), f"{column}_error": ("±", ".2g")}
    note = "Means over each point's states, without those of arbitrary basis, and standard errors over the seeds."
    listing = [Listing("Means", note, summary, headings, limit=200)]
    if not columns or not keys:
        return [listing]
    caption = f"{note} At most {MAX_LINES} lines are drawn." if len(keys) > 1 else note
    return [Picture.of("sweep", style.CaptionedFigure("Trends", caption, trends(summary, keys, columns))), listing]


def _label(name: str) -> str:
    if name in LABELS:
        return LABELS[name]
    return f"mean {COLUMNS[name].label or name}" if name in COLUMNS else f"mean {name}"


def trends(
    summary: pd.DataFrame, keys: Sequence[str], columns: Sequence[str], *, levels: Mapping[str, float] | None = None
) -> Figure:
    """`summary` is a sweep's, and `keys` are the swept ones in it. The key with the most values runs across.

    `levels` are named horizontal lines.
    """
    across = max(keys, key=lambda key: summary[key].nunique())
    others = [key for key in keys if key != across]
    is_numeric = pd.api.types.is_numeric_dtype(summary[across])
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
        axes.set(xlabel=across, ylabel=_label(column))
    return style.finish(figure)


def _logarithmic_if_wide(axes: Axes, values: pd.Series) -> None:
    if 0 < _LOGARITHMIC_SPAN * values.min() <= values.max():
        axes.set_xscale("log")
        ticks = values.unique()
        if len(ticks) <= _MAX_TICKS:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.set_xticks([], minor=True)
