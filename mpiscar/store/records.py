"""The names of a store's parts, and what it records about each sector."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mpiscar.basis.symmetry import Symmetry
from mpiscar.errors import InputError
from mpiscar.spectrum.levels import SpectralBounds

FORMAT_VERSION = 1


def require_known_format(version: object, folder: Path) -> None:
    if version != FORMAT_VERSION:
        raise InputError(
            f"{folder} has store format version {version}, and this mpiscar reads up to {FORMAT_VERSION}. "
            "Upgrade mpiscar."
        )


CONVENTIONS = {
    "bits": "site 1 is the top bit of a configuration",
    "spin": "Z|1> = +|1>, Z|0> = -|0>",
    "entropy": "von Neumann, in nats, of sites 1..floor(n/2)",
    "participation_ratio": "sum of |amplitude|^4 in the site basis",
    "sz": "sum of Z over sites 2..n-1, with no factor 1/2",
    "slices": "a slice holds the levels with low <= E < high",
}


@dataclass(frozen=True, order=True)
class SliceKey:
    sector: int
    block: str
    index: int


@dataclass(frozen=True, order=True)
class Batch:
    """States `start` to `stop` of a slice: the unit of work of every stage after the solver."""

    slice: SliceKey
    start: int
    stop: int


@dataclass(frozen=True)
class SectorPlan:
    """Every block of the sector is cut at the same `slices`. `blocks` gives each one's dimension."""

    sector: int
    bounds: SpectralBounds
    targets: tuple[float, ...]
    slices: tuple[tuple[float, float], ...]
    blocks: dict[Symmetry, int]

    def slice_keys(self) -> list[SliceKey]:
        return [SliceKey(self.sector, block.name, i) for block in self.blocks for i in range(len(self.slices))]

    def symmetry(self, block: str) -> Symmetry:
        return next(symmetry for symmetry in self.blocks if symmetry.name == block)

    def record(self) -> dict[str, Any]:
        blocks = [{"cells": s.cells, **s.labels, "dimension": dimension} for s, dimension in self.blocks.items()]
        fields = {"sector": self.sector, "targets": self.targets, "slices": self.slices, "blocks": blocks}
        return fields | asdict(self.bounds)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "SectorPlan":
        blocks = {
            Symmetry(**{key: value for key, value in block.items() if key != "dimension"}): block["dimension"]
            for block in record["blocks"]
        }
        slices = tuple((low, high) for low, high in record["slices"])
        return cls(
            record["sector"],
            SpectralBounds(record["lowest"], record["highest"]),
            tuple(record["targets"]),
            slices,
            blocks,
        )
