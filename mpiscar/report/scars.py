"""The verdict, the scars and the candidates of a run, as tables and as sentences."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import median
from typing import Any

import numpy as np
import pandas as pd

from mpiscar.analysis.matching import matched_medians, series_numbers
from mpiscar.errors import InputError
from mpiscar.qcnn.records import Classification
from mpiscar.scars.records import Judgement, Tower
from mpiscar.scars.settings import ScarsTable
from mpiscar.scars.significance import LEAST_ENTROPY_SIGNIFICANCE
from mpiscar.store.table import StoredStates
from mpiscar.text import counted, sentence

SCAR_COLUMNS = ["energy", "sector", "row", "kind", "source", "tower", "entropy", "significance"]
TOWER_COLUMNS = [
    *("tower", "kind", "source", "scars", "spacing", "lowest_energy", "highest_energy", "mean_entropy"),
    *("reference", "fidelity", "period", "rule"),
]
MOST_TOWERS = 6  # that the summary describes
_ENERGY_DECIMALS = 4
_PASSING_SHARE = 0.05  # of the bulk that may outrank an unseen scar. A network that guesses passes once in twenty


@dataclass(frozen=True, eq=False)
class ScarFindings:
    """It reads no amplitudes."""

    stored: StoredStates
    table: pd.DataFrame

    @cached_property
    def _judgement(self) -> Judgement:
        judgement = self.stored.store.record(Judgement)
        if judgement is None:
            raise InputError("The run has no verdict yet. Run the job up to its analyze stage.")
        return judgement

    @cached_property
    def _table(self) -> pd.DataFrame:
        table = self.table
        missing = {"significance", "entropy_significance", "false_discovery_rate"} - set(table)  # in an old run
        return table.assign(**dict.fromkeys(sorted(missing), np.nan))

    @property
    def _classification(self) -> Classification:
        return self.stored.store.record(Classification) or Classification()

    @property
    def _rate(self) -> float:
        return ScarsTable(**self.stored.store.job.get("scars", {})).false_discovery_rate

    @property
    def energy_decimals(self) -> int:
        """More than usual where the couplings are small."""
        radius = max(plan.bounds.radius for plan in self.stored.store.plans.values()) or 1
        return _ENERGY_DECIMALS + max(0, -math.floor(math.log10(radius)))

    @property
    def verdict(self) -> str:
        return self._judgement.verdict

    @property
    def reason(self) -> str:
        return sentence(self._judgement.reason)

    def scars(self) -> pd.DataFrame:
        """A row for each scar, by ascending energy."""
        return self._scars.copy()

    @cached_property
    def _scars(self) -> pd.DataFrame:
        row_of = {state: row for row, state in enumerate(self.stored.rows.tolist())}
        labels = [
            (row_of[state], tower.kind, "found" if state in tower.found else "given", tower.name)
            for tower in self._judgement.towers
            for state in tower.states
        ]
        frame = pd.DataFrame(sorted(labels), columns=["row", "kind", "source", "tower"]).astype({"row": int})
        return frame.join(self._table[["energy", "sector", "entropy", "significance"]], on="row")[SCAR_COLUMNS]

    def towers(self) -> pd.DataFrame:
        """A row for each tower."""
        scars = self.scars()
        rows = [_tower_row(tower, scars[scars["tower"] == tower.name]) for tower in self._judgement.towers]
        numbers = dict.fromkeys(("spacing", "fidelity", "period"), float)
        return pd.DataFrame(rows, columns=TOWER_COLUMNS).astype(numbers)

    def candidates(self) -> pd.DataFrame:
        """The states that are in no tower and whose evidence holds, best first. The index is the table's."""
        return self._candidates

    @cached_property
    def _candidates(self) -> pd.DataFrame:
        holds = self._table["false_discovery_rate"] <= self._rate
        holds &= self._table["entropy_significance"] >= LEAST_ENTROPY_SIGNIFICANCE
        chosen = self._with_neighbours()[holds[self._table["basis_fixed"].astype(bool)]]
        chosen = chosen.sort_values("significance", ascending=False, kind="stable")
        return chosen.assign(reason=[self._reason(state) for _, state in chosen.iterrows()])

    def _with_neighbours(self) -> pd.DataFrame:
        """The states with a fixed basis, and the medians over their nearest neighbours that are not scars."""
        states = self._table[self._table["basis_fixed"].astype(bool)]
        groups = series_numbers(states)
        values = states.reindex(columns=["entropy", "participation_ratio"]).to_numpy()
        is_tested = states["false_discovery_rate"].notna().to_numpy()
        is_ordinary = ~states.index.isin(self.scars()["row"])
        matched = matched_medians(states["energy"].to_numpy(), values, groups, is_tested, is_ordinary)
        deficit = pd.Series(matched[:, 0] - values[:, 0], states.index)
        return states.assign(
            matched_entropy=matched[:, 0],
            matched_participation_ratio=matched[:, 1],
            entropy_deficit=deficit,
            entropy_rank=deficit.rank(ascending=False, method="first"),
        )

    @property
    def _by_network(self) -> bool:
        return bool(self._classification.results) and not self._classification.failure

    def _reason(self, state: pd.Series) -> str:
        entropy = f"entropy {state['entropy_significance']:.1f} sigma below its neighbours'"
        if not self._by_network:
            return entropy
        return f"q {state['significance']:.1f} sigma above, and {entropy}"

    def facts(self) -> dict[str, str]:
        """Labelled sentences, the verdict first. A rule takes several lines."""
        facts = {"Verdict": f"{self.verdict}. {self.reason}"} | self.tower_facts()
        facts["Candidates"] = self.candidates_text()
        if len(self._candidates):
            facts["Best"] = self.best_text()
        if self._by_network:
            facts["QCNN test"] = ". ".join(self.network_test())
        return facts

    def tower_facts(self, *, long_rules: bool = False) -> dict[str, str]:
        judgement = self._judgement
        facts = {}
        if judgement.rejected:
            facts["Not scars"] = "; ".join(judgement.rejected)
        for number, tower in enumerate(judgement.towers[:MOST_TOWERS], 1):
            facts[f"Tower {number}"] = self._tower_text(tower, long_rules)
        if len(judgement.towers) > MOST_TOWERS:
            facts["More towers"] = f"{len(judgement.towers) - MOST_TOWERS}, in scars.csv"
        if judgement.skipped:
            facts["Not searched"] = "; ".join(judgement.skipped)
        return facts

    def best_text(self) -> str:
        """The first candidate, where there is one."""
        best = self._candidates.iloc[0]
        energy = f"{best['energy']:z.{self.energy_decimals}f}"
        return f"row {best.name}, at E = {energy} in sector {best['sector']}, with {best['reason']}"

    def network_test(self) -> tuple[str, str]:
        """Whether the network recognises scars that it has not seen: passed, failed or inconclusive, and why."""
        test = self._classification.test
        if not test:
            return "inconclusive", "A test takes a scar that training can do without, and other states in the bulk"
        ranks = test["ranks"]
        by_q, by_entropy, among = (median(rank[key] for rank in ranks) for key in ("q", "entropy", "among"))
        kind = "rank" if len(ranks) == 1 else "median rank"
        evidence = (
            f"Training never saw {counted(len(ranks), 'scar')} ({test['how']}): {kind} {by_q:g} by q and "
            f"{by_entropy:g} by lowest entropy, among {among:,.0f} states in the bulk of the same sector"
        )
        if _PASSING_SHARE * among < 1:
            return "inconclusive", f"{evidence}, which are too few"
        outcome = "passed" if by_q <= _PASSING_SHARE * among else "failed"
        return outcome, f"{evidence}. To pass, it must be in the top {_PASSING_SHARE:.0%} by q"

    def _tower_text(self, tower: Tower, long_rules: bool) -> str:
        low, high = (
            f"{round(self.stored.energies[tower.states[end]], self.energy_decimals + 5):z.6g}" for end in (0, -1)
        )
        text = f"'{tower.name}' has {counted(len(tower.states), f'{tower.kind} scar')} ({_source(tower)})"
        text += f" at E = {low}" if low == high else f" from E = {low} to {high}"
        if tower.spacing:
            text += f", spacing {tower.spacing:.4g}"
        if tower.fidelity:
            text += f"; the first revival reaches {tower.fidelity:.2f} at t = {tower.period:.3g}"
        if not tower.convincing:
            text += (
                "; none has a low rank in the bulk of a large sector" if tower.kind == "exact" else "; too few states"
            )
        if tower.has_long_rule and not long_rules:
            text += "; the terms that annihilate the tower are in rules.toml"
        elif tower.rule:
            text += f"; each of these terms annihilates the tower:\n{tower.rule}"
        return text

    def candidates_text(self) -> str:
        tested = int(self._table["false_discovery_rate"].notna().sum())
        if not tested:
            return "none, since no state could be set against thermal neighbours"
        evidence = "q and entropy" if self._by_network else "entropy"
        return (
            f"{len(self.candidates()) or 'none'} of {counted(tested, 'tested state')} stand out from their "
            f"neighbours in {evidence}, at a false discovery rate of {self._rate:.3g}"
        )


def _source(tower: Tower) -> str:
    if tower.given and tower.found:
        return "given and found"
    return "given" if tower.given else "found"


def _tower_row(tower: Tower, scars: pd.DataFrame) -> dict[str, Any]:
    return {
        "tower": tower.name,
        "kind": tower.kind,
        "source": "given" if tower.given else "found",
        "scars": len(scars),
        "spacing": tower.spacing,
        "lowest_energy": scars["energy"].min(),
        "highest_energy": scars["energy"].max(),
        "mean_entropy": scars["entropy"].mean(),
        "reference": tower.reference,
        "fidelity": tower.fidelity,
        "period": tower.period,
        "rule": tower.rule,
    }
