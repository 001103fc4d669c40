"""The part of the page where a reader plots, filters and picks states: the data that it works on."""

import re
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from mpiscar.analysis.matching import series_numbers
from mpiscar.analysis.portraits import MAIN_CONFIGURATIONS
from mpiscar.report import payload, style
from mpiscar.report.columns import column_text, measured_column
from mpiscar.report.findings import Findings
from mpiscar.report.page import Interactive
from mpiscar.report.selection import DATA_BYTES, NEIGHBOURS, Selection, listed_rows, select
from mpiscar.report.style import Mark
from mpiscar.text import counted

Portray = Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]
"""Gives `portraits.outline` of the first rows that it is given, and `portraits.entropy_by_cut` of the second."""

_PROFILE_SCALE = 100
_ENTROPY_SCALE = 1000
_FINER_ENERGIES = 2  # more decimals than the listings have, to tell neighbours apart
_NOT_SHOWN = r"basis_fixed|has_vector|known_scar|marked|classifier|test_q|q_\d+"

# A state is of the first kind that fits it. The page draws later kinds underneath.
_KINDS = (
    Mark("scar", "scars", style.BLUE, "diamond", "◇", 15),
    Mark("candidate", "candidates", "black", "circle", "○", 9),
    Mark("marked", "other marked states", style.RED, "x", "✕", 6, one="marked by the QCNN, and no more"),
    Mark("other", "remaining states", style.GREY, "circle", "•", 4, filled=True, one="no scar and no candidate"),
    Mark(
        "arbitrary", "arbitrary vectors", style.PURPLE, "square", "□", 4, one="arbitrary vector of a degenerate level"
    ),
)
_MARKED = [kind.name for kind in _KINDS].index("marked")


def explorer(findings: Findings, portray: Portray, *, share: float = 1.0) -> Interactive:
    """`share` is this run's part of the page, which the points of a sweep divide among them."""
    kinds = _kinds(findings)
    listed = listed_rows(findings, share)
    table = payload.encode(_columns(findings, kinds, np.sort(listed)))
    selection = select(findings, listed, room=share * DATA_BYTES - len(table), share=share)
    portraits = payload.encode(_portraits(findings, selection, portray))
    in_the_middle = selection.listed[len(listed) // 2]
    about = {
        "kinds": [asdict(kind) for kind in _KINDS],
        "first": int(listed[0] if len(findings.notable_rows) else in_the_middle),
        "plotted": _plotted(findings),
        "neighbours": NEIGHBOURS,
        "isSample": len(listed) < len(findings.table),
    }
    data = {"about": payload.encode(about), "table": table, "portraits": portraits}
    return Interactive("explorer", "Explore the states", _note(findings, kinds, selection), data)


def _kinds(findings: Findings) -> np.ndarray:
    """For each row, the number of its kind."""
    rows = findings.table.index
    states = findings.states
    fits = [
        findings.is_scar,
        rows.isin(findings.candidates.index),
        rows.isin(states.index[states["marked"]]),
        rows.isin(states.index),
    ]
    return np.select(fits, range(len(fits)), default=len(fits)).astype(np.uint8)


def _columns(findings: Findings, kinds: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    table = findings.table.iloc[rows]
    filled = table.columns[table.notna().any()]
    shown = [name for name in filled if findings.shows(name) and not re.fullmatch(_NOT_SHOWN, name)]
    columns = [_column(findings, "row", rows), *(_column(findings, name, table[name].to_numpy()) for name in shown)]
    scars = findings.scars.scars()
    reasons = {
        row: f"{kind} scar of the tower “{tower}”"
        for row, kind, tower in scars[["row", "kind", "tower"]].itertuples(index=False)
    }
    reasons |= {row: f"candidate: {reason}" for row, reason in findings.candidates["reason"].items()}
    return {
        "columns": columns,
        "kind": kinds[rows],
        "series": series_numbers(table).astype(np.int32),
        "reasons": reasons,
    }


def _column(findings: Findings, name: str, values: np.ndarray) -> dict[str, Any]:
    text = column_text(name, findings.model)
    measured = measured_column(name, findings.model)
    column: dict[str, Any] = {
        "name": name,
        "heading": text.heading,
        "meaning": text.meaning,
        "axis": style.label(name, findings.model, default=text.heading).replace("$", ""),
        "logarithmic": name in ("residual", "false_discovery_rate") or bool(measured and measured.logarithmic),
    }
    if values.dtype.kind not in "biuf":
        return column | payload.labelled(values)
    if name == "energy":
        decimals = findings.scars.energy_decimals + _FINER_ENERGIES
        return column | {"values": values.round(decimals) + 0.0, "decimals": decimals}
    is_whole = values.dtype.kind != "f" or text.format == ".0f"
    return column | {"values": values.astype(np.float64) if is_whole else payload.shortened(values), "whole": is_whole}


def _plotted(findings: Findings) -> list[str]:
    """The columns that the two plots start with."""
    overlaps = findings.states.get("reference_overlap")
    if overlaps is not None and (overlaps > 0).any():
        return ["entropy", "reference_overlap"]
    return ["entropy", "q" if findings.has_scores else "participation_ratio"]


def _portraits(findings: Findings, selection: Selection, portray: Portray) -> dict[str, Any]:
    lattice = findings.model.build().lattice
    values = lattice.sz if lattice.spins else np.arange(lattice.levels)
    portraits: dict[str, Any] = {
        "sites": lattice.n,
        "levels": lattice.levels,
        "kept": findings.stored.has_vector[findings.stored.rows[selection.listed]].astype(np.uint8),
        "outlined": np.isin(selection.listed, selection.outlined).astype(np.uint8),
        "cut": np.isin(selection.listed, selection.cut).astype(np.uint8),
        "main": MAIN_CONFIGURATIONS,
        "profileAxis": "mean of Z" if lattice.spins else "mean level",
        "profileRange": [float(values[0]), float(values[-1])],
        "profileScale": _PROFILE_SCALE,
        "entropyScale": _ENTROPY_SCALE,
    }
    measured = portray(selection.outlined, selection.cut)
    if len(selection.outlined):
        portraits["profile"] = _fixed_point(measured["profile"], _PROFILE_SCALE)
        portraits["configurations"] = measured["configurations"]
        portraits["weights"] = payload.shortened(measured["weights"])
        portraits["ties"] = measured["ties"].astype(np.uint32)
    if len(selection.cut):
        portraits["entropies"] = _fixed_point(measured["entropies"], _ENTROPY_SCALE)
    return portraits


def _fixed_point(values: np.ndarray, scale: int) -> np.ndarray:
    """In the fewest bytes that hold them."""
    whole = np.round(values * scale)
    return whole.astype(np.int8 if np.abs(whole).max() <= np.iinfo(np.int8).max else np.int16)


def _note(findings: Findings, kinds: np.ndarray, selection: Selection) -> str:
    total = len(findings.table)
    listed = len(selection.listed)
    kept = findings.stored.has_vector[findings.stored.rows[selection.listed]].sum()
    part = "all" if listed == total else f"a sample of {listed:,}, with every scar and candidate, of the"
    details = "configurations, profile, entanglement by cut and " if len(selection.outlined) else ""
    sentences = [
        f"The plots and the table hold {part} {counted(total, 'eigenstate')} of this run.",
        f"Click a symbol or a row to see that state's {details}neighbours. A mouse can also drag a box to filter.",
    ]
    if _MARKED in kinds:
        sentences.append("Crosses are the states that the QCNN marked, other than scars and candidates.")
    if 0 < len(findings.states) < total:
        sentences.append("Arbitrary vectors of degenerate levels are hidden until you tick their box.")
    if not kept:
        sentences.append("The run kept no vectors, so the page has only the numbers of each state.")
    elif kept < listed:
        sentences.append(f"The run kept the vectors of {kept:,} of these states, and the others have only numbers.")
    if len(selection.cut) < kept:
        sentences.append(
            f"The page has the configurations and the profile of {len(selection.outlined):,} states, and the "
            f"entanglement by cut of {len(selection.cut):,}. Scars, candidates and their neighbours come first, and "
            'then an even sample. For more, set portraits = "all" in the job\'s [analysis] table.'
        )
    return " ".join(sentences)
