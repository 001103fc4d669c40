"""The part of the page where a reader plots, filters and picks states: which states it holds, and their data."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from mpiscar.analysis.matching import nearest_in_energy
from mpiscar.analysis.portraits import MAIN_CONFIGURATIONS, MOST_CUT_ENTRIES
from mpiscar.report import payload, style
from mpiscar.report.columns import column_text, measured_column
from mpiscar.report.findings import Findings
from mpiscar.report.page import Interactive
from mpiscar.report.style import Mark
from mpiscar.text import counted

Portray = Callable[[np.ndarray, np.ndarray], Mapping[str, np.ndarray]]
"""Gives `portraits.outline` of the first rows that it is given, and `portraits.entropy_by_cut` of the second."""

MOST_STATES = 120_000
DATA_BYTES = 11_500_000  # of text. The library and the figures take the rest of 15 MB, which mail servers accept

_NEIGHBOURS = 8  # that the page lists beside a state
_CUT_WORK = 1e9  # states times sites times configurations, of which a core does this many in about ten seconds
_CUT_SHARE = 0.05  # of the states, since all cuts of one cost about seven times its analysis
_TEXT_PER_BYTE = 4 / 3
_WEIGHT_BYTES = 2.5  # with its count of ties, once compressed
_PROFILE_SCALE = 100
_ENTROPY_SCALE = 1000
_ENERGY_DECIMALS = 9
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2
_NOT_SHOWN = r"basis_fixed|has_vector|known_scar|marked|classifier|test_q|q_\d+"
_SERIES = ("sector", "block", "fragment", "total_spin")

# A state is of the first kind that fits it. The page draws later kinds underneath.
_KINDS = (
    Mark("scar", "scar", "scars", style.BLUE, "diamond", "◇", 15),
    Mark("candidate", "candidate", "candidates", "black", "circle", "○", 9),
    Mark("marked", "marked by the QCNN, and no more", "other marked states", style.RED, "x", "✕", 6),
    Mark("other", "no scar and no candidate", "other states", style.GREY, "circle", "•", 4, filled=True),
    Mark("arbitrary", "arbitrary vector of a degenerate level", "arbitrary vectors", style.PURPLE, "square", "□", 4),
)


@dataclass(frozen=True)
class _Choice:
    """The rows that are `listed`, those of them with an `outline`, and those with `cuts` too. Each ascends."""

    listed: np.ndarray
    outlined: np.ndarray
    cut: np.ndarray


def explorer(findings: Findings, portray: Portray, *, share: float = 1.0) -> Interactive:
    """`share` is this run's part of the page, which the points of a sweep divide among them."""
    kinds = _kinds(findings)
    order = _by_interest(findings, kinds)
    listed = order[: max(math.ceil(share * MOST_STATES), len(findings.notable_rows))]
    columns = _columns(findings, kinds, np.sort(listed))
    table = payload.encode(columns)
    choice = _choose(findings, listed, room=share * DATA_BYTES - len(table), share=share)
    portraits = payload.encode(_portraits(findings, choice, portray))
    about = {
        "kinds": [asdict(kind) for kind in _KINDS],
        "first": int(order[0] if len(findings.notable_rows) else listed[np.argmin(abs(listed - len(order) / 2))]),
        "plotted": _plotted(findings),
        "neighbours": _NEIGHBOURS,
        "hasVectors": findings.stored.store.has_vectors,
    }
    data = {"about": payload.encode(about), "table": table, "portraits": portraits}
    return Interactive("explorer", "Explore the states", _note(findings, choice), data)


def _kinds(findings: Findings) -> np.ndarray:
    """For each row, the number of its kind."""
    rows = findings.table.index
    states = findings.states
    fits = [
        rows.isin(findings.scars.scars()["row"]),
        rows.isin(findings.candidates.index),
        rows.isin(states.index[states["marked"]]),
        rows.isin(states.index),
    ]
    return np.select(fits, range(len(fits)), default=len(fits)).astype(np.uint8)


def _series(table: pd.DataFrame) -> np.ndarray:
    """A number that the rows with the same quantum numbers share."""
    return table.groupby([name for name in _SERIES if name in table], dropna=False).ngroup().to_numpy()


def _by_interest(findings: Findings, kinds: np.ndarray) -> np.ndarray:
    """All rows: the scars, the candidates, their neighbours, and then the rest so that any first few are spread out."""
    table = findings.table
    notable = findings.notable_rows
    energies = table["energy"].to_numpy()
    series = _series(table)
    parts = [notable]
    for number in np.unique(series[notable]):
        own = np.sort(notable[series[notable] == number])
        parts.append(nearest_in_energy(energies, own, np.flatnonzero(series == number), _NEIGHBOURS).ravel())
    is_arbitrary = kinds == len(_KINDS) - 1
    parts.append(np.lexsort((np.arange(len(table)) * _GOLDEN_RATIO % 1, is_arbitrary)))
    return pd.unique(np.concatenate(parts))


def _choose(findings: Findings, listed: np.ndarray, *, room: float, share: float) -> _Choice:
    """`listed` is by interest, and `room` is how much text the portraits may take."""
    stored = findings.stored
    model = findings.model.build()
    rows = listed[stored.has_vector[stored.rows[listed]]]
    if stored.store.job["analysis"].get("portraits") == "all":
        return _Choice(np.sort(listed), np.sort(rows), np.sort(rows))

    entries = {sector.label: model.n * sector.dimension for sector in model.sectors}
    work = findings.table["sector"].map(entries).to_numpy(float)
    is_whole_page = share == 1  # the points of a sweep are measured on one core, so they get no more than their share
    if not is_whole_page:
        rows = rows[np.cumsum(work[rows]) <= share * _CUT_WORK]
    cut = rows[work[rows] <= MOST_CUT_ENTRIES]
    cut = cut[np.cumsum(work[cut]) <= max(_CUT_WORK, _CUT_SHARE * work.sum())]

    configuration_bytes = model.n * model.lattice.bits / 8
    outline_text = _TEXT_PER_BYTE * (model.n + MAIN_CONFIGURATIONS * (configuration_bytes + _WEIGHT_BYTES))
    cut_text = _TEXT_PER_BYTE * np.dtype(np.int16).itemsize * model.n
    is_cut = np.isin(rows, cut)
    fits = np.cumsum(outline_text + cut_text * is_cut) <= room
    return _Choice(np.sort(listed), np.sort(rows[fits]), np.sort(rows[fits & is_cut]))


def _columns(findings: Findings, kinds: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
    table = findings.table.iloc[rows]
    shown = table.loc[:, ~table.columns.str.fullmatch(_NOT_SHOWN) & table.notna().any().to_numpy()]
    if findings.failure:
        shown = shown.drop(columns=["q", "agreement"], errors="ignore")
    columns = [_column(findings, "row", rows), *(_column(findings, name, shown[name].to_numpy()) for name in shown)]
    scars = findings.scars.scars()
    reasons = {
        row: f"{kind} scar of the tower “{tower}”"
        for row, kind, tower in scars[["row", "kind", "tower"]].itertuples(index=False)
    }
    reasons |= {row: f"candidate: {reason}" for row, reason in findings.candidates["reason"].items()}
    return {"columns": columns, "kind": kinds[rows], "series": _series(table).astype(np.int32), "reasons": reasons}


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
        codes, labels = pd.factorize(values.astype(str), sort=True)
        return column | {"values": codes.astype(np.int32), "labels": labels.tolist()}
    if name == "energy":
        return column | {"values": values.round(_ENERGY_DECIMALS)}
    is_whole = values.dtype.kind != "f" or text.format == ".0f"
    return column | {"values": values.astype(np.float64) if is_whole else payload.shortened(values), "whole": is_whole}


def _plotted(findings: Findings) -> list[str]:
    """The columns that the two plots start with."""
    overlaps = findings.states.get("reference_overlap")
    if overlaps is not None and (overlaps > 0).any():
        return ["entropy", "reference_overlap"]
    return ["entropy", "q" if findings.network and not findings.failure else "participation_ratio"]


def _portraits(findings: Findings, choice: _Choice, portray: Portray) -> dict[str, Any]:
    lattice = findings.model.build().lattice
    values = lattice.sz if lattice.spins else np.arange(lattice.levels)
    portraits: dict[str, Any] = {
        "sites": lattice.n,
        "levels": lattice.levels,
        "outlined": np.isin(choice.listed, choice.outlined).astype(np.uint8),
        "cut": np.isin(choice.listed, choice.cut).astype(np.uint8),
        "main": MAIN_CONFIGURATIONS,
        "profileAxis": "mean of Z" if lattice.spins else "mean level",
        "profileRange": [float(values[0]), float(values[-1])],
        "profileScale": _PROFILE_SCALE,
        "entropyScale": _ENTROPY_SCALE,
    }
    measured = portray(choice.outlined, choice.cut)
    if len(choice.outlined):
        portraits["profile"] = _fixed_point(measured["profile"], _PROFILE_SCALE)
        portraits["configurations"] = measured["configurations"]
        portraits["weights"] = payload.shortened(measured["weights"])
        portraits["ties"] = measured["ties"].astype(np.uint32)
    if len(choice.cut):
        portraits["entropies"] = _fixed_point(measured["entropies"], _ENTROPY_SCALE)
    return portraits


def _fixed_point(values: np.ndarray, scale: int) -> np.ndarray:
    """In the fewest bytes that hold them."""
    whole = np.round(values * scale)
    return whole.astype(np.int8 if np.abs(whole).max() <= np.iinfo(np.int8).max else np.int16)


def _note(findings: Findings, choice: _Choice) -> str:
    total = len(findings.table)
    listed = len(choice.listed)
    sentences = [
        f"The plots and the table hold {'all ' if listed == total else f'{listed:,} of the '}"
        f"{counted(total, 'eigenstate')} of this run, from every sector.",
        "Click a symbol or a row to see that state's configurations, profile, entanglement by cut and neighbours.",
        "Drag a box in a plot to filter.",
    ]
    if findings.states["marked"].any():
        sentences.append("Crosses are the states that the QCNN marked, other than scars and candidates.")
    if 0 < len(findings.states) < total:
        sentences.append("Arbitrary vectors of degenerate levels are hidden until you tick their box.")
    if not findings.stored.has_vector.all():
        kept = findings.stored.has_vector[findings.stored.rows].sum()
        sentences.append(f"The vectors of {kept:,} states were kept, so only those can be shown in detail.")
    if len(choice.cut) < total and findings.stored.has_vector.any():
        sentences.append(
            f"The page has the configurations and the profile of {len(choice.outlined):,} states, and the entanglement "
            f"by cut of {len(choice.cut):,}. Scars, candidates and their neighbours come first, and then an even "
            'sample. For more, set portraits = "all" in the job\'s [analysis] table.'
        )
    return " ".join(sentences)
