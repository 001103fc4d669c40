"""The `[sweep]` table: lists of values for any other keys. Its points are all their combinations."""

import copy
import math
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from pydantic import Field, model_validator

from mpiscar.errors import InputError
from mpiscar.settings import Table

MAX_POINTS = 10_000


class SweepTable(Table):
    values: dict[str, tuple[Any, ...]] = Field(
        min_length=1, description="The lists, each written as its own key: see the example."
    )
    keep_vectors: bool = Field(True, description="`false` keeps each point's table and drops its eigenvectors.")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        """Here any key but keep_vectors names a key of the job, which the points' validation checks."""
        if not isinstance(data, Mapping) or isinstance(data.get("values"), Mapping):
            return data
        values = dict(_flattened(data))
        options = {"keep_vectors": values.pop("keep_vectors")} if "keep_vectors" in values else {}
        if not values:
            raise ValueError("name a key to vary, such as model.delta = [0.1, 0.2].")
        for key, choices in values.items():
            if not isinstance(choices, list | tuple | range) or not len(choices):
                raise ValueError(f"{key} needs a list of values, or {{range = N}} for 0 to N - 1.")
        if (points := math.prod(map(len, values.values()))) > MAX_POINTS:
            raise ValueError(f"that makes {points:,} points, and the limit is {MAX_POINTS:,}. Split the sweep.")
        for key, choices in values.items():
            if any(choice in choices[:i] for i, choice in enumerate(choices)):
                raise ValueError(f"{key} lists a value twice, which would count twice in the means. Remove one.")
        return {"values": values, **options}

    def combinations(self) -> list[dict[str, Any]]:
        return [dict(zip(self.values, values, strict=True)) for values in product(*self.values.values())]


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads model.delta as a nested table, and "model.delta" as one key. Both mean the same."""
    for key, value in table.items():
        path = f"{prefix}{key}".lower().replace("model.j", "model.J")  # the only keys with a capital
        if isinstance(value, Mapping) and isinstance(value.get("range"), int):
            yield path, range(value["range"])
        elif isinstance(value, Mapping):
            yield from _flattened(value, f"{path}.")
        else:
            yield path, value.tolist() if hasattr(value, "tolist") else value


def substituted(record: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """A job's record with some keys replaced. A number in a key counts a list's items from 1."""
    changed = copy.deepcopy(dict(record))
    for key, value in values.items():
        holder: Any = changed
        *parents, last = key.split(".")
        for part in parents:
            place = _place(holder, part, key)
            if isinstance(holder, dict) and holder.get(place) is None:
                holder[place] = {}
            holder = holder[place]
        holder[_place(holder, last, key)] = value
    return changed


def _place(holder: Any, part: str, key: str) -> Any:
    if isinstance(holder, dict):
        return next((name for name in holder if name.lower() == part.lower()), part)
    if isinstance(holder, list) and part.isdecimal() and 1 <= int(part) <= len(holder):
        return int(part) - 1
    raise InputError(f"sweep: the job has nothing at {key}. Write a table and a key, as in model.terms.1.coupling.")
