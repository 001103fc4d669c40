"""Reading the parts of a store that release 0.1.0 wrote differently. Its metadata has no checksums."""

from pathlib import Path
from typing import Any

import numpy as np

from mpiscar.store import units
from mpiscar.store.records import Batch

BASIS_ARRAYS = ("representative", "weight")
STAGES = ["diagonalize", "analyze", "known", "train", "classify", "report"]


def upgraded_root(attributes: dict[str, Any], has_report: bool) -> dict[str, Any]:
    """With the stages that left no record then. No record has a key, so a new start makes each of them again."""
    unrecorded = {"diagonalize": attributes["diagonalized"], "report": has_report}
    published = {name: {} for name, done in unrecorded.items() if done} | attributes["published"]
    return attributes | {"stages": STAGES, "published": published}


def read_columns(unit: Path) -> dict[str, np.ndarray]:
    """Of a slice, or of a batch's result."""
    types = units.read_attributes(unit, sealed=False).get("columns")
    values = units.read_rows(unit / "values", sealed=False)
    if not isinstance(types, dict) or len(types) != values.shape[1]:
        raise units.damaged(unit / units.METADATA, "its columns do not match")
    return {name: values[:, number].astype(dtype) for number, (name, dtype) in enumerate(types.items())}


def read_basis(block: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    record = units.read_attributes(block / "basis", sealed=False)
    record.pop("arrays", None)  # from a migration that was interrupted
    return record, {name: units.read_rows(block / "basis" / name, sealed=False) for name in BASIS_ARRAYS}


def result_units(slice_path: Path, batch: Batch) -> dict[str, Path]:
    return {unit.name.rpartition("@")[0]: unit for unit in slice_path.glob(f"*@{batch.start}")}
