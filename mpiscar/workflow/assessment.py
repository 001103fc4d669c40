"""What a network's scores are worth: whether it failed, each state's significance, and a test on unseen scars."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from mpiscar.qcnn.network import Network
from mpiscar.qcnn.records import Classification
from mpiscar.scars.records import Judgement
from mpiscar.scars.significance import Q_FREEDOM, false_discovery_rates
from mpiscar.scars.verdict import significances, tested_states
from mpiscar.workflow.context import Context
from mpiscar.workflow.eigenstates import StoredEigenstates, stored_column, write_columns

log = logging.getLogger(__name__)

FAILED_SHARE = 0.4  # of the other states marked: no better than a coin
_ENOUGH_STATES = 20  # for that share to mean something
_SAME_ENERGY = 1e-6


def assess(context: Context, network: Network, scores: Mapping[str, np.ndarray]) -> Classification:
    eigenstates = StoredEigenstates(context)
    judgement = context.store.record(Judgement) or Judgement()
    rows = eigenstates.stored.rows
    known = np.array(judgement.flags["known_scar"], int)
    others = np.setdiff1d(rows, known)
    share = float(scores["marked"][others].mean()) if len(others) else 0.0
    held_out = [
        {"sector": int(eigenstates.sectors[state]), "q": float(scores["q"][state])}
        for state in known
        if eigenstates.sectors[state] in context.job.qcnn.hold_out
    ]
    if not network.training.get("learned", True) or (share >= FAILED_SHARE and len(others) >= _ENOUGH_STATES):
        symptom = f"marks {share:.0%} of the other states" if share >= FAILED_SHARE else "hardly tells them from others"
        failure = (
            f"The network failed to learn the scars: it {symptom}, so its marks are no finding. "
            'Try qcnn.preset = "deep", more steps or restarts, or another seed.'
        )
        log.warning(failure)
        return Classification(marked_share=share, held_out=held_out, failure=failure)

    # The median asks that most of the networks see it, so that no one network's quirks count.
    votes = [q for name, q in scores.items() if name == "q" or name.startswith("q_")]
    significance = np.median([significances(eigenstates, q) for q in votes], axis=0)
    ordinary = tested_states(eigenstates, rows, judgement.towers) & eigenstates.columns["basis_fixed"].astype(bool)
    tested = np.where(ordinary & (judgement.verdict != "undecided"), significance, np.nan)
    columns = {"significance": significance, "false_discovery_rate": false_discovery_rates(tested, Q_FREEDOM)}
    return Classification(
        results=[write_columns(context, columns)],
        marked_share=share,
        held_out=held_out,
        test=_test(context, eigenstates, network, scores, known, ordinary),
    )


def _test(
    context: Context,
    eigenstates: StoredEigenstates,
    network: Network,
    scores: Mapping[str, np.ndarray],
    known: np.ndarray,
    ordinary: np.ndarray,
) -> dict[str, Any]:
    """Where q and the entropy rank each scar that training never saw, among the `ordinary` states of its sector."""
    notes = network.training
    q = scores["q"]
    if notes.get("n", context.model.n) != context.model.n:
        how = f"the network was trained on {notes['n']} sites"
        unseen = known
    elif notes.get("hold_out"):
        how = "they were held out"
        unseen = known[np.isin(eigenstates.sectors[known], notes["hold_out"])]
    elif "test_q" in scores:
        how = "one more restart learned only other scars"
        unseen = np.array(
            [state for state in known if _is_among(eigenstates, state, notes.get("test_levels", ()))], int
        )
        q = scores["test_q"]
    else:
        return {}
    entropies = stored_column(context, "analyze", "entropy")
    ranks = []
    for state in unseen[eigenstates.in_bulk(0)[unseen]].tolist():
        rivals = ordinary & (eigenstates.sectors == eigenstates.sectors[state])
        by_q = 1 + int(np.sum(q[rivals] >= q[state]))
        by_entropy = 1 + int(np.sum(entropies[rivals] <= entropies[state]))
        ranks += [{"q": by_q, "entropy": by_entropy, "among": 1 + int(rivals.sum())}] if rivals.any() else []
    return {"how": how, "ranks": ranks} if ranks else {}


def _is_among(eigenstates: StoredEigenstates, state: int, levels: list) -> bool:
    return any(
        eigenstates.sectors[state] == sector
        and (energy is None or abs(eigenstates.energies[state] - energy) < _SAME_ENERGY)
        for sector, energy in levels
    )
