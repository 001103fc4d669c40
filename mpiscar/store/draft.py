"""A slice while it is being written."""

import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiscar.communicator import Communicator, to_host
from mpiscar.errors import StoreError
from mpiscar.files import visible
from mpiscar.store import units
from mpiscar.store.amplitudes import AmplitudeWriter
from mpiscar.store.encoding import Columns, array_to_json, joined
from mpiscar.store.records import SliceKey

if TYPE_CHECKING:
    from mpiscar.basis.block import Block
    from mpiscar.store.store import Store

# A batch takes about this much memory in the site basis, but is never so small that its overhead shows.
_BATCH_BYTES = 32e6
_FEWEST_IN_A_BATCH = 16
_MOST_IN_A_BATCH = 256


class SliceDraft:
    """All methods are collective over the ranks that solve the slice. Until `commit`, the store shows nothing of it."""

    def __init__(self, store: "Store", block: "Block", index: int, comm: Communicator) -> None:
        self.key = SliceKey(block.sector.label, block.symmetry.name, index)
        self._store = store
        self._block = block
        self._comm = comm
        self._unit = comm.bcast(units.draft(store.paths.staging) if comm.rank == 0 else Path())
        dtype = float if block.real else complex
        self._amplitudes = AmplitudeWriter(self._unit / "amplitudes", block.dimension, dtype, comm)
        self._columns: list[Columns] = []

    def append(self, vectors: np.ndarray, columns: Columns) -> None:
        """Add further states, in ascending order: this rank's `comm.rows` of them, and the solver's columns."""
        self._amplitudes.append(to_host(vectors))
        self._columns.append({name: np.array(values) for name, values in columns.items()})

    def abandon(self) -> None:
        self._comm.barrier()
        if self._comm.rank == 0:
            shutil.rmtree(self._unit, ignore_errors=True)

    def commit(self, *, method: str, count_proved: bool) -> SliceKey:
        states = self._amplitudes.finish()
        if self._comm.rank == 0:
            store, key = self._store, self.key
            _store_block(store, key, self._block)
            write_solver_columns(self._unit, joined(self._columns) or {"energy": np.empty(0)})
            low, high = store.plans[key.sector].slices[key.index]
            attributes = {
                "low": low,
                "high": high,
                "states": states,
                "states_per_batch": self._states_per_batch(),
                "method": method,
                "count_proved": bool(count_proved),
            }
            units.commit(self._unit, store.slice_path(key), attributes)
            shutil.rmtree(store.checkpoint_path(key), ignore_errors=True)
        return self.key

    def _states_per_batch(self) -> int:
        wanted = _BATCH_BYTES / 8 / self._block.sector.dimension
        wanted = int(np.clip(wanted, _FEWEST_IN_A_BATCH, _MOST_IN_A_BATCH))
        per_chunk = self._amplitudes.states_per_chunk
        return wanted if per_chunk > wanted else per_chunk * math.ceil(wanted / per_chunk)


def write_solver_columns(unit: Path, columns: Columns) -> None:
    """The energies are an array, by name for Xarray. The other columns are its attributes, which takes no file."""
    units.write_array(unit / "energy", columns["energy"], ["state"], other_columns(columns))


def other_columns(columns: Columns) -> dict[str, Any]:
    return {"columns": {name: array_to_json(values) for name, values in columns.items() if name != "energy"}}


def _store_block(store: "Store", key: SliceKey, block: "Block") -> None:
    """Amplitudes mean nothing without the basis that they were written in."""
    path, arrays = store.block_path(key), block.arrays()
    if visible(path / units.METADATA):
        if not _same_arrays(store.block(key, block.sector).arrays(), arrays):
            raise StoreError(
                f"{path} was begun in another basis than this version of mpiscar builds. "
                "Delete that folder, and run the job again."
            )
        return
    attributes = {"block": block.record()}
    if all(map(units.is_small, arrays.values())):
        attributes |= units.write_members(path, arrays)
    else:
        path.mkdir(parents=True, exist_ok=True)
        basis = units.draft(store.paths.staging)
        units.commit(basis, path / "basis", units.write_members(basis, arrays))
    units.write_group(path, attributes)


def _same_arrays(first: Mapping[str, np.ndarray], second: Mapping[str, np.ndarray]) -> bool:
    def same(a: np.ndarray, b: np.ndarray) -> bool:
        if a.shape != b.shape:
            return False
        return np.allclose(a, b) if a.dtype.kind in "fc" else np.array_equal(a, b)

    return first.keys() == second.keys() and all(same(first[name], second[name]) for name in first)
