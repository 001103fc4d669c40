"""Entanglement entropy, in nats: S = -Tr rho ln rho, where rho is the state of some sites."""

from functools import partial

import numpy as np

from mpiscar.analysis.columns.column import Column, SiteStates


def entropy(sites: int | tuple[int, ...], alpha: float, states: SiteStates) -> np.ndarray:
    from mpiscar.analysis.entanglement import bipartition

    return bipartition(states.sector, sites).entropy(states.amplitudes, alpha)


def mutual_information(a: tuple[int, ...], b: tuple[int, ...], alpha: float, states: SiteStates) -> np.ndarray:
    return entropy(a, alpha, states) + entropy(b, alpha, states) - entropy(a + b, alpha, states)


def _half(states: SiteStates) -> np.ndarray:
    return entropy(states.model.n // 2, 1, states)


ENTROPY = Column(
    "entropy",
    "The von Neumann entropy of sites 1 to floor(n/2), in nats, frozen sites included.",
    _half,
    label="half-chain entropy (nats)",
    phase_blind=True,
)


def entropy_at(cut: int) -> Column:
    return Column(
        f"entropy_{cut}",
        f"The von Neumann entropy of sites 1 to {cut}, in nats.",
        partial(entropy, cut, 1),
        label=f"entropy of sites 1 to {cut} (nats)",
        version=ENTROPY.version,
        phase_blind=True,
    )
