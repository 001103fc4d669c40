"""What a solver method is told of a block, and what it must provide: a cost, and eigenpairs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields
from itertools import pairwise

from mpiscar.spectrum.density import Density
from mpiscar.spectrum.levels import Interval, SpectralBounds
from mpiscar.spectrum.linalg.mumps import FactorSize, spread_overhead
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs, Problem
from mpiscar.spectrum.rates import PROCESS_BYTES, Work, product_bytes
from mpiscar.spectrum.request import Machine, Request

_BYTES_PER_BASIS_STATE = 40  # its representative and weight, and its amplitude in the scars
_COPIES_OF_RESULT = 3.5  # converged vectors, their images under H, and their rotation


@dataclass(frozen=True, eq=False)
class BlockSurvey:
    """What is known of a block before it is solved.

    `bounds` are those of its sector, and set the tolerances. `factor` is None where MUMPS was not asked.
    `fragment_sizes` are those of the disconnected parts of a block that gathers many small ones. A `blurred`
    density hides clusters where the job looks.
    """

    dimension: int
    nonzeros: int
    density: Density
    bounds: SpectralBounds
    chiral: bool = False
    is_complex: bool = False
    factor: FactorSize | None = None
    fragment_sizes: tuple[int, ...] = ()
    blurred: bool = False

    @property
    def vector_bytes(self) -> int:
        return self.dimension * (16 if self.is_complex else 8)

    @property
    def real_size(self) -> tuple[int, int]:
        """The rows and non-zeros of the real matrix that products and factors work on."""
        return (2 * self.dimension, 4 * self.nonzeros) if self.is_complex else (self.dimension, self.nonzeros)

    def common_bytes(self, levels: float) -> float:
        """What any method needs: the matrix as built and as laid out for products, and the eigenvectors."""
        built = self.nonzeros * (20 if self.is_complex else 12)
        return built + product_bytes(*self.real_size) + _COPIES_OF_RESULT * levels * self.vector_bytes


@dataclass(frozen=True)
class Resources:
    """What the planner offers a method: the longest Krylov basis, a GPU or not, and the width of its products."""

    most_vectors: int
    gpu: bool = False
    block_width: int = 8


@dataclass(frozen=True)
class Cost:
    """Of one slice. Its ranks share `spread_bytes` and the factor, and each needs `rank_bytes` of its own.

    `vectors` is the room that its Krylov basis gets.
    """

    work: Work
    spread_bytes: float
    rank_bytes: float = 0
    factor_bytes: float = 0
    gpu_bytes: float = 0
    vectors: int = 0

    @classmethod
    def in_turn(cls, costs: Sequence["Cost"]) -> "Cost":
        """Of several solves, one after another."""
        peaks = {field.name: max(getattr(cost, field.name) for cost in costs) for field in fields(cls)[1:]}
        return cls(sum((cost.work for cost in costs), Work()), **peaks)

    def bytes_per_rank(self, block: BlockSurvey, ranks: int, machine: Machine) -> float:
        basis = _BYTES_PER_BASIS_STATE * block.dimension * machine.nodes_of(ranks)  # a copy on each node
        shared = basis + self.spread_bytes + self.factor_bytes * spread_overhead(ranks)
        return PROCESS_BYTES + self.rank_bytes + shared / ranks


class Method(ABC):
    """An instance solves intervals of one block, collectively over `problem.comm`.

    The class tells the planner what the method can do and what that costs.
    """

    name: str
    automatic = True  # whether method = "auto" may choose it
    can_prove = False  # whether it has `count`
    runs_on_gpu = False
    spreads = True  # whether more ranks help. If not, it runs on one, which may use the others' memory
    whole_block = False  # whether one computation serves all slices, which must then stay together
    exhaustive = True  # whether it finds every level. If not, a slice is cut just round each target
    slice_levels = 256  # how many levels of a block it likes in a slice

    def __init__(self, problem: Problem, block: BlockSurvey, request: Request) -> None:
        self.problem = problem
        self.block = block
        self.request = request

    @classmethod
    def obstacle(cls, dimension: int) -> str | None:
        """Why it cannot solve a block of this dimension here, as the rest of a sentence about it. None if it can."""
        return None

    @classmethod
    def intervals(cls, block: BlockSurvey, low: float, high: float) -> list[Interval]:
        """What it is given to solve, in turn, for a slice."""
        cuts = [] if cls.whole_block else block.density.gap_cuts(low, high)
        return list(pairwise([low, *cuts, high]))

    @classmethod
    @abstractmethod
    def costs(
        cls, block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
    ) -> list[Cost] | None:
        """One for each interval, or None where the survey lacks what it needs."""

    @abstractmethod
    def solve(self, low: float, high: float, monitor: Monitor) -> Eigenpairs:
        """Every eigenpair with low <= E < high. It may add some from outside, and may raise any of the `setbacks`."""

    def with_margin(self, low: float, high: float) -> Interval:
        """A method that cannot `count` must look this far, so that no level slips out through rounding at an edge."""
        return low - self.block.bounds.tolerance, high + self.block.bounds.tolerance

    @property
    def proves_count(self) -> bool:
        """Whether the number of levels that `solve` returns is to be checked against `count`."""
        return False

    def count(self, low: float, high: float) -> int:
        """The exact number of levels with low <= E < high."""
        raise NotImplementedError

    def take_sent_bytes(self) -> int:
        """What this rank's products have sent to other nodes since the last call."""
        return 0

    def close(self) -> None:  # noqa: B027
        """Free what outlives an interval."""
