"""A campaign's results as plain records. A number that the data does not give is NaN, and null in JSON."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Estimate:
    value: float
    error: float  # over groups

    def __str__(self) -> str:
        return f"{self.value:.4f}" if math.isnan(self.error) else f"{self.value:.4f} ± {self.error:.4f}"


@dataclass(frozen=True, kw_only=True)
class Fit:
    zero_noise: Estimate
    slope: float
    points: int
    unphysical: bool  # outside [0, 1], and reported as it came


@dataclass(frozen=True, kw_only=True)
class Level:
    """One level of a series. `fitted` is false where the scar is saturated, or r is past the cut-off."""

    level: float
    p1: dict[str, Estimate]
    input_fidelity: Estimate | None
    fitted: bool


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """The results with one choice of twirling, decoupling and readout correction, from complete groups."""

    twirling: bool
    decoupling: str
    readout_correction: bool
    groups: list[int]  # counted from 1
    by_group: dict[str, list[float]]  # each state's P1 without amplification, for drift
    sweeps: dict[str, list[Level]]  # fold, circuit_fold, pauli, checkpoint
    fits: dict[str, dict[str, Fit | None]]  # fold, fidelity, circuit_fold; then by state
    perfect_input: dict[str, float]  # the simulator's own value, where there is one

    @property
    def p1(self) -> dict[str, Estimate]:
        return self.sweeps["fold"][0].p1

    @property
    def label(self) -> str:
        chosen = {
            "twirled": self.twirling,
            f"{self.decoupling.upper()} decoupling": self.decoupling != "none",
            "readout corrected": self.readout_correction,
        }
        return ", ".join(name for name, used in chosen.items() if used) or "raw"


@dataclass(frozen=True, kw_only=True)
class CampaignResults:
    """`scar_p1` and `control_p1` are the raw means without folding, the latter over all the controls."""

    backend: str
    simulated: bool
    n: int
    shots: int
    qubits: list[int]
    two_qubit_gates: dict[str, int]  # preparation, network
    noiseless: dict[int, dict[str, float]]  # by training step and state
    scar_p1: float | None
    control_p1: float | None
    outcomes: list[Analysis]

    @property
    def trained_noiseless(self) -> dict[str, float]:
        return self.noiseless[max(self.noiseless)]

    @property
    def label(self) -> str:
        return f"{self.backend} (simulated)" if self.simulated else self.backend
