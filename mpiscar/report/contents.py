"""What a run's page holds, and in which order. Figures that the paper has are named after its numbers."""

import pandas as pd

from mpiscar.analysis.matching import NEIGHBOURS
from mpiscar.report import general, towers
from mpiscar.report.findings import Findings
from mpiscar.report.page import Listing, Picture, Section

TOP = 15

_STATE = {"row": ("row", "d"), "energy": ("energy", "z.4f"), "sector": ("sector", "d")}
_BLOCK = {"block": ("block", "")}
_Q = {"q": ("q", ".3f")}
_DEFICIT = {"entropy_deficit": ("entropy deficit", "z.2f")}
_RANK = {"entropy_rank": ("rank by entropy", ",.0f")}
_EVIDENCE = {
    **_STATE,
    **_BLOCK,
    **_Q,
    "agreement": ("seeds that mark it", ".0%"),
    "entropy": ("entropy", ".3f"),
    "matched_entropy": ("matched entropy", ".3f"),
    "participation_ratio": ("PR", "#.3g"),
    "matched_participation_ratio": ("matched PR", "#.3g"),
    "reference_overlap": ("reference overlap", ".1e"),
}


def sections(findings: Findings) -> list[Section]:
    if not len(findings.states):
        return _listed(_degenerate_spaces(findings))
    return [
        *_listed(_candidates(findings)),
        *_listed(*_rankings(findings)),
        *_listed(_known_scars(findings)),
        *_pictures(findings),
        *_listed(_level_statistics(findings), _degenerate_spaces(findings)),
    ]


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


def _listed(*listings: Listing) -> list[Section]:
    filled = [listing for listing in listings if len(listing.frame)]
    return [filled] if filled else []


def _numbered(states: pd.DataFrame) -> pd.DataFrame:
    return states.reset_index(names="row")


def _candidates(findings: Findings) -> Listing:
    note = (
        "Marked states that are not known scars, by descending q. Matched values are medians over the "
        f"{NEIGHBOURS} unmarked states nearest in energy in the same block; a scar has less entropy and a higher "
        "participation ratio (PR) than those. A dash means too few neighbours. "
        "candidates.csv lists them all."
    )
    if "agreement" not in findings.table:
        note += " These marks are one network's and vary with its seed: set qcnn.ensemble = 5 to see how many agree."
    return Listing(
        f"Candidates ({len(findings.candidates):,})", note, _numbered(findings.candidates), _EVIDENCE, limit=100
    )


def _rankings(findings: Findings) -> list[Listing]:
    others = _numbered(findings.evidence[~findings.evidence["known_scar"]])
    by_entropy = others.dropna(subset="entropy_rank").sort_values("entropy_rank").head(TOP)
    note = (
        f"With no network: how far a state's entropy lies below the median of its {NEIGHBOURS} neighbours in energy. "
        "Known scars and the spectrum's edges are left out."
    )
    if not findings.network or findings.failure:
        columns = _STATE | _BLOCK | {"entropy": _EVIDENCE["entropy"]} | _DEFICIT
        return [Listing("Ranked by entropy", note, by_entropy, columns)]
    by_q, candidates = others.sort_values("q", ascending=False, kind="stable").head(TOP), findings.candidates
    ranked = int(candidates["entropy_rank"].notna().sum())
    shared = int((candidates["entropy_rank"] <= ranked).sum())
    comparison = (
        f"Of the {ranked:,} candidates that the entropy ranking covers, its first {ranked:,} places hold {shared:,}. "
        f"Only the network picks the other {ranked - shared:,}. Known scars are left out."
    )
    return [
        Listing(
            "Ranked by the QCNN",
            comparison if ranked else "Known scars are left out.",
            by_q,
            _STATE | _Q | _DEFICIT | _RANK,
        ),
        Listing("Ranked by entropy", note, by_entropy, _STATE | _DEFICIT | _Q | {"marked": ("marked", "")}),
    ]


def _known_scars(findings: Findings) -> Listing:
    scars = _numbered(findings.evidence[findings.evidence["known_scar"]])
    return Listing("Known scars", "The same evidence, for comparison.", scars, _EVIDENCE, limit=100)


def _level_statistics(findings: Findings) -> Listing:
    columns = {"sector": _STATE["sector"], **_BLOCK, "ratios": ("ratios", ",d")}
    columns |= {"mean_ratio": ("mean", ".3f"), "error": ("standard error", ".3f")}
    note = "The mean ratio of level spacings. It is 0.53 for the GOE and 0.39 for Poisson statistics."
    return Listing("Level statistics by block", note, findings.level_statistics(), columns, limit=100)


def _degenerate_spaces(findings: Findings) -> Listing:
    columns = {"energy": _STATE["energy"], "sector": _STATE["sector"], **_BLOCK, "degeneracy": ("states", "d")}
    columns |= {"reference_overlap": ("summed overlap", ".4f"), "mean_q": ("mean q", ".3f")}
    note = "Some vectors of these levels are an arbitrary choice, so only values of the whole level are given."
    return Listing("Degenerate levels", note, findings.degenerate_spaces(), columns, limit=100)
