"""The name of a symmetry block, and what is known of it before it is built."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mpiscar.basis.operator import Operator
    from mpiscar.basis.representation import Representation

MOMENTA = ("k", "kx", "ky")
FORMAT_1_LABELS = ("k", "reflection", "flip", "reflection_flip")
_SIGNED = ("reflection", "flip", "parity", "inversion", "swap")


def _fact(default: Any) -> Any:
    return field(default=default, compare=False, repr=False)


@dataclass(frozen=True)
class Symmetry:
    """One block of a sector. Two are equal if their labels are; with no labels it is the whole sector.

    Attributes:
        quantum_numbers: The labels and their values, in order.
        standing_waves: Whether it is a block of store format 1, whose real states each hold both k and -k.
        real: Whether its matrix and its eigenvectors' amplitudes are real.
        ensemble: The random matrices that it would follow if chaotic: orthogonal, unitary or symplectic.
        family: Blocks of one family have the same levels, at -E where they differ in `mirrored`.
        chiral: Whether signs on its basis states anticommute with H.
        share: About what part of its sector it holds.
        configurations: How many configurations its charges and its fragment allow, or 0 if that is not known.
        cells: The number of values of the label k.
        total_spin: Whether H conserves the total spin.
        resolved: False where the block is known to have a symmetry left, or may have.
        alias: The labels by which a job of format 1 asks for it.
        representation: What `Block.build` needs. A symmetry that was read from a record has none.
    """

    quantum_numbers: tuple[tuple[str, int], ...] = ()
    standing_waves: bool = False
    real: bool = _fact(True)
    ensemble: str = _fact("orthogonal")
    family: str = _fact("all")
    mirrored: bool = _fact(False)
    chiral: bool = _fact(False)
    share: float = _fact(1.0)
    configurations: int = _fact(0)
    cells: int = _fact(1)
    total_spin: bool = _fact(False)
    resolved: bool = _fact(True)
    alias: tuple[tuple[str, int], ...] = _fact(())
    representation: "Representation | None" = field(default=None, compare=False, repr=False)

    @property
    def labels(self) -> dict[str, int]:
        return dict(self.quantum_numbers)

    @property
    def name(self) -> str:
        return block_name(self.labels)

    @property
    def site_permutations(self) -> tuple[tuple[int, ...], ...]:
        """The plain permutations of sites 1..n that change each of the block's states by a phase only."""
        if self.representation is None or self.representation.matrices.shape[1] > 1:
            return ()
        elements = self.representation.unitary_elements()
        levels = elements.lattice.levels
        points = elements.points.reshape(len(elements), -1, levels)
        plain = (points % levels == range(levels)).all(axis=(1, 2)) & ~elements.has_phases
        return tuple(map(tuple, (points[plain, :, 0] // levels + 1).tolist()))

    def averaged(self, operator: "Operator") -> "Operator":
        """The mean of U O U^-1 over the block's group. It has the same expectation values there, and keeps it."""
        if self.representation is None:
            return operator
        unitary = self.representation.unitary_elements()
        return 1 / len(unitary) * unitary.transformed(operator)

    def record(self) -> dict[str, Any]:
        if self.standing_waves:
            return {"cells": self.cells, **self.labels}
        return {"labels": [list(pair) for pair in self.quantum_numbers]} | {key: getattr(self, key) for key in _FACTS}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Symmetry":
        if "labels" in record:
            return cls(tuple(map(tuple, record["labels"])), **{key: record[key] for key in _FACTS})
        labels = {key: record[key] for key in FORMAT_1_LABELS if key in record}
        paired = 2 * labels.get("k", 0) % record["cells"] != 0
        twin = {key: 1 if paired and key.startswith("reflection") else value for key, value in labels.items()}
        share = (2 if paired else 1) / record["cells"] / 2 ** len(labels.keys() - {"k"})
        return cls(tuple(labels.items()), True, family=block_name(twin), share=share, cells=record["cells"])


_UNRECORDED = ("quantum_numbers", "standing_waves", "alias", "representation")
_FACTS = tuple(fact.name for fact in fields(Symmetry) if fact.name not in _UNRECORDED)


def block_name(labels: Mapping[str, int]) -> str:
    words = [
        f"{key}={value:+d}" if any(word in key for word in _SIGNED) else f"{key}={value}"
        for key, value in labels.items()
    ]
    return " ".join(words) or "all"
