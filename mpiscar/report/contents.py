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
from mpiscar.text import counted, sentence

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
    "failed": "no: it failed its test",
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
        parts.append(Facts("Towers of scars" if findings.is_scar.any() else "The search for scars", tower_facts))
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
    answers = {"Scars": _scar_count(findings), "Candidates": scars.candidates_text()}
    rows = {}
    if len(findings.candidates):
        answers[_BEST] = scars.best_text()
        rows[_BEST] = int(findings.candidates.index[0])
    answers["Can the classifier be trusted?"] = f"{_trust(findings)}. The verdict does not depend on it"
    return Facts("", _sentences(answers), rows)


def _scar_count(findings: Findings) -> str:
    kinds = findings.scars.scars()["kind"].value_counts(sort=False)
    counts = " and ".join(f"{count:,} {kind}" for kind, count in kinds.items())
    text = f"{counts or 'none'} among the {counted(len(findings.table), 'eigenstate')} of this run"
    if findings.unsolved:
        text += f". The job leaves out {findings.unsolved:,} more, in other blocks or at other energies"
    if counts and findings.scars.verdict != "scars":
        text += ". These scars do not make the verdict, for the reason above"
    return text


def _trust(findings: Findings) -> str:
    if not findings.has_scores:
        return "no: it failed to learn the scars, so nothing here uses it" if findings.failure else "none was trained"
    outcome, evidence = findings.scars.network_test()
    states = findings.states
    flaws = []
    if not states.loc[states["known_scar"], "marked"].all():
        flaws.append("misses some scars")
    if states.loc[~states["scar"], "marked"].mean() > _SELECTIVE_SHARE:
        flaws.append("marks many other states")
    answer = _TRUST[outcome]
    if outcome == "passed" and flaws:
        answer = f"only in part: it passed its test, but {' and '.join(flaws)}"
    return f"{answer}. {evidence}. It marks {summary.marked(findings)}"


def _sentences(facts: Mapping[str, str]) -> dict[str, str]:
    """The summary's phrases as sentences. One that leads to lines of code ends in a colon already."""
    return {label: text if "\n" in text else sentence(text) for label, text in facts.items()}


def _filled(*rows: list[Listing]) -> list[Section]:
    filled = ([listing for listing in row if len(listing.frame)] for row in rows)
    return [row for row in filled if row]


def _listing(findings: Findings, heading: str, note: str, frame: pd.DataFrame, columns: str) -> Listing:
    texts = {name: column_text(name, findings.model) for name in columns.split() if findings.shows(name)}
    energy = f"z.{findings.scars.energy_decimals}f"
    formats = {name: (text.heading, energy if name.endswith("energy") else text.format) for name, text in texts.items()}
    return Listing(heading, note, frame, formats, _MOST_ROWS)


def _towers(findings: Findings) -> Listing:
    """Only where there are more than the sentences describe."""
    frame = findings.scars.towers()
    columns = "tower kind source scars spacing lowest_energy highest_energy mean_entropy fidelity period"
    return _listing(findings, "All towers", "", frame if len(frame) > MOST_TOWERS else frame[:0], columns)


def _significance(findings: Findings) -> str:
    return f"The significance is that of {'a high q' if findings.has_scores else 'a low entropy'}."


def _scars(findings: Findings) -> Listing:
    scars = findings.scars.scars()
    others = findings.table.drop(columns=[name for name in scars if name in findings.table])
    note = f"By ascending energy. {_significance(findings)} A dash means that there are too few neighbours for it."
    columns = "row energy entropy significance q participation_ratio reference_overlap tower source sector block"
    return _listing(findings, f"Scars ({len(scars):,})", note, scars.join(others, on="row"), columns)


def _candidates(findings: Findings) -> Listing:
    candidates = findings.candidates.reset_index(names="row")
    neighbours = OF_CANDIDATES["matched_entropy"].meaning.lower()
    note = f"Best first. {_significance(findings)} The neighbours' entropy is {neighbours}"
    columns = "row energy significance entropy matched_entropy q agreement sector block reason"
    return _listing(findings, f"Candidates ({len(candidates):,})", note, candidates, columns)


def _sectors(findings: Findings) -> Listing:
    note = "Every sector of the job. States are those that this run solved for, and those marked include scars."
    columns = "sector dimension states scars tested candidates marked arbitrary_vectors"
    return _listing(findings, "States by sector", note, findings.sectors(), columns)


def _level_statistics(findings: Findings) -> Listing:
    note = (
        f"Spacing ratios, without {EDGE:.0%} of the energy range at each end. Blocks with the same spacings, such as "
        "the momenta k and -k, are listed once, and those with fewer than two ratios are not."
    )
    columns = "sector mean_ratio error expected ensemble ratios fragment total_spin block"
    return _listing(findings, "Level statistics by block", note, findings.level_statistics(), columns)


def _degenerate_spaces(findings: Findings) -> Listing:
    note = "These levels have arbitrary vectors, so only values of a whole level are given. Its overlap is their sum."
    columns = "energy degeneracy reference_overlap mean_q sector block"
    return _listing(findings, "Degenerate levels", note, findings.degenerate_spaces(), columns)
