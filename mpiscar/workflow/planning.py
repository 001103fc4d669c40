"""From a job to its slices and tasks. `mpiscar plan` prints this, and the solver's stage carries it out."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.communicator import Communicator
from mpiscar.errors import InputError
from mpiscar.parallel.resources import describe_machine
from mpiscar.scars.towers import scar_energies
from mpiscar.spectrum.plan import planner, slices
from mpiscar.spectrum.plan.planner import Task
from mpiscar.spectrum.plan.survey import Survey, refuse_past_disk, refuse_the_impossible, survey_sector
from mpiscar.spectrum.request import Machine, Request
from mpiscar.spectrum.settings import parse_size
from mpiscar.store.records import SectorPlan, SliceKey
from mpiscar.text import size_text, time_text
from mpiscar.workflow.job import Job


def machine_for(job: Job, folder: Path, comm: Communicator) -> Machine:
    return describe_machine(comm, folder, parse_size(job.spectrum.memory) if job.spectrum.memory else None)


@dataclass(frozen=True)
class Plan:
    model: Model
    request: Request
    machine: Machine
    surveys: dict[int, Survey]
    sectors: dict[int, SectorPlan]

    def tasks(self, done: Collection[SliceKey] = ()) -> list[Task]:
        """Refused if they do not fit in memory or on disk."""
        tasks = []
        for label, sector in self.sectors.items():
            finished = {(key.block, key.index) for key in done if key.sector == label}
            survey = self.surveys[label]
            tasks += planner.plan_tasks(self.model, survey, sector.slices, self.request, self.machine, finished)
        refuse_past_disk(disk_bytes(tasks), self.machine)
        return tasks

    def widened(self, energies: Mapping[int, np.ndarray], round_number: int) -> "Plan":
        """With more slices round each target whose nearest levels are not all among these energies."""
        sectors = dict(self.sectors)
        for label, sector in self.sectors.items():
            density, wanted = self.surveys[label].density, []
            for target in sector.targets:
                if missing := slices.shortfall(
                    energies[label], sector.slices, sector.bounds, target, self.request.count
                ):
                    wanted.append(slices.wider(target, missing * 2**round_number, sector.slices, density))
            if wanted:
                cut = planner.cut(self.model, self.surveys[label], wanted, sector.slices, self.request, self.machine)
                sectors[label] = replace(sector, slices=tuple(cut))
        return replace(self, sectors=sectors)


def disk_bytes(tasks: Collection[Task]) -> float:
    return sum(8.0 * task.expected * task.size.dimension * len(task.outputs) for task in tasks)


def make_plan(job: Job, machine: Machine, comm: Communicator, stored: Mapping[int, SectorPlan] | None = None) -> Plan:
    """Collective. A run that resumes keeps its `stored` slices."""
    model, request = job.model.build(), job.spectrum.request()
    refuse_the_impossible(model, request, replace(machine, disk=np.inf) if stored else machine)
    surveys, sectors = {}, {}
    for sector in (sector for sector in model.sectors if not stored or sector.label in stored):
        survey = survey_sector(model, sector, request, machine, comm)
        if stored:
            sectors[sector.label] = stored[sector.label]
            survey = replace(survey, density=replace(survey.density, bounds=stored[sector.label].bounds))
        elif survey.blocks:
            sectors[sector.label] = comm.bcast(_plan_sector(model, survey, request, machine, comm))
        surveys[sector.label] = survey
    if not sectors:
        raise InputError("The blocks in spectrum.blocks hold no states on this chain. Choose others, or leave it out.")
    if not any(sector.slices for sector in sectors.values()):
        if request.target == "scars":
            raise InputError(
                'target = "scars" needs exact scars or a reference state, and this model has neither at '
                f"n = {model.n}. Give an energy as the target, or name model.reference."
            )
        lowest, highest = (
            min(s.bounds.lowest for s in sectors.values()),
            max(s.bounds.highest for s in sectors.values()),
        )
        raise InputError(f"The window holds no level: the spectrum runs from {lowest:.6g} to {highest:.6g}. Move it.")
    return Plan(model, request, machine, surveys, sectors)


def _plan_sector(model: Model, survey: Survey, request: Request, machine: Machine, comm: Communicator) -> SectorPlan:
    density = survey.density
    bottom, top = slices.everything(density.bounds)
    targets: list[float] = []
    if request.window is not None:
        low, high = request.window
        wanted = [slices.padded(low, high, density)] if low < top and high > bottom else []
    elif request.target is not None:
        targets = scar_energies(model, survey.sector, comm) if isinstance(request.target, str) else [request.target]
        targets = np.clip(targets, bottom, top).tolist()
        wanted = [slices.around(target, slices.with_margin(request.count), density) for target in targets]
    else:
        wanted = [(bottom, top)]
    cut = planner.cut(model, survey, wanted, (), request, machine)
    dimensions = {symmetry: size.dimension for symmetry, (size, _) in survey.blocks.items()}
    return SectorPlan(survey.sector.label, density.bounds, tuple(targets), tuple(cut), dimensions)


def describe(plan: Plan) -> str:
    tasks, machine = plan.tasks(), plan.machine
    rows = [("sector", "block", "dimension", "slices", "levels", "method", "ranks", "memory", "core time")]
    for label, sector in plan.sectors.items():
        for symmetry, dimension in sector.blocks.items():
            fills = [t for t in tasks if t.size.sector.label == label for o in t.outputs if o.symmetry == symmetry]
            own = [task for task in tasks if (task.size.sector.label, task.size.symmetry) == (label, symmetry)]
            method = own[0].method if own else "copied" if fills else "-"
            ranks = max((task.ranks for task in own), default=0)
            memory = max((task.ranks * task.cost.bytes_per_rank(task.ranks) for task in own), default=0)
            levels, seconds = sum(task.expected for task in fills), sum(task.cost.seconds for task in own)
            costs = (str(ranks), size_text(memory), time_text(seconds)) if own else ("", "", "")
            rows.append((str(label), symmetry.name, f"{dimension:,}", str(len(fills)), f"{levels:,}", method, *costs))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]
    seconds, memory = planner.totals(tasks, machine.ranks)
    return "\n".join(
        [
            *lines,
            "",
            f"Estimates for the solve on {machine.ranks} rank{'s' * (machine.ranks > 1)}:",
            f"  memory  {size_text(memory)} over all ranks (limit {size_text(machine.memory)} a node)",
            f"  disk    {size_text(disk_bytes(tasks))} ({size_text(machine.disk)} free)",
            f"  time    {time_text(seconds)}, roughly",
        ]
    )
