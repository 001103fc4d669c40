"""Checks of what users pass to a run's methods."""

import math
from numbers import Real
from typing import Any

import numpy as np

from mpiscar.errors import InputError


def row_numbers(rows: Any, count: int) -> np.ndarray:
    """The numbers, from 0, that `rows` picks from a table of `count` rows. None picks them all."""
    if rows is None or isinstance(rows, slice):
        rows = _sliced(rows or slice(None), count)
    elif hasattr(rows, "columns"):  # a part of the table, or a list of scars
        rows = rows["row"] if "row" in rows.columns else rows.index
    elif is_one_row(rows) and hasattr(rows, "index"):
        rows = rows.get("row", rows.name)
    picked = np.atleast_1d(_array(rows))
    if picked.dtype.kind == "b" and picked.shape == (count,):
        return np.flatnonzero(picked)
    if picked.ndim == 1 and picked.dtype.kind in "iuf":
        is_row = (picked == np.floor(picked)) & (-count <= picked) & (picked < count)
        if is_row.all():
            return picked.astype(int) % max(count, 1)
    raise InputError(f"Give row numbers below {count}, a mask of that length, or a part of the table.")


def is_one_row(rows: Any) -> bool:
    """Whether it is a row's number, or the row itself as pandas gives it."""
    return isinstance(rows, Real) or (hasattr(rows, "name") and "energy" in getattr(rows, "index", ()))


def _sliced(rows: slice, count: int) -> range | None:
    try:
        return range(count)[rows]
    except (TypeError, ValueError):
        return None


def real_numbers(values: Any, what: str) -> np.ndarray:
    array = _array(values)
    if array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InputError(f"The {what} must all be finite real numbers.")
    return array.astype(float).ravel()


def number_within(value: Any, name: str, low: float, high: float = math.inf) -> float:
    """Both ends are allowed."""
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        span = f"{low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"
        raise InputError(f"{name} must be a number, {span}, not {value!r}.")
    return float(value)


def _array(values: Any) -> np.ndarray:
    try:
        return np.asarray(list(values) if isinstance(values, set | frozenset) else values)
    except ValueError:  # ragged
        return np.asarray(None)
