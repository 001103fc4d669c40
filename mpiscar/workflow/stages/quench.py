"""Evolve a state in time, with no eigenstates. workflow/quenching.py does the work."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mpiscar.workflow.stage import Stage, StageStatus, Workload

if TYPE_CHECKING:
    from mpiscar.report.page import Section
    from mpiscar.results.sweep import Sweep
    from mpiscar.spectrum.request import Machine
    from mpiscar.store.published import Record
    from mpiscar.store.store import Store
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job


class Quench(Stage):
    name = "quench"
    help = "Evolve a state in time, and write its fidelity and observables to quench.csv. No eigenstate is needed."
    needs = ()
    collective = True

    def wanted(self, job: Job) -> bool:
        return job.quench is not None

    def check(self, job: Job, machine: Machine) -> None:
        from mpiscar.workflow import quenching

        quenching.check(job, machine)

    def plan(self, job: Job, machine: Machine) -> str:
        from mpiscar.workflow import quenching

        return quenching.plan(job, machine)

    def seconds(self, job: Job, load: Workload) -> float:
        from mpiscar.workflow import costs

        return costs.quench(job, load)

    def inputs(self, job: Job) -> Any:
        from mpiscar.workflow import quenching

        return quenching.inputs(job)

    def run(self, context: Context) -> Record | None:
        from mpiscar.files import digest
        from mpiscar.workflow import quenching

        return quenching.run(context, f"{self.name}-{digest(self.version, self.inputs(context.job))}")

    def export(self, context: Context) -> None:
        from mpiscar.workflow import quenching

        quenching.export(context)

    def status(self, store: Store) -> StageStatus:
        if self.name in store.published:
            return StageStatus(True)
        saved = sorted(store.paths.unfinished.glob(f"*/*.{self.name}-*.npz"))
        return StageStatus(False, f"{int(saved[-1].name[:3])}% is saved" if saved else "")

    def facts(self, context: Context) -> dict[str, str]:
        from mpiscar.workflow import quenching

        return quenching.facts(context.run)

    def sections(self, context: Context) -> list[Section]:
        from mpiscar.workflow import quenching

        return [quenching.picture(context.run)]

    def sweep_sections(self, sweep: Sweep) -> list[Section]:
        from mpiscar.workflow import quenching

        return [quenching.sweep_picture(sweep)]

    def finish_sweep(self, sweep: Sweep) -> None:
        from mpiscar.workflow import quenching

        quenching.export_sweep(sweep)
