"""The figures of columns that any model has. Each function gives None where the run has nothing to show in it."""

from mpiscar.report import style, summary
from mpiscar.report.findings import Findings
from mpiscar.report.style import CaptionedFigure
from mpiscar.text import counted

_MAX_EXTRAS = 6
_NOISE_DECIMALS = 14


def entropy_and_participation(findings: Findings) -> CaptionedFigure:
    columns = ["entropy", "participation_ratio"]
    figure, _, titles = style.by_sector(findings.states, findings.model, columns)
    caption = medians(findings, columns)
    return CaptionedFigure("Entropy and participation ratio", caption, style.finish(figure, titles))


def scores(findings: Findings) -> CaptionedFigure | None:
    if not findings.has_scores:
        return None
    states = findings.states
    compared = states["entropy_significance"].notna().sum()
    across = ["energy", "entropy_significance"] if compared else ["energy"]
    figure, grid = style.panels(1, len(across), sharey=True)
    for axes, x in zip(grid.flat, across, strict=True):
        style.scatter(axes, states, findings.model, "q", x)
        axes.axhline(findings.network["threshold"], color="black", ls=":", lw=1, label="threshold")
    caption = f"The network marks {summary.marked(findings)}."
    if compared:
        caption += (
            f" Panel (b) has the {counted(compared, 'state')} with enough neighbours: the network picks those at the "
            "top, and entropy alone those on the right."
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
        "state" if is_other.all() else "remaining state": states[is_other],
    }
    groups = {noun: members for noun, members in groups.items() if len(members)}
    sentences = ["No state here is a scar or a candidate."] if is_other.all() else []
    for name in columns:
        values = [
            f"{round(own[name].median(), _NOISE_DECIMALS):z.3g} for {counted(len(own), noun)}"
            for noun, own in groups.items()
        ]
        label = style.label(name, findings.model).replace("$", "")
        sentences.append(f"In the median, the {label} is {'; '.join(values)}.")
    return " ".join(sentences)
