"""How the page heads, formats and explains each column. A registered `Column` brings its own words."""

from dataclasses import dataclass, replace

from mpiscar.analysis.columns import COLUMNS, Column
from mpiscar.analysis.columns.entropy import entropy_at
from mpiscar.analysis.matching import NEIGHBOURS
from mpiscar.report.preset import Preset


@dataclass(frozen=True)
class ColumnText:
    heading: str
    format: str = "#.4g"
    meaning: str = ""


_OF_STATES = {
    "row": ColumnText("row", "d", "The state's place in the run's table, from 0, by ascending energy."),
    "energy": ColumnText("energy", "z.4f", "The eigenvalue E."),
    "residual": ColumnText("residual", ".1e", "‖Hψ - Eψ‖, which bounds the error of the energy."),
    "sector": ColumnText("sector", "d", "The value of the conserved number that the job names, or 0."),
    "block": ColumnText("block", "", "The state's symmetry labels, such as its momentum k."),
    "fragment": ColumnText("fragment", ".0f", "The number of its set of configurations that H connects."),
    "total_spin": ColumnText("total spin", "zg", "S, where H conserves the total spin S(S + 1)."),
    "degeneracy": ColumnText("degeneracy", "d", "How many states of its block have this energy."),
    "window_rank": ColumnText(
        "local rank", ".0f", "The rank of the density matrix of a few middle sites. An exact scar's is too low."
    ),
    "window_entropy": ColumnText("local entropy", ".3f", "The entropy of those few sites, in nats."),
    "window_log_det": ColumnText(
        "local ln det", ".1f", "The logarithm of their density matrix's determinant. A nearly exact scar's is too low."
    ),
    "entropy": ColumnText("entropy", ".3f"),
    "participation_ratio": ColumnText("participation ratio", "#.3g"),
    "reference_overlap": ColumnText("reference overlap", ".1e"),
    "entropy_significance": ColumnText(
        "entropy significance", "z.1f", "How many standard deviations its entropy lies below its neighbours'."
    ),
    "significance": ColumnText(
        "significance",
        "z.1f",
        "How many standard deviations its q lies above its neighbours'. Where no network learned, that of its entropy.",
    ),
    "false_discovery_rate": ColumnText(
        "false discovery rate", ".2g", "The expected share of chance outliers among the states as significant as this."
    ),
    "q": ColumnText("q", ".3f", "The QCNN's output, from 0 (unlike the scars that it learned) to 1 (like them)."),
    "agreement": ColumnText("networks that mark it", ".0%", "The share of the separately trained networks that do."),
}

OF_CANDIDATES = {
    "matched_entropy": ColumnText(
        "neighbours' entropy", ".3f", f"The median over the {NEIGHBOURS} nearest states of its block that are no scars."
    ),
}

_OF_SUMMARIES = {
    "spacing": ColumnText("spacing", ".4g"),
    "lowest_energy": ColumnText("lowest energy", "z.4f"),
    "highest_energy": ColumnText("highest energy", "z.4f"),
    "mean_entropy": ColumnText("mean entropy", ".3f"),
    "fidelity": ColumnText("first revival", ".3f"),
    "period": ColumnText("period", ".4g"),
    "mean_ratio": ColumnText("mean ratio", ".3f"),
    "error": ColumnText("standard error", ".3f"),
    "expected": ColumnText("if chaotic", ".3f"),
    "mean_q": ColumnText("mean q", ".3f"),
    **{name: ColumnText(name, "") for name in ("tower", "kind", "source", "reason", "ensemble")},
    **{
        name: ColumnText(name.replace("_", " "), ",d")
        for name in ("dimension", "states", "scars", "tested", "candidates", "marked", "arbitrary_vectors", "ratios")
    },
}

_TEXTS = _OF_STATES | OF_CANDIDATES | _OF_SUMMARIES


def measured_column(name: str, model: Preset) -> Column | None:
    """The `Column` of this name: a registered one, one of the preset's, or the entropy at a cut."""
    cut = name.removeprefix("entropy_")
    if cut.isdecimal():
        return entropy_at(int(cut))
    columns = [*COLUMNS.values(), *model.columns()]
    return next((column for column in columns if column.name == name), None)


def column_text(name: str, model: Preset) -> ColumnText:
    text = _TEXTS.get(name, ColumnText(name))
    column = measured_column(name, model)
    return replace(text, meaning=column.description) if column else text
