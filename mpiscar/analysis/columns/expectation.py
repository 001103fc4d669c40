"""The mean of an operator, Re <psi|O|psi>. It need not share the Hamiltonian's symmetries or keep its sector."""

from functools import lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from mpiscar.analysis.columns.column import Column, SiteStates

if TYPE_CHECKING:
    from scipy import sparse

    from mpiscar.basis.sector import Sector
    from mpiscar.basis.terms import Term


@lru_cache(maxsize=16)  # each batch of states asks for all of a job's operators in turn
def site_matrix(term: "Term", sector: "Sector") -> "sparse.csr_array":
    """The operator over the sector's configurations, without the elements that leave it."""
    from mpiscar.basis.block import Block
    from mpiscar.basis.matrix import build_matrix
    from mpiscar.basis.operator import expand

    return build_matrix(expand([term], sector.lattice), Block.build(sector))


def expectation(term: "Term", states: SiteStates) -> np.ndarray:
    images = site_matrix(term, states.sector) @ states.amplitudes.T
    return np.vecdot(states.amplitudes, images.T).real


def operator_column(name: str, term: "Term") -> Column:
    return Column(name, f"Re ⟨ψ|O|ψ⟩ for the operator {name}.", partial(expectation, term), settings=repr(term))
