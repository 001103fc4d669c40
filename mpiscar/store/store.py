"""Reading a store. docs/reference/store.md describes the format."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mpiscar.errors import InputError, StoreError
from mpiscar.files import newer_format, visible
from mpiscar.store import format_1, units
from mpiscar.store.encoding import Columns, array_from_json, joined, unpack
from mpiscar.store.paths import RunPaths
from mpiscar.store.published import Record
from mpiscar.store.records import FORMAT_VERSION, Batch, SectorPlan, SliceKey
from mpiscar.store.results import Results, read_results

if TYPE_CHECKING:
    from mpiscar.basis.block import Block
    from mpiscar.basis.sector import Sector

SOLVER_RESULT = "solver"
"""Where the vectors were dropped, the solver's columns are a result of this name."""
EARLIER = "earlier-"
"""Before a result's name: see `Store.earlier_result`."""

RecordType = TypeVar("RecordType", bound=Record)


class Store:
    """A view of RUN/states.zarr. The root, the columns and the results are read once, and vectors on demand."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.paths = RunPaths(self.folder)
        self.root = self.paths.store
        if not visible(self.root):
            raise InputError(
                f"{folder} is not a run: it holds no {self.root.name}. Give the folder that `mpiscar run` wrote."
            )
        self.attributes = self._read_root()
        self._columns: dict[SliceKey, dict[str, np.ndarray]] = {}

    def _read_root(self) -> dict[str, Any]:
        attributes = units.read_attributes(self.root, sealed=False)
        version = attributes.get("format_version")
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise newer_format(self.folder, version, FORMAT_VERSION)
        if version == 1 and attributes.keys() >= {"job", "selection", "sectors", "diagonalized", "published"}:
            return format_1.upgraded_root(attributes, self.paths.report.is_file())
        return units.read_attributes(self.root)

    @property
    def sealed(self) -> bool:
        """False for format 1, whose metadata has no checksums."""
        return self.attributes["format_version"] > 1

    @property
    def job(self) -> dict[str, Any]:
        """The settings of the job that last ran here."""
        return self.attributes["job"]

    @property
    def identity(self) -> dict[str, Any]:
        """As `Job.identity` gave it for the job whose eigenstates these are."""
        return {"model": self.job["model"], "spectrum": self.attributes["selection"]}

    @property
    def diagonalized(self) -> bool:
        return self.attributes["diagonalized"]

    @property
    def stages(self) -> list[str]:
        """The stages that `mpiscar run` takes the last job through, in order."""
        return self.attributes["stages"]

    @property
    def published(self) -> dict[str, dict[str, Any]]:
        """For each stage that has finished, its record as JSON."""
        return self.attributes["published"]

    def record(self, kind: type[RecordType]) -> RecordType | None:
        """What a stage published, or None if it has not finished."""
        return kind.from_json(self.published[kind.stage]) if kind.stage in self.published else None

    @property
    def has_vectors(self) -> bool:
        return not self.attributes.get("vectors_dropped")

    @cached_property
    def plans(self) -> dict[int, SectorPlan]:
        return {record["sector"]: SectorPlan.from_record(record) for record in self.attributes["sectors"]}

    # Slices

    def slices(self) -> list[SliceKey]:
        """All planned slices, solved or not."""
        return [key for plan in self.plans.values() for key in plan.slice_keys()]

    @property
    def _folded(self) -> dict[str, dict[str, Any]]:
        """The attributes of the slices whose groups went with their vectors."""
        return self.attributes.get("folded_slices", {})

    def has_slice(self, key: SliceKey) -> bool:
        return key.path in self._folded or visible(self.slice_path(key))

    def slice_attributes(self, key: SliceKey) -> dict[str, Any]:
        return self._folded.get(key.path) or units.read_attributes(self.slice_path(key), sealed=self.sealed)

    def columns(self, key: SliceKey) -> dict[str, np.ndarray]:
        """What the solver recorded of each state: see `spectrum.degenerate.fix_basis`."""
        if key not in self._columns:
            self._columns[key] = self._read_columns(key)
        return {name: values.copy() for name, values in self._columns[key].items()}

    def _read_columns(self, key: SliceKey) -> dict[str, np.ndarray]:
        if not self.sealed:
            return format_1.read_columns(self.slice_path(key))
        if key.path in self._folded:
            return joined([self.result(SOLVER_RESULT, batch) for batch in self.batches(key)]) or {"energy": np.empty(0)}
        path = self.slice_path(key) / "energy"
        others = units.read_attributes(path)["columns"]
        return {"energy": units.read_rows(path)} | {name: array_from_json(held) for name, held in others.items()}

    def batches(self, key: SliceKey | None = None) -> list[Batch]:
        """The batches of one slice, or of all that are solved."""
        if key is None:
            return [batch for key in self.slices() if self.has_slice(key) for batch in self.batches(key)]
        attributes = self.slice_attributes(key)
        states, size = attributes["states"], attributes["states_per_batch"]
        return [Batch(key, start, min(start + size, states)) for start in range(0, states, size)]

    def kept(self, key: SliceKey) -> np.ndarray:
        """The numbers of the slice's states whose vectors are stored."""
        attributes = self.slice_attributes(key)
        return np.array(attributes.get("kept", range(attributes["states"])) if self.has_vectors else (), int)

    def is_thinned(self, key: SliceKey) -> bool:
        return "kept" in self.slice_attributes(key)

    def amplitudes(self, batch: Batch) -> np.ndarray:
        """A column for each state, in its block's basis."""
        return self.vectors(batch.slice, range(batch.start, batch.stop))

    def vectors(self, key: SliceKey, states: Sequence[int] | np.ndarray) -> np.ndarray:
        """The same for any states of a slice. All that lie between the first and the last are read."""
        if not self.has_vectors:
            raise InputError(
                f"{self.folder} kept its table but not its vectors. Run it with sweep.keep_vectors = true."
            )
        kept = self.kept(key)
        if not np.isin(states, kept).all():
            raise InputError(
                f"{self.folder} kept the vectors of only some states: the table's column `has_vector` marks them. "
                'Choose among those, or run the job again with storage.vectors = "all".'
            )
        places = np.searchsorted(kept, states)
        first, stop = (int(places.min()), int(places.max()) + 1) if len(places) else (0, 0)
        rows = units.read_rows(self.slice_path(key) / "amplitudes", first, stop, sealed=self.sealed)
        return (rows if np.array_equal(places, np.arange(first, stop)) else rows[places - first]).T

    def block(self, key: SliceKey, sector: "Sector") -> "Block":
        from mpiscar.basis.block import Block

        if not self.sealed:
            return Block.restore(sector, *format_1.read_basis(self.block_path(key)))
        record = units.read_attributes(self.block_path(key))["block"]
        return Block.restore(sector, record, units.read_members(self.basis_path(key)))

    # Per-state results

    @cached_property
    def _results(self) -> Results:
        if self.sealed:
            return read_results(self.paths)
        results: Results = {}
        for batch in self.batches():
            for name, unit in format_1.result_units(self.slice_path(batch.slice), batch).items():
                results.setdefault(name, {})[batch] = format_1.read_columns(unit)
        return results

    def has_result(self, name: str, batch: Batch) -> bool:
        return batch in self._results.get(name, ())

    def result(self, name: str, batch: Batch) -> dict[str, np.ndarray]:
        if not self.has_result(name, batch):
            raise StoreError(f"{self.root} lacks the result '{name}' of some states. Run the job again to redo it.")
        return dict(self._results[name][batch])

    def earlier_result(self, name: str, batch: Batch) -> Columns:
        """What a thinned batch measured before some of its states were replaced. It still holds for the dropped."""
        return self._results.get(EARLIER + name, {}).get(batch, {})

    def measured(self, key: SliceKey) -> dict[str, np.ndarray]:
        """The columns of all results that cover a slice. Of two with one name, it gives the later."""
        batches = self.batches(key)
        whole = [parts for parts in self._results.values() if all(batch in parts for batch in batches)]
        return {name: values for parts in whole for name, values in joined([parts[b] for b in batches]).items()}

    def results(self, name: str) -> dict[str, np.ndarray]:
        """A result's columns over all stored states, in the order of `batches()`."""
        batches = self.batches()
        return joined([self.result(name, batch) for batch in batches], [batch.stop - batch.start for batch in batches])

    # What stages store besides

    def has_data(self, name: str) -> bool:
        return visible(self.data_path(name))

    def frame(self, name: str) -> dict[str, np.ndarray]:
        """The columns that were given to `write_frame`."""
        path = self.data_path(name)
        return unpack(units.read_rows(path), units.read_attributes(path)["columns"])

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """The arrays that were given to `write_arrays`."""
        return units.read_members(self.data_path(name))

    # Paths

    def sector_path(self, label: int) -> Path:
        return self.root / f"sector={label}"

    def block_path(self, key: SliceKey) -> Path:
        return self.slice_path(key).parent

    def basis_path(self, key: SliceKey) -> Path:
        """The group that holds the block's arrays: the block's own, if they are small."""
        block = self.block_path(key)
        return block if "arrays" in units.read_attributes(block) else block / "basis"

    def slice_path(self, key: SliceKey) -> Path:
        return self.root / key.path

    def data_path(self, name: str) -> Path:
        return self.root / name

    def checkpoint_path(self, owner: SliceKey | str) -> Path:
        name = owner if isinstance(owner, str) else owner.path.replace("/", ",")
        return self.paths.unfinished / f"checkpoint-{name}"
