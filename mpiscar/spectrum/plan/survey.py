"""Look at a sector's blocks before solving them: sizes, density of levels, and MUMPS's estimate."""

from dataclasses import dataclass, replace

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry, chiral_sites
from mpiscar.communicator import Communicator
from mpiscar.errors import InputError
from mpiscar.spectrum.blocks import block_labels, block_problem, twin
from mpiscar.spectrum.levels import SpectralBounds
from mpiscar.spectrum.linalg.mumps import Factorization, FactorSize, require_slepc, slepc_available
from mpiscar.spectrum.methods.dense import MAX_DIMENSION
from mpiscar.spectrum.plan.costs import PROCESS_BYTES, BlockSize, filter_cost
from mpiscar.spectrum.plan.density import Density, estimate_density
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.request import Machine, Request
from mpiscar.text import size_text

ALWAYS_DENSE = 1500
_INDEX_LIMIT = 2**31 - 1
_SURVEY_PRODUCTS = 3e9  # non-zeros times steps: a few seconds
_SAMPLE_DIMENSION = 60_000


@dataclass(frozen=True, eq=False)
class Survey:
    """A sector's non-empty blocks, each with its density. `density` is their sum."""

    sector: Sector
    blocks: dict[Symmetry, tuple[BlockSize, Density]]
    density: Density
    chiral: bool


def refuse_the_impossible(model: Model, request: Request, machine: Machine) -> None:
    """From dimensions alone, before anything is allocated. The planner's finer check comes later."""
    if request.method in ("shift-invert", "krylov-schur"):
        require_slepc(request.method)
    for sector in model.sectors:
        symmetry = max(block_labels(model, sector, symmetric=request.symmetric, wanted=request.blocks), key=_share)
        dimension = int(sector.dimension * _share(symmetry))
        least = filter_cost(
            BlockSize(sector, symmetry, dimension, 2 * dimension, True), 1, 1.01, 1, SpectralBounds(-2, 2)
        )
        needed = least.bytes_per_rank(machine.ranks) * machine.ranks_per_node
        subject = f"Sector {sector.label} has {sector.dimension:,} states, in blocks of about {dimension:,}."
        if dimension * min(len(model.operator), model.n / 2) > _INDEX_LIMIT:
            raise InputError(
                f"{subject} Their matrices overflow 32-bit indices, and would need at least "
                f"{size_text(needed)} of memory. Lower n."
            )
        if needed > machine.memory:
            raise InputError(
                f"{subject} Any method needs at least {size_text(needed)} of memory on a node, and the limit is "
                f"{size_text(machine.memory)}. Lower n, raise spectrum.memory or use more nodes."
            )
        if request.method == "dense" and dimension > MAX_DIMENSION:
            raise InputError(
                f"{subject} A dense solve would need {size_text(24 * dimension**2)} of memory, and LAPACK's 32-bit "
                f'indices stop at {MAX_DIMENSION:,}. Set spectrum.method = "auto", with a window or a target.'
            )
        if request.window is None:
            stored = 8.0 * dimension * min(request.count or dimension, dimension)
            refuse_past_disk(stored, machine)


def refuse_past_disk(needed: float, machine: Machine) -> None:
    if needed > machine.disk:
        raise InputError(
            f"The eigenstates need {size_text(needed)} of disk or more, and {size_text(machine.disk)} is free. "
            "Ask for fewer levels with spectrum.window or spectrum.count, or choose another disk with --out."
        )


def _share(symmetry: Symmetry) -> float:
    """About what part of its sector a block holds."""
    return (1 + symmetry.paired) / symmetry.cells / 2 ** len(symmetry.labels.keys() - {"k"})


def survey_sector(model: Model, sector: Sector, request: Request, machine: Machine, comm: Communicator) -> Survey:
    """Collective. Groups of ranks take the distinct matrices in turn."""
    labels = block_labels(model, sector, symmetric=request.symmetric, wanted=request.blocks)
    distinct = sorted(dict.fromkeys(map(twin, labels)), key=_share, reverse=True)
    matrix_bytes = 20 * model.n * sector.dimension * _share(distinct[0])
    ranks_each = int(matrix_bytes / max(machine.memory_per_rank - PROCESS_BYTES, 1)) + 1
    groups = max(1, min(len(distinct), comm.size // ranks_each))
    mine: dict[Symmetry, tuple[BlockSize, Density]] = {}
    with comm.split(groups) as (number, group):
        for symmetry in distinct[number::groups]:
            block = Block.build(sector, symmetry)
            if block.dimension:
                problem = block_problem(model, block, group)
                size = BlockSize(
                    sector,
                    symmetry,
                    block.dimension,
                    sum(group.allgather(problem.matrix.nnz)),
                    problem.signs is not None,
                )
                if symmetry == distinct[0] and _may_factor(size, request):
                    size = replace(size, factor=_factor_size(model, block, problem, machine))
                mine[symmetry] = size, estimate_density(problem, _moments(size, request, len(labels)))
    surveyed = {key: value for part in comm.allgather(mine) for key, value in part.items()}
    if not surveyed:
        return Survey(sector, {}, Density(SpectralBounds(0, 0), np.zeros(1), np.zeros(1)), False)

    probed = next((size for size, _ in surveyed.values() if size.factor), None)
    blocks = {}
    for symmetry in (symmetry for symmetry in labels if twin(symmetry) in surveyed):
        size, density = surveyed[twin(symmetry)]
        factor = probed.factor.scaled(size.dimension / probed.dimension) if probed and probed.factor else None
        blocks[symmetry] = replace(size, symmetry=symmetry, factor=factor), density
    density, chiral = Density.total([density for _, density in blocks.values()]), chiral_sites(model) is not None
    if chiral:
        density = replace(density, bounds=SpectralBounds(-density.bounds.radius, density.bounds.radius))
    return Survey(sector, blocks, density, chiral)


def _moments(size: BlockSize, request: Request, blocks: int) -> int:
    """Enough to resolve a slice, where that is cheap. Larger blocks have smoother densities."""
    levels = min(request.count / blocks or 200, 200)
    return int(
        np.clip(min(4 * size.dimension / max(levels, 25), 2 * _SURVEY_PRODUCTS / max(size.nonzeros, 1)), 128, 4096)
    )


def _may_factor(size: BlockSize, request: Request) -> bool:
    return request.method not in ("dense", "filter") and size.dimension > ALWAYS_DENSE and slepc_available()


def _factor_size(model: Model, block: Block, problem: Problem, machine: Machine) -> FactorSize:
    """Ordering a huge block takes minutes, so first see whether its leading corner already rules a factor out."""
    if block.dimension > 3 * _SAMPLE_DIMENSION:
        rows = problem.comm.rows(_SAMPLE_DIMENSION)
        corner = Problem(build_matrix(model.operator, block, rows)[:, :_SAMPLE_DIMENSION], problem.comm)
        guess = _ask_mumps(corner).scaled(block.dimension / _SAMPLE_DIMENSION)
        if guess.bytes > 2 * machine.memory_per_rank * machine.ranks:
            return guess
    return _ask_mumps(problem)


def _ask_mumps(problem: Problem) -> FactorSize:
    factorization = Factorization(problem)
    size = factorization.estimate()
    factorization.close()
    return size
