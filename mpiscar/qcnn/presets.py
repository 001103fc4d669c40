"""What each preset means, and how a job's own keys change it."""

from dataclasses import dataclass, fields, replace
from typing import Any

from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.settings import QcnnTable
from mpiscar.qcnn.shallow import shallow_network
from mpiscar.qcnn.training.schedule import Schedule

MODEST_TARGET = 0.6
"""Approximate scars share their local structure with many other states. Holding them to q = 1 would mark all of
those, so they are only held clear of the threshold."""

_UNSHARED = {"preprocessing": 4, "convolutions": 3, "shared": False}
# Each differs by these values from the defaults of TrainingPlan and Schedule.
_PRESETS: dict[str, dict[str, Any]] = {
    "paper": {"exploring_weight": 1.5, "scar_weight": 1.0},
    "default": {"preprocessing": 2, "exploring_weight": 1.5},
    "deep": _UNSHARED | {"steps": 1200, "restarts": 8, "scar_weight": 8.0},
    # A campaign's few states are learnt far sooner than a whole spectrum.
    "hardware": {"ancillas": 0, "convolutions": 1, "shared": False, "steps": 200, "restarts": 3},
}


@dataclass(frozen=True, kw_only=True)
class TrainingPlan:
    """A network's shape, and how it is trained. The fields mean what the keys of [qcnn] do."""

    preset: str
    sliding: bool
    ancillas: int = 1
    preprocessing: int = 0
    convolutions: int = 2
    shared: bool = True
    restarts: int = 4
    schedule: Schedule

    def network(self, sites: int, *, site_qubits: int = 1) -> Network:
        """The untrained network on `sites` sites of `site_qubits` qubits each."""
        inputs = sites * site_qubits
        if self.preset == "hardware":
            network = shallow_network(inputs, layers=self.convolutions)
        else:
            network = enhanced_qcnn(
                inputs,
                ancillas=self.ancillas,
                convolutions=self.convolutions,
                preprocessing=self.preprocessing,
                shared=self.shared,
            )
        return replace(network, sites=sites, site_qubits=site_qubits, sliding=self.sliding)


def training_plan(
    table: QcnnTable, *, sliding: bool = False, exact_scars: bool = True, frozen_sites: bool = True
) -> TrainingPlan:
    """The preset's values under the table's own.

    Args:
        table: the job's [qcnn] table.
        sliding: whether the network sees a window, and not the whole chain.
        exact_scars: whether the scars to learn are all exact.
        frozen_sites: whether the model has any. Like ancillas, they give the network room to work in.

    >>> plan = training_plan(QcnnTable(preset="hardware", steps=50))
    >>> plan.schedule.steps, plan.restarts, plan.network(6).qubits
    (50, 3, 6)
    """
    values = _PRESETS[table.preset] | {"scar_target": 1.0 if exact_scars else MODEST_TARGET}
    if table.preset == "default" and (sliding or not exact_scars):  # harder tasks, for a deeper network
        values |= _UNSHARED | {"exploring_weight": 1.3}
    if table.preset in ("default", "deep") and sliding:
        values |= {"ancillas": 2, "scar_weight": 8.0}  # a window has no frozen ends to work in
    if table.preset in ("default", "deep") and exact_scars and not frozen_sites:
        values |= {"ancillas": 2}  # with one, holding the scars to q = 1 marks half of all states
    values |= table.model_dump(exclude_none=True)

    def values_for(record: type) -> dict[str, Any]:
        return {field.name: values[field.name] for field in fields(record) if field.name in values}

    return TrainingPlan(sliding=sliding, schedule=Schedule(**values_for(Schedule)), **values_for(TrainingPlan))
