"""What a run's page holds, and in which order."""

from collections.abc import Mapping, Sequence

import pandas as pd

from mpiscar.analysis.level_statistics import EDGE
from mpiscar.report import general, levels, revivals, summary, towers
from mpiscar.report.columns import OF_CANDIDATES, column_text
from mpiscar.report.explorer import Portray, explorer
from mpiscar.report.findings import Findings
from mpiscar.report.page import Facts, Listing, Picture, Section, Verdict
from mpiscar.report.scars import MOST_TOWERS
from mpiscar.text import sentence

_MOST_ROWS = 200
_SELECTIVE_SHARE = 0.1  # of the other states. More than this cannot all be exceptions
_BEST = "Best candidate"
_PLAINLY = {
    "scars": "This model has eigenstates that do not behave thermally, away from the ends of its spectrum.",
    "none": "No scar was found among the eigenstates that were examined.",
    "undecided": "This run cannot tell whether the model has scars.",
}
_TRUST = {
    "passed": "yes, as far as its test goes",
    "passed, but blunt": "only in part: it passed its test, but its marks miss scars or take in many other states",
    "failed": "no: it failed its test, so weigh the candidates by their entropy",
    "inconclusive": "that is not known",
}


def verdict(findings: Findings) -> Verdict:
    word = findings.scars.verdict
    return Verdict(word, _PLAINLY[word], findings.scars.reason)


def sections(
    findings: Findings,
    portray: Portray,
    *,
    figures: Sequence[Section],
    facts: Mapping[str, str],
    share: float,
) -> list[Section]:
    """The answers lead, then the scars and the candidates, and then what they rest on. Empty parts are left out.

    Args:
        findings: The run.
        portray: Measures the states that are shown in detail.
        figures: Those of `pictures`, and the stages' own sections.
        facts: The stages' own sentences.
        share: This run's part of the page.
    """
    tower_facts = findings.scars.tower_facts(long_rules=True)
    parts: list[Section] = [_answers(findings)]
    if tower_facts:
        parts.append(Facts("Towers of scars", tower_facts))
    parts += _filled([_towers(findings)], [_scars(findings)], [_candidates(findings)])
    if len(findings.table):
        parts.append(explorer(findings, portray, share=share))
    parts += figures
    parts += _filled([_sectors(findings)], [_level_statistics(findings), _degenerate_spaces(findings)])
    parts.append(Facts("How this was found", _sentences(summary.methods(findings) | dict(facts))))
    return parts


def pictures(findings: Findings) -> list[Picture]:
    """The general figures, and then the preset's own. One of those replaces a general one of the same name."""
    if not len(findings.states):
        return []
    of_preset = findings.model.figures(findings)
    drawers = {
        "entropy": general.entropy_and_participation,
        "scores": general.scores,
        "towers": towers.towers,
        "revivals": revivals.revivals,
        "observables": general.extra_columns,
        "levels": levels.level_spacings,
    }
    figures = {name: of_preset.get(name) or draw(findings) for name, draw in drawers.items()}
    figures |= {name: figure for name, figure in of_preset.items() if name not in drawers}
    return [Picture.of(name, figure) for name, figure in figures.items() if figure]


def _answers(findings: Findings) -> Facts:
    scars = findings.scars
    answers = {"Scars": scars.count_text(), "Candidates": scars.candidates_text()}
    rows = {}
    if len(findings.candidates):
        answers[_BEST] = scars.best_text()
        rows[_BEST] = int(findings.candidates.index[0])
    answers["Can the classifier be trusted?"] = f"{_trust(findings)}. The verdict does not depend on it"
    return Facts("", _sentences(answers), rows)


def _trust(findings: Findings) -> str:
    if findings.failure:
        return "no: it failed to learn the scars, so nothing here uses its output"
    if not findings.network:
        return "none was trained"
    outcome, evidence = findings.scars.network_test()
    states = findings.states
    marks_all_scars = states.loc[states["known_scar"], "marked"].all()
    is_selective = states.loc[~states["scar"], "marked"].mean() <= _SELECTIVE_SHARE
    if outcome == "passed" and not (marks_all_scars and is_selective):
        outcome = "passed, but blunt"
    return f"{_TRUST[outcome]}. {evidence}. It marks {summary.marked(findings)}"


def _sentences(facts: Mapping[str, str]) -> dict[str, str]:
    """The summary's phrases as sentences. One that leads to lines of code ends in a colon already."""
    return {label: text if "\n" in text else sentence(text) for label, text in facts.items()}


def _filled(*rows: list[Listing]) -> list[Section]:
    filled = ([listing for listing in row if len(listing.frame)] for row in rows)
    return [row for row in filled if row]


def _listing(findings: Findings, heading: str, note: str, frame: pd.DataFrame, columns: str) -> Listing:
    texts = {name: column_text(name, findings.model) for name in columns.split()}
    return Listing(heading, note, frame, {name: (t.heading, t.format) for name, t in texts.items()}, _MOST_ROWS)


def _towers(findings: Findings) -> Listing:
    """Only where there are more than the sentences describe."""
    frame = findings.scars.towers()
    columns = "tower kind source scars spacing lowest_energy highest_energy mean_entropy fidelity period"
    return _listing(findings, "All towers", "", frame if len(frame) > MOST_TOWERS else frame[:0], columns)


def _scars(findings: Findings) -> Listing:
    scars = findings.scars.scars()
    others = findings.table.drop(columns=[name for name in scars if name in findings.table])
    note = "By ascending energy. A dash means that a state has too few neighbours to be compared with."
    columns = "row energy sector block tower source significance entropy participation_ratio q reference_overlap"
    if findings.failure:
        columns = columns.replace(" q ", " ")
    return _listing(findings, f"Scars ({len(scars):,})", note, scars.join(others, on="row"), columns)


def _candidates(findings: Findings) -> Listing:
    candidates = findings.candidates.reset_index(names="row")
    note = f"Best first. Neighbours' entropy: {OF_CANDIDATES['matched_entropy'].meaning.lower()}"
    columns = "row energy sector block significance q agreement entropy matched_entropy reason"
    if findings.failure:
        columns = columns.replace(" q agreement ", " ")
    return _listing(findings, f"Candidates ({len(candidates):,})", note, candidates, columns)


def _sectors(findings: Findings) -> Listing:
    note = (
        "Every sector of the job. States are those that this run solved for. Tested states could have been "
        "candidates: they are in the bulk, have enough neighbours, and are no scars. Marked states include scars."
    )
    columns = "sector dimension states scars tested candidates marked arbitrary_vectors"
    return _listing(findings, "States by sector", note, findings.sectors(), columns)


def _level_statistics(findings: Findings) -> Listing:
    note = (
        f"Spacing ratios, without {EDGE:.0%} of the energy range at each end. Blocks with the same spacings, such as "
        "the momenta k and -k, are listed once, and those with fewer than two ratios are not."
    )
    columns = "sector block fragment total_spin ratios mean_ratio error ensemble expected"
    return _listing(findings, "Level statistics by block", note, findings.level_statistics(), columns)


def _degenerate_spaces(findings: Findings) -> Listing:
    note = "These levels have arbitrary vectors, so only values of a whole level are given. Its overlap is their sum."
    columns = "energy sector block degeneracy reference_overlap mean_q"
    return _listing(findings, "Degenerate levels", note, findings.degenerate_spaces(), columns)
