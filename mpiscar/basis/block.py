"""The basis of one symmetry block, and its map to sites."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from mpiscar.basis import lookup, orbits
from mpiscar.basis.charges import signs_of
from mpiscar.basis.components import Components
from mpiscar.basis.elements import Elements
from mpiscar.basis.representation import Part, Representation
from mpiscar.basis.sector import Sector
from mpiscar.basis.standing_waves import standing_wave_representation
from mpiscar.basis.symmetry import Symmetry
from mpiscar.communicator import SERIAL, Communicator, thread_count
from mpiscar.errors import InputError, MpiscarError

MAX_DIMENSION = 2**31 - 2
"""A matrix's column indices have 32 bits."""

_WORDS_AT_ONCE = 1 << 20

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on as many threads as this process may use."""
    items = list(items)
    if min(thread_count(), len(items)) <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(thread_count())
    try:
        yield from pool.map(function, items)
    finally:
        pool.shutdown(cancel_futures=True)


@dataclass(frozen=True, eq=False)
class Block:
    """Orthonormal states, each spread over the orbit of one word.

    State a is the vector F of `Representation` that has the value weights[a] on words[a]. The words ascend, and
    each is the smallest of its orbit. One stands several times where F has several directions on it.
    `fragments` numbers the fragment of each state, where the block holds more than one.
    """

    sector: Sector
    symmetry: Symmetry
    words: np.ndarray
    weights: np.ndarray
    fragments: np.ndarray | None = None
    _slots: list[np.ndarray] = field(default_factory=list, repr=False)

    @classmethod
    def build(
        cls,
        sector: Sector,
        symmetry: Symmetry | None = None,
        *,
        comm: Communicator = SERIAL,
        orbit_of: int | None = None,
    ) -> "Block":
        """Collective. Without a symmetry the block is the whole sector, in the site basis.

        Ranges of the sector go to the ranks of each node, or to threads, and the ranks of a node share the result.
        With `orbit_of`, it keeps only the states that contain that configuration.
        """
        symmetry = _with_representation(symmetry or Symmetry(), sector)
        representation = symmetry.representation
        assert representation is not None
        part = representation.part or Part(sector.diagram)
        if orbit_of is not None:
            words = _into_block(representation).images(sector.lattice.words([orbit_of])).min(axis=1)
            words = words[part.diagram.index(words) >= 0]
            return cls(sector, symmetry, *_basis_states(representation, words, np.ones(len(words), bool)))
        if symmetry.share * sector.dimension > MAX_DIMENSION:
            raise InputError(
                f"Block '{symmetry.name}' has about {symmetry.share * sector.dimension:,.0f} states, and the limit "
                f"is {MAX_DIMENSION:,}. Lower n."
            )
        words, weights, slots = _list_basis(representation, part, comm.node())
        return cls(sector, symmetry, words, weights, _fragments(representation, part, words), [slots])

    @classmethod
    def of_words(cls, sector: Sector, words: np.ndarray) -> "Block":
        """Some ascending words of a sector, as a basis."""
        return cls(sector, _with_representation(Symmetry(), sector), words, np.ones((len(words), 1)))

    @classmethod
    def restore(cls, sector: Sector, record: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> "Block":
        """From `record()` and `arrays()`, or from what store format 1 has in their place."""
        symmetry = Symmetry.from_record(record)
        if symmetry.standing_waves:
            representation = standing_wave_representation(symmetry, sector.lattice)
        else:
            representation = Representation.from_record(sector.lattice, record["representation"])
        weights = np.ascontiguousarray(arrays["weight"][:, : representation.matrices.shape[1]])
        words = sector.lattice.words(arrays["representative"])
        return cls(sector, replace(symmetry, representation=representation), words, weights, arrays.get("fragment"))

    def record(self) -> dict[str, Any]:
        if self.symmetry.standing_waves:
            return self.symmetry.record()
        return self.symmetry.record() | {"representation": self.representation.record()}

    def arrays(self) -> dict[str, np.ndarray]:
        arrays = {"representative": self.representatives, "weight": self.weights}
        if self.symmetry.standing_waves:
            arrays["weight"] = np.pad(self.weights, [(0, 0), (0, 2 - self.weights.shape[1])])
        return arrays if self.fragments is None else arrays | {"fragment": self.fragments}

    def copy(self, symmetry: Symmetry) -> "Block":
        """Another block of the same family. It shares this one's arrays."""
        return replace(self, symmetry=_with_representation(symmetry, self.sector))

    @property
    def representation(self) -> Representation:
        assert self.symmetry.representation is not None
        return self.symmetry.representation

    @property
    def dimension(self) -> int:
        return len(self.words)

    @property
    def real(self) -> bool:
        return self.symmetry.real

    @property
    def representatives(self) -> np.ndarray:
        """`words`, as configurations."""
        return self.sector.lattice.configurations(self.words)

    def kernel_arrays(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The words, the weights, and a hash table of the words."""
        if not self._slots:
            slots = np.zeros(lookup.slot_count(self.dimension), np.int32)
            lookup.fill_slots(self.words, slots)
            self._slots.append(slots)
        return self.words, self.weights.astype(dtype, copy=False), self._slots[0]

    def site_rows(self, configurations: np.ndarray) -> sparse.csr_array:
        """The basis states as columns, over any configurations. It is quickest where they ascend."""
        representation = self.representation
        elements = _into_block(representation)
        dtype = np.result_type(representation.dtype, elements.phases)
        group = orbits.group_arrays(elements, representation.element_matrices, dtype)
        component = np.eye(self.weights.shape[1], dtype=dtype)[[representation.component]]
        words = np.ascontiguousarray(self.sector.lattice.words(configurations))
        capacity = len(words) * len(representation.directions)
        starts = np.zeros(len(words) + 1, np.int32 if capacity <= MAX_DIMENSION else np.int64)
        columns = np.empty(capacity, starts.dtype)
        values = np.empty(capacity, dtype)
        orbits.fill_site_map(words, group, component, self.kernel_arrays(dtype), starts, columns, values)
        entries = (values[: starts[-1]], columns[: starts[-1]], starts)
        return sparse.csr_array(entries, shape=(len(words), self.dimension))

    @cached_property
    def site_map(self) -> sparse.csr_array:
        """The basis states as columns over all of the sector's configurations."""
        return self.site_rows(self.sector.configurations())

    def to_sites(self, amplitudes: np.ndarray) -> np.ndarray:
        """Columns in this basis, as columns over the sector's configurations."""
        return self.site_map @ amplitudes

    def from_sites(self, vectors: np.ndarray) -> np.ndarray:
        """The projections on this block of columns over the sector's configurations."""
        return _projected(self.site_map, vectors) if vectors.size else np.zeros((self.dimension, 0))

    def project(self, configurations: np.ndarray, amplitudes: np.ndarray) -> np.ndarray:
        """The projection on this block of a state that is given on a few configurations."""
        return _projected(self.site_rows(np.asarray(configurations)), np.asarray(amplitudes))

    def configurations_of(self, states: np.ndarray | slice) -> np.ndarray:
        """The ascending configurations that some basis states are spread over."""
        words = np.sort(_into_block(self.representation).inverse().images(self.words[states]), axis=None)
        return self.sector.lattice.configurations(words[np.diff(words, prepend=-1) != 0])

    def project_function(self, amplitudes_on: Callable[[np.ndarray], np.ndarray], rows: range) -> np.ndarray:
        """Some rows of the projections of states whose amplitudes on any ascending configurations can be asked for."""
        step = max(1, _WORDS_AT_ONCE // len(self.representation.elements))
        parts = []
        for first in range(rows.start, max(rows.stop, rows.start + 1), step):
            own = slice(first, min(first + step, rows.stop))
            configurations = self.configurations_of(own)
            parts.append(_projected(self.site_rows(configurations)[:, own], amplitudes_on(configurations)))
        return np.concatenate(parts)

    def chiral_signs(self, rows: range) -> np.ndarray | None:
        """Some rows of a diagonal matrix that anticommutes with H, if the block has one."""
        weights = self.representation.chiral_weights
        return None if weights is None else signs_of(self.sector.lattice, weights, self.words[rows.start : rows.stop])


def _projected(basis: sparse.csr_array, vectors: np.ndarray) -> np.ndarray:
    return (basis.T @ vectors.conj()).conj()


def _with_representation(symmetry: Symmetry, sector: Sector) -> Symmetry:
    if symmetry.representation is not None:
        return symmetry
    if symmetry.standing_waves:
        return replace(symmetry, representation=standing_wave_representation(symmetry, sector.lattice))
    if symmetry.labels:
        raise MpiscarError(f"Block '{symmetry.name}' was read from a record. Get it from `block_labels` to build it.")
    return replace(symmetry, representation=Representation.trivial(sector.lattice))


def _into_block(representation: Representation) -> Elements:
    """The elements that take a word of the block's states to the words of its basis."""
    if representation.carrier is None:
        return representation.elements
    return representation.elements @ representation.carrier.inverse()


def _basis_states(
    representation: Representation, words: np.ndarray, symmetric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    directions = representation.directions
    group = orbits.group_arrays(representation.elements, representation.element_matrices, representation.dtype)
    repeated = np.empty(len(words) * len(directions), np.int64)
    weights = np.empty((len(repeated), directions.shape[1]), representation.dtype)
    count = orbits.fill_weights(words, symmetric, group, directions, representation.tie, repeated, weights)
    return repeated[:count], weights[:count]


def _states_from(representation: Representation, part: Part, start: int) -> tuple[np.ndarray, np.ndarray]:
    smallest = orbits.smallest_of_orbits(part.diagram, representation.elements, start, start + _WORDS_AT_ONCE)
    return _basis_states(representation, *smallest)


def _list_basis(
    representation: Representation, part: Part, node: Communicator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Collective over a node. Most orbits start early in the sector, so the ranks take its ranges in turn."""
    starts = range(0, part.diagram.dimension, _WORDS_AT_ONCE)
    own = starts[node.rank :: node.size]
    pieces = dict(zip(own, in_threads(partial(_states_from, representation, part), own), strict=True))
    sizes: dict[int, int] = {}
    for of_rank in node.allgather({start: len(piece[0]) for start, piece in pieces.items()}):
        sizes |= of_rank
    edges = np.cumsum([0, *(sizes[start] for start in starts)]).tolist()

    words = node.shared_zeros(edges[-1], np.int64)
    weights = node.shared_zeros((edges[-1], representation.matrices.shape[1]), representation.dtype)
    slots = node.shared_zeros(lookup.slot_count(edges[-1]), np.int32)
    for start in own:
        place = slice(edges[starts.index(start)], edges[starts.index(start) + 1])
        words[place], weights[place] = pieces.pop(start)
    node.barrier()
    if node.rank == 0:
        lookup.fill_slots(words, slots)
    node.barrier()
    return words, weights, slots


def _fragments(representation: Representation, part: Part, words: np.ndarray) -> np.ndarray | None:
    """Fragments that the block's group maps to each other are one, under the first of their numbers."""
    if part.fragments is None:
        return None
    numbers, ranks = np.unique(part.fragments, return_index=True)
    components = Components(numbers[-1] + 1)
    for images in representation.generators.images(part.diagram.at(ranks)).T:
        components.join(numbers, part.fragments[part.diagram.index(images)])
    return components.firsts()[part.fragments[part.diagram.index(words)]]
