"""How many nodes, ranks, bytes and hours to ask SLURM for. A value in [slurm] always wins over the plan's."""

import math
from dataclasses import replace
from pathlib import Path

from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError
from mpiscar.parallel.cores import usable_cores
from mpiscar.parallel.resources import memory_limit
from mpiscar.parallel.settings import SlurmTable, parse_time
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import Size
from mpiscar.spectrum.plan.schedule import totals
from mpiscar.spectrum.settings import parse_size
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import Plan, machine_for, make_plan

_GIGABYTE = 2**30
_SHORTEST_SECONDS = 1800
_NEAR_ENOUGH = 1.25  # more ranks must save more than this factor, or this many seconds
_SOON_ENOUGH = 60
_STATES_PER_WORKER = 256
_TRAINING_WORKERS = 4


def target_node(settings: SlurmTable) -> slurm.Node:
    """The partition's node. Away from the cluster, this machine stands in for it."""
    node = slurm.node_of(settings.partition) if slurm.is_set_up() else None
    if node is None or node.memory < _GIGABYTE:  # a site that does not schedule memory reports 1 MB
        node = replace(node, memory=memory_limit()) if node else slurm.Node(usable_cores(), memory_limit())
    return replace(node, memory=parse_size(settings.memory)) if settings.memory else node


def plan_on(job: Job, folder: Path, node: slurm.Node, *, mpi: bool) -> Plan:
    """The plan on the fewest nodes that hold it, and on the fewest ranks that are nearly the fastest."""
    settings, here = job.slurm, machine_for(job, folder, SERIAL)
    counts = [settings.nodes] if settings.nodes else _doublings(node.count)
    widths = [settings.ranks_per_node] if settings.ranks_per_node else _doublings(node.cores)
    if not mpi:
        counts, widths = [1], [1]
    machine = replace(here, memory=min(here.memory, node.memory) if job.spectrum.memory else node.memory)
    plan = make_plan(job, replace(machine, ranks=counts[-1] * widths[0], ranks_per_node=widths[0]), SERIAL)
    refusals: list[InputError] = []
    for nodes in counts:
        timed = []
        for width in widths:
            option = replace(plan, machine=replace(machine, ranks=nodes * width, ranks_per_node=width))
            try:
                timed.append((totals(option.tasks(), option.machine)[0], option))
            except InputError as refusal:
                refusals.append(refusal)
        if timed:
            best = min(seconds for seconds, _ in timed)
            return next(option for seconds, option in timed if seconds <= max(_NEAR_ENOUGH * best, _SOON_ENOUGH))
    raise refusals[-len(widths)]


def _doublings(most: int) -> list[int]:
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def solver_size(plan: Plan, settings: SlurmTable, node: slurm.Node) -> Size:
    """The run plans again within its grant, so the grant must let every rank take the largest task."""
    machine, tasks = plan.machine, plan.tasks()
    largest = max(task.bytes_per_rank(task.ranks, machine) for task in tasks)
    return Size(
        nodes=machine.ranks // machine.ranks_per_node,
        tasks_per_node=machine.ranks_per_node,
        memory=_memory(machine.ranks_per_node * (1.25 * largest + _GIGABYTE), settings, node),
        seconds=_seconds(3 * totals(tasks, machine)[0], settings, node),
    )


def workers_size(job: Job, plan: Plan, node: slurm.Node) -> Size:
    """For the stages after the solver, as one task for each worker."""
    settings, tasks = job.slurm, plan.tasks()
    dimension = max(task.sector.dimension for task in tasks)
    each = _GIGABYTE + 600.0 * dimension  # a batch of 16 states in the site basis, a few times over
    if job.qcnn.engine != "native" or job.qcnn.sliding_sites == 0:
        each += 64 * 2.0 ** (job.model.n + 2)
    wanted = max(_TRAINING_WORKERS, math.ceil(sum(task.expected for task in tasks) / _STATES_PER_WORKER))
    width = settings.ranks_per_node or job.dask.workers or max(1, min(wanted, node.cores, int(node.memory // each)))
    return Size(
        nodes=settings.nodes or 1,
        tasks_per_node=width,
        memory=_memory(width * each, settings, node),
        seconds=_seconds(
            3600 + totals(tasks, replace(plan.machine, ranks=max(width, plan.machine.ranks)))[0], settings, node
        ),
    )


def _memory(needed: float, settings: SlurmTable, node: slurm.Node) -> float:
    return node.memory if settings.memory else min(math.ceil(needed / _GIGABYTE) * _GIGABYTE, node.memory)


def _seconds(needed: float, settings: SlurmTable, node: slurm.Node) -> float:
    """Too short a time costs only a requeue."""
    if settings.time:
        return parse_time(settings.time)
    shortest = max(_SHORTEST_SECONDS, 4 * (settings.warning or 0))
    return min(math.ceil(max(needed, shortest) / 900) * 900, node.seconds or math.inf)
