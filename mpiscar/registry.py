"""Named objects of one kind: models, columns, stages or solver methods."""

from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar

from mpiscar.errors import InputError, suggestion

Item = TypeVar("Item", bound=Any)  # an object or a class, with an attribute `name`


class Registry(Mapping[str, Item], Generic[Item]):
    """A mapping from names to objects, in the order in which they were added. `kind` is their word in messages."""

    def __init__(self, kind: str, *items: Item) -> None:
        self.kind = kind
        self._items: dict[str, Item] = {item.name: item for item in items}

    def add(self, item: Item) -> Item:
        """An item replaces one of the same name, so that a notebook's cell can run twice."""
        self._items[item.name] = item
        return item

    def remove(self, name: str) -> None:
        del self._items[name]

    def named(self, name: str) -> Item:
        """The item that a user asked for, or an error that suggests the nearest name."""
        if name not in self._items:
            raise InputError(f"there is no {self.kind} '{name}'. {suggestion(name, list(self._items))}")
        return self._items[name]

    def __getitem__(self, name: str) -> Item:
        return self._items[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)
