"""What `mpiscar run` does about [hardware]: it simulates a fake's campaign, and never submits to a real device."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING, Any

from mpiscar.progress.steps import portion
from mpiscar.workflow.stage import Stage, Workload

if TYPE_CHECKING:
    from mpiscar.report.page import Section
    from mpiscar.spectrum.request import Machine
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job

log = logging.getLogger(__name__)

_SIMULATION_SECONDS = 4.0  # of a campaign with the default keys
_STEP_SHARE = 0.4  # of what is left, for each network that is trained, and then for the jobs


class HardwareStage(Stage):
    """It has no command of its own, since `mpiscar hardware` has several."""

    name = "hardware"
    needs = ()
    always = True  # the campaign's own files say what is left

    def wanted(self, job: Job) -> bool:
        return job.hardware is not None

    def check(self, job: Job, machine: Machine) -> None:
        if job.hardware and job.hardware.simulated:
            from mpiscar.hardware.actions import check  # Qiskit takes seconds to load

            check(job)

    def seconds(self, job: Job, load: Workload) -> float:
        return _SIMULATION_SECONDS if job.hardware and job.hardware.simulated else 0.0

    def inputs(self, job: Job) -> Any:
        return job.hardware and job.hardware.record()

    def run(self, context: Context) -> None:
        settings = context.job.hardware
        assert settings
        if settings.simulated:
            from mpiscar.hardware.actions import submit

            with portion(_STEP_SHARE):
                submit(context.job, context.folder)
        else:
            log.info("%s is a real device: only `mpiscar hardware submit` sends it jobs", settings.backend)

    def sections(self, context: Context) -> list[Section]:
        if not context.paths.hardware.is_dir():
            return []
        from mpiscar.hardware.actions import results
        from mpiscar.hardware.figures import figures
        from mpiscar.report.page import Picture

        found = results(context.job, context.folder)
        return [Picture.of(name, figure) for name, figure in figures(found).items()] if found else []
