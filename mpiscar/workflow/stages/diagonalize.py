"""Find the eigenstates. workflow/solving.py does the work."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mpiscar.workflow.stage import Stage, StageStatus, Workload

if TYPE_CHECKING:
    from mpiscar.spectrum.request import Machine
    from mpiscar.store.store import Store
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Diagonalize(Stage):
    name = "diagonalize"
    help = "Find the eigenstates and store them."
    needs = ()
    collective = True
    always = True  # the store's slices say what is left

    def check(self, job: Job, machine: Machine) -> None:
        from mpiscar.spectrum.plan.limits import refuse_the_impossible

        request = job.spectrum.request()
        if request.target == "scars" and job.spectrum.count in (None, 1):  # it may come to storing the scars alone
            request = replace(request, method="exact-scars") if request.method == "auto" else request
        refuse_the_impossible(job.model.build(), request, machine)

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.diagonalize(job, load)

    def run(self, context: Context) -> None:
        from mpiscar.workflow.solving import solve

        solve(context)

    def status(self, store: Store) -> StageStatus:
        from mpiscar.workflow.saved import status_over_slices

        return status_over_slices(store)
