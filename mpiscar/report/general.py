"""The figures of columns that any model has. Each function gives None where the run has nothing to show in it."""

from mpiscar.report import style
from mpiscar.report.columns import column_text
from mpiscar.report.findings import Findings
from mpiscar.report.style import CaptionedFigure
from mpiscar.text import counted

_MAX_EXTRAS = 6


def entropy_and_participation(findings: Findings) -> CaptionedFigure:
    columns = ["entropy", "participation_ratio"]
    figure, _, titles = style.by_sector(findings.states, findings.model, columns)
    caption = medians(findings, columns)
    return CaptionedFigure("Entropy and participation ratio", caption, style.finish(figure, titles))


def scores(findings: Findings) -> CaptionedFigure | None:
    if not findings.network:
        return None
    states = findings.states
    threshold = findings.network["threshold"]
    figure, grid = style.panels(1, 2, sharey=True)
    for axes, x in zip(grid.flat, ("energy", "entropy_significance"), strict=True):
        style.scatter(axes, states, findings.model, "q", x)
        axes.axhline(threshold, color="black", ls=":", lw=1, label="threshold")
    is_above = states["q"] > threshold
    counts = [
        f"{is_above[chosen].sum():,} of {counted(chosen.sum(), noun)}"
        for noun, chosen in (("scar", states["scar"]), ("other state", ~states["scar"]))
        if chosen.any()
    ]
    caption = (
        f"Over all sectors, q exceeds {threshold:g} for {' and '.join(counts)}. Panel (b) has the "
        f"{counted(states['entropy_significance'].notna().sum(), 'state')} with enough neighbours: the network picks "
        "those at the top, and entropy alone those on the right."
    )
    return CaptionedFigure("What the network adds", caption, style.finish(figure))


def extra_columns(findings: Findings) -> CaptionedFigure | None:
    columns = findings.added_columns[:_MAX_EXTRAS]
    if not columns:
        return None
    figure, _, titles = style.by_sector(findings.states, findings.model, columns)
    caption = medians(findings, columns)
    if len(columns) < len(findings.added_columns):
        caption += f" These are the first {len(columns)} of {len(findings.added_columns)} added columns."
    return CaptionedFigure("Observables", caption, style.finish(figure, titles))


def medians(findings: Findings, columns: list[str]) -> str:
    """Sentences that set the scars and the candidates against the other states, in each of these columns."""
    states = findings.states
    is_other = ~states["scar"] & ~states["candidate"]
    groups = {
        "scar": states[states["scar"]],
        "candidate": states[states["candidate"]],
        "state" if is_other.all() else "other state": states[is_other],
    }
    groups = {noun: members for noun, members in groups.items() if len(members)}
    sentences = ["No state here is a scar or a candidate."] if is_other.all() else []
    for name in columns:
        values = [f"{own[name].median():z.3g} for {counted(len(own), noun)}" for noun, own in groups.items()]
        sentences.append(f"The median {column_text(name, findings.model).heading} is {'; '.join(values)}.")
    return " ".join(sentences)
