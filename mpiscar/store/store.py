"""Reading a store. docs/store.md describes the format."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError, StoreError
from mpiscar.store import units
from mpiscar.store.paths import RunPaths
from mpiscar.store.published import Record
from mpiscar.store.records import Batch, SectorPlan, SliceKey, require_known_format

if TYPE_CHECKING:
    from mpiscar.basis.block import Block

STORE_NAME = "states.zarr"

RecordType = TypeVar("RecordType", bound=Record)


class Store:
    """A view of RUN/states.zarr. The root's attributes are read once; the rest is read on demand."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.paths = RunPaths(self.folder)
        self.root = self.paths.store
        if not self.root.is_dir():
            raise InputError(
                f"{folder} is not a run: it holds no {STORE_NAME}. Give the folder that `mpiscar run` wrote."
            )
        try:
            self.attributes = units.read_attributes(self.root)
            version = self.attributes["format_version"]
        except (StoreError, KeyError, TypeError):
            raise StoreError(
                f"{self.root / units.METADATA} is missing or damaged, and it describes the whole run. "
                "Restore it from a copy, or run the job again in a new folder."
            ) from None
        require_known_format(version, self.folder)

    @property
    def job(self) -> dict[str, Any]:
        """The settings of the job that last ran here."""
        return self.attributes["job"]

    @property
    def diagonalized(self) -> bool:
        return self.attributes["diagonalized"]

    @property
    def published(self) -> dict[str, dict[str, Any]]:
        """For each later stage that has finished, what it recorded."""
        return self.attributes["published"]

    def record(self, kind: type[RecordType]) -> RecordType | None:
        """What a stage published, or None if it has not finished."""
        return kind.from_json(self.published[kind.stage]) if kind.stage in self.published else None

    @property
    def stages(self) -> list[str]:
        """The stages that `mpiscar run` takes the last job through, in order."""
        return self.attributes.get("stages", ["diagonalize", "analyze", "known", "train", "classify", "report"])

    @property
    def has_vectors(self) -> bool:
        return not self.attributes.get("vectors_dropped")

    @cached_property
    def plans(self) -> dict[int, SectorPlan]:
        return {record["sector"]: SectorPlan.from_record(record) for record in self.attributes["sectors"]}

    def slices(self) -> list[SliceKey]:
        """All planned slices, solved or not."""
        return [key for plan in self.plans.values() for key in plan.slice_keys()]

    def has_slice(self, key: SliceKey) -> bool:
        return self.slice_path(key).is_dir()

    def slice_attributes(self, key: SliceKey) -> dict[str, Any]:
        return units.read_attributes(self.slice_path(key))

    def columns(self, key: SliceKey) -> dict[str, np.ndarray]:
        """What the solver recorded of each state: see `spectrum.degenerate.fix_basis`."""
        return units.read_columns(self.slice_path(key))

    def batches(self, key: SliceKey | None = None) -> list[Batch]:
        """The batches of one slice, or of all."""
        if key is None:
            return [batch for key in self.slices() for batch in self.batches(key)]
        attributes = self.slice_attributes(key)
        states, size = attributes["states"], attributes["states_per_batch"]
        return [Batch(key, start, min(start + size, states)) for start in range(0, states, size)]

    def amplitudes(self, batch: Batch) -> np.ndarray:
        """A column for each state, in its block's basis."""
        if not self.has_vectors:
            raise InputError(
                f"{self.folder} kept its table but not its vectors. Run it with sweep.keep_vectors = true."
            )
        return units.read_rows(self.slice_path(batch.slice) / "amplitudes", batch.start, batch.stop).T

    def basis(self, key: SliceKey) -> tuple[np.ndarray, np.ndarray]:
        path = self.block_path(key) / "basis"
        return units.read_rows(path / "representative"), units.read_rows(path / "weight")

    def block(self, key: SliceKey, sector: Sector) -> "Block":
        from mpiscar.basis.block import Block

        return Block(sector, self.plans[key.sector].symmetry(key.block), *self.basis(key))

    def has_result(self, name: str, batch: Batch) -> bool:
        return self.result_path(name, batch).is_dir()

    def result(self, name: str, batch: Batch) -> dict[str, np.ndarray]:
        return units.read_columns(self.result_path(name, batch))

    def results(self, name: str) -> dict[str, np.ndarray]:
        """A result's columns over all batches, in the order of `batches()`."""
        parts = [self.result(name, batch) for batch in self.batches()]
        return {column: np.concatenate([part[column] for part in parts]) for column in (parts[0] if parts else ())}

    def block_path(self, key: SliceKey) -> Path:
        return self.root / f"sector={key.sector}" / key.block.replace(" ", ",")

    def slice_path(self, key: SliceKey) -> Path:
        return self.block_path(key) / f"slice={key.index}"

    def result_path(self, name: str, batch: Batch) -> Path:
        return self.slice_path(batch.slice) / f"{name}@{batch.start}"
