"""Flag the known scars, and give the verdict. workflow/judging.py does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiscar.scars.records import Judgement
from mpiscar.workflow.stage import Stage, StageStatus, Workload

if TYPE_CHECKING:
    from mpiscar.store.store import Store
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Known(Stage):
    name = "known"
    needs = ("search", "analyze")
    version = 2

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.known(job, load)

    def run(self, context: Context) -> Judgement:
        from mpiscar.workflow.judging import judge_stored

        return judge_stored(context)

    def export(self, context: Context) -> None:
        """A rule that is too long for the summary gets a file."""
        from mpiscar.files import write_if_changed

        towers = (context.store.record(Judgement) or Judgement()).towers
        if rules := [f"[{tower.name.replace(' ', '-')}]\n{tower.rule}\n" for tower in towers if tower.has_long_rule]:
            write_if_changed(context.paths.rules, "\n".join(rules))

    def status(self, store: Store) -> StageStatus:
        record = store.record(Judgement)
        return StageStatus(False) if record is None else StageStatus(True, f"verdict: {record.verdict}")
