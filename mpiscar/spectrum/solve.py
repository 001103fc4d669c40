"""Run a group's tasks, and turn each into the finished slices that it fills."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.basis.symmetry import Symmetry
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import MpiscarError
from mpiscar.spectrum.blocks import block_problem, copy_block, copy_pairs
from mpiscar.spectrum.degenerate import Anchors, fix_basis
from mpiscar.spectrum.levels import ORTHONORMALITY_LIMIT
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.plan.planner import Output, Task
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.request import Machine, Request
from mpiscar.spectrum.setbacks import LevelOnEdge
from mpiscar.spectrum.slice_solver import SliceSolver

_FEWEST_ROWS = 8  # on each rank, for a block to be spread

MakeMonitor = Callable[[Task, Communicator], Monitor]


@dataclass(frozen=True, eq=False)
class SolvedSlice:
    """`parts` yields ascending runs of states: this rank's rows of their vectors, and a value for each by column."""

    block: Block
    index: int
    method: str
    count_proved: bool
    parts: Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]
    comm: Communicator
    sent_bytes: int = 0  # between nodes, in products


@dataclass(frozen=True)
class BadEdge:
    """An edge of a sector's slices that lies on a level, and must move."""

    sector: int
    edge: float


def solve_tasks(
    model: Model, tasks: Sequence[Task], request: Request, machine: Machine, group: Communicator,
    make_monitor: MakeMonitor,
) -> Iterator[SolvedSlice | BadEdge]:  # fmt: skip
    """Collective over the group. A slice's parts must be read before the next item is asked for."""
    for of_block, source, problem in _blocks(model, tasks, machine, group):
        solver = SliceSolver(problem, request)
        targets = Targets(model, source, problem)
        for task in of_block:
            try:
                solution = solver.solve(task, make_monitor(task, problem.comm))
            except LevelOnEdge as conflict:
                yield from (BadEdge(task.sector.label, conflict.edge * (-1 if o.mirrored else 1)) for o in task.outputs)
                continue
            if task is of_block[-1]:
                solver.close()  # its factor or matrix makes room for the copies below
            for output in task.outputs:
                parts = solution.parts[::-1] if output.mirrored else solution.parts
                finished = targets.finished(parts, task, output)
                block = targets.block(output.symmetry)
                sent = solution.sent_bytes if output is task.outputs[0] else 0
                yield SolvedSlice(
                    block, output.index, solution.method, solution.count_proved, finished, problem.comm, sent
                )
            del solution, parts
        solver.close()


def count_tasks(
    model: Model, tasks: Sequence[Task], request: Request, machine: Machine, group: Communicator,
    make_monitor: MakeMonitor,
) -> Iterator[tuple[Task, int | None]]:  # fmt: skip
    """Collective over the group. The proved number of levels of each task, or None where a level is on an edge."""
    for of_block, _, problem in _blocks(model, tasks, machine, group):
        solver = SliceSolver(problem, request)
        for task in of_block:
            monitor = make_monitor(task, problem.comm)
            monitor.check_stop()
            try:
                yield task, solver.count(task, monitor)
            except LevelOnEdge:
                yield task, None
        solver.close()


def _blocks(
    model: Model, tasks: Sequence[Task], machine: Machine, group: Communicator
) -> Iterator[tuple[list[Task], Block, Problem]]:
    """The runs of tasks on one block that this rank takes part in."""
    for _, run in groupby(tasks, key=lambda task: (task.sector.label, task.symmetry)):
        of_block = list(run)
        first = of_block[0]
        spread = first.spreads and first.block.dimension >= _FEWEST_ROWS * group.size
        if spread or group.rank == 0:
            comm = group if spread else SERIAL
            source = Block.build(first.sector, first.symmetry, comm=comm)
            problem = replace(
                block_problem(model, source, comm),
                gpu=first.gpu,
                matrix_on_each_node=all(task.fits_on_each_node(comm.size, machine) for task in of_block),
                factor_on_each_rank=all(task.copies_factor(comm.size) for task in of_block),
            )
            if not first.method.exhaustive:
                problem = replace(problem, scars=Anchors.of(model, source, problem.rows, comm).scars)
            yield of_block, source, problem


class Targets:
    """The blocks that one block's eigenpairs fill: itself, and the others of its family."""

    def __init__(self, model: Model, source: Block, problem: Problem) -> None:
        self._model = model
        self._source = source
        self._problem = problem
        self._blocks = {source.symmetry: source}
        self._anchors: dict[Symmetry, Anchors] = {}

    def block(self, symmetry: Symmetry) -> Block:
        if symmetry not in self._blocks:
            self._blocks[symmetry] = copy_block(self._source, symmetry)
        return self._blocks[symmetry]

    def finished(
        self, parts: list[Eigenpairs], task: Task, output: Output
    ) -> Iterator[tuple[np.ndarray, dict[str, np.ndarray]]]:
        """Residuals are taken with the target's own matrix, so that a wrong copy cannot pass."""
        block = self.block(output.symmetry)
        problem = self._problem
        if block is not self._source:
            problem = block_problem(self._model, block, problem.comm)
        if output.symmetry not in self._anchors:
            self._anchors[output.symmetry] = Anchors.of(self._model, block, problem.rows, problem.comm)
        for part in parts:
            pairs = copy_pairs(part, self._source, block, problem.rows, mirrored=output.mirrored)
            vectors, columns = fix_basis(problem, pairs, self._anchors[output.symmetry], task.block.bounds)
            departure = problem.departure_from_orthonormality(vectors)
            if not departure <= ORTHONORMALITY_LIMIT:
                raise MpiscarError(
                    f"The states from {task.low:.6g} to {task.high:.6g} are orthonormal only to {departure:.1e}, so "
                    "they were not stored. Try another spectrum.method."
                )
            yield vectors, columns
