"""Choose the slices of a sector and the method of each block, and share the work out among groups of ranks."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.symmetry import Symmetry
from mpiscar.errors import InputError
from mpiscar.spectrum.blocks import mirror, twin
from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.mumps import require_slepc
from mpiscar.spectrum.methods.dense import MAX_DIMENSION
from mpiscar.spectrum.plan import slices
from mpiscar.spectrum.plan.costs import PROCESS_BYTES, BlockSize, Cost, dense_cost, filter_cost, shift_invert_cost
from mpiscar.spectrum.plan.slices import Interval
from mpiscar.spectrum.plan.survey import ALWAYS_DENSE, Survey
from mpiscar.spectrum.request import Machine, Request
from mpiscar.text import size_text

_DENSE_SLICE_LEVELS = 2048
_SLICE_LEVELS = (256, 128, 64, 32)  # in the largest block; the first that fits in memory


@dataclass(frozen=True)
class Output:
    """A slice of a block, filled with a task's eigenpairs or with their partners at -E."""

    symmetry: Symmetry
    index: int
    mirrored: bool = False


@dataclass(frozen=True)
class Task:
    """One solve. `expected` is the survey's guess at its number of levels."""

    size: BlockSize
    bounds: SpectralBounds
    low: float
    high: float
    expected: int
    outputs: list[Output] = field(default_factory=list)
    method: str = "auto"
    cost: Cost = field(default=Cost(0, 0, 0))
    ranks: int = 1


def cut(
    model: Model, survey: Survey, wanted: Sequence[Interval], existing: Sequence[Interval], request: Request,
    machine: Machine,
) -> list[Interval]:  # fmt: skip
    """`existing`, followed by the slices that cover the rest of `wanted`."""
    if not wanted:
        return list(existing)
    dimensions = [size.dimension for size, _ in survey.blocks.values()]
    alone = replace(machine, ranks=1, ranks_per_node=1)  # edges must not depend on the ranks

    def with_levels(levels: int) -> list[Interval]:
        in_sector = levels * sum(dimensions) / max(dimensions)
        return [*existing, *slices.new_slices(wanted, existing, survey.density, in_sector, chiral=survey.chiral)]

    for levels in _SLICE_LEVELS:
        try:
            tasks = plan_tasks(model, survey, with_levels(levels), request, alone)
        except InputError:
            continue
        return with_levels(_DENSE_SLICE_LEVELS if all(task.method == "dense" for task in tasks) else levels)
    return with_levels(_SLICE_LEVELS[1])  # too much for one node, so the ranks will share each slice


def plan_tasks(
    model: Model, survey: Survey, intervals: Sequence[Interval], request: Request, machine: Machine,
    done: Collection[tuple[str, int]] = (),
) -> list[Task]:  # fmt: skip
    """The solves that fill every slice of the sector but the `done` ones, which are (block's name, index)."""
    solves: dict[Symmetry, dict[Interval, Task]] = defaultdict(dict)
    ascending = sorted(enumerate(intervals), key=lambda item: item[1])
    for symmetry, (size, density) in survey.blocks.items():
        partner = mirror(model, survey.sector, symmetry)
        for index, (low, high) in ascending:
            if (symmetry.name, index) in done:
                continue
            if task := solves[twin(symmetry)].get((low, high)):
                task.outputs.append(Output(symmetry, index))
            elif partner and (task := solves[twin(partner)].get((-high, -low))):
                task.outputs.append(Output(symmetry, index, mirrored=True))
            else:
                expected = round(density.between(low, high))
                task = Task(size, survey.density.bounds, low, high, expected, [Output(symmetry, index)])
                solves[twin(symmetry)][low, high] = task
    return [task for block in solves.values() if block for task in _with_method(list(block.values()), request, machine)]


def _with_method(tasks: list[Task], request: Request, machine: Machine) -> list[Task]:
    """The fastest method that fits. Where the count must be proved, the filter is the last resort."""
    size = tasks[0].size
    factorizations = 2 + 1 / len(tasks) if request.prove else 1  # neighbours share an edge
    whole = dense_cost(size)
    options = {
        "dense": [replace(whole, seconds=whole.seconds / len(tasks))] * len(tasks),
        "shift-invert": [shift_invert_cost(size, t.expected, factorizations=factorizations) for t in tasks],
        "filter": [filter_cost(size, t.low, t.high, t.expected, t.bounds) for t in tasks],
    }
    options["krylov-schur"] = [replace(cost, seconds=3 * cost.seconds) for cost in options["shift-invert"]]
    if request.method != "auto":
        allowed = [request.method]
    elif size.dimension <= ALWAYS_DENSE:
        allowed = ["dense"]
    else:
        possible = {
            "dense": size.dimension <= MAX_DIMENSION,
            "shift-invert": size.factor,
            "filter": not request.insist_on_proof,
        }
        if not (allowed := [method for method in possible if possible[method]]):
            require_slepc("shift-invert")
    allowed.sort(key=lambda m: (request.prove and m == "filter", sum(cost.seconds for cost in options[m])))

    def peak(method: str) -> Cost:
        return max(options[method], key=lambda cost: cost.shared_bytes)

    def most_ranks(method: str) -> int:
        """A dense solve runs on one rank, but may take the memory of idle ones on its node."""
        return machine.ranks_per_node if method == "dense" else machine.ranks

    for method in allowed:
        for ranks in range(1, most_ranks(method) + 1):
            if peak(method).bytes_per_rank(ranks) <= machine.memory_per_rank:
                return [
                    replace(t, method=method, cost=c, ranks=ranks) for t, c in zip(tasks, options[method], strict=True)
                ]
    needs = {m: size_text(peak(m).bytes_per_rank(most_ranks(m)) * machine.ranks_per_node) for m in allowed}
    remedy = "Lower n" if "filter" in allowed else "Leave out spectrum.method and spectrum.prove, lower n"
    raise InputError(
        f"Block '{size.symmetry.name}' of sector {size.sector.label} (dimension {size.dimension:,}, up to "
        f"{max(task.expected for task in tasks):,} levels in a slice) does not fit in {size_text(machine.memory)} of "
        f"memory a node: {', '.join(f'{method} needs {need}' for method, need in needs.items())}. "
        f"{remedy}, raise spectrum.memory or use more nodes."
    )


def schedule(tasks: Sequence[Task], ranks: int) -> list[list[list[Task]]]:
    """Rounds, each a list of groups of ranks, each a list of tasks.

    Groups are as small as memory allows, because a second rank hardly speeds up MUMPS's solves. A block's
    slices stay together while that keeps the load even, since they share an analysis and their edges' counts.
    """
    rounds: dict[int, dict[BlockSize, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        rounds[ranks // task.ranks][task.size].append(task)
    plans = []
    for most_groups, blocks in sorted(rounds.items()):
        runs = [[b] if b[0].method == "dense" else [[task] for task in b] for b in blocks.values()]
        groups: list[list[Task]] = [[] for _ in range(min(most_groups, sum(map(len, runs))))]
        loads = np.zeros(len(groups))
        even = sum(_seconds(block) for block in blocks.values()) / len(groups)
        for block in sorted(runs, key=lambda block: -max(map(_seconds, block))):
            group = int(np.argmin(loads))
            for run in block:
                if loads[group] + _seconds(run) / 2 > even:
                    group = int(np.argmin(loads))
                groups[group] += run
                loads[group] += _seconds(run)
        plans.append([group for group in groups if group])
    return plans


def _seconds(tasks: Sequence[Task]) -> float:
    return sum(task.cost.seconds for task in tasks)


def totals(tasks: Sequence[Task], ranks: int) -> tuple[float, float]:
    """Expected seconds on the clock, and peak bytes summed over all ranks."""
    seconds, memory = 0.0, ranks * PROCESS_BYTES
    for groups in schedule(tasks, ranks):
        each = ranks // len(groups)
        seconds += max(sum(t.cost.seconds / (1 if t.method == "dense" else each**0.6) for t in g) for g in groups)
        memory = max(memory, sum(each * max(task.cost.bytes_per_rank(each) for task in group) for group in groups))
    return seconds, memory
