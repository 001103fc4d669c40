"""From a model to the eigenproblems of its blocks, and which blocks are copies of others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry, chiral_partner, chiral_sites, find_symmetries
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.spectrum.problem import Eigenpairs, Problem


def block_labels(
    model: Model,
    sector: Sector,
    *,
    symmetric: bool = True,
    wanted: Sequence[Mapping[str, int]] = (),
    stored: Sequence[Symmetry] = (),
) -> list[Symmetry]:
    if stored:
        return list(stored)
    return find_symmetries(model, sector, wanted) if symmetric else [Symmetry()]


def twin(symmetry: Symmetry) -> Symmetry:
    """The block of even parity, where the two parities of a pair of momenta have the same matrix."""
    if not symmetry.component:
        return symmetry
    return replace(symmetry, reflection=1) if symmetry.reflection else replace(symmetry, reflection_flip=1)


def mirror(model: Model, sector: Sector, symmetry: Symmetry) -> Symmetry | None:
    """The block that holds this one's levels with the opposite sign. It may be this one."""
    mask = chiral_sites(model)
    return None if mask is None else chiral_partner(symmetry, sector, mask)


def is_chiral(model: Model, sector: Sector) -> bool:
    """Whether the sector's spectrum is symmetric about 0."""
    return chiral_sites(model) is not None


def copy_block(source: Block, symmetry: Symmetry) -> Block:
    """Another block of the same family, with nothing rebuilt."""
    return replace(source, symmetry=symmetry)


def copy_pairs(pairs: Eigenpairs, source: Block, target: Block, rows: range, *, mirrored: bool) -> Eigenpairs:
    """The eigenpairs of `target` that correspond to those of `source`, at -E if `mirrored`."""
    if not mirrored:
        return pairs
    return pairs.mirrored(source.signs(_MASKS[source.sector])[rows.start : rows.stop])


_MASKS: dict[Sector, int] = {}


def block_problem(
    model: Model, block: Block, comm: Communicator = SERIAL, check_stop: Callable[[], None] = lambda: None
) -> Problem:
    rows, signs = comm.rows(block.dimension), None
    _MASKS[block.sector] = chiral_sites(model) or 0
    if mirror(model, block.sector, block.symmetry) == block.symmetry:
        signs = block.signs(chiral_sites(model) or 0)[rows.start : rows.stop]
    return Problem(build_matrix(model.operator, block, rows), comm, signs, check_stop)
