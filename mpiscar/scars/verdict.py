"""Each state's evidence, and the one verdict that it all comes to."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mpiscar.analysis.level_statistics import POISSON
from mpiscar.scars.discovery import INTEGRABLE
from mpiscar.scars.eigenstates import EDGE_SHARE, FEWEST_STATES, Eigenstates
from mpiscar.scars.records import Discovery, Tower, Verdict
from mpiscar.scars.significance import LEAST_ENTROPY_SIGNIFICANCE, LOG_DET_FREEDOM, false_discovery_rates, significance
from mpiscar.text import counted

_OUTLIER_RATE = 0.005  # the false discovery rate for calling an outlier a scar, which one alone makes the verdict
_FEWEST_RATIOS = 50  # their mean then has an error of 0.035, half the way from either kind of spectrum to the middle
_CHAOTIC = 0.5  # of the way from Poisson's mean spacing ratio to the random matrix's
CLEARLY_CHAOTIC = 0.8


@dataclass(frozen=True)
class Spacings:
    """The `count` spacing ratios of the large series, their mean, and the mean of random matrices."""

    count: int
    mean: float
    expected: float

    @property
    def chaos(self) -> float:
        """0 for independent levels, and 1 for those of a random matrix."""
        return (self.mean - POISSON.mean_ratio) / (self.expected - POISSON.mean_ratio)

    @property
    def repulsion(self) -> str:
        """What the levels do, in the words that the verdict and the report's caption share."""
        if self.chaos >= CLEARLY_CHAOTIC:
            return "repel as a chaotic model's do"
        if self.chaos >= _CHAOTIC:
            return "repel, but less than a chaotic model's do"
        return "do not repel as a chaotic model's do"

    @property
    def text(self) -> str:
        return f"spacing ratio {self.mean:.2f}, against {self.expected:.2f}"


def significances(eigenstates: Eigenstates, values: np.ndarray) -> np.ndarray:
    """Each state's `significance` in its own series. NaN for an arbitrary vector of a degenerate level."""
    result = np.full(len(values), np.nan)
    is_meaningful = eigenstates.columns["basis_fixed"].astype(bool) & ~np.isnan(values)
    for series in eigenstates.series:
        if eigenstates.blocks[series.block][1].resolved:
            states = series.states[is_meaningful[series.states]]
            for stretch in np.split(states, 1 + np.flatnonzero(np.diff(eigenstates.stretches[states]))):
                result[stretch] = significance(eigenstates.energies[stretch], values[stretch])
    return result


def tested_states(eigenstates: Eigenstates, rows: np.ndarray, towers: Sequence[Tower]) -> np.ndarray:
    """Which states could be candidates: the `rows` in the bulk of a large series, unless they are scars."""
    tested = eigenstates.in_bulk(EDGE_SHARE) & np.isin(np.arange(len(eigenstates.energies)), rows)
    tested[[state for tower in towers for state in tower.states]] = False
    return tested


def outliers(
    eigenstates: Eigenstates, tested: np.ndarray, log_dets: np.ndarray, entropy_significance: np.ndarray
) -> Tower | None:
    """The approximate scars that no tower explains.

    A scar that is nearly exact nearly obeys a local rule, so the determinant of its window is far too small.
    That sets it apart from thermal states much better than its entropy does, which only has to agree.
    """
    evidence = np.where(tested, significances(eigenstates, -log_dets), np.nan)
    is_outlier = false_discovery_rates(evidence, LOG_DET_FREEDOM) <= _OUTLIER_RATE
    is_outlier &= entropy_significance >= LEAST_ENTROPY_SIGNIFICANCE
    states = tuple(sorted(np.flatnonzero(is_outlier).tolist(), key=lambda state: eigenstates.energies[state]))
    return (
        Tower(name="outliers", kind="approximate", states=states, found=states, convincing=states) if states else None
    )


def why_not_thermal(spacings: Spacings, is_integrable: Callable[[], bool]) -> str | None:
    """Why the levels do not show a thermal background, or None if they do."""
    if spacings.count < _FEWEST_RATIOS:
        return (
            f"there are too few levels to tell: {counted(spacings.count, 'spacing ratio')} from sets of "
            f"{FEWEST_STATES} or more states that H mixes, and a verdict takes {_FEWEST_RATIOS}"
        )
    if spacings.chaos < CLEARLY_CHAOTIC and is_integrable():
        return INTEGRABLE
    if spacings.chaos < _CHAOTIC:
        return (
            f"the levels {spacings.repulsion} ({spacings.text}), so it is nearly integrable or localised, or a "
            "symmetry is not resolved"
        )
    return None


def judge(discovery: Discovery, doubt: str | None, spacings: Spacings, *, levels: str) -> tuple[Verdict, str]:
    """The verdict and its reason.

    Args:
        discovery: with its outliers.
        doubt: why finding no scar would not mean that there is none.
        spacings: the levels' statistics.
        levels: words for the eigenstates that were examined.
    """
    if discovery.obstacle:
        return "undecided", discovery.obstacle
    if towers := [tower for tower in discovery.towers if tower.convincing]:
        return "scars", "; ".join(_evidence(towers)) + _background(spacings)
    if doubt:
        return "undecided", doubt
    if discovery.skipped:
        return "undecided", f"nothing was found, but the search left out {'; and '.join(discovery.skipped)}"
    return "none", (
        f"{levels} {spacings.repulsion} ({spacings.text}). In the bulk, none of their states obeys a local rule, "
        "even nearly, and no product state that was tried revives"
    )


def _background(spacings: Spacings) -> str:
    """A scar is an exception among thermal states. This says so where the levels do not show those."""
    if spacings.count < _FEWEST_RATIOS:
        return ". This run has too few levels to show that the other states are thermal"
    if spacings.chaos < _CHAOTIC:
        return f". The levels {spacings.repulsion} ({spacings.text}), so the other states may not be fully thermal"
    return ""


def _evidence(towers: list[Tower]) -> list[str]:
    clauses = []
    if exact := [tower for tower in towers if tower.kind == "exact"]:
        states = sum(len(tower.states) for tower in exact)
        convincing = sum(len(tower.convincing) for tower in exact)
        which = "" if convincing == states else f", {convincing:,} of them"
        clauses.append(
            f"local operators annihilate {counted(states, 'eigenstate')}{which} in the bulk of a large sector"
        )
    for tower in towers:
        if tower.reference:
            scars = counted(len(tower.states), "approximate scar")
            clauses.append(f"the product state '{tower.reference}' revives, through {scars}")
        elif tower.kind == "approximate":
            clauses.append(f"local operators nearly annihilate {counted(len(tower.states), 'state')} of low entropy")
    return clauses
