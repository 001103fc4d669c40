"""Writing a store. Rank 0 holds the run's lock and writes the root and the results; any rank may commit a slice."""

import json
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import InputError
from mpiscar.store import results, units
from mpiscar.store.amplitudes import AmplitudeWriter
from mpiscar.store.draft import SliceDraft, write_solver_columns
from mpiscar.store.encoding import Columns, pack
from mpiscar.store.paths import RunPaths
from mpiscar.store.published import Record
from mpiscar.store.records import CONVENTIONS, FORMAT_VERSION, Batch, SectorPlan, SliceKey
from mpiscar.store.store import EARLIER, SOLVER_RESULT, Store
from mpiscar.version import __version__

if TYPE_CHECKING:
    from mpiscar.basis.block import Block

_LIBRARIES = ("numpy", "scipy", "numba", "zarr", "slepc4py")
_SOLVER_STAGE = "diagonalize"
_LONG_JOURNAL_BYTES = 200e3  # a shorter one is quicker to read than to pack, and waits for the last stage


class StoreWriter(Store):
    """Methods are for rank 0, unless they say otherwise."""

    stage = ""
    """The stage at work, under whose name `mpiscar status` counts the batches that are written."""

    @classmethod
    def create(cls, folder: Path, attributes: Mapping[str, Any]) -> "StoreWriter":
        """A root that is already there is replaced, and what lies under it stays."""
        paths = RunPaths(folder)
        root = {"format_version": FORMAT_VERSION, "conventions": CONVENTIONS, "versions": _versions()}
        root |= {"sectors": [], "diagonalized": False, "published": {}, **attributes}
        if paths.is_run:
            units.write_group(paths.store, root)
        else:
            units.commit(units.draft(paths.staging), paths.store, root)
        return cls(folder)

    def update(self, **attributes: Any) -> None:
        changed = {key: value for key, value in attributes.items() if self.attributes.get(key) != value}
        if changed:
            self.attributes |= changed
            units.write_group(self.root, self.attributes)

    def follow(self, comm: Communicator) -> None:
        """Collective. Give the other ranks rank 0's view of the store."""
        attributes = comm.bcast(self.attributes)
        if comm.rank:
            self.attributes = attributes
            self._columns.clear()
            for cached in ("plans", "_results"):
                vars(self).pop(cached, None)

    def set_plans(self, plans: Iterable[SectorPlan]) -> None:
        self.plans = {plan.sector: plan for plan in plans}
        self.update(sectors=[plan.record() for plan in self.plans.values()])
        self.write_sector_groups()

    def write_sector_groups(self) -> None:
        """Each holds a copy of its part of the root, from which a damaged root is rebuilt."""
        for label, plan in self.plans.items():
            copy = {"identity": self.identity, "sectors": list(self.plans), "plan": plan.record()}
            units.write_group(self.sector_path(label), copy)

    # Stages

    def publish(self, stage: str, record: Record, *, key: str, needs: Iterable[str] = ()) -> None:
        """Mark a stage as done. `key` is the digest of all that it depends on."""
        self.pack_journal(above=_LONG_JOURNAL_BYTES)
        stored = json.loads(json.dumps(record.to_json(), default=_plain)) | {"key": key, "needs": list(needs)}
        self._set_published(self.published | {stage: stored})

    def withdraw(self, stage: str) -> None:
        """Mark a stage as not done, and with it those that used its results."""
        gone = {stage} | self._users(stage)
        self._set_published({name: record for name, record in self.published.items() if name not in gone})

    def _users(self, stage: str) -> set[str]:
        direct = {name for name, record in self.published.items() if stage in record.get("needs", ())}
        return direct.union(*map(self._users, direct))

    def _set_published(self, published: dict[str, dict[str, Any]]) -> None:
        unused = _data_names(self.published) - _data_names(published)
        self.update(published=published)
        for name in unused:
            self.discard(self.data_path(name))

    # Slices

    def begin_slice(self, block: "Block", index: int, comm: Communicator) -> SliceDraft:
        """Collective over the ranks that solve the slice."""
        return SliceDraft(self, block, index, comm)

    def mark_proved(self, key: SliceKey) -> None:
        """Any one rank may call it, but only rank 0 where the vectors were dropped."""
        attributes = self.slice_attributes(key) | {"count_proved": True}
        if key.path in self._folded:
            self.update(folded_slices=self._folded | {key.path: attributes})
        else:
            units.write_group(self.slice_path(key), attributes)

    def discard_slice(self, key: SliceKey) -> None:
        """It is then to be solved again, and all that was made from it goes too."""
        self.withdraw(_SOLVER_STAGE)
        self.update(diagonalized=False)
        self._forget_results(key)
        self.discard(self.slice_path(key))

    def forget_slices(self) -> None:
        """Discard all slices, with their plans and their checkpoints."""
        for key in self.slices():
            self.discard_slice(key)
            self.remove_checkpoint(key)
        for label in self.plans:
            self.discard(self.sector_path(label))
        self.set_plans([])

    def replace_states(self, key: SliceKey, start: int, amplitudes: np.ndarray, columns: Columns) -> None:
        """Replace consecutive states of a slice, and some of their solver's columns.

        The slice's results go, and so do the records of all stages that read eigenstates.
        """
        stop = start + amplitudes.shape[1]
        solver_columns = self.columns(key)
        for name, values in columns.items():
            solver_columns[name][start:stop] = values

        def changed(states: np.ndarray) -> np.ndarray:
            vectors = self.vectors(key, states)
            inside = (start <= states) & (states < stop)
            vectors[:, inside] = amplitudes[:, states[inside] - start]
            return vectors

        for stage in self._users(_SOLVER_STAGE):
            self.withdraw(stage)
        self._forget_results(key, keep_earlier=self.is_thinned(key))
        self._rewrite_slice(key, self.kept(key), changed, solver_columns, self.slice_attributes(key))

    def thin(self, key: SliceKey, states: Sequence[int] | np.ndarray) -> None:
        """Keep the vectors of only these states of a slice. Its columns and results stay whole."""
        kept = np.intersect1d(states, self.kept(key)).astype(int)
        attributes = self.slice_attributes(key) | {"kept": kept.tolist()}
        if len(kept) == len(self.kept(key)):
            units.write_group(self.slice_path(key), attributes)
        else:
            self._rewrite_slice(key, kept, partial(self.vectors, key), self.columns(key), attributes)

    def _rewrite_slice(
        self,
        key: SliceKey,
        kept: np.ndarray,
        vectors_of: Callable[[np.ndarray], np.ndarray],
        columns: Columns,
        attributes: Mapping[str, Any],
    ) -> None:
        """A crash leaves the old slice or the new one, or else none, which is then solved again."""
        unit = units.draft(self.paths.staging)
        empty = self.vectors(key, [])
        axis = "state" if len(kept) == attributes["states"] else "kept_state"
        writer = AmplitudeWriter(unit / "amplitudes", len(empty), empty.dtype.type, SERIAL, state_axis=axis)
        for batch in self.batches(key):
            writer.append(vectors_of(kept[(batch.start <= kept) & (kept < batch.stop)]))
        writer.finish()
        write_solver_columns(unit, columns)
        self.discard(self.slice_path(key))
        units.commit(unit, self.slice_path(key), attributes)

    def drop_vectors(self) -> None:
        """Fold the slices into the table and the root, which leaves a handful of files."""
        if not self._folded:
            solver = self._results.setdefault(SOLVER_RESULT, {})
            for key in self.slices():
                columns = self.columns(key)
                for batch in self.batches(key):
                    solver[batch] = {name: values[batch.start : batch.stop] for name, values in columns.items()}
            self.pack_results()
            folded = {key.path: self.slice_attributes(key) for key in self.slices()}
            self.update(vectors_dropped=bool(folded), folded_slices=folded)
        for label in self.plans:
            self.discard(self.sector_path(label))

    def checkpoint_folder(self, owner: SliceKey | str) -> Path:
        """Any rank. A folder that lasts between starts. That of a slice is removed when the slice is committed."""
        path = self.checkpoint_path(owner)
        path.mkdir(parents=True, exist_ok=True)
        return path

    def remove_checkpoint(self, owner: SliceKey | str) -> None:
        shutil.rmtree(self.checkpoint_path(owner), ignore_errors=True)

    # Results

    def write_result(self, name: str, batch: Batch, columns: Columns) -> None:
        held = {column: np.asarray(values) for column, values in columns.items()}
        for column, values in held.items():
            if values.shape != (batch.stop - batch.start,):
                raise InputError(
                    f"The column '{column}' must give one value for each of {batch.stop - batch.start} states, "
                    f"and gave an array of shape {values.shape}."
                )
        known = self._results
        results.append_to_journal(self.paths, self.stage, name, batch, held)
        known.setdefault(name, {})[batch] = held

    def pack_results(self) -> None:
        results.write_table(self.paths, self._results)

    def pack_journal(self, *, above: float = 0) -> None:
        """Pack the results if the journal holds more than so many bytes."""
        journal = results.journal_path(self.paths)
        if journal.exists() and journal.stat().st_size > above:
            self.pack_results()

    def _forget_results(self, key: SliceKey, *, keep_earlier: bool = False) -> None:
        stale = [(name, batch) for name, parts in self._results.items() for batch in parts if batch.slice == key]
        if keep_earlier:
            stale = [(name, batch) for name, batch in stale if not name.startswith(EARLIER)]
        for name, batch in stale:
            columns = self._results[name].pop(batch)
            if keep_earlier:
                self._results.setdefault(EARLIER + name, {})[batch] = columns
        if stale:
            self.pack_results()

    def write_frame(self, name: str, columns: Columns) -> None:
        """Store columns of equal length, such as a time series, as one array. List `name` in the record's `data`."""
        matrix, descriptions = pack(columns)
        unit = units.draft(self.paths.staging)
        units.write_array(unit, matrix, [f"{name}_row", f"{name}_column"], {"columns": descriptions})
        self._commit_data(name, unit, None)

    def write_arrays(self, name: str, arrays: Mapping[str, np.ndarray]) -> None:
        """Store named arrays of any shape as a group. List `name` in the record's `data`."""
        unit = units.draft(self.paths.staging)
        self._commit_data(name, unit, units.write_members(unit, arrays))

    def _commit_data(self, name: str, unit: Path, attributes: Mapping[str, Any] | None) -> None:
        if not re.fullmatch(r"[A-Za-z][\w-]*", name) or name == results.TABLE:
            raise InputError(f"A stage's data cannot be named {name!r}. Use letters, digits, _ and -, but not 'table'.")
        self.discard(self.data_path(name))
        units.commit(unit, self.data_path(name), attributes)

    # Files

    def discard(self, unit: Path) -> None:
        self._columns.clear()
        units.discard(unit, self.paths.staging)


def tidy(paths: RunPaths) -> None:
    """Remove what no start will need. Call it holding the lock, while no rank writes."""
    shutil.rmtree(paths.staging, ignore_errors=True)
    for folder in (*paths.unfinished.glob("*/"), paths.unfinished):
        with suppress(OSError):
            folder.rmdir()  # if it is empty


@cache
def _versions() -> dict[str, str]:
    versions = {"mpiscar": __version__, "python": sys.version.split()[0]}
    return versions | {name: found.version for name in _LIBRARIES for found in metadata.distributions(name=name)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise InputError(f"A stage's record holds JSON values only, and not a {type(value).__name__}.")


def _data_names(published: Mapping[str, Mapping[str, Any]]) -> set[str]:
    return {name for record in published.values() for name in record.get("data", ())}
