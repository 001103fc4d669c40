"""How few configurations a state is spread over."""

import numpy as np

from mpiscar.analysis.columns.column import Column, SiteStates


def _participation_ratio(states: SiteStates) -> np.ndarray:
    return np.vecdot(states.probabilities, states.probabilities)


PARTICIPATION_RATIO = Column(
    "participation_ratio",
    "The sum of |ψ_x|⁴ over the configurations x. Large means localised; most authors call this the inverse ratio.",
    _participation_ratio,
    label="participation ratio Σ|ψ|⁴",
    logarithmic=True,
    phase_blind=True,
)
