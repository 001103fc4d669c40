"""The subspaces in which a preset's effective models live."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.models.effective_pxp import symmetric_subspace
from mpiscar.models.effective_xorx import BOUND_STATES


@lru_cache(maxsize=1)
def subspaces(model: Model, sector: Sector) -> dict[str, sparse.csr_array]:
    """Orthonormal rows over the sector's configurations: "ferro" and "antiferro" for xorX, "k" for PXP."""
    if model.name == "pxp":
        return {"k": symmetric_subspace(sector)}
    if model.name == "xorx":
        return {
            name: _rows(sector, state.configurations(model.n, sector.label)) for name, state in BOUND_STATES.items()
        }
    return {}


def _rows(sector: Sector, configurations: np.ndarray) -> sparse.csr_array:
    count, positions = len(configurations), np.searchsorted(sector.configurations(), configurations)
    return sparse.csr_array((np.ones(count), positions, np.arange(count + 1)), shape=(count, sector.dimension))
