"""The keys of a preset that can stand on any lattice or graph."""

from collections.abc import Mapping
from math import prod
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, Field, model_validator

from mpiscar.basis.graphs import Graph, own_graph, plane_lattice, sites_per_cell
from mpiscar.basis.lattice import MAX_BITS, Lattice
from mpiscar.errors import InputError
from mpiscar.models.table import Boundary, ModelTable
from mpiscar.settings import Lower, OneOrMore


def _as_flag(reach: int) -> bool | int:
    """1 and true are one blockade, so they must be recorded alike."""
    if reach < 0:
        raise ValueError("a blockade reaches over 1 bond or more.")
    return bool(reach) if reach <= 1 else reach


Reach = Annotated[bool | int, AfterValidator(_as_flag)]


class LatticeTable(ModelTable):
    """`sites()` gives the lattice that these keys describe."""

    later_keys: ClassVar[tuple[str, ...]] = (*ModelTable.later_keys, "lattice", "shape", "bonds")

    boundary: Boundary = Field("open", description='Or `"periodic"`. A ladder is periodic only along its legs.')
    lattice: Lower[Literal["chain", "ladder", "square", "honeycomb", "triangular"]] = Field(
        "chain", description="The lattice."
    )
    shape: OneOrMore[Annotated[int, Field(ge=1)]] | None = Field(
        None, description="In place of `n`: the unit cells along each side, or a ladder's rungs and legs."
    )
    bonds: tuple[tuple[int, int], ...] | None = Field(
        None, description="In place of `lattice`: a graph of your own. `n` is then by default its highest site."
    )

    @model_validator(mode="before")
    @classmethod
    def _count_sites(cls, data: Any) -> Any:
        """`n` may be left to `shape` or `bonds`. Their own checks report whatever is wrong with those."""
        keys: dict[str, Any] = (
            {str(key).lower(): value for key, value in data.items()} if isinstance(data, Mapping) else {"n": 0}
        )
        if "n" in keys or (keys.get("shape") is None and keys.get("bonds") is None):
            return data
        try:
            if keys.get("shape") is None:
                n = max(int(site) for bond in keys["bonds"] for site in bond)
            else:
                shape = keys["shape"] if hasattr(keys["shape"], "__iter__") else [keys["shape"]]
                n = _site_count(str(keys.get("lattice", "chain")).strip().lower(), tuple(map(int, shape)))
        except (TypeError, ValueError, KeyError, OverflowError):
            n = 2
        if n > MAX_BITS:
            raise InputError(f"The lattice has {n:,} sites, and the limit is {MAX_BITS}, the bits of a configuration.")
        return {**data, "n": n}

    def _unrecorded(self) -> set[str]:
        """So that a sweep can vary `shape`."""
        return super()._unrecorded() | ({"n"} if self.shape else set())

    def sites(self, *, levels: int = 2, spins: bool = True, frozen: tuple[int, ...] = ()) -> Lattice:
        return Lattice(self.n, self.boundary == "periodic", frozen, levels, spins, self._graph())

    @property
    def is_chain(self) -> bool:
        return self.lattice == "chain" and self.bonds is None

    def _graph(self) -> Graph | None:
        if self.bonds is not None:
            if self.lattice != "chain" or self.shape or self.boundary != "open":
                raise InputError("bonds is a whole graph, so leave out lattice, shape and boundary.")
            return own_graph(self.n, self.bonds)
        if self.lattice == "chain":
            if self.shape not in (None, (self.n,)):
                raise InputError('shape needs a lattice, such as lattice = "square". A chain takes n.')
            return None
        shape = self.shape or ((self.n // 2,) if self.lattice == "ladder" else ())
        if len(_sides(self.lattice, shape)) != 2:
            raise InputError(f"The {self.lattice} lattice takes two numbers of cells, as in shape = [4, 4].")
        if _site_count(self.lattice, shape) != self.n:
            raise InputError(f"This {self.lattice} lattice cannot have n = {self.n} sites. Give shape in place of n.")
        return plane_lattice(self.lattice, *_sides(self.lattice, shape), periodic=self.boundary == "periodic")

    def _shown(self) -> dict[str, Any]:
        return super()._shown() | ({"bonds": len(self.bonds)} if self.bonds else {})

    def heading(self) -> str:
        return self.title if self.is_chain else self.title.replace("chain", "model")

    def resized(self, n: int, **changes: Any) -> ModelTable:
        if not self.is_chain:
            raise InputError("Only a chain can be given another number of sites.")
        return super().resized(n, **{"shape": None, **changes})


def _sides(kind: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A ladder has two legs unless it says otherwise, and [2, L] is L rungs too."""
    if kind != "ladder":
        return shape
    if len(shape) == 1:
        return (shape[0], 2)
    return shape[::-1] if shape[:1] == (2,) else shape


def _site_count(kind: str, shape: tuple[int, ...]) -> int:
    return prod(_sides(kind, shape)) * (1 if kind == "chain" else sites_per_cell(kind))
