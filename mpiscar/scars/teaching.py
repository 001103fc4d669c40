"""Scars as a network is taught them: with their neighbours in energy, where those are known."""

from collections.abc import Sequence

import numpy as np

from mpiscar.analysis.level_statistics import at_edge
from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.qcnn.training.training_set import KnownScar
from mpiscar.scars.eigenstates import FEWEST_STATES, Eigenstates
from mpiscar.scars.named import mean_value
from mpiscar.scars.records import Tower
from mpiscar.spectrum.blocks import block_labels
from mpiscar.spectrum.degenerate import Anchors, independent

_NEIGHBOURS = 10
_EDGE = 0.1  # of the spectrum's width, at each end


def named_scars(model: Model, *, in_blocks: bool) -> list[KnownScar]:
    """The model's exact scars from their formulas, or with `in_blocks` their projections on the symmetry blocks."""
    largest = max(sector.dimension for sector in model.sectors)
    scars = []
    for sector in model.sectors:
        columns = model.exact_scars(sector)
        if in_blocks and columns.size:
            blocks = [Block.build(sector, symmetry) for symmetry in block_labels(model, sector)]
            columns = np.hstack([block.to_sites(Anchors.of(model, block).scars) for block in blocks])
        for vector in independent(columns).T:
            energy = mean_value(model.operator, (sector.configurations(), vector))
            in_bulk = sector.dimension >= min(FEWEST_STATES, largest)
            scars.append(KnownScar(sector.label, energy, vector, columns[:, :0], exact=True, in_bulk=in_bulk))
    return scars


def solved_scars(eigenstates: Eigenstates, towers: Sequence[Tower], states: Sequence[int]) -> list[KnownScar]:
    """Those of the towers' scars that are among `states`, by ascending energy.

    An exact scar needs no neighbours: a network that holds it to q = 1 and rejects the rest has learned its rule.
    """
    special = [state for tower in towers for state in tower.states]
    exact = {state for tower in towers if tower.kind == "exact" for state in tower.states}
    scars = []
    for series in eigenstates.series:
        ordinary = np.setdiff1d(series.states[eigenstates.has_vector[series.states]], special)
        for state in np.intersect1d(series.states, states).tolist():
            energy = eigenstates.energies[state]
            nearest = ordinary[np.argsort(np.abs(eigenstates.energies[ordinary] - energy), kind="stable")]
            columns = eigenstates.in_sites([state, *nearest[: 0 if state in exact else _NEIGHBOURS]])
            in_bulk = not at_edge(energy, eigenstates.bounds[series.sector.label], _EDGE)
            scar = KnownScar(
                series.sector.label, float(energy), columns[:, 0], columns[:, 1:], exact=state in exact, in_bulk=in_bulk
            )
            scars.append(scar)
    return sorted(scars, key=lambda scar: scar.energy)
