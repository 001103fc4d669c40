"""Find quantum many-body scars in spin chains.

    run = mpiscar.solve(mpiscar.model("pxp", n=16), window=(1.2, 1.5))
    run.table()

Names load on first use, so that the command line starts quickly.
"""

from typing import TYPE_CHECKING, Any

from mpiscar.api import model, open_run, run, solve
from mpiscar.errors import InputError, MpiscarError, Stopped, StoreError
from mpiscar.version import __version__

if TYPE_CHECKING:
    from mpiscar.results.run import Run
    from mpiscar.results.sweep import Sweep
    from mpiscar.workflow.job import Job

__all__ = [
    "InputError", "Job", "MpiscarError", "Run", "Stopped", "StoreError", "Sweep", "__version__",
    "model", "open_run", "run", "solve",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    match name:
        case "Job":
            from mpiscar.workflow.job import Job

            return Job
        case "Run":
            from mpiscar.results.run import Run

            return Run
        case "Sweep":
            from mpiscar.results.sweep import Sweep

            return Sweep
    raise AttributeError(f"module 'mpiscar' has no attribute {name!r}")
