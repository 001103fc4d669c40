"""From saved counts to a campaign's results."""

import math
from collections import defaultdict

import numpy as np

from mpiscar.errors import StoreError
from mpiscar.hardware.campaign import WITH_ECHO, Campaign, CircuitKey, Series, Suppression
from mpiscar.hardware.circuits.amplify import two_qubit_gates
from mpiscar.hardware.circuits.states import SCAR
from mpiscar.hardware.folder import CampaignFolder, Counts
from mpiscar.hardware.mitigation import fits
from mpiscar.hardware.mitigation.readout import Histogram, all_zeros_probability, readout_inverse
from mpiscar.hardware.mitigation.summary import Analysis, CampaignResults, Fit, Level
from mpiscar.hardware.settings import HardwareTable

Group = dict[CircuitKey, Histogram]

_NO_SUPPRESSION = Suppression(twirling=False, decoupling="none")


def read_results(folder: CampaignFolder, campaign: Campaign, settings: HardwareTable) -> CampaignResults:
    """`settings` choose the readout corrections and the cut-off of the fits."""
    complete = _complete_groups(folder, campaign)
    analyses = [
        _Measurements(campaign, groups, corrected=corrected).analysis(suppression, settings.fit_max_fold)
        for suppression, groups in complete.items()
        for corrected in settings.readout_correction
    ]
    scar_p1 = control_p1 = None
    plainest = campaign.jobs[0].suppression
    if plainest in complete:
        raw = _Measurements(campaign, complete[plainest], corrected=False)
        unfolded = {state: float(p1[:, 0].mean()) for state, p1 in raw.p1["fold"].items()}
        scar_p1 = unfolded.pop(SCAR)
        control_p1 = float(np.mean(list(unfolded.values())))
    return CampaignResults(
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
        outcomes=analyses,
    )


def _complete_groups(folder: CampaignFolder, campaign: Campaign) -> dict[Suppression, dict[int, Group]]:
    """A part of a group is kept on disk but not used, so that all levels of a series share the same drift."""
    collected: defaultdict[tuple[Suppression, int], Group] = defaultdict(dict)
    for planned in filter(folder.collected, campaign.jobs):
        saved = Counts.load(folder.counts_file(planned))
        if not saved.are_complete(planned, campaign.settings.shots):
            raise StoreError(
                f"{folder.counts_file(planned)} does not hold this campaign's shots. Move it away, and "
                "`mpiscar hardware collect` fetches it again."
            )
        collected[planned.suppression, planned.group] |= {key: saved.counts[key.label] for key in planned.circuits}
    size = len(list(campaign.circuits()))
    complete: dict[Suppression, dict[int, Group]] = {}
    for (suppression, number), group in sorted(collected.items()):
        if len(group) == size:
            complete.setdefault(suppression, {})[number] = group
    return complete


class _Measurements:
    """The complete groups of one suppression, as arrays (group, level): `p1[series][state]` and `echo[series]`."""

    def __init__(self, campaign: Campaign, groups: dict[int, Group], *, corrected: bool) -> None:
        self.campaign = campaign
        self.groups = groups
        self.corrected = corrected
        self.states = list(campaign.preparations)
        self.levels = campaign.levels()
        zeros = CircuitKey("readout", 0)
        ones = CircuitKey("readout", 1)
        self.weights = np.array([readout_inverse(group[zeros], group[ones]) for group in groups.values()])
        self.p1 = {series: {state: self._p1(series, state) for state in self.states} for series in self.levels}
        self.echo = {series: self._echo(series) for series in WITH_ECHO}

    def _p1(self, series: Series, state: str) -> np.ndarray:
        keys = [self.campaign.key(series, level, state) for level in self.levels[series]]
        ones = np.array([[group[key].get("1", 0) for key in keys] for group in self.groups.values()])
        return self._correct(ones / self.campaign.settings.shots)

    def _correct(self, p1: np.ndarray) -> np.ndarray:
        if not self.corrected:
            return p1
        weights = self.weights[:, self.campaign.chain.index(self.campaign.output)]
        return 1 - (weights[:, :1] * (1 - p1) + weights[:, 1:] * p1)

    def _echo(self, series: Series) -> np.ndarray:
        """F^2. It describes the input, not the readout, so it is always corrected."""
        keys = [CircuitKey(series, level, echo=True) for level in self.levels[series]]
        groups = zip(self.groups.values(), self.weights, strict=True)
        return np.array([[all_zeros_probability(group[key], weights) for key in keys] for group, weights in groups])

    def analysis(self, suppression: Suppression, max_fold: int) -> Analysis:
        fitted = {series: self._fitted_levels(series, max_fold) for series in self.levels}
        by_state = {state: self._fits(state, fitted) for state in self.states}
        perfect = self.campaign.perfect_input if suppression == _NO_SUPPRESSION else {}
        return Analysis(
            twirling=suppression.twirling,
            decoupling=suppression.decoupling,
            readout_correction=self.corrected,
            groups=[number + 1 for number in self.groups],
            by_group={state: p1[:, 0].tolist() for state, p1 in self.p1["fold"].items()},
            sweeps={series: self._estimates(series, fitted[series]) for series in self.levels},
            fits={name: {state: by_state[state][name] for state in self.states} for name in by_state[SCAR]},
            perfect_input={state: float(self._correct(np.array([[p1]])).mean()) for state, p1 in perfect.items()},
        )

    def _fitted_levels(self, series: Series, max_fold: int) -> np.ndarray:
        """The scar decides which levels count, so that the controls are fitted on the same ones."""
        levels = np.array(self.levels[series])
        if series == "checkpoint":
            return np.zeros(len(levels), bool)
        unamplified = self.p1["fold"][SCAR][:, 0].mean()
        share = fits.KEPT_BY_EXPONENTIAL if series == "circuit_fold" else fits.KEPT_CONTRAST
        usable = fits.unsaturated(self.p1[series][SCAR].mean(axis=0), unamplified, kept=share)
        return usable if series == "pauli" else usable & (levels <= max_fold)

    def _estimates(self, series: Series, fitted: np.ndarray) -> list[Level]:
        return [
            Level(
                level=level,
                p1={state: fits.jackknife(float, p1[:, index]) for state, p1 in self.p1[series].items()},
                input_fidelity=fits.jackknife(_root, self.echo[series][:, index]) if series in WITH_ECHO else None,
                fitted=bool(fitted[index]),
            )
            for index, level in enumerate(self.levels[series])
        ]

    def _fits(self, state: str, fitted: dict[Series, np.ndarray]) -> dict[str, Fit | None]:
        levels = {series: np.array(self.levels[series])[used] for series, used in fitted.items()}
        p1 = {series: self.p1[series][state][:, used] for series, used in fitted.items()}
        echoes = np.hstack([self.echo[series][:, fitted[series]] for series in WITH_ECHO])
        return {
            "fold": fits.linear_fit(levels["fold"], p1["fold"]),
            "fidelity": fits.power_fit(echoes, np.hstack([p1[series] for series in WITH_ECHO])),
            "circuit_fold": fits.exponential_fit(levels["circuit_fold"], p1["circuit_fold"]),
        }


def _root(echo: float) -> float:
    return math.sqrt(echo) if echo >= 0 else math.nan
