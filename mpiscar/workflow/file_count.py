"""About how many files and folders a job leaves, since quotas count them."""

import math

from mpiscar.store.units import FILE_BYTES, INLINE_NUMBERS
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import Plan
from mpiscar.workflow.thinning import kept_share, task_bytes

_GROUP = 2  # a folder and its zarr.json
_ARRAY = 3  # and one chunk
_ROOT = 2 + _GROUP + _ARRAY  # the run's folder, its lock, the store's root and the table
_BASIS = _GROUP + 2 * _ARRAY
_COPIES = 2  # of the network
_REPORT = 22  # the page, the tables, the networks, and each figure twice


def count_files(job: Job, plan: Plan) -> int:
    """Once it has finished. For a sweep, `plan` is that of a point."""
    if job.sweep and not job.sweep.keep_vectors:
        return _REPORT + len(job.points()) * (_ROOT + (_ARRAY if job.quench else 0))
    files = _ROOT + _COPIES
    for sector in plan.sectors.values():
        files += _GROUP
        for dimension in sector.blocks.values():
            files += _GROUP + len(sector.slices) * (_GROUP + 2 * _ARRAY)
            files += _BASIS if dimension > INLINE_NUMBERS else 0
    for task in plan.tasks():
        slice_bytes = kept_share(job.storage) * task_bytes(task) / len(task.outputs)
        files += len(task.outputs) * math.floor(slice_bytes / FILE_BYTES)
    return _REPORT + files * max(1, len(job.points()))
