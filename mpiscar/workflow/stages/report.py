"""End a run with its summary, figures and page. workflow/reporting.py does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mpiscar.workflow.stage import Stage, StageStatus, Workload

if TYPE_CHECKING:
    from mpiscar.results.sweep import Sweep
    from mpiscar.store.store import Store
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Report(Stage):
    name = "report"
    help = "Draw the figures and write the HTML report."
    always = True  # it prints the summary, and draws again only what has changed
    final = True

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.report(job, load)

    def run(self, context: Context) -> None:
        from mpiscar.workflow.reporting import report_run

        report_run(context)

    def finish_sweep(self, sweep: Sweep) -> None:
        from mpiscar.workflow.reporting import report_sweep

        report_sweep(sweep)

    def status(self, store: Store) -> StageStatus:
        return StageStatus(self.name in store.published and store.paths.report.is_file())
