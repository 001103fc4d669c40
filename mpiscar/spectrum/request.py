"""What the solver is asked for, and what it may use."""

from collections.abc import Mapping
from dataclasses import dataclass

from mpiscar.spectrum.levels import Interval


@dataclass(frozen=True)
class Request:
    """A `window`; or `count` levels nearest `target` (an energy, or "scars"); or, with neither, all levels."""

    window: Interval | None = None
    target: float | str | None = None
    count: int = 0
    method: str = "auto"
    device: str = "auto"
    prove: bool = True  # wherever a factor fits
    insist_on_proof: bool = False
    symmetric: bool = True
    blocks: tuple[Mapping[str, int], ...] = ()
    petsc_options: str = ""


@dataclass(frozen=True)
class Machine:
    """`memory` is bytes on each node, `gpu_memory` bytes on each GPU, and `threads` are those of each rank."""

    memory: float
    disk: float
    ranks: int = 1
    ranks_per_node: int = 1
    threads: int = 1
    gpus_per_node: int = 0
    gpu_memory: float = 0

    @property
    def memory_per_rank(self) -> float:
        return self.memory / self.ranks_per_node

    def nodes_of(self, ranks: int) -> int:
        return -(-ranks // self.ranks_per_node)
