"""The weight of the model's reference state in an eigenstate."""

import numpy as np

from mpiscar.analysis.columns.column import Column, SiteStates


def _reference_overlap(states: SiteStates) -> np.ndarray:
    reference = states.model.reference
    if reference is None:
        return np.full(len(states), np.nan)
    if reference not in states.sector:
        return np.zeros(len(states))
    return states.probabilities[:, np.searchsorted(states.sector.configurations(), reference)]


REFERENCE_OVERLAP = Column(
    "reference_overlap",
    "|⟨reference|ψ⟩|². Empty (NaN) where the model has no reference state.",
    _reference_overlap,
    label="overlap |⟨reference|ψ⟩|²",
    logarithmic=True,
    phase_blind=True,
)
