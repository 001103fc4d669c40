"""Run a group's tasks, and turn each into the finished slices that it fills."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.model import Model
from mpiscar.basis.symmetry import Symmetry, chiral_sites
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.spectrum.blocks import block_problem
from mpiscar.spectrum.degenerate import Anchors, fix_basis
from mpiscar.spectrum.methods.dense import DenseSolver
from mpiscar.spectrum.methods.filter import FilterSolver
from mpiscar.spectrum.methods.krylov_schur import KrylovSchurSolver
from mpiscar.spectrum.methods.shift_invert import ShiftInvertSolver
from mpiscar.spectrum.plan.planner import Task
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.request import Request

_FEWEST_ROWS = 8  # on each rank, for a block to be spread


@dataclass(frozen=True, eq=False)
class SolvedSlice:
    """`vectors` holds this rank's rows, among those of `comm`. `columns` has a value for each state."""

    block: Block
    index: int
    method: str
    count_proved: bool
    vectors: np.ndarray
    columns: dict[str, np.ndarray]
    comm: Communicator


def solve_tasks(
    model: Model,
    tasks: Sequence[Task],
    request: Request,
    group: Communicator,
    check_stop: Callable[[Communicator], None],
) -> Iterator[SolvedSlice]:
    for size, run in groupby(tasks, key=lambda task: task.size):
        of_block = list(run)
        spread = of_block[0].method != "dense" and size.dimension >= _FEWEST_ROWS * group.size
        if spread or group.rank == 0:
            yield from _solve_block(model, of_block, request, group if spread else SERIAL, check_stop)


def _solve_block(
    model: Model, tasks: list[Task], request: Request, comm: Communicator, check_stop: Callable[[Communicator], None]
) -> Iterator[SolvedSlice]:
    source = Block.build(tasks[0].size.sector, tasks[0].size.symmetry)
    prepared: dict[Symmetry, tuple[Block, Problem, Anchors]] = {}
    for symmetry in dict.fromkeys([source.symmetry, *(output.symmetry for task in tasks for output in task.outputs)]):
        block = replace(source, symmetry=symmetry)  # twins and mirror images share their representatives
        problem = block_problem(model, block, comm, lambda: check_stop(comm))
        prepared[symmetry] = block, problem, Anchors.of(model, block, problem.rows)

    check_stop(comm)
    solver = _solver(prepared[source.symmetry][1], tasks[0], request)
    signs = source.signs(chiral_sites(model) or 0)[problem.rows.start : problem.rows.stop]
    for task in tasks:
        pairs = solver.solve(task.low, task.high, task.expected)
        for output in task.outputs:
            block, problem, anchors = prepared[output.symmetry]
            vectors, columns = fix_basis(
                problem, pairs.mirrored(signs) if output.mirrored else pairs, anchors, task.bounds
            )
            yield SolvedSlice(block, output.index, task.method, solver.proves_count, vectors, columns, comm)
        del pairs, vectors
    solver.close()


def _solver(problem: Problem, task: Task, request: Request) -> DenseSolver | FilterSolver | ShiftInvertSolver:
    if task.method == "dense":
        return DenseSolver(problem)
    if task.method == "filter":
        return FilterSolver(problem, task.bounds)
    if task.method == "krylov-schur":
        return KrylovSchurSolver(problem, task.bounds, options=request.petsc_options)
    return ShiftInvertSolver(problem, task.bounds, prove=request.prove)
