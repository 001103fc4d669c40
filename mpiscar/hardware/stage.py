"""What `mpiscar run` does about [hardware]: it simulates a fake's campaign, and never submits to a real device."""

import logging
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mpiscar.workflow.context import Context

log = logging.getLogger(__name__)


def execute(context: "Context") -> None:
    if (settings := context.job.hardware) is None:
        return
    if settings.simulated:
        from mpiscar.hardware.actions import submit  # Qiskit takes seconds to load

        submit(context.job, context.folder)
    else:
        log.info("%s is a real device: only `mpiscar hardware submit` sends it jobs", settings.backend)
