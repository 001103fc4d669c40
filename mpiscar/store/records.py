"""The names of a store's parts, and what it records about each sector."""

from dataclasses import asdict, dataclass
from typing import Any

from mpiscar.basis.symmetry import Symmetry
from mpiscar.spectrum.levels import SpectralBounds

FORMAT_VERSION = 2

CONVENTIONS = {
    "configuration": "an integer in base `levels`, with site 1 as the most significant digit",
    "spin": "Z|1> = +|1> and Z|0> = -|0> for spin 1/2; otherwise level j has Z = j - S",
    "entropy": "von Neumann, in nats, of sites 1..floor(n/2)",
    "participation_ratio": "sum of |amplitude|^4 in the site basis",
    "sz": "sum of Z over the sites that are not frozen",
    "slices": "a slice holds the levels with low <= E < high",
}


@dataclass(frozen=True, order=True)
class SliceKey:
    sector: int
    block: str
    index: int

    @property
    def path(self) -> str:
        """Of its group, from the store's root."""
        return f"sector={self.sector}/{self.block.replace(' ', ',')}/slice={self.index}"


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
        blocks = [symmetry.record() | {"dimension": dimension} for symmetry, dimension in self.blocks.items()]
        slices = [list(edges) for edges in self.slices]
        fields = {"sector": self.sector, "targets": list(self.targets), "slices": slices, "blocks": blocks}
        return fields | asdict(self.bounds)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "SectorPlan":
        return cls(
            sector=record["sector"],
            bounds=SpectralBounds(record["lowest"], record["highest"]),
            targets=tuple(record["targets"]),
            slices=tuple((low, high) for low, high in record["slices"]),
            blocks={Symmetry.from_record(block): block["dimension"] for block in record["blocks"]},
        )
