"""What the report asks of a model. Every `[model]` table answers it, so the report knows no preset by name."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from mpiscar.analysis.columns import Column
    from mpiscar.basis.model import Model
    from mpiscar.report.findings import Findings
    from mpiscar.report.style import CaptionedFigure


class Preset(Protocol):
    """`models.table.ModelTable` says what each member means, and gives its default."""

    @property
    def title(self) -> str: ...

    @property
    def sector_symbol(self) -> str | None: ...

    def build(self) -> "Model": ...

    def describe(self) -> str: ...

    def energy_unit(self) -> str | None: ...

    def broadening(self) -> float | None: ...

    def columns(self) -> Sequence["Column"]: ...

    def figures(self, findings: "Findings") -> Mapping[str, "CaptionedFigure | None"]: ...
