"""The registry of stages. Each file of this folder holds one."""

from mpiscar.registry import Registry
from mpiscar.workflow.stage import Stage
from mpiscar.workflow.stages.analyze import Analyze
from mpiscar.workflow.stages.classify import Classify
from mpiscar.workflow.stages.diagonalize import Diagonalize
from mpiscar.workflow.stages.known import Known
from mpiscar.workflow.stages.quench import Quench
from mpiscar.workflow.stages.report import Report
from mpiscar.workflow.stages.search import Search
from mpiscar.workflow.stages.train import Train

STAGES: Registry[Stage] = Registry(
    "stage",
    Quench(),
    Diagonalize(),
    Search(),
    Analyze(),
    Known(),
    Train(),
    Classify(),
    Report(),
)
"""Stages run in this order, as far as their needs allow."""
