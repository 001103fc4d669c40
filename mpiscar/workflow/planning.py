"""From a job to its slices and tasks. `mpiscar plan` prints this, and the solver's stage carries it out."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.sampling import sample_block
from mpiscar.basis.search import whole_sector
from mpiscar.basis.sector import Sector
from mpiscar.communicator import Communicator, thread_count
from mpiscar.errors import InputError
from mpiscar.parallel.resources import describe_machine
from mpiscar.scars.towers import scar_energies
from mpiscar.spectrum.devices import find_gpu
from mpiscar.spectrum.methods import METHODS
from mpiscar.spectrum.methods.exact_scars import ExactScars
from mpiscar.spectrum.plan import planner, slices
from mpiscar.spectrum.plan.choice import is_exhaustive
from mpiscar.spectrum.plan.limits import refuse_past_disk, refuse_the_impossible
from mpiscar.spectrum.plan.planner import Task
from mpiscar.spectrum.plan.schedule import totals
from mpiscar.spectrum.plan.survey import Survey, is_too_large_to_try, sample_sector, survey_sector
from mpiscar.spectrum.rates import Speeds, measure_speeds
from mpiscar.spectrum.request import Machine, Request
from mpiscar.spectrum.settings import parse_size
from mpiscar.spectrum.solve import BadEdge
from mpiscar.store.records import SectorPlan, SliceKey
from mpiscar.store.settings import StorageTable
from mpiscar.text import counted, size_text, table_text, time_text
from mpiscar.workflow.job import Job
from mpiscar.workflow.search import model_with_scars
from mpiscar.workflow.thinning import peak_bytes, thins

log = logging.getLogger(__name__)

_ONLY_SCARS_DIMENSION = 1_000_000  # from here a hundred levels take hours
_USUAL_RANKS_PER_NODE = 128
_WORTH_A_GPU = 5000  # below this dimension a sector is solved before CUDA has started, so "auto" does not look for one


def machine_for(job: Job, folder: Path, comm: Communicator) -> Machine:
    """Collective."""
    memory = parse_size(job.spectrum.memory) if job.spectrum.memory else None
    machine = describe_machine(comm, folder, memory)
    on_each_node = int(np.diff(comm.node_starts()).max())
    if on_each_node < machine.ranks_per_node:  # a host's memory is then divided among its nodes
        share = on_each_node / machine.ranks_per_node
        machine = replace(machine, ranks_per_node=on_each_node, memory=share * machine.memory)
    return replace(machine, threads=min(comm.allgather(thread_count())))


def imagined(machine: Machine, ranks: int | None, ranks_per_node: int | None) -> Machine:
    """Nodes like this one, for so many ranks. A run on several may well go to another disk than this one's."""
    if ranks is None and ranks_per_node is None:
        return machine
    ranks = ranks or ranks_per_node or 1
    ranks_per_node = min(ranks_per_node or _USUAL_RANKS_PER_NODE, ranks)
    disk = np.inf if ranks > ranks_per_node else machine.disk
    return replace(machine, ranks=ranks, ranks_per_node=ranks_per_node, threads=1, disk=disk)


def with_gpus(machine: Machine, job: Job, comm: Communicator) -> Machine:
    """Collective. The machine with the GPUs that the job may use, if every rank has one that works."""
    device = job.spectrum.device
    largest = max(sector.dimension for sector in job.model.build().sectors)
    if machine.gpus_per_node or (device == "auto" and largest < _WORTH_A_GPU):
        return machine
    gpus = comm.allgather(find_gpu("auto" if device == "gpu" else device))
    working = [gpu for gpu in gpus if gpu is not None]
    if len(working) < len(gpus):
        with comm.led_by_root():
            if device == "gpu" and comm.rank == 0:
                find_gpu(device)
                raise InputError('device = "gpu" cannot be met on every rank. Give each node a GPU, or set "cpu".')
        return machine
    # Where the scheduler shows each rank only its own GPU, their serial numbers tell them apart.
    distinct = len({gpu.serial for gpu in working}) // machine.nodes_of(comm.size)
    count = max(distinct, min(gpu.count for gpu in working))
    return replace(machine, gpus_per_node=count, gpu_memory=min(gpu.memory for gpu in working))


@dataclass(frozen=True)
class Plan:
    model: Model
    request: Request
    machine: Machine
    surveys: dict[int, Survey]
    sectors: dict[int, SectorPlan]
    storage: StorageTable

    def tasks(self, done: Collection[SliceKey] = (), *, on_disk: bool = False) -> list[Task]:
        """Refused if they do not fit in memory, or on the disk unless they are `on_disk` already."""
        tasks = []
        for label, sector in self.sectors.items():
            finished = {(key.block, key.index) for key in done if key.sector == label}
            tasks += planner.plan_tasks(self.surveys[label], sector.slices, self.request, self.machine, finished)
        if not on_disk:
            refuse_past_disk(self.disk_bytes(tasks), self.machine)
        return tasks

    def disk_bytes(self, tasks: list[Task]) -> float:
        return peak_bytes(self.storage, tasks, self.machine.ranks)

    def widened(self, energies: Mapping[int, np.ndarray], round_number: int) -> "Plan":
        """With more slices round each target whose nearest levels are not all among these energies."""
        if not is_exhaustive(self.request):
            return self
        sectors = dict(self.sectors)
        for label, sector in self.sectors.items():
            survey = self.surveys[label]
            wanted = []
            for target in sector.targets:
                missing = slices.shortfall(energies[label], sector.slices, sector.bounds, target, self.request.count)
                if missing:
                    wanted.append(slices.wider(target, missing * 2**round_number, sector.slices, survey.density))
            cut = planner.cut(survey, wanted, sector.slices, self.request, self.machine)
            sectors[label] = replace(sector, slices=tuple(cut))
        return replace(self, sectors=sectors)

    def with_edges_moved(self, edges: Iterable[BadEdge]) -> "Plan":
        sectors = dict(self.sectors)
        for bad in edges:
            sector = sectors[bad.sector]
            moved = slices.with_edge_moved(sector.slices, bad.edge, sector.bounds)
            sectors[bad.sector] = replace(sector, slices=tuple(moved))
        return replace(self, sectors=sectors)


def make_plan(
    job: Job,
    machine: Machine,
    comm: Communicator,
    stored: Mapping[int, SectorPlan] | None = None,
    *,
    rough: bool = False,
) -> Plan:
    """Collective. A run that resumes keeps its `stored` slices.

    A `rough` plan samples large blocks and does not build them. It serves for sizes and times, but not for a solve.
    """
    model = model_with_scars(job, comm)
    request = _request(job, model)
    refuse_the_impossible(model, request, replace(machine, disk=np.inf) if stored or thins(job) else machine)
    machine = with_gpus(machine, job, comm)
    surveys = {}
    sectors = {}
    for sector in model.sectors:
        if not stored:
            sampled = rough and not _needs_a_factor(request) and is_too_large_to_try(model, sector, request)
            targets = _stand_in_targets(model, sector, request) if sampled else _targets(model, sector, request, comm)
            if sampled:
                survey = sample_sector(model, sector, request)
            else:
                survey = survey_sector(model, sector, request, targets, machine, comm)
            surveys[sector.label] = survey
            if survey.blocks:
                sectors[sector.label] = comm.bcast(_plan_sector(survey, targets, request, machine))
        elif sector.label in stored:
            earlier = sectors[sector.label] = stored[sector.label]
            survey = survey_sector(model, sector, request, earlier.targets, machine, comm, list(earlier.blocks))
            surveys[sector.label] = survey.with_bounds(earlier.bounds)
    _refuse_an_empty_plan(list(sectors.values()), model, request)
    return Plan(model, request, machine, surveys, sectors, job.storage)


def _request(job: Job, model: Model) -> Request:
    """Scars that a search has followed to a huge chain are wanted for themselves, unless the job counts on more."""
    spectrum = job.spectrum
    followed = model.has_exact_scars and not job.model.build().has_exact_scars
    huge = max(sector.dimension for sector in model.sectors) > _ONLY_SCARS_DIMENSION
    if followed and huge and asks_for_no_neighbours(job):
        log.info("diagonalize: storing only the scars. With spectrum.count, their neighbours would be solved too")
        return replace(spectrum.request(), method=ExactScars.name)
    return spectrum.request()


def asks_for_no_neighbours(job: Job) -> bool:
    spectrum = job.spectrum
    return spectrum.count in (None, 1) and spectrum.method == "auto" and not spectrum.prove


def _needs_a_factor(request: Request) -> bool:
    """MUMPS estimates one only from the matrix itself."""
    return request.insist_on_proof or (request.method != "auto" and METHODS[request.method].can_prove)


def _stand_in_targets(model: Model, sector: Sector, request: Request) -> list[float]:
    """Finding the scars' energies would take the matrix, so a rough plan assumes one, in the middle."""
    if isinstance(request.target, str):
        return [sample_block(model.operator, sector, whole_sector(model, sector)).mean]
    return [] if request.target is None else [request.target]


def _targets(model: Model, sector: Sector, request: Request, comm: Communicator) -> list[float]:
    if isinstance(request.target, str):
        return scar_energies(model, sector, comm)
    return [] if request.target is None else [request.target]


def _plan_sector(survey: Survey, targets: Sequence[float], request: Request, machine: Machine) -> SectorPlan:
    density = survey.density
    levels = slices.with_margin(request.count) if request.count else 0
    wanted = slices.wanted_intervals(density, request.window, targets, levels)
    if is_exhaustive(request):
        cut = planner.cut(survey, wanted, (), request, machine)
    else:
        cut = slices.merged(slices.padded(target, target, density) for target in targets)
    within_reach = np.clip(targets, *slices.everything(density.bounds)).tolist()
    dimensions = {symmetry: block.dimension for symmetry, block in survey.blocks.items()}
    return SectorPlan(survey.sector.label, density.bounds, tuple(within_reach), tuple(cut), dimensions)


def _refuse_an_empty_plan(sectors: list[SectorPlan], model: Model, request: Request) -> None:
    if not sectors:
        raise InputError("The blocks in spectrum.blocks hold no states on this chain. Choose others, or leave it out.")
    if any(sector.slices for sector in sectors):
        return
    if request.target == "scars":
        raise InputError(
            'target = "scars" needs exact scars or a reference state, and this model has neither at '
            f"n = {model.n}, nor did a search find any. Give an energy as the target, or name model.reference."
        )
    lowest = min(sector.bounds.lowest for sector in sectors)
    highest = max(sector.bounds.highest for sector in sectors)
    raise InputError(f"The window holds no level: the spectrum runs from {lowest:.6g} to {highest:.6g}. Move it.")


def describe(plan: Plan) -> str:
    """A row for each block, and the totals, with times scaled to this machine's cores."""
    tasks = plan.tasks()
    machine = plan.machine
    speeds = measure_speeds()
    rows = []
    for label, sector in plan.sectors.items():
        of_sector = [task for task in tasks if task.sector.label == label]
        for symmetry, dimension in sector.blocks.items():
            fills = [task for task in of_sector for output in task.outputs if output.symmetry == symmetry]
            own = [task for task in of_sector if task.symmetry == symmetry]
            levels = sum(task.expected for task in fills)
            costs = _cost_cells(own, machine, speeds) if own else ["copied" if fills else "-"]
            rows.append([label, symmetry.name, f"{dimension:,}", len(fills), f"{levels:,}", *costs])
    header = ("sector", "block", "dimension", "slices", "levels", "method", "ranks", "memory", "core time")
    seconds, memory = totals(tasks, machine, speeds)
    free = f" ({size_text(machine.disk)} free)" if np.isfinite(machine.disk) else ""
    estimates = [
        ("memory", f"{size_text(memory)} over all ranks (limit {size_text(machine.memory)} a node)"),
        ("disk", size_text(plan.disk_bytes(tasks)) + free),
        ("time", f"{time_text(seconds)}, roughly"),
    ]
    if on_gpu := [task.cost.gpu_bytes for task in tasks if task.gpu]:
        estimates.append(("GPU", f"{size_text(max(on_gpu))} on each, of {size_text(machine.gpu_memory)}"))
    nodes = machine.nodes_of(machine.ranks)
    place = f" in {nodes} nodes" if nodes > 1 else ""
    heading = f"Estimates for the solve on {counted(machine.ranks, 'rank')}{place}:"
    return "\n".join([table_text(rows, header=header), "", heading, table_text(estimates, indent=2)])


def _cost_cells(tasks: list[Task], machine: Machine, speeds: Speeds) -> list[str]:
    """For the tasks of one block."""
    first = tasks[0]
    method = f"{first.method.name} (GPU)" if first.gpu else first.method.name
    memory = max(task.ranks * task.bytes_per_rank(task.ranks, machine) for task in tasks)
    return [method, str(first.ranks), size_text(memory), time_text(sum(task.seconds(speeds=speeds) for task in tasks))]
