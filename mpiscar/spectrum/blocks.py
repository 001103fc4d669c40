"""From a model to the eigenproblems of its blocks, and which blocks are copies of others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry, chiral_partner, chiral_sites, find_symmetries
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.spectrum.problem import Problem


def block_labels(
    model: Model, sector: Sector, *, symmetric: bool = True, wanted: Sequence[Mapping[str, int]] = ()
) -> list[Symmetry]:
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


def block_problem(
    model: Model, block: Block, comm: Communicator = SERIAL, check_stop: Callable[[], None] = lambda: None
) -> Problem:
    rows, signs = comm.rows(block.dimension), None
    if mirror(model, block.sector, block.symmetry) == block.symmetry:
        signs = block.signs(chiral_sites(model) or 0)[rows.start : rows.stop]
    return Problem(build_matrix(model.operator, block, rows), comm, signs, check_stop)
