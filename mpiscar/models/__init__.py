"""The presets, and what it takes to write one. Each is a subclass of `ModelTable` in a file of this folder."""

from mpiscar.basis.constraints import Blockade, Charge, Constraint, Particles, Walls
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model, PointwiseScars
from mpiscar.basis.sector import Sector
from mpiscar.models import aklt, custom, effective_pxp, effective_xorx, pxp, rydberg, spin1_xy, ssh, xorx
from mpiscar.models.lattice_table import LatticeTable
from mpiscar.models.table import MODELS, ModelTable, preset

__all__ = [
    "EFFECTIVE_MODELS", "FIRST_EXAMPLE", "MODELS", "Blockade", "Charge", "Constraint", "Lattice", "LatticeTable",
    "Model", "ModelTable", "Particles", "PointwiseScars", "Sector", "Walls",
    "aklt", "custom", "preset", "pxp", "rydberg", "spin1_xy", "ssh", "xorx",
]  # fmt: skip

FIRST_EXAMPLE = "xorx"
"""The preset whose template `mpiscar init` prints where none is named."""

EFFECTIVE_MODELS = (effective_pxp, effective_xorx)
"""The modules that `mpiscar.chains` offers."""
