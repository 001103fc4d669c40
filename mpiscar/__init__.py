"""Find quantum many-body scars in spin chains.

    run = mpiscar.solve(mpiscar.model("pxp", n=16), window=(1.2, 1.5))
    run.table()

Names load on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mpiscar.errors import InputError, MpiscarError, Stopped, StoreError
from mpiscar.version import __version__

if TYPE_CHECKING:
    from mpiscar.api import model, open_run, run, solve
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep
    from mpiscar.workflow.job import Job

__all__ = [
    "InputError", "Job", "MpiscarError", "Run", "Stopped", "StoreError", "Sweep", "__version__",
    "model", "open_run", "run", "solve",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'mpiscar' has no attribute {name!r}")
    return getattr(import_module("mpiscar.workflow.job" if name == "Job" else "mpiscar.api"), name)
