"""Which method solves a block's slices, on which device, and on how many ranks at least."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

from mpiscar.errors import InputError
from mpiscar.spectrum import rates
from mpiscar.spectrum.levels import Interval
from mpiscar.spectrum.linalg.columns_apart import WIDTH_OVER_NODES
from mpiscar.spectrum.linalg.gpu_product import GPU_LANES, INDEX_LIMIT
from mpiscar.spectrum.methods import METHODS, BlockSurvey, Cost, Method, Resources
from mpiscar.spectrum.methods.dense import Dense
from mpiscar.spectrum.request import Machine, Request
from mpiscar.text import size_text

ALWAYS_DENSE = 1500
"""Up to this dimension a dense solve is done before another method's libraries have loaded."""

_BASIS_SIZES = (2400, 1400, 900, 600, 400)  # the first that fits in memory. Beyond 2,400 the Ritz pairs cost too much
_USABLE_GPU_MEMORY = 0.85


@dataclass(frozen=True)
class Option:
    """A method, with the cost of each slice, and the fewest ranks whose memory holds it."""

    method: type[Method]
    gpu: bool
    costs: Sequence[Cost]
    ranks: int

    def seconds(self, ranks: int, threads: int) -> float:
        """On the clock, if the block has so many ranks to itself."""
        side_by_side = 1 if self.method.whole_block else max(1, min(len(self.costs), ranks // self.ranks))
        each = max(ranks // side_by_side, self.ranks) if self.method.spreads and not self.gpu else 1
        seconds = sum(cost.work.seconds(each, threads) for cost in self.costs) / side_by_side
        return seconds + (rates.GPU_START_SECONDS if self.gpu else 0)


def ranked_options(
    block: BlockSurvey, slices: Sequence[Interval], request: Request, machine: Machine, *, ranks: int, subject: str
) -> list[Option]:
    """The one to take, and then those that could stand in for it. `ranks` is about how many the block will get.

    That is the fastest that fits, except that a method that cannot prove a wanted count is the last resort.
    """
    options = list(_options(block, slices, request, machine))
    options.sort(key=lambda o: (request.prove and not o.method.can_prove, o.seconds(ranks, machine.threads)))
    allowed = _allowed_methods(block, request)
    chosen = [option for option in options if option.method in allowed]
    if request.device == "gpu":
        chosen = [option for option in chosen if option.gpu] or chosen
    if not chosen:
        raise _refusal(block, slices, request, machine, allowed, subject)
    first = chosen[0]
    if not first.method.exhaustive or block.fragment_sizes:
        return [first]
    others = [o for o in options if o.method.automatic and o.method is not first.method and o.ranks <= first.ranks]
    # What has made a factorisation overrun is worse still for a polynomial.
    others.sort(key=lambda option: first.method.can_prove and not option.method.can_prove)
    return [first, *(option for option in others if not option.gpu or first.gpu)]


def is_exhaustive(request: Request) -> bool:
    """Whether the slices will hold every level in them."""
    return request.method == "auto" or METHODS[request.method].exhaustive


def cheapest_seconds(block: BlockSurvey, slices: Sequence[Interval], request: Request, machine: Machine) -> float:
    """On one core, or 0 where there is nothing to solve."""
    allowed = _allowed_methods(block, request)
    options = _options(block, slices, request, replace(machine, gpus_per_node=0)) if slices else ()
    return min((option.seconds(1, 1) for option in options if option.method in allowed), default=0.0)


def _allowed_methods(block: BlockSurvey, request: Request) -> list[type[Method]]:
    if block.fragment_sizes and is_exhaustive(request):  # no other method keeps the fragments apart
        return [Dense]
    if request.method != "auto":
        return [METHODS[request.method]]
    if block.dimension <= ALWAYS_DENSE:
        return [Dense]
    automatic = [method for method in METHODS.values() if method.automatic]
    return [method for method in automatic if method.can_prove or not request.insist_on_proof]


def _options(block: BlockSurvey, slices: Sequence[Interval], request: Request, machine: Machine) -> Iterator[Option]:
    rows, nonzeros = block.real_size
    has_gpu = machine.gpus_per_node > 0 and request.device != "cpu" and max(nonzeros, rows * GPU_LANES) < INDEX_LIMIT
    for method in METHODS.values():
        if method.name != request.method and not method.automatic:
            continue
        if request.insist_on_proof and not method.can_prove:
            continue
        for gpu in (False, True) if has_gpu and method.runs_on_gpu else (False,):
            option = _fitting_option(method, gpu, block, slices, request, machine)
            if option and not method.obstacle(max(block.fragment_sizes, default=block.dimension)):
                yield option


def _fitting_option(
    method: type[Method], gpu: bool, block: BlockSurvey, slices: Sequence[Interval], request: Request, machine: Machine
) -> Option | None:
    several_nodes = machine.ranks > machine.ranks_per_node and not gpu
    for most_vectors in _BASIS_SIZES:
        resources = Resources(most_vectors, gpu, WIDTH_OVER_NODES) if several_nodes else Resources(most_vectors, gpu)
        costs = _slice_costs(method, block, slices, request, resources)
        if costs is None:
            return None
        peak = max(costs, key=lambda cost: cost.spread_bytes + cost.gpu_bytes)
        if peak.gpu_bytes > _USABLE_GPU_MEMORY * machine.gpu_memory:
            continue
        for ranks in range(1, _most_ranks(method, gpu, machine) + 1):
            if peak.bytes_per_rank(block, ranks, machine) <= machine.memory_per_rank:
                return Option(method, gpu, costs, ranks)
    return None


def _slice_costs(
    method: type[Method], block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
) -> list[Cost] | None:
    divided = [method.intervals(block, *interval) for interval in slices]
    costs = method.costs(block, list(chain(*divided)), request, resources)
    if costs is None:
        return None
    remaining = iter(costs)
    return [Cost.in_turn(list(islice(remaining, len(intervals)))) for intervals in divided]


def _most_ranks(method: type[Method], gpu: bool, machine: Machine) -> int:
    """What runs on one rank may still take the memory of idle ones on its node."""
    if gpu:
        return max(1, machine.ranks_per_node // machine.gpus_per_node)
    return machine.ranks if method.spreads else machine.ranks_per_node


def _refusal(
    block: BlockSurvey, slices: Sequence[Interval], request: Request, machine: Machine, allowed: list[type[Method]],
    subject: str,
) -> InputError:  # fmt: skip
    levels = max(block.density.between(*interval) for interval in slices)
    subject += f" (dimension {block.dimension:,}, up to {levels:,.0f} levels in a slice)"
    needs = []
    obstacles = []
    for method in allowed:
        costs = _slice_costs(method, block, slices, request, Resources(_BASIS_SIZES[-1]))
        if obstacle := method.obstacle(max(block.fragment_sizes, default=block.dimension)):
            obstacles.append(f"The {method.name} method {obstacle}")
        elif costs:
            ranks = _most_ranks(method, False, machine)
            needed = max(cost.bytes_per_rank(block, ranks, machine) for cost in costs) * machine.ranks_per_node
            needs.append(f"{method.name} needs {size_text(needed)}")
    if not needs:
        return InputError(f"{subject} cannot be solved as asked. {' '.join(obstacles[-1:])}")
    restricted = request.method != "auto" or request.insist_on_proof
    remedy = "Leave out spectrum.method and spectrum.prove, lower n" if restricted else "Lower n"
    return InputError(
        f"{subject} does not fit in {size_text(machine.memory)} of memory a node: {', '.join(needs)}. "
        f"{remedy}, raise spectrum.memory or use more nodes."
    )
