"""What a block's basis is built from: a set of configurations, a group, and a representation of that group."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from mpiscar.basis.diagram import Diagram
from mpiscar.basis.elements import Elements, Group, complex_record, from_complex_record
from mpiscar.basis.lattice import Lattice


@dataclass(frozen=True, eq=False)
class Part:
    """Configurations that H connects to no others, with the `labels` of their charges and their fragment.

    Where they are many small fragments, `fragments` numbers that of each. A part that may hold several fragments,
    but is too large to search, is not `resolved`.
    """

    diagram: Diagram
    labels: dict[str, int] = field(default_factory=dict)
    fragments: np.ndarray | None = None
    resolved: bool = True


@dataclass(frozen=True, eq=False)
class Representation:
    """States whose amplitudes are one `component` of a vector F with F = M U F, for each generator U and its matrix M.

    Mostly M is one number, the conjugate of U's eigenvalue. An antiunitary generator makes the states a real vector
    space, in which H is a real matrix.

    A block that copies another has that one's generators and `part`, and a `carrier` that takes its states there.
    `chiral_weights` are those of the signs that anticommute with H, where these keep the block.
    """

    generators: Elements
    matrices: np.ndarray
    part: Part | None = None
    carrier: Elements | None = None
    chiral_weights: np.ndarray | None = None
    component: int = 0
    tie: float = 1e-9
    """The first of two directions for a basis state is taken unless the second is longer by more than this."""

    @classmethod
    def trivial(cls, lattice: Lattice) -> "Representation":
        return cls(Elements.identity(lattice), np.ones((1, 1, 1)))

    @property
    def real_form(self) -> bool:
        return bool(self.generators.antiunitary.any())

    @property
    def dtype(self) -> np.dtype:
        """Of F."""
        return np.result_type(self.matrices, self.generators.phases, complex if self.real_form else float)

    @property
    def conjugated(self) -> bool:
        return self.carrier is not None and bool(self.carrier.antiunitary[0])

    @cached_property
    def _group(self) -> Group:
        return Group.generated_by(self.generators)

    @property
    def elements(self) -> Elements:
        return self._group.elements

    def unitary_elements(self) -> Elements:
        """The unitary symmetries of the block's own states, which for a copy are those of its source, carried."""
        elements = self.elements[~self.elements.antiunitary]
        return elements if self.carrier is None else self.carrier @ elements @ self.carrier.inverse()

    @cached_property
    def element_matrices(self) -> np.ndarray:
        size = self.matrices.shape[1]
        matrices = np.empty((len(self._group), size, size), self.dtype)
        matrices[0] = np.eye(size)
        for element, (generator, earlier) in enumerate(self._group.steps[1:], 1):
            first = matrices[earlier].conj() if self.generators.antiunitary[generator] else matrices[earlier]
            matrices[element] = self.matrices[generator] @ first
        return matrices

    @property
    def directions(self) -> np.ndarray:
        """Rows that span the values of F on a configuration that no element leaves in place."""
        unit = np.eye(self.matrices.shape[1], dtype=self.dtype)
        return np.vstack([unit, 1j * unit]) if self.real_form else unit

    def record(self) -> dict[str, Any]:
        return {
            "generators": self.generators.record(),
            "matrices": complex_record(self.matrices),
            "carrier": None if self.carrier is None else self.carrier.record(),
            "chiral_weights": None if self.chiral_weights is None else self.chiral_weights.tolist(),
        }

    @classmethod
    def from_record(cls, lattice: Lattice, record: dict[str, Any]) -> "Representation":
        """Enough to use a stored basis, but not to list one: it has no `part`."""
        return cls(
            Elements.from_record(lattice, record["generators"]),
            from_complex_record(record["matrices"]),
            carrier=Elements.from_record(lattice, record["carrier"]) if record["carrier"] else None,
            chiral_weights=np.array(record["chiral_weights"]) if record["chiral_weights"] else None,
        )
