"""Share tasks out among groups of ranks, and add up their time and memory."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from mpiscar.spectrum.plan.planner import Task
from mpiscar.spectrum.rates import GPU_START_SECONDS, PROCESS_BYTES, Speeds
from mpiscar.spectrum.request import Machine

Round = list[list[Task]]
"""The ranks split evenly into as many groups as this has lists, and each group does its list of tasks."""

_CLEAR_GAIN = 0.95  # fewer, larger groups must save at least this much, since the model of ranks is rough


def schedule(tasks: Sequence[Task], machine: Machine) -> list[Round]:
    """Tasks that need equally many ranks share a round, and those for GPUs have their own."""
    kinds: dict[tuple[bool, int], list[Task]] = defaultdict(list)
    for task in tasks:
        kinds[task.gpu, 0 if task.gpu else machine.ranks // task.ranks].append(task)
    return [
        _gpu_round(of_kind, machine) if gpu else _cpu_round(of_kind, most_groups, machine)
        for (gpu, most_groups), of_kind in sorted(kinds.items())
    ]


def totals(tasks: Sequence[Task], machine: Machine, speeds: Speeds | None = None) -> tuple[float, float]:
    """Expected seconds on the clock, and peak bytes summed over all ranks."""
    seconds = GPU_START_SECONDS if any(task.gpu for task in tasks) else 0.0
    memory = machine.ranks * PROCESS_BYTES
    for groups in schedule(tasks, machine):
        each = machine.ranks // len(groups)
        seconds += _seconds(groups, machine, speeds)
        peaks = [max((task.bytes_per_rank(each, machine) for task in group), default=PROCESS_BYTES) for group in groups]
        memory = max(memory, each * sum(peaks))
    return seconds, memory


def _cpu_round(tasks: list[Task], most_groups: int, machine: Machine) -> Round:
    """Small groups suit MUMPS, whose solves gain little from ranks. Large ones spare the filter an uneven load."""
    best = _balanced(tasks, most_groups)
    groups = len(best) // 2
    while groups:
        option = _balanced(tasks, groups)
        if _seconds(option, machine) < _CLEAR_GAIN * _seconds(best, machine):
            best = option
        groups //= 2
    return best


def _gpu_round(tasks: list[Task], machine: Machine) -> Round:
    """The first ranks of each node have a GPU each, and the others wait."""
    with_gpu = [rank for rank in range(machine.ranks) if rank % machine.ranks_per_node < machine.gpus_per_node]
    groups = dict(zip(with_gpu, _balanced(tasks, len(with_gpu)), strict=False))
    return [groups.get(rank, []) for rank in range(machine.ranks)]


def _balanced(tasks: list[Task], most_groups: int) -> Round:
    """A block's slices stay together while that keeps the load even: they share an analysis and their edges' counts."""
    blocks = [list(run) for _, run in groupby(tasks, key=lambda task: (task.sector.label, task.symmetry))]
    indivisible = [[block] if block[0].method.whole_block else [[task] for task in block] for block in blocks]
    groups: Round = [[] for _ in range(min(most_groups, sum(map(len, indivisible))))]
    loads = np.zeros(len(groups))
    even_load = _load(tasks) / len(groups)
    for of_block in sorted(indivisible, key=lambda runs: -max(map(_load, runs))):
        group = int(np.argmin(loads))
        for run in of_block:
            if loads[group] + _load(run) / 2 > even_load:
                group = int(np.argmin(loads))
            groups[group] += run
            loads[group] += _load(run)
    return [group for group in groups if group]


def _load(tasks: Sequence[Task]) -> float:
    return sum(task.seconds() for task in tasks)


def _seconds(groups: Round, machine: Machine, speeds: Speeds | None = None) -> float:
    each = machine.ranks // len(groups)
    return max(sum(task.seconds(each, machine.threads, speeds) for task in group) for group in groups)
