"""What a run's page holds, and in which order. Figures that the paper has are named after its numbers."""

import pandas as pd

from mpiscar.analysis.matching import NEIGHBOURS
from mpiscar.report import general, towers
from mpiscar.report.findings import Findings
from mpiscar.report.page import Listing, Picture, Section

_MOST_ROWS = 100

# The heading and the format of each column that a listing may show.
_COLUMNS = {
    "row": ("row", "d"),
    "energy": ("energy", "z.4f"),
    "sector": ("sector", "d"),
    "block": ("block", ""),
    "fragment": ("fragment", ".0f"),
    "total_spin": ("total spin", "g"),
    "tower": ("tower", ""),
    "kind": ("kind", ""),
    "source": ("source", ""),
    "scars": ("scars", ",d"),
    "spacing": ("spacing", ".4g"),
    "lowest_energy": ("lowest energy", "z.4f"),
    "highest_energy": ("highest energy", "z.4f"),
    "mean_entropy": ("mean entropy", ".3f"),
    "fidelity": ("first revival", ".3f"),
    "period": ("period", ".4g"),
    "significance": ("significance", "z.1f"),
    "q": ("q", ".3f"),
    "agreement": ("networks that mark it", ".0%"),
    "entropy": ("entropy", ".3f"),
    "matched_entropy": ("neighbours' entropy", ".3f"),
    "participation_ratio": ("participation ratio", "#.3g"),
    "reference_overlap": ("reference overlap", ".1e"),
    "reason": ("reason", ""),
    "ratios": ("ratios", ",d"),
    "mean_ratio": ("mean", ".3f"),
    "error": ("standard error", ".3f"),
    "ensemble": ("ensemble", ""),
    "expected": ("if chaotic", ".3f"),
    "degeneracy": ("states", "d"),
    "mean_q": ("mean q", ".3f"),
}


def sections(findings: Findings) -> list[Section]:
    """The scars and the candidates lead. A listing with no rows is left out."""
    first = [[_towers(findings)], [_scars(findings)], [_candidates(findings)]]
    last = [[_level_statistics(findings), _degenerate_spaces(findings)]]
    return [*_filled(first), *(_pictures(findings) if len(findings.states) else []), *_filled(last)]


def _filled(rows: list[list[Listing]]) -> list[Section]:
    filled = ([listing for listing in row if len(listing.frame)] for row in rows)
    return [row for row in filled if row]


def _pictures(findings: Findings) -> list[Picture]:
    """The general figures, and then the preset's own. One of those replaces a general one of the same heading."""
    figures = {
        "fig2": general.entropy_and_participation(findings),
        "scores": general.scores(findings),
        "fig13": towers.towers(findings),
        "fig3": general.revivals(findings),
        "observables": general.extra_columns(findings),
        "levels": general.level_spacings(findings),
        **findings.model.figures(findings),
    }
    by_heading = {figure.heading: (name, figure) for name, figure in figures.items() if figure}
    return [Picture.of(name, figure) for name, figure in by_heading.values()]


def _listing(heading: str, note: str, frame: pd.DataFrame, columns: str) -> Listing:
    return Listing(heading, note, frame, {name: _COLUMNS[name] for name in columns.split()}, limit=_MOST_ROWS)


def _towers(findings: Findings) -> Listing:
    note = (
        "A tower is a family of scars. Exact scars obey a local rule, and approximate ones carry a product state that "
        "revives. The job or its preset names the given ones, and the search finds the others."
    )
    columns = "tower kind source scars spacing lowest_energy highest_energy mean_entropy fidelity period"
    return _listing("Towers of scars", note, findings.scars.towers(), columns)


def _scars(findings: Findings) -> Listing:
    scars = findings.scars.scars()
    others = findings.table.drop(columns=[name for name in scars if name in findings.table])
    note = (
        "The significance says how many standard deviations a state stands out from its neighbours in energy. A dash "
        "means that it has no thermal neighbours. scars.csv lists them all."
    )
    columns = "row energy sector block tower source significance entropy participation_ratio q reference_overlap"
    return _listing(f"Scars ({len(scars):,})", note, scars.join(others, on="row"), columns)


def _candidates(findings: Findings) -> Listing:
    candidates = findings.candidates.reset_index(names="row")
    note = (
        "States that are in no tower, but that stand out from their neighbours by more than chance allows, best first. "
        f"The neighbours' entropy is the median of the {NEIGHBOURS} nearest in energy in the same block. "
        "candidates.csv lists them all."
    )
    columns = "row energy sector block significance q agreement entropy matched_entropy reason"
    return _listing(f"Candidates ({len(candidates):,})", note, candidates, columns)


def _level_statistics(findings: Findings) -> Listing:
    note = (
        "The mean ratio of consecutive level spacings, which is 0.386 for an integrable or localised model. Blocks "
        "with the same spacings, such as the momenta k and -k, are listed once."
    )
    columns = "sector block fragment total_spin ratios mean_ratio error ensemble expected"
    return _listing("Level statistics by block", note, findings.level_statistics(), columns)


def _degenerate_spaces(findings: Findings) -> Listing:
    note = (
        "Some vectors of these levels are an arbitrary choice, so only values of the whole level are given. The "
        "overlap is summed over it."
    )
    columns = "energy sector block degeneracy reference_overlap mean_q"
    return _listing("Degenerate levels", note, findings.degenerate_spaces(), columns)
