"""How many nodes, ranks, GPUs, bytes and hours to ask SLURM for. A value in [slurm] always wins over the plan's."""

import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mpiscar.communicator import SERIAL
from mpiscar.dynamics.costs import estimate
from mpiscar.errors import InputError
from mpiscar.parallel.cores import usable_cores
from mpiscar.parallel.resources import memory_limit
from mpiscar.parallel.settings import SlurmTable, parse_time
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import Size
from mpiscar.parallel.slurm.site import Partition, describe_partition
from mpiscar.results.quench import quench_of
from mpiscar.spectrum.plan.schedule import totals
from mpiscar.spectrum.request import Machine
from mpiscar.spectrum.settings import parse_size
from mpiscar.text import counted, size_text
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import Plan, machine_for, make_plan

_GIGABYTE = 2**30
_MEMORY_MARGIN = 1.25
_QUENCH_MEMORY_MARGIN = 2  # its estimate is the least that it can do with
_TIME_MARGIN = 3
_SHORTEST_SECONDS = 1800
_TIME_STEP_SECONDS = 900
_LATER_STAGES_SECONDS = 3600  # on top of the solve's own time, which grows with the states as theirs does
_NEAR_ENOUGH = 1.25  # a larger request must save more than this factor
_SOON_ENOUGH = 60  # and is not worth it where the solve takes under this many seconds
_STATES_PER_WORKER = 256
_TRAINING_WORKERS = 4
_BATCH_BYTES_PER_STATE = 600  # of the sector: 16 vectors in the site basis, a few times over
_REGISTER_BYTES_PER_AMPLITUDE = 256  # of a whole-chain network with its ancillas


def target_partition(job: Job) -> Partition:
    """What the job may ask for. Away from the cluster, this machine stands in for a node."""
    settings = job.slurm
    if not slurm.is_set_up():
        partition = Partition(cores=usable_cores(), memory=memory_limit(), gpus=settings.gpus_per_node or 1)
    else:
        partition = describe_partition(settings.partition)
        _refuse_what_it_cannot_grant(job, partition)
    if not partition.schedules_memory:
        partition = replace(partition, memory=memory_limit())
    if settings.memory:
        partition = replace(partition, memory=parse_size(settings.memory))
    if settings.gpu_memory:
        partition = replace(partition, gpu_memory=parse_size(settings.gpu_memory))
    return partition


def _refuse_what_it_cannot_grant(job: Job, partition: Partition) -> None:
    """SLURM would leave some of these waiting for ever."""
    settings = job.slurm
    seconds = parse_time(settings.time) if settings.time else 0
    memory = parse_size(settings.memory) if settings.memory and partition.schedules_memory else 0
    devices = [table.device for table in (job.spectrum, job.quench) if table]
    gpus = settings.gpus_per_node or int("gpu" in devices)
    limits = [
        ("nodes", (settings.nodes or 0) > partition.nodes, counted(partition.nodes, "node")),
        ("memory", memory > partition.memory, f"{size_text(partition.memory)} on a node"),
        ("gpus_per_node", gpus > partition.gpus, f"{counted(partition.gpus, 'GPU')} on a node"),
        # A quality of service may lift the limit.
        (
            "time",
            not settings.qos and seconds > (partition.seconds or math.inf),
            slurm.limit_text(partition.seconds or 0),
        ),
    ]
    for key, is_past, most in limits:
        if is_past:
            raise InputError(f"This partition grants a job at most {most}. Lower slurm.{key}, or set slurm.partition.")


def _wants_gpus(job: Job) -> bool:
    """They are scarce, so `device = "auto"` alone asks for none."""
    device = job.spectrum.device
    return device == "gpu" or (device == "auto" and job.slurm.gpus_per_node is not None)


def plan_on(job: Job, folder: Path, partition: Partition, *, mpi: bool) -> Plan:
    """A rough plan on the fewest nodes that hold it, with the least of each node that is nearly the fastest."""
    if not _wants_gpus(job):  # whatever this login node has
        job = job.model_copy(update={"spectrum": job.spectrum.model_copy(update={"device": "cpu"})})
    here = machine_for(job, folder, SERIAL)
    memory = min(here.memory, partition.memory) if job.spectrum.memory else partition.memory
    node = replace(here, memory=memory, threads=1)
    counts = [job.slurm.nodes] if job.slurm.nodes else _doublings(partition.nodes)
    options = [list(_machines(job, partition, node, nodes, mpi=mpi)) for nodes in (counts if mpi else [1])]
    plan = make_plan(job, options[-1][0], SERIAL, rough=True)
    refusals: list[InputError] = []
    for machines in options:
        refusals = []
        timed = []
        for machine in machines:
            option = replace(plan, machine=machine)
            try:
                seconds, _ = totals(option.tasks(), machine)
            except InputError as refusal:
                refusals.append(refusal)
            else:
                timed.append((seconds, option))
        if timed:
            good_enough = max(_NEAR_ENOUGH * min(seconds for seconds, _ in timed), _SOON_ENOUGH)
            return next(option for seconds, option in timed if seconds <= good_enough)
    raise refusals[0]


def _machines(job: Job, partition: Partition, node: Machine, nodes: int, *, mpi: bool) -> Iterator[Machine]:
    """The ways to use so many nodes, most modest first. A rank takes one GPU. Without MPI, threads take the cores."""
    settings = job.slurm
    if _wants_gpus(job):
        for gpus in [settings.gpus_per_node] if settings.gpus_per_node else _doublings(partition.gpus if mpi else 1):
            ranks = (settings.ranks_per_node or gpus) if mpi else 1
            with_gpus = replace(node, gpus_per_node=min(gpus, ranks), gpu_memory=partition.gpu_memory)
            yield replace(with_gpus, ranks=nodes * ranks, ranks_per_node=ranks)
        return
    for cores in [settings.ranks_per_node] if settings.ranks_per_node else _doublings(partition.cores):
        yield replace(node, ranks=nodes * cores, ranks_per_node=cores) if mpi else replace(node, threads=cores)


def _doublings(most: int) -> list[int]:
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def solver_size(plan: Plan, settings: SlurmTable, partition: Partition) -> Size:
    """The run plans again within its grant, so the grant must let every rank take the largest task."""
    machine = plan.machine
    tasks = plan.tasks()
    largest = max(task.bytes_per_rank(task.ranks, machine) for task in tasks)
    seconds, _ = totals(tasks, machine)
    return Size(
        nodes=machine.nodes_of(machine.ranks),
        tasks_per_node=machine.ranks_per_node,
        cores_per_task=machine.threads,
        gpus_per_node=machine.gpus_per_node,
        memory=memory_to_ask(machine.ranks_per_node * (_MEMORY_MARGIN * largest + _GIGABYTE), settings, partition),
        seconds=seconds_to_ask(_TIME_MARGIN * seconds, settings, partition),
    )


def workers_size(job: Job, plan: Plan, partition: Partition) -> Size:
    """For the stages after the solver, as one task for each worker."""
    settings = job.slurm
    tasks = plan.tasks()
    each = _GIGABYTE + _BATCH_BYTES_PER_STATE * float(max(task.sector.dimension for task in tasks))
    if job.qcnn.engine != "native" or job.qcnn.sliding_sites == 0:
        each += _REGISTER_BYTES_PER_AMPLITUDE * 2.0**plan.model.n
    wanted = max(_TRAINING_WORKERS, math.ceil(sum(task.expected for task in tasks) / _STATES_PER_WORKER))
    most = min(partition.cores // (job.dask.threads or 1), int(partition.memory // each))
    width = settings.ranks_per_node or job.dask.workers or max(1, min(wanted, most))
    seconds, _ = totals(tasks, plan.machine)
    return Size(
        nodes=settings.nodes or 1,
        tasks_per_node=width,
        memory=memory_to_ask(width * each, settings, partition),
        seconds=seconds_to_ask(_LATER_STAGES_SECONDS + seconds, settings, partition),
    )


def quench_size(job: Job, partition: Partition, *, mpi: bool) -> Size:
    """One task with threads or a GPU. One that a node cannot hold goes on the ranks of `slurm.nodes` nodes."""
    assert job.quench
    settings = job.slurm
    quench = quench_of(job.model, job.quench)
    costs = estimate(quench)
    needed = _QUENCH_MEMORY_MARGIN * costs.memory + _GIGABYTE
    seconds = seconds_to_ask(_TIME_MARGIN * costs.seconds, settings, partition)
    if needed > partition.memory and mpi and (settings.nodes or 1) > 1:
        memory = memory_to_ask(partition.memory, settings, partition)
        return Size(
            nodes=settings.nodes or 1, tasks_per_node=settings.ranks_per_node or 1, memory=memory, seconds=seconds
        )
    gpus = int(job.quench.device == "gpu" or (job.quench.device == "auto" and settings.gpus_per_node is not None))
    cores = 1 if gpus else min(partition.cores, math.ceil(costs.seconds / _SOON_ENOUGH))
    memory = memory_to_ask(needed, settings, partition)
    return Size(cores_per_task=max(1, cores), gpus_per_node=gpus, memory=memory, seconds=seconds)


def memory_to_ask(needed: float, settings: SlurmTable, partition: Partition) -> float:
    """0 at a site that does not schedule memory, and so would refuse any amount."""
    if not partition.schedules_memory:
        return 0
    if settings.memory:
        return partition.memory
    return min(math.ceil(needed / _GIGABYTE) * _GIGABYTE, partition.memory)


def seconds_to_ask(needed: float, settings: SlurmTable, partition: Partition) -> float:
    """Too short a time costs only a requeue."""
    if settings.time:
        return parse_time(settings.time)
    shortest = max(_SHORTEST_SECONDS, 4 * (settings.warning or 0))
    steps = math.ceil(max(needed, shortest) / _TIME_STEP_SECONDS)
    return min(steps * _TIME_STEP_SECONDS, partition.seconds or math.inf)
