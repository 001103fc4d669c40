"""Writing a store. One rank holds the run's lock and writes the root; any rank may commit units."""

import json
import shutil
import sys
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.spectrum.solve import SolvedSlice
from mpiscar.store import units
from mpiscar.store.published import Record
from mpiscar.store.records import CONVENTIONS, FORMAT_VERSION, Batch, SectorPlan, SliceKey
from mpiscar.store.store import STORE_NAME, Store
from mpiscar.version import __version__

_STAGING = ".staging"
_LIBRARIES = ("numpy", "scipy", "numba", "zarr", "slepc4py")
_CHUNK_BYTES = 4e6
_BATCH_BYTES = 32e6


class StoreWriter(Store):
    @classmethod
    def create(cls, folder: Path, identity: Mapping[str, Any]) -> "StoreWriter":
        versions = {"mpiscar": __version__, "python": sys.version.split()[0]}
        versions |= {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}
        attributes = {"format_version": FORMAT_VERSION, **identity, "conventions": CONVENTIONS, "versions": versions}
        progress = {"sectors": [], "diagonalized": False, "published": {}}
        units.commit(units.draft(folder / _STAGING), folder / STORE_NAME, attributes | progress)
        return cls(folder)

    def update(self, **attributes: Any) -> None:
        if changed := {key: value for key, value in attributes.items() if self.attributes.get(key) != value}:
            self.attributes |= changed
            units.write_group(self.root, self.attributes)

    def set_plans(self, plans: Iterable[SectorPlan]) -> None:
        self.plans = {plan.sector: plan for plan in plans}
        for path in dict.fromkeys(
            p for key in self.slices() for p in (self.block_path(key).parent, self.block_path(key))
        ):
            if not (path / units.METADATA).exists():
                units.write_group(path, {})
        self.update(sectors=[plan.record() for plan in self.plans.values()])

    def publish(self, stage: str, record: Record, *, key: str, needs: Iterable[str] = ()) -> None:
        """Mark a stage as done. `key` is the digest of all that it depends on."""
        stored = json.loads(json.dumps(record.to_json())) | {"key": key, "needs": list(needs)}
        self.update(published=self.published | {stage: stored})

    def withdraw(self, stage: str) -> None:
        """Mark a stage as not done, and with it those that used its results."""
        gone = {stage}
        while users := {name for name, record in self.published.items() if gone & set(record.get("needs", ()))} - gone:
            gone |= users
        self.update(published={name: record for name, record in self.published.items() if name not in gone})

    def write_slice(self, solved: SolvedSlice) -> SliceKey:
        """Collective over the communicator that solved it. Chunks go to the ranks in turn, so none holds them all."""
        comm, block, states = solved.comm, solved.block, solved.vectors.shape[1]
        key = SliceKey(block.sector.label, block.symmetry.name, solved.index)
        per_chunk = int(np.clip(_CHUNK_BYTES / 8 / block.dimension, 1, 256))
        unit = comm.bcast(self._draft() if comm.rank == 0 else self.root)
        if comm.rank == 0:
            if not (self.block_path(key) / "basis").is_dir():
                basis = self._draft()
                units.write_array(basis / "representative", block.representatives, ["basis"])
                units.write_array(basis / "weight", block.weights, ["basis", "component"])
                units.commit(
                    basis, self.block_path(key) / "basis", {"cells": block.symmetry.cells, **block.symmetry.labels}
                )
            units.write_array(unit / "energy", solved.columns["energy"], ["state"])  # by name, for xarray
            attributes = units.write_columns(unit, solved.columns, ["state", "column"])
            shape = (states, block.dimension)
            units.create_array(unit / "amplitudes", shape, float, ["state", "basis"], min(per_chunk, states))
        comm.barrier()
        per_batch = per_chunk * int(np.ceil(np.clip(_BATCH_BYTES / 8 / block.sector.dimension, 16, 256) / per_chunk))
        per_write = per_chunk * int(_BATCH_BYTES / _CHUNK_BYTES)
        for turn, start in enumerate(range(0, states, per_write)):
            parts = comm.gather(turn % comm.size, solved.vectors[:, start : start + per_write].T)
            if parts is not None:
                units.write_rows(unit / "amplitudes", start, parts[0] if comm.size == 1 else np.hstack(parts))
        comm.barrier()
        if comm.rank == 0:
            low, high = self.plans[key.sector].slices[key.index]
            attributes |= {"low": low, "high": high, "states": states, "states_per_batch": per_batch}
            units.commit(
                unit, self.slice_path(key), attributes | {"method": solved.method, "count_proved": solved.count_proved}
            )
        return key

    def write_result(self, name: str, batch: Batch, columns: Mapping[str, np.ndarray]) -> None:
        unit = self._draft()
        attributes = units.write_columns(unit, columns, ["batch_state", "result"])
        units.commit(unit, self.result_path(name, batch), attributes | {"first_state": batch.start})

    def drop_vectors(self) -> None:
        self.update(vectors_dropped=True)
        for key in self.slices():
            self.discard(self.slice_path(key) / "amplitudes")

    def discard(self, unit: Path) -> None:
        """Take a unit out in one step, so that a crash cannot leave half of it."""
        if unit.exists():
            unit.rename(self._draft() / "discarded")

    def clear_drafts(self) -> None:
        shutil.rmtree(self.folder / _STAGING, ignore_errors=True)

    def _draft(self) -> Path:
        return units.draft(self.folder / _STAGING)
