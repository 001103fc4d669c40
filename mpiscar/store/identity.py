"""Whether two jobs have the same eigenstates."""

from collections.abc import Mapping
from typing import Any


def first_difference(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """Compare two values of `Job.identity`. Returns None if they are the same, and otherwise the key that differs.

    >>> first_difference({"model": {"n": 8, "delta": 0.1}}, {"model": {"n": 8, "delta": 0.2}})
    'model.delta = 0.1, not 0.2'
    """
    for table in wanted:
        old, new = _without_unset(stored.get(table, {})), _without_unset(wanted[table])
        for key in dict.fromkeys([*old, *new]):
            if old.get(key) != new.get(key):
                return f"{table}.{key} = {old.get(key)!r}, not {new.get(key)!r}"
    return None


def _without_unset(value: Any) -> Any:
    """A key that is None counts as absent, since a version that did not have it left it out."""
    if isinstance(value, Mapping):
        return {key: _without_unset(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_without_unset(item) for item in value]
    return value


def model_text(record: Mapping[str, Any]) -> str:
    """A stored model's name and size, without loading its preset."""
    size = f"shape = {record['shape']}" if record.get("shape") else f"n = {record.get('n')}"
    return f"{record['name']}, {size}"
