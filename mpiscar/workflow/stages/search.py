"""Check the scars that the model names, and look for others. workflow/search.py does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mpiscar.progress.steps import portion
from mpiscar.workflow.stage import Stage, Workload

if TYPE_CHECKING:
    from collections.abc import Sequence

    import numpy as np

    from mpiscar.scars.records import Discovery
    from mpiscar.store.records import SliceKey
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job

_MEASURING_SHARE = 0.7  # of the stage. The rest is the work on the suspects, which has no steps to count


class Search(Stage):
    """It may turn the basis of a degenerate level, so whatever measures states comes after it."""

    name = "search"

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.search(job, load)

    def inputs(self, job: Job) -> Any:
        from mpiscar.scars import rank
        from mpiscar.workflow.search import quenched_state

        return job.scars.discover, quenched_state(job), rank.RESULT

    def sift(self, context: Context, keys: Sequence[SliceKey]) -> dict[SliceKey, np.ndarray]:
        from mpiscar.workflow.search import suspects

        return suspects(context, keys)

    def run(self, context: Context) -> Discovery:
        from mpiscar.workflow.search import search_stored

        with portion(_MEASURING_SHARE):
            return search_stored(context)
