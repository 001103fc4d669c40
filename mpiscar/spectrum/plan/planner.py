"""Cut a sector into slices, and turn those into tasks: one solve for each slice that is no copy of another."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry
from mpiscar.errors import InputError
from mpiscar.spectrum import rates
from mpiscar.spectrum.levels import Interval
from mpiscar.spectrum.methods import BlockSurvey, Cost, Method
from mpiscar.spectrum.plan import slices
from mpiscar.spectrum.plan.choice import Option, ranked_options
from mpiscar.spectrum.plan.survey import Survey
from mpiscar.spectrum.request import Machine, Request

_SOLVES_WORTH_COPIES = 3  # times the factorisations' time. Ranks that each factor the whole matrix slow each other
_SLICE_LEVELS = (256, 128, 64, 32)  # in the largest block; the first that fits in memory


@dataclass(frozen=True)
class Output:
    """A slice of a block, filled with a task's eigenpairs or with their partners at -E."""

    symmetry: Symmetry
    index: int
    mirrored: bool = False


@dataclass(frozen=True)
class Attempt:
    """A method for a task, and what it should cost there."""

    method: type[Method]
    gpu: bool
    cost: Cost


@dataclass(frozen=True, eq=False)
class Task:
    """One solve, on at least `ranks` ranks. Later `attempts` stand in if the first fails or overruns."""

    sector: Sector
    symmetry: Symmetry
    block: BlockSurvey
    low: float
    high: float
    outputs: Sequence[Output]
    attempts: Sequence[Attempt]
    ranks: int

    @property
    def method(self) -> type[Method]:
        return self.attempts[0].method

    @property
    def gpu(self) -> bool:
        return self.attempts[0].gpu

    @property
    def cost(self) -> Cost:
        return self.attempts[0].cost

    @property
    def expected(self) -> int:
        """The survey's guess at its number of levels."""
        return round(self.block.density.between(self.low, self.high))

    @property
    def spreads(self) -> bool:
        return self.method.spreads and not self.gpu

    def seconds(self, ranks: int = 1, threads: int = 1, speeds: rates.Speeds | None = None) -> float:
        return self.cost.work.seconds(ranks if self.spreads else 1, threads, None if self.gpu else speeds)

    def bytes_per_rank(self, ranks: int, machine: Machine) -> float:
        spread = self.cost.bytes_per_rank(self.block, ranks, machine)
        return spread + self.cost.factor_bytes * (1 - 1 / ranks) if self.copies_factor(ranks) else spread

    def copies_factor(self, ranks: int) -> bool:
        """Copies share out the solves and the edges' counts, a spread factor the rest. This takes the larger saving."""
        work = self.cost.work
        return (
            self.ranks == 1
            and 1 < ranks <= rates.MOST_FACTOR_COPIES
            and work.solves + work.edges > _SOLVES_WORTH_COPIES * work.factor
        )

    def fits_on_each_node(self, ranks: int, machine: Machine) -> bool:
        """Whether every node of a group has room for a whole copy of the matrix, twice while it is laid out."""
        copy = 2 * rates.product_bytes(*self.block.real_size)
        return (
            self.bytes_per_rank(ranks, machine) + copy / min(ranks, machine.ranks_per_node) <= machine.memory_per_rank
        )


def cut(
    survey: Survey, wanted: Sequence[Interval], existing: Sequence[Interval], request: Request, machine: Machine
) -> list[Interval]:
    """`existing`, followed by the slices that cover the rest of `wanted`."""
    if not wanted:
        return list(existing)
    dimensions = [block.dimension for block in survey.blocks.values()]
    alone = replace(machine, ranks=1, ranks_per_node=1, threads=1)  # edges must not depend on the ranks

    def with_levels(levels: int) -> list[Interval]:
        in_sector = levels * sum(dimensions) / max(dimensions)
        return slices.new_slices(wanted, existing, survey.density, in_sector, chiral=survey.chiral)

    def liked_levels(levels: int) -> int | None:
        """By the methods that such slices would get, or None if they do not fit."""
        with suppress(InputError):
            tasks = plan_tasks(survey, with_levels(levels), request, alone)
            return min((task.method.slice_levels for task in tasks), default=levels)
        return None

    for levels in _SLICE_LEVELS:
        if liked := liked_levels(levels):
            if liked > levels and with_levels(liked) != with_levels(levels) and liked_levels(liked) == liked:
                levels = liked
            return [*existing, *with_levels(levels)]
    return [*existing, *with_levels(_SLICE_LEVELS[0])]  # too much for one node, so the ranks will share each slice


def plan_tasks(
    survey: Survey, intervals: Sequence[Interval], request: Request, machine: Machine,
    done: Collection[tuple[str, int]] = (),
) -> list[Task]:  # fmt: skip
    """The solves that fill every slice of the sector but the `done` ones, which are (block's name, index)."""
    solves = _solves(survey, intervals, done)
    cubes = {symmetry: float(survey.blocks[symmetry].dimension) ** 3 for symmetry in solves}
    tasks = []
    for symmetry, outputs in solves.items():
        block = survey.blocks[symmetry]
        ranks = max(1, round(machine.ranks * cubes[symmetry] / sum(cubes.values())))
        subject = f"Block '{symmetry.name}' of sector {survey.sector.label}"
        options = ranked_options(block, list(outputs), request, machine, ranks=ranks, subject=subject)
        for number, (low, high) in enumerate(outputs):
            attempts = [_attempt(option, number) for option in options]
            tasks.append(
                Task(survey.sector, symmetry, block, low, high, outputs[low, high], attempts, options[0].ranks)
            )
    return tasks


def _attempt(option: Option, number: int) -> Attempt:
    return Attempt(option.method, option.gpu, option.costs[number])


def _solves(
    survey: Survey, intervals: Sequence[Interval], done: Collection[tuple[str, int]]
) -> dict[Symmetry, dict[Interval, list[Output]]]:
    """For the first block of each family, the ascending intervals to solve, and the slices that each one fills."""
    sources: dict[str, Symmetry] = {}
    solves: dict[Symmetry, dict[Interval, list[Output]]] = defaultdict(dict)
    ascending = sorted(enumerate(intervals), key=lambda item: item[1])
    for symmetry, block in survey.blocks.items():
        source = sources.setdefault(symmetry.family, symmetry)
        for index, (low, high) in ascending:
            if (symmetry.name, index) in done:
                continue
            mirrored = symmetry.mirrored != source.mirrored
            if block.chiral and (-high, -low) in solves[source] and (low, high) not in solves[source]:
                mirrored = True
            interval = (-high, -low) if mirrored else (low, high)
            solves[source].setdefault(interval, []).append(Output(symmetry, index, mirrored))
    return {source: dict(sorted(outputs.items())) for source, outputs in solves.items() if outputs}
