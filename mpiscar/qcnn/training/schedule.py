"""The objective of training, and how it changes from the first step to the last.

With s_i the eigenvalues of the readout on the scar span and b the mean q of the other class, a step descends

    mae:  b + weight * T ln(1 + sum_i exp((target - s_i) / T))
    mse:  b^2 + weight * mean_i max(target - s_i, 0)^2

The first is a soft maximum of the shortfalls, so the worst superposition of scars counts and no basis of the span
is special. At a fixed weight the loss stalls on steps near 1/4 and 1/8, where the network has learned a few
yes/no checks and every further one first costs scars. So training starts by exploring: the weight is
`exploring_weight` * b / s, which descends ln b - exploring_weight * ln s and rewards each halving of b alike.
Then the weight rises to `scar_weight` and T falls, which wins the scars back.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_SETTLING = (0.55, 0.8)  # the part of the run in which exploring gives way
_EXPLORING_SOFTNESS = 0.3  # T before that: all scars pull about alike
_FINAL_SOFTNESS = 0.02  # T after it: the worst scar pulls
_LOW_ENOUGH = 0.02  # exploring gives up no more scars for a b below this
_LEAST_SCAR_Q = 1e-6  # keeps the exploring weight finite
_COOLING_SHARE = 0.3  # the last part of the run, over which the learning rate falls to 0


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The fields mean what the keys of [qcnn] do."""

    steps: int = 700
    learning_rate: float = 0.02
    initial_spread: float = 0.1
    scar_target: float = 1.0
    scar_weight: float = 4.0
    exploring_weight: float = 1.3
    loss: str = "mae"

    def rate(self, step: int) -> float:
        return self.learning_rate * min(1, (1 - step / self.steps) / _COOLING_SHARE)

    def settled(self, step: int) -> float:
        """0 while exploring, and 1 at the end."""
        return float(np.interp(step / self.steps, _SETTLING, (0, 1)))

    def slopes(self, scar_q: NDArray, other_q: float, settled: float) -> tuple[NDArray, float]:
        """The objective's derivatives by each s_i and by b, on a scale that stays put as the weight moves."""
        shortfalls = self.scar_target - scar_q
        if self.loss == "mse":
            return -(self.scar_weight**settled) * np.maximum(shortfalls, 0) / len(scar_q), other_q
        softness = _between(_EXPLORING_SOFTNESS, _FINAL_SOFTNESS, settled)
        pulls = np.exp(shortfalls / softness)
        worst_q = max(pulls @ scar_q / pulls.sum(), _LEAST_SCAR_Q)
        other_q = max(other_q, _LOW_ENOUGH)
        weight = _between(self.exploring_weight * other_q / worst_q, self.scar_weight, settled)
        slack = 1.0 if self.scar_target < 1 else 0.0  # a target of 1 is never met, so its pull never fades
        scale = other_q + weight
        return -weight * pulls / (slack + pulls.sum()) / scale, 1 / scale


def _between(first: float, last: float, share: float) -> float:
    """Geometric interpolation."""
    return first ** (1 - share) * last**share
