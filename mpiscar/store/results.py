"""Per-state results. Batches are appended to one journal as they arrive, and then packed into one Zarr array."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import astuple, dataclass
from pathlib import Path

import numpy as np

from mpiscar.errors import MpiscarError
from mpiscar.files import sealed, sync, unsealed, visible
from mpiscar.store import units
from mpiscar.store.encoding import Columns, array_from_json, array_to_json, joined, pack, unpack
from mpiscar.store.paths import RunPaths
from mpiscar.store.records import FORMAT_VERSION, Batch, SliceKey

TABLE = "table"

Results = dict[str, dict[Batch, Columns]]
"""The columns of each batch, under the result's name."""


@dataclass(frozen=True)
class JournalEntry:
    stage: str
    result: str
    batch: Batch
    columns: Mapping[str, Mapping]


def journal_path(paths: RunPaths) -> Path:
    return paths.unfinished / "results.jsonl"


def _replaced_table(paths: RunPaths) -> Path:
    """A folder cannot be replaced in one step, so the old table waits here until the new one is in place."""
    return paths.unfinished / "replaced-table"


def append_to_journal(paths: RunPaths, stage: str, result: str, batch: Batch, columns: Columns) -> None:
    entry: dict[str, object] = {"stage": stage, "result": result, "batch": astuple(batch)}
    entry["columns"] = {name: array_to_json(values) for name, values in columns.items()}
    paths.unfinished.mkdir(exist_ok=True)
    with journal_path(paths).open("a", encoding="utf-8") as file:
        # The first newline ends any line that a crash cut short.
        file.write(f"\n{json.dumps(sealed(entry, version=FORMAT_VERSION))}\n")
        file.flush()
        os.fsync(file.fileno())


def read_journal(paths: RunPaths) -> Iterator[JournalEntry]:
    """A line that fails its checksum is left out, so its batch is done again."""
    try:
        lines = journal_path(paths).read_bytes().splitlines()
    except FileNotFoundError:
        return
    for line in filter(None, lines):
        with suppress(MpiscarError):
            entry = unsealed(line, source=journal_path(paths), newest=FORMAT_VERSION)
            yield JournalEntry(entry["stage"], entry["result"], _batch(entry["batch"]), entry["columns"])


def _batch(record: list) -> Batch:
    key, start, stop = record
    return Batch(SliceKey(*key), start, stop)


def table_path(paths: RunPaths) -> Path | None:
    return next((path for path in (paths.store / TABLE, _replaced_table(paths)) if visible(path)), None)


def read_results(paths: RunPaths, *, table: bool = True) -> Results:
    """Without the `table`, only what the journal holds."""
    entries = list(read_journal(paths))  # first, since the writer removes it only after it has written the table
    path = table_path(paths) if table else None
    results = _read_table(path) if path else {}
    for entry in entries:
        columns = {name: array_from_json(values) for name, values in entry.columns.items()}
        results.setdefault(entry.result, {})[entry.batch] = columns
    return results


def _read_table(path: Path) -> Results:
    attributes = units.read_attributes(path)
    matrix = units.read_rows(path)
    batches = [_batch(record) for record in attributes["batches"]]
    edges = np.cumsum([0, *(batch.stop - batch.start for batch in batches)])
    results: Results = {}
    for name, lacking in attributes["lacking"].items():
        own = [number for number, column in enumerate(attributes["columns"]) if column["result"] == name]
        columns = unpack(matrix[:, own], [attributes["columns"][number] for number in own])
        results[name] = {
            batches[number]: {column: values[edges[number] : edges[number + 1]] for column, values in columns.items()}
            for number in set(range(len(batches))) - set(lacking)
        }
    return results


def write_table(paths: RunPaths, results: Results) -> None:
    """Replace the table and the journal by a table of these results."""
    results = {name: parts for name, parts in results.items() if parts}
    batches = sorted({batch for parts in results.values() for batch in parts})
    matrices, descriptions, lacking = [], [], {}
    for name, parts in results.items():
        lacking[name] = [number for number, batch in enumerate(batches) if batch not in parts]
        lengths = [batch.stop - batch.start for batch in batches]
        columns = joined([parts.get(batch, {}) for batch in batches], lengths)
        if columns:
            matrix, described = pack(columns)
            matrices.append(matrix)
            descriptions += [description | {"result": name} for description in described]

    table, replaced = paths.store / TABLE, _replaced_table(paths)
    unit = units.draft(paths.staging)
    if matrices:
        attributes = {"batches": [astuple(batch) for batch in batches], "columns": descriptions, "lacking": lacking}
        units.write_array(unit, np.hstack(matrices), ["stored_state", "table_column"], attributes)
    if table.exists():
        units.discard(replaced, paths.staging)
        paths.unfinished.mkdir(exist_ok=True)
        table.rename(replaced)
    if matrices:
        units.commit(unit, table)
    units.discard(replaced, paths.staging)
    if journal_path(paths).exists():
        journal_path(paths).unlink()
        sync(paths.unfinished)
