"""Find quantum many-body scars.

>>> run = mpiscar.solve(mpiscar.model("pxp", n=10), window=(1.0, 1.6))
>>> table = run.table()
>>> round(float(table["energy"][table["reference_overlap"].idxmax()]), 1)
1.4

`model`, `solve`, `quench`, `run` and `open_run` are the front door. The registries `MODELS`, `COLUMNS`, `STAGES` and
`METHODS` take what you add. Names that need NumPy load on first use, so that the command line starts quickly.
"""

from types import ModuleType
from typing import TYPE_CHECKING, Any

from mpiscar.api import model, open_run, run, solve
from mpiscar.errors import InputError, MpiscarError, Stopped, StoreError
from mpiscar.progress.steps import track
from mpiscar.store.published import Record
from mpiscar.version import __version__
from mpiscar.workflow.stage import Stage
from mpiscar.workflow.stages import STAGES

if TYPE_CHECKING:
    from mpiscar.analysis.columns import COLUMNS, Column
    from mpiscar.models import MODELS, Lattice, Model, ModelTable, Sector, preset
    from mpiscar.results.quench import quench
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep
    from mpiscar.settings import Table
    from mpiscar.spectrum.methods import METHODS, Method
    from mpiscar.workflow.batches import map_states
    from mpiscar.workflow.job import Job

__all__ = [
    "COLUMNS",
    "METHODS",
    "MODELS",
    "STAGES",
    "Column",
    "InputError",
    "Job",
    "Lattice",
    "Method",
    "Model",
    "ModelTable",
    "MpiscarError",
    "Record",
    "Run",
    "Sector",
    "Stage",
    "Stopped",
    "StoreError",
    "Sweep",
    "Table",
    "__version__",
    "map_states",
    "model",
    "open_run",
    "preset",
    "quench",
    "run",
    "solve",
    "track",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    home = _home(name)
    return home if home.__name__ == f"{__name__}.{name}" else getattr(home, name)


def _home(name: str) -> ModuleType:
    """The module that defines a name which loads on first use."""
    match name:
        case "Job":
            from mpiscar.workflow import job

            return job
        case "Run" | "Sweep":
            from mpiscar.results import sweep

            return sweep
        case "MODELS" | "Lattice" | "Model" | "ModelTable" | "Sector" | "preset":
            import mpiscar.models

            return mpiscar.models
        case "COLUMNS" | "Column":
            from mpiscar.analysis import columns

            return columns
        case "quench":
            import mpiscar.results.quench

            return mpiscar.results.quench
        case "METHODS" | "Method":
            from mpiscar.spectrum import methods

            return methods
        case "Table":
            import mpiscar.settings

            return mpiscar.settings
        case "map_states":
            from mpiscar.workflow import batches

            return batches
        case "chains":
            import mpiscar.chains

            return mpiscar.chains
    raise AttributeError(f"module 'mpiscar' has no attribute {name!r}")
