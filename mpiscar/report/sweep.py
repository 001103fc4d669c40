"""What a sweep's page holds: the verdicts of its points, their trends, and the way to each."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from mpiscar.report import payload, style, trends
from mpiscar.report.findings import Findings
from mpiscar.report.page import Facts, Interactive, Listing, Picture, Section, Verdict
from mpiscar.report.selection import DATA_BYTES
from mpiscar.report.style import Mark
from mpiscar.report.summary import classifier, unsolved_clause
from mpiscar.text import counted

MOST_PAGES = 1000

_PAGE_BYTES = 9000  # that a point's sentences and tables take, whatever its states
_MAX_NAMED_POINTS = 12
_COUNTS = {"states": "eigenstates", "scars": "scars", "candidates": "candidates"}
_VERDICTS = (
    Mark("scars", "verdict: scars", style.BLUE, "diamond", "◆", 15, filled=True),
    Mark("none", "verdict: none", "black", "circle", "○", 9),
    Mark("undecided", "verdict: undecided", style.ORANGE, "square", "■", 9, filled=True),
)
_PLAINLY = {
    "scars": "Every point of this sweep has scars.",
    "none": "No scar was found at any point, among the eigenstates that were examined.",
    "undecided": "At no point can this sweep tell whether the model has scars.",
    "mixed": "The points of this sweep differ.",
}


def share_of_each(pages: int) -> float:
    """The part of a page's data that is left for the states of each point."""
    return (1 - pages * _PAGE_BYTES / DATA_BYTES) / pages


def verdict(points: Sequence[Findings]) -> Verdict:
    words = {point.scars.verdict for point in points}
    word = words.pop() if len(words) == 1 else "mixed"
    return Verdict(word, _PLAINLY[word], f"The verdict is {_verdicts(points)}. Each point's page gives its reason.")


def facts(points: Sequence[Findings]) -> dict[str, str]:
    """The labelled sentences of the summary."""
    states = counted(sum(len(point.stored.rows) for point in points), "eigenstate")
    unproved = sum(bool(point.unproved_slices) for point in points)
    proof = f"counts not proved at {counted(unproved, 'point')}" if unproved else "counts proved"
    unsolved = unsolved_clause(sum(point.unsolved for point in points))
    classifiers = dict.fromkeys(classifier(point.network) for point in points if point.network)
    return {
        "Verdict": _verdicts(points),
        "Points": f"{len(points):,}, with {states}; {proof}{unsolved}",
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
        f"({_some(failed)}). Its marks there are no finding, so the page shows no trend of them."
    )


def _some(numbers: Sequence[int]) -> str:
    named = ", ".join(map(str, numbers[:_MAX_NAMED_POINTS]))
    return named if len(numbers) <= _MAX_NAMED_POINTS else f"{named}, ..."


def sections(
    points: Sequence[Findings], means: pd.DataFrame, summary: pd.DataFrame, of_stages: Sequence[Section]
) -> list[Section]:
    """`means` and `summary` are those of the `Sweep`."""
    means = means.assign(candidates=[len(point.candidates) for point in points])
    swept = list(means.columns[1 : means.columns.get_loc("states")])
    keys = list(summary.columns[: summary.columns.get_loc("seeds")])
    columns = trends.drawn_columns(summary, points[0].added_columns)
    if any(point.failure for point in points):
        columns = [name for name in columns if name != "marked"]
    parts: list[Section] = [_plots(means, swept, keys or swept, columns), [_points(means, swept)]]
    if columns and keys:
        parts.append(Picture.of("sweep", trends.captioned(summary, keys, columns)))
    parts.append([_means(summary, keys, columns)])
    methods = {label: text for label, text in facts(points).items() if label != "Verdict"}
    return [*parts, *of_stages, Facts("How this was found", methods)]


def _points(means: pd.DataFrame, swept: Sequence[str]) -> Listing:
    note = "Click a point to open its page. Its counts are over all the sectors that it solved."
    if len(means) > MOST_PAGES:
        note += f" The first {MOST_PAGES:,} have a page here, and `mpiscar report JOB --point N` writes any other's."
    columns = {name: (name, "") for name in ("point", *swept, "verdict")}
    columns |= {name: (heading, ",d") for name, heading in _COUNTS.items()}
    return Listing("Points", note, means, columns, limit=len(means))


def _means(summary: pd.DataFrame, keys: Sequence[str], columns: Sequence[str]) -> Listing:
    headings = {key: (key, "") for key in (*keys, "seeds", "verdict")}
    headings |= {column: (trends.label(column), "") for column in columns}
    cells = {column: summary[column].combine(summary[f"{column}_error"], _with_error) for column in columns}
    note = trends.note(summary)
    if (summary["seeds"] > 1).any():
        note += " Where the seeds' verdicts differ, theirs together is undecided."
    return Listing("Means", note, summary.assign(**cells), headings, limit=len(summary))


def _with_error(mean: float, error: float) -> str | None:
    if np.isnan(mean):
        return None
    return f"{mean:#.4g}" if np.isnan(error) else f"{mean:#.4g} ± {error:.2g}"


def _plots(means: pd.DataFrame, swept: Sequence[str], keys: Sequence[str], columns: Sequence[str]) -> Interactive:
    """The plots start along one of `keys`."""
    labels = {name: name for name in ("point", *swept)} | _COUNTS | {name: trends.label(name) for name in columns}
    numbers = {mark.name: number for number, mark in enumerate(_VERDICTS)}
    across = trends.widest_key(means, keys)
    others = [key for key in swept if key != across]
    points = {
        "columns": [_column(name, label.replace("$", ""), means[name]) for name, label in labels.items()],
        "kinds": [asdict(mark) for mark in _VERDICTS],
        "kind": means["verdict"].map(numbers).tolist(),
        "across": across,
        "plotted": [others[0] if others else "scars", "entropy" if "entropy" in labels else "states"],
    }
    note = "Each symbol is a point of the sweep, and a click opens its page. Means are over that point's states."
    return Interactive("points", "Verdicts", note, {"points": payload.encode(points)})


def _column(name: str, label: str, values: pd.Series) -> dict[str, Any]:
    column = {"name": name, "heading": label, "axis": label}
    if values.dtype.kind in "iuf":
        return column | {"values": values.to_numpy(float), "whole": values.dtype.kind != "f"}
    return column | payload.labelled(values)
