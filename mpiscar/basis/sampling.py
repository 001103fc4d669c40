"""What can be said of a block that is too large to build, from a sample of its rows."""

from typing import NamedTuple

import numpy as np

from mpiscar.basis.operator import Operator
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry

_ROWS = 4000  # for errors of about 1%


class BlockSample(NamedTuple):
    """Estimates. `mean` and `variance` are those of the block's levels."""

    dimension: int
    nonzeros_per_row: float
    mean: float
    variance: float


def sample_block(operator: Operator, sector: Sector, symmetry: Symmetry) -> BlockSample:
    """Nearly all orbits of a large block are full, so its rows look like those of random configurations."""
    representation = symmetry.representation
    diagram = representation.part.diagram if representation and representation.part else sector.diagram
    if representation and representation.carrier is not None:
        operator = representation.carrier.inverse().transformed(operator)
    words = diagram.sample(_ROWS)
    rows, reached, elements = operator.transitions.rows(words)
    on_diagonal = reached == words[rows]
    diagonal = np.bincount(rows[on_diagonal], elements[on_diagonal].real, len(words))
    variance = diagonal.var() + np.sum(np.abs(elements[~on_diagonal]) ** 2) / len(words)
    # A hop reaches each basis state of another orbit.
    states_per_orbit = symmetry.share * sector.dimension / diagram.dimension * _orbit_size(symmetry)
    nonzeros = (on_diagonal.sum() + (~on_diagonal).sum() * states_per_orbit) / len(words)
    return BlockSample(
        round(symmetry.share * sector.dimension), float(nonzeros), float(diagonal.mean()), float(variance)
    )


def _orbit_size(symmetry: Symmetry) -> int:
    if symmetry.representation is None:
        return symmetry.cells * 2 ** len(symmetry.labels.keys() - {"k"})
    return len(np.unique(symmetry.representation.elements.points, axis=0))
