"""The block in which a given state evolves."""

from collections.abc import Sequence

import numpy as np

from mpiscar.basis.elements import Elements, Group, real_if_possible, snapped
from mpiscar.basis.operator import Operator
from mpiscar.basis.parts import charge_classes
from mpiscar.basis.representation import Representation
from mpiscar.basis.search import invariance_of
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import Symmetry
from mpiscar.errors import InputError

_SAME_STATE = 1e-12


def state_symmetry(
    operators: Sequence[Operator], sector: Sector, configurations: np.ndarray, amplitudes: np.ndarray
) -> Symmetry:
    """The smallest block that holds a state at all times, under any sum of `operators`.

    Its group is that of the permutations and flips which keep each operator, and of which the state is an
    eigenvector. Where the state has definite charges, the block has only configurations with those.
    """
    lattice = sector.lattice
    order = np.argsort(configurations)
    order = order[amplitudes[order] != 0]
    words = lattice.words(configurations[order])
    amplitudes = amplitudes[order]
    operators = [operator.within(sector.excluded) for operator in operators]
    classes = charge_classes(operators, sector)
    part = next((part for part in classes.parts if (part.diagram.index(words) >= 0).all()), None)
    if part is None:
        classes = charge_classes(operators, sector, cut=False)
        (part,) = classes.parts
    try:
        group = invariance_of(operators, sector, classes, with_phases=False).group
    except InputError:  # a group past the limit is only a saving lost
        group = Group.generated_by(Elements.identity(lattice))

    def amplitudes_at(images: np.ndarray) -> np.ndarray:
        places = np.searchsorted(words, images).clip(max=len(words) - 1)
        return np.where(words[places] == images, amplitudes[places], 0)

    peak = np.abs(amplitudes).argmax()
    ratios = amplitudes_at(group.elements.images(words[[peak]])[0]) / amplitudes[peak]
    generators = [0]
    inside = group.span(generators)
    for element in np.flatnonzero((np.abs(np.abs(ratios) - 1) < _SAME_STATE) & ~group.elements.antiunitary):
        if not inside[element]:
            moved = amplitudes_at(group.elements[element].images(words)[:, 0])
            if np.linalg.norm(moved - ratios[element] * amplitudes) < _SAME_STATE * np.linalg.norm(amplitudes):
                generators.append(int(element))
                inside = group.span(generators)
    matrices = real_if_possible(snapped(ratios[generators, None, None].astype(complex)))
    return Symmetry(
        tuple(part.labels.items()),
        real=matrices.dtype == float and all(operator.is_real for operator in operators),
        share=float(part.diagram.dimension / sector.dimension / inside.sum()),
        configurations=part.diagram.dimension,
        representation=Representation(group.elements[generators], matrices, part),
    )
