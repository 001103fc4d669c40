"""Arrays as JSON values, and columns of any type as one matrix of floats."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Columns = Mapping[str, np.ndarray]

_EXACT_INTEGERS = 2**53  # the largest that a float holds exactly


def array_to_json(array: np.ndarray) -> dict[str, Any]:
    """Complex numbers become pairs, and NaN and the infinities become text, which JSON allows."""
    array = np.asarray(array)
    flat = array.ravel()
    if array.dtype.kind == "c":
        flat = np.column_stack([flat.real, flat.imag]).ravel()
    values = flat.tolist()
    if flat.dtype.kind == "f":
        for position in np.flatnonzero(~np.isfinite(flat)):
            values[position] = str(values[position])
    return {"type": _type_name(array), "shape": list(array.shape), "values": values}


def array_from_json(record: Mapping[str, Any]) -> np.ndarray:
    if record["type"].startswith("complex"):
        flat = np.array(record["values"], float).view(complex).astype(record["type"])
    else:
        flat = np.array(record["values"], record["type"])
    return flat.reshape(record["shape"])


def _type_name(array: np.ndarray) -> str:
    return "str" if array.dtype.kind in "OU" else array.dtype.name


def pack(columns: Columns) -> tuple[np.ndarray, list[dict[str, Any]]]:
    """A matrix, and a description of each of its columns.

    A complex column takes two. Text, and integers too large for a float, are numbered by their `categories`.
    """
    parts, descriptions = [], []
    for name, column in columns.items():
        column = np.asarray(column)
        description: dict[str, Any] = {"name": name, "type": _type_name(column)}
        if column.dtype.kind == "c":
            parts += [column.real, column.imag]
            descriptions += [description | {"part": "real"}, description | {"part": "imaginary"}]
            continue
        too_large = column.dtype.kind in "iu" and np.abs(column).max(initial=0) > _EXACT_INTEGERS
        if description["type"] == "str" or too_large:
            categories, column = np.unique(column, return_inverse=True)
            description["categories"] = categories.tolist()
        parts.append(column)
        descriptions.append(description)
    return (np.column_stack(parts).astype(float) if parts else np.empty((0, 0))), descriptions


def unpack(matrix: np.ndarray, descriptions: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for values, description in zip(matrix.T, descriptions, strict=True):
        name, kind = description["name"], description["type"]
        if description.get("part") == "imaginary":
            columns[name].imag = values
        elif "categories" in description:
            columns[name] = np.array(description["categories"], kind)[values.astype(int)]
        else:
            columns[name] = values.astype(kind)
    return columns


def joined(parts: Sequence[Columns], lengths: Sequence[int] | None = None) -> dict[str, np.ndarray]:
    """The rows of several sets of columns. Where one lacks a column, it gets NaN for floats and otherwise zeros."""
    types = {name: values.dtype for part in parts for name, values in part.items()}
    lengths = lengths or [len(next(iter(part.values()), ())) for part in parts]
    return {
        name: np.concatenate(
            [part[name] if name in part else _blank(length, dtype) for part, length in zip(parts, lengths, strict=True)]
        )
        for name, dtype in types.items()
    }


def _blank(length: int, dtype: np.dtype) -> np.ndarray:
    return np.full(length, np.nan, dtype) if dtype.kind in "fc" else np.zeros(length, dtype)
