"""The presets, and what it takes to write one. Each is a subclass of `ModelTable` in a file of this folder."""

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice
from mpiscar.models import custom, effective_pxp, effective_xorx, pxp, ssh, xorx
from mpiscar.models.table import MODELS, ModelTable, preset

__all__ = [
    "EFFECTIVE_MODELS", "FIRST_EXAMPLE", "MODELS", "Lattice", "Model", "ModelTable", "Sector",
    "custom", "preset", "pxp", "ssh", "xorx",
]  # fmt: skip

FIRST_EXAMPLE = "xorx"
"""The preset whose template `mpiscar init` prints where none is named."""

EFFECTIVE_MODELS = (effective_pxp, effective_xorx)
"""The modules that `mpiscar.chains` offers."""
