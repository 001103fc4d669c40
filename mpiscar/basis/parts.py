"""The parts of a sector that H does not connect: the values of its charges, and the fragments within each."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.charges import varying_charges
from mpiscar.basis.components import Components
from mpiscar.basis.constraints import Constraint
from mpiscar.basis.diagram import Diagram, constrained_layers, distinct_rows
from mpiscar.basis.elements import Elements
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.operator import Operator
from mpiscar.basis.representation import Part
from mpiscar.basis.sector import Sector, meets
from mpiscar.basis.transitions import Transitions
from mpiscar.errors import InputError

SMALL = 200
"""Fragments of up to this many configurations share a block. They are too small for level statistics anyway."""

ALWAYS_SEARCHED = 500_000
"""Configurations, up to which fragments are looked for in full. Beyond it a sample says whether there are any."""

MAX_SEARCHED = 20_000_000
"""The full search holds about 60 bytes for each configuration."""

_POOLED_WHERE_MANY = 2000  # still quick for the dense solver
_MANY_FRAGMENTS = 64
_MAX_CHARGES = 10
_MAX_CLASSES = 1000
_SAMPLES = 48  # they miss fragments that together hold a tenth of the configurations once in 150 times
_MAX_DETOUR = 8  # moves
_MAX_SHELL = 1 << 18  # words
_ENTRIES_AT_ONCE = 1 << 21


@dataclass(frozen=True, eq=False)
class Classes:
    """A sector cut by its `charges`. It is `complete` if every conserved sum over sites is constant on each part."""

    parts: list[Part]
    complete: bool
    charges: list[Constraint] = field(default_factory=list)


def charge_classes(operators: Sequence[Operator], sector: Sector, *, cut: bool = True) -> Classes:
    """Where the classes would be many and small, the sector stays whole, and they turn up as fragments."""
    whole = [Part(sector.diagram)]
    charges, independent = ({}, 0) if sector.fragment else varying_charges(operators, sector)
    if not charges or not cut or independent > _MAX_CHARGES:
        return Classes(whole, complete=not independent)
    lattice = sector.lattice
    try:
        layers, sums = constrained_layers(lattice, [*sector.constraints, *charges.values()])
    except InputError:
        return Classes(whole, complete=not independent)
    inside = meets(sector.constraints, sums)
    sums = sums[:, len(sector.constraints) :]
    count = inside.sum()
    few = count <= 2 * lattice.n * lattice.levels  # as for a number of particles and a parity
    if not few and count > min(_MAX_CLASSES, sector.dimension / SMALL):
        return Classes(whole, complete=not independent)

    named = _independent_columns(sums[inside])
    names = [list(charges)[column] for column in named]
    parts = []
    for node in sorted(np.flatnonzero(inside), key=lambda node: sums[node, named].tolist()):
        labels = dict(zip(names, sums[node, named].tolist(), strict=True))
        if "parity" in labels:
            labels["parity"] = (-1) ** labels["parity"]
        parts.append(Part(Diagram.of_layers(lattice, layers, np.arange(len(sums)) == node), labels))
    return Classes(parts, complete=True, charges=list(charges.values()))


def _independent_columns(sums: np.ndarray) -> list[int]:
    """Those that tell more rows apart than the earlier ones do."""
    kept: list[int] = []
    classes = 1
    for column in range(sums.shape[1]):
        more = len(distinct_rows(sums[:, [*kept, column]])[0])
        if more > classes:
            kept.append(column)
            classes = more
    return kept


def split_fragments(operator: Operator, sector: Sector, part: Part, joined: Elements | None = None) -> list[Part]:
    """A part for each large fragment, from the largest down, and one for all the small ones together.

    Fragments that the elements `joined` map to each other count as one.
    """
    dimension = part.diagram.dimension
    if dimension == 1 or (dimension > ALWAYS_SEARCHED and _seems_connected(operator, part.diagram)):
        return [part]
    if dimension > MAX_SEARCHED:
        return [replace(part, resolved=False)]
    sites = Block.of_words(sector, part.diagram.between(0, dimension))
    components = _components(operator, sites)
    for images in joined.images(sites.words).T if joined is not None else ():
        components.join(np.arange(dimension), part.diagram.index(images))
    _, numbers, sizes = np.unique(components.firsts(), return_inverse=True, return_counts=True)
    if len(sizes) == 1:
        return [part]

    by_size = np.argsort(-sizes, kind="stable")
    numbers = 1 + np.argsort(by_size)[numbers]
    crowded = sizes[by_size[_MANY_FRAGMENTS]] if len(sizes) > _MANY_FRAGMENTS else 0
    large = int((sizes > np.clip(crowded, SMALL, _POOLED_WHERE_MANY)).sum())
    if not large:
        return [replace(part, fragments=numbers)]
    order = np.argsort(np.minimum(numbers, large + 1), kind="stable")
    *members, small = np.split(order, np.cumsum(sizes[by_size[:large]]))
    parts = [
        Part(Diagram.of_words(sector.lattice, sites.words[ranks]), part.labels | {"fragment": number})
        for number, ranks in enumerate(members, 1)
    ]
    if len(small):
        diagram = Diagram.of_words(sector.lattice, sites.words[small])
        parts.append(Part(diagram, part.labels | {"fragment": 0}, numbers[small]))
    return parts


def _components(operator: Operator, sites: Block) -> Components:
    components = Components(sites.dimension)
    sample = sites.words[:: 1 + sites.dimension // _SAMPLES]
    step = 1 + _ENTRIES_AT_ONCE * len(sample) // (len(sample) + len(operator.transitions.rows(sample)[0]))
    for first in range(0, sites.dimension, step):
        matrix = build_matrix(operator, sites, range(first, min(first + step, sites.dimension)))
        components.join(np.repeat(first + np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices)
    return components


def _seems_connected(operator: Operator, diagram: Diagram) -> bool:
    """Whether random words all meet, when each keeps moving to the smallest word nearby."""
    transitions = operator[operator.after != operator.before].transitions
    words = diagram.sample(_SAMPLES)
    while len(words) > 1:
        lower = _smaller_nearby(transitions, words[1:])
        if lower is None:
            return False
        words = np.unique(np.append(lower, words[0]))
    return True


def _smaller_nearby(transitions: Transitions, words: np.ndarray) -> np.ndarray | None:
    """For each word a smaller one, from the nearest shell round it that has any. None if one seems to have none."""
    smallest = words.copy()
    owners = np.arange(len(words))
    reached = words
    for _ in range(_MAX_DETOUR):
        rows, reached, _ = transitions.rows(reached)
        np.minimum.at(smallest, owners[rows], reached)
        stuck = smallest == words
        if not stuck.any():
            return smallest
        owners, reached = distinct_rows(np.column_stack([owners[rows], reached])[stuck[owners[rows]]])[0].T
        if len(reached) > _MAX_SHELL:
            break
    return None
