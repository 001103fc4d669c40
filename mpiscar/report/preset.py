"""What the report asks of a model. Every `[model]` table answers it, so the report knows no preset by name."""

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from mpiscar.basis.model import Model


class Preset(Protocol):
    @property
    def n(self) -> int: ...

    def build(self) -> "Model": ...
