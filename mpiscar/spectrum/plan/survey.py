"""Look at a sector's blocks before solving them: their sizes, their density of levels, and MUMPS's estimate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.sampling import sample_block
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry
from mpiscar.communicator import Communicator
from mpiscar.spectrum.blocks import block_labels, block_problem, is_chiral
from mpiscar.spectrum.density import Density
from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.mumps import Factorization, FactorSize, slepc_obstacle
from mpiscar.spectrum.methods import METHODS, BlockSurvey
from mpiscar.spectrum.methods.shift_invert import ShiftInvert
from mpiscar.spectrum.plan.choice import ALWAYS_DENSE
from mpiscar.spectrum.plan.resolution import Focus, resolved_density
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.rates import PROCESS_BYTES
from mpiscar.spectrum.request import Machine, Request

_QUICK_ROWS = 300_000  # over all blocks: a few seconds
_NO_FACTOR_FITS = 1_000_000  # the dimension from which a factor takes more than a large node's memory
_NO_FACTOR_PAYS = 50_000  # and that from which the filter is about as fast, or faster
_CORNER_DIMENSION = 60_000  # ordering so many rows takes about a second
_SURVEY_BYTES_PER_SITE = 30  # for each row: about one non-zero for two sites, in the matrix's two layouts, and vectors
_GPU_BYTES_PER_NONZERO = 100  # with the vectors, and even in a complex matrix's real form
_GPU_INDEX_BYTES = 5e10  # what a matrix takes whose real form has 2^31 non-zeros
_WORTH_A_GPU = 50_000  # the dimension from which a survey is slower on cores than starting CUDA


@dataclass(frozen=True, eq=False)
class Survey:
    """A sector's non-empty blocks. `density` is the sum of theirs."""

    sector: Sector
    blocks: dict[Symmetry, BlockSurvey]
    density: Density
    chiral: bool

    def with_bounds(self, bounds: SpectralBounds) -> "Survey":
        blocks = {symmetry: replace(block, bounds=bounds) for symmetry, block in self.blocks.items()}
        return Survey(self.sector, blocks, replace(self.density, bounds=bounds), self.chiral)


def survey_sector(
    model: Model, sector: Sector, request: Request, targets: Sequence[float], machine: Machine, comm: Communicator,
    stored: Sequence[Symmetry] = (),
) -> Survey:  # fmt: skip
    """Collective. Blocks with the same levels are surveyed once, and groups of ranks take those in turn."""
    labels = block_labels(model, sector, symmetric=request.symmetric, wanted=request.blocks, stored=stored)
    distinct = one_of_each_family(labels)
    all_shares = sum(symmetry.share for symmetry in labels)
    matrix_bytes = _SURVEY_BYTES_PER_SITE * model.n * sector.dimension * distinct[0].share
    ranks_each = int(matrix_bytes / max(machine.memory_per_rank - PROCESS_BYTES, 1)) + 1
    groups = max(1, min(len(distinct), comm.size // ranks_each))

    mine: dict[Symmetry, BlockSurvey] = {}
    factors: dict[bool, tuple[int, FactorSize]] = {}  # of one real and one complex block, with their dimensions
    with comm.split(groups) as (number, group):
        for symmetry in distinct[number::groups]:
            block = Block.build(sector, symmetry, comm=group)
            if block.dimension:
                focus = Focus(request, tuple(targets), symmetry.share / all_shares)
                mine[symmetry] = _survey_block(model, block, focus, machine, group, factors)
    surveyed = {symmetry: block for part in comm.allgather(mine) for symmetry, block in part.items()}
    return _assembled(model, sector, labels, surveyed)


def sample_sector(model: Model, sector: Sector, request: Request) -> Survey:
    """From a sample of each block's rows, with a Gaussian density. It builds nothing, and asks MUMPS nothing."""
    labels = block_labels(model, sector, symmetric=request.symmetric, wanted=request.blocks)
    surveyed = {}
    for symmetry in one_of_each_family(labels):
        sample = sample_block(model.operator, sector, symmetry)
        if sample.dimension:
            mean = 0.0 if symmetry.chiral else sample.mean
            density = Density.gaussian(sample.dimension, mean, sample.variance)
            nonzeros = int(sample.dimension * sample.nonzeros_per_row)
            surveyed[symmetry] = BlockSurvey(
                sample.dimension, nonzeros, density, density.bounds, symmetry.chiral, not symmetry.real
            )
    return _assembled(model, sector, labels, surveyed)


def is_too_large_to_try(model: Model, sector: Sector, request: Request) -> bool:
    """Whether a real survey would take too long for a quick look, and MUMPS's estimate would not change the plan."""
    labels = block_labels(model, sector, symmetric=request.symmetric, wanted=request.blocks)
    dimensions = [sector.dimension * symmetry.share for symmetry in one_of_each_family(labels)]
    unfactored = _NO_FACTOR_FITS if request.prove else _NO_FACTOR_PAYS
    return sum(dimensions) > _QUICK_ROWS and dimensions[0] > unfactored


def one_of_each_family(labels: Sequence[Symmetry]) -> list[Symmetry]:
    """The largest first."""
    firsts: dict[str, Symmetry] = {}
    for symmetry in labels:
        firsts.setdefault(symmetry.family, symmetry)
    return sorted(firsts.values(), key=lambda symmetry: -symmetry.share)


def _assembled(model: Model, sector: Sector, labels: list[Symmetry], surveyed: dict[Symmetry, BlockSurvey]) -> Survey:
    """From a survey of one block of each family."""
    sources = {symmetry.family: symmetry for symmetry in surveyed}
    blocks = {}
    for symmetry in labels:
        if source := sources.get(symmetry.family):
            block = surveyed[source]
            same_sign = symmetry.mirrored == source.mirrored
            blocks[symmetry] = block if same_sign else replace(block, density=block.density.mirrored())
    if not blocks:
        return Survey(sector, {}, Density(SpectralBounds(0, 0), np.zeros(1), np.zeros(1)), False)
    density = Density.total([block.density for block in blocks.values()])
    chiral = is_chiral(model, sector)
    bounds = SpectralBounds(-density.bounds.radius, density.bounds.radius) if chiral else density.bounds
    return Survey(sector, blocks, density, chiral).with_bounds(bounds)


def _survey_block(
    model: Model, block: Block, focus: Focus, machine: Machine, comm: Communicator,
    factors: dict[bool, tuple[int, FactorSize]],
) -> BlockSurvey:  # fmt: skip
    problem = block_problem(model, block, comm)
    if machine.gpus_per_node and comm.size == 1 and block.dimension > _WORTH_A_GPU and focus.request.device != "cpu":
        fits = _GPU_BYTES_PER_NONZERO * problem.matrix.nnz < min(machine.gpu_memory, _GPU_INDEX_BYTES)
        problem = replace(problem, gpu=fits)
    factor = None
    if block.fragments is None and _may_factor(block.dimension, focus.request):
        if problem.is_complex not in factors:
            factors[problem.is_complex] = block.dimension, _factor_size(model, block, problem, machine)
        dimension, probed = factors[problem.is_complex]
        factor = probed.scaled(block.dimension / dimension)
    sizes = () if block.fragments is None else np.unique(block.fragments, return_counts=True)[1].tolist()
    survey = BlockSurvey(
        dimension=block.dimension,
        nonzeros=sum(comm.allgather(problem.matrix.nnz)),
        density=Density.gaussian(block.dimension, 0, 1),
        bounds=SpectralBounds(0, 0),
        chiral=problem.signs is not None,
        is_complex=problem.is_complex,
        factor=factor,
        fragment_sizes=tuple(sizes),
    )
    if block.fragments is not None and comm.size > 1:
        problem = block_problem(model, block)  # fragments are solved on one rank
    density, blurred = resolved_density(problem, survey, focus, machine)
    return replace(survey, density=density, blurred=blurred)


def _may_factor(dimension: int, request: Request) -> bool:
    if request.method == "auto":
        return dimension > ALWAYS_DENSE and slepc_obstacle() is None
    return issubclass(METHODS[request.method], ShiftInvert)


def _factor_size(model: Model, block: Block, problem: Problem, machine: Machine) -> FactorSize:
    """Ordering a huge block takes minutes, so first see whether its leading corner already rules a factor out."""
    if block.dimension > 3 * _CORNER_DIMENSION:
        rows = problem.comm.rows(_CORNER_DIMENSION)
        corner = Problem(build_matrix(model.operator, block, rows)[:, :_CORNER_DIMENSION], problem.comm)
        guess = _ask_mumps(corner).scaled(block.dimension / _CORNER_DIMENSION)
        if guess.bytes > 2 * machine.memory_per_rank * machine.ranks:
            return guess
    return _ask_mumps(problem)


def _ask_mumps(problem: Problem) -> FactorSize:
    factorization = Factorization(problem)
    size = factorization.estimate()
    factorization.close()
    return size
