"""From saved counts to a campaign's results."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpiscar.errors import StoreError
from mpiscar.hardware.amplify import two_qubit_gates
from mpiscar.hardware.campaign import Campaign, Point, Sweep, Variant
from mpiscar.hardware.fits import KEPT_BY_EXPONENTIAL, exponential_fit, jackknife, linear_fit, power_fit, unsaturated
from mpiscar.hardware.ledger import Counts, Folder
from mpiscar.hardware.settings import Hardware
from mpiscar.hardware.states import SCAR
from mpiscar.hardware.summary import Outcome, Results, Row

Histogram = Mapping[str, int]
Group = dict[Point, Histogram]


def read_results(folder: Folder, campaign: Campaign, settings: Hardware) -> Results:
    """`settings` choose the readout corrections and the cut-off of the fits."""
    outcomes, scar_p1, control_p1 = [], None, None
    for variant, groups in _complete_groups(folder, campaign).items():
        analyses = {choice: _Analysis(campaign, groups, corrected=choice) for choice in (False, True)}
        outcomes += [analyses[c].outcome(variant, settings.fit_max_fold) for c in settings.readout_correction]
        if variant == campaign.parcels[0].variant:
            scar_p1, *controls = (float(analyses[False].p1("fold", s).mean(0)[0]) for s in campaign.preparations)
            control_p1 = float(np.mean(controls))
    return Results(
        backend=settings.backend,
        simulated=settings.simulated,
        n=campaign.n,
        shots=settings.shots,
        qubits=list(campaign.chain),
        two_qubit_gates={
            "preparation": two_qubit_gates(campaign.preparations[SCAR]),
            "network": two_qubit_gates(campaign.networks[campaign.final_step]),
        },
        noiseless=campaign.noiseless,
        scar_p1=scar_p1,
        control_p1=control_p1,
        outcomes=outcomes,
    )


def _complete_groups(folder: Folder, campaign: Campaign) -> dict[Variant, dict[int, Group]]:
    """A part of a group is kept on disk but not used, so that all points of a sweep share the same drift."""
    collected: defaultdict[Variant, defaultdict[int, Group]] = defaultdict(lambda: defaultdict(dict))
    for parcel in filter(folder.collected, campaign.parcels):
        counts = Counts.load(folder.counts_file(parcel)).counts
        if any(sum(counts.get(p.label, {}).values()) != campaign.settings.shots for p in parcel.points):
            raise StoreError(
                f"{folder.counts_file(parcel)} does not hold this campaign's shots. Move it away, and "
                "`mpiscar hardware collect` fetches it again."
            )
        collected[parcel.variant][parcel.group] |= {point: counts[point.label] for point in parcel.points}
    size = sum(1 for _ in campaign.points())
    complete = {
        variant: {number: group for number, group in groups.items() if len(group) == size}
        for variant, groups in sorted(collected.items())
    }
    return {variant: groups for variant, groups in complete.items() if groups}


def _bits_and_shares(histogram: Histogram) -> tuple[np.ndarray, np.ndarray]:
    outcomes = np.array([int(outcome, 2) for outcome in histogram])
    counts = np.array(list(histogram.values()))
    return outcomes[:, None] >> np.arange(len(next(iter(histogram)))) & 1, counts / counts.sum()


def readout_inverse(zeros: Histogram, ones: Histogram) -> np.ndarray:
    """weights[qubit, bit read], whose mean over shots is the chance that the qubit was in |0>.

    With u = P(1 | 0) and d = P(0 | 1) they are (1 - d, -d) / (1 - u - d).
    """
    up, high = (shares @ bits for bits, shares in map(_bits_and_shares, (zeros, ones)))
    contrast = np.where(high > up, high - up, np.nan)
    return np.column_stack([high, high - 1]) / contrast[:, None]


def all_zeros_probability(histogram: Histogram, weights: np.ndarray) -> float:
    bits, shares = _bits_and_shares(histogram)
    return float(shares @ weights[np.arange(len(weights)), bits].prod(axis=1))


class _Analysis:
    """Arrays (group, level) from the complete groups of one variant."""

    def __init__(self, campaign: Campaign, groups: dict[int, Group], *, corrected: bool) -> None:
        self.campaign, self.groups, self.corrected = campaign, groups, corrected
        self.weights = np.array(
            [readout_inverse(g[Point("readout", 0)], g[Point("readout", 1)]) for g in groups.values()]
        )
        self.levels: dict[Sweep, Any] = {
            "fold": campaign.settings.folds,
            "circuit_fold": campaign.settings.circuit_folds,
            "pauli": campaign.settings.pauli_rates,
            "checkpoint": sorted(campaign.networks),
        }

    def _correct(self, p1: np.ndarray) -> np.ndarray:
        if not self.corrected:
            return p1
        weights = self.weights[:, self.campaign.chain.index(self.campaign.output)]
        return 1 - (weights[:, :1] * (1 - p1) + weights[:, 1:] * p1)

    def p1(self, sweep: Sweep, state: str) -> np.ndarray:
        plain = {"circuit_fold": 0, "checkpoint": self.campaign.final_step}.get(sweep)
        points = [Point("fold", 0, state) if x == plain else Point(sweep, x, state) for x in self.levels[sweep]]
        ones = np.array([[group[point].get("1", 0) for point in points] for group in self.groups.values()])
        return self._correct(ones / self.campaign.settings.shots)

    def echo(self, sweep: Sweep) -> np.ndarray:
        """F^2. It describes the input, not the readout, so it is always corrected."""
        points = [Point(sweep, level, echo=True) for level in self.levels[sweep]]
        groups = zip(self.groups.values(), self.weights, strict=True)
        return np.array([[all_zeros_probability(group[p], weights) for p in points] for group, weights in groups])

    def outcome(self, variant: Variant, max_fold: int) -> Outcome:
        states = list(self.campaign.preparations)
        p1 = {sweep: {state: self.p1(sweep, state) for state in states} for sweep in self.levels}
        echo = {sweep: self.echo(sweep) for sweep in self.levels if sweep in ("fold", "pauli")}
        levels = {sweep: np.array(values) for sweep, values in self.levels.items()}
        plain = p1["fold"][SCAR][:, 0].mean()
        # The scar decides which points count, so that the controls are fitted on the same ones.
        kept = {sweep: unsaturated(p1[sweep][SCAR].mean(axis=0), plain) for sweep in self.levels}
        kept["circuit_fold"] = unsaturated(p1["circuit_fold"][SCAR].mean(axis=0), plain, kept=KEPT_BY_EXPONENTIAL)
        kept["checkpoint"][:] = False
        for sweep in ("fold", "circuit_fold"):
            kept[sweep] &= levels[sweep] <= max_fold

        def fitted(data: np.ndarray, sweep: Sweep) -> np.ndarray:
            return data[..., kept[sweep]]

        def rows(sweep: Sweep) -> list[Row]:
            return [
                Row(
                    level=level,
                    p1={state: jackknife(float, p1[sweep][state][:, i]) for state in states},
                    input_fidelity=jackknife(_root, echo[sweep][:, i]) if sweep in echo else None,
                    fitted=bool(kept[sweep][i]),
                )
                for i, level in enumerate(self.levels[sweep])
            ]

        both_echoes = np.hstack([fitted(echo[sweep], sweep) for sweep in echo])
        fits = {
            "fold": {s: linear_fit(fitted(levels["fold"], "fold"), fitted(p1["fold"][s], "fold")) for s in states},
            "fidelity": {
                s: power_fit(both_echoes, np.hstack([fitted(p1[sweep][s], sweep) for sweep in echo])) for s in states
            },
            "circuit_fold": {
                s: exponential_fit(*(fitted(x, "circuit_fold") for x in (levels["circuit_fold"], p)))
                for s, p in p1["circuit_fold"].items()
            },
        }
        perfect = self.campaign.perfect_input if variant == Variant(False, "none") else {}
        return Outcome(
            twirling=variant.twirling,
            decoupling=variant.decoupling,
            readout_correction=self.corrected,
            groups=[number + 1 for number in self.groups],
            by_group={state: p1["fold"][state][:, 0].tolist() for state in states},
            sweeps={sweep: rows(sweep) for sweep in self.levels},
            fits=fits,
            perfect_input={state: float(self._correct(np.array([[p]])).mean()) for state, p in perfect.items()},
        )


def _root(echo: float) -> float:
    return math.sqrt(echo) if echo >= 0 else math.nan
