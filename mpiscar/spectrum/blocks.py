"""From a model to the eigenproblems of its blocks, and from one block's solution to those of its family."""

from collections.abc import Mapping, Sequence

from mpiscar.basis.block import Block
from mpiscar.basis.charges import chiral_weights
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.search import whole_sector
from mpiscar.basis.sector import Sector
from mpiscar.basis.selection import find_symmetries
from mpiscar.basis.symmetry import Symmetry
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import StoreError
from mpiscar.spectrum.problem import Eigenpairs, Problem


def block_labels(
    model: Model,
    sector: Sector,
    *,
    symmetric: bool = True,
    wanted: Sequence[Mapping[str, int]] = (),
    stored: Sequence[Symmetry] = (),
) -> list[Symmetry]:
    """The blocks of a sector that a job asks for, ready to build. A run that resumes keeps its `stored` ones."""
    if stored and all(symmetry.standing_waves for symmetry in stored):
        return list(stored)
    found = find_symmetries(model, sector, wanted) if symmetric else [whole_sector(model, sector)]
    for symmetry in stored:
        if symmetry not in found:
            raise StoreError(
                f"The run holds a block '{symmetry.name}' that sector {sector.label} of its model no longer has. "
                "Run the job again in a new folder."
            )
    return [found[found.index(symmetry)] for symmetry in stored] or found


def is_chiral(model: Model, sector: Sector) -> bool:
    """Whether the sector's spectrum is symmetric about 0."""
    return chiral_weights(model.operator) is not None


def block_problem(model: Model, block: Block, comm: Communicator = SERIAL) -> Problem:
    rows = comm.rows(block.dimension)
    fragments = None if block.fragments is None else block.fragments[rows.start : rows.stop]
    return Problem(build_matrix(model.operator, block, rows), comm, block.chiral_signs(rows), fragments)


def copy_block(source: Block, symmetry: Symmetry) -> Block:
    """Another block of the same family, with nothing rebuilt."""
    return source.copy(symmetry)


def copy_pairs(pairs: Eigenpairs, source: Block, target: Block, rows: range, *, mirrored: bool) -> Eigenpairs:
    """The eigenpairs of `target` that correspond to these `rows` of those of `source`, at -E if `mirrored`."""
    if source.representation.conjugated != target.representation.conjugated:
        pairs = Eigenpairs(pairs.energies, pairs.vectors.conj())
    if source.symmetry.mirrored != target.symmetry.mirrored:
        pairs = Eigenpairs(-pairs.energies[::-1], pairs.vectors[:, ::-1])
        mirrored = not mirrored
    if not mirrored:
        return pairs
    signs = target.chiral_signs(rows)
    assert signs is not None, "only a chiral block is its own mirror image"
    return pairs.mirrored(signs)
