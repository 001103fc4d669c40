"""What a column of the table is, and what its formula is given."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from mpiscar.errors import InputError

if TYPE_CHECKING:
    from mpiscar.basis.model import Model
    from mpiscar.basis.sector import Sector

# What the solver, the later stages and a sweep's tables call their own columns.
_RESERVED = re.compile(
    "energy|residual|sector|block|fragment|total_spin|degeneracy|basis_fixed|known_scar|classifier|q|marked|agreement"
    "|row|scar|candidate|false_discovery_rate|entropy_significance|window_.*|test_q|q_[0-9]+"
    "|significance|reason|kind|source|tower|verdict|entropy_(deficit|rank)|matched_.*"
    "|point|seeds?|states|spacing_ratio|.*_error"
)


@dataclass(frozen=True, eq=False)
class SiteStates:
    """A few states of one sector. `amplitudes` has a row for each, real or complex, over its configurations."""

    model: "Model"
    sector: "Sector"
    amplitudes: np.ndarray

    def __len__(self) -> int:
        return len(self.amplitudes)

    @cached_property
    def probabilities(self) -> np.ndarray:
        """|amplitudes|^2."""
        if np.iscomplexobj(self.amplitudes):
            return self.amplitudes.real**2 + self.amplitudes.imag**2
        return self.amplitudes**2


def _always(model: "Model") -> bool:
    return True


@dataclass(frozen=True)
class Column:
    """One number for each eigenstate. `mpiscar.COLUMNS.add(column)` puts it in every table, sweep and report.

    Args:
        name: Its heading in the table: a letter, and then letters, digits or _.
        description: What it means, in a sentence.
        measure: Gives one real number for each of some `SiteStates`.
        label: The text on an axis, by default the name.
        version: Raise it when the formula changes. Runs then measure the column again when they resume.
        applies: Whether a model has this column.
        logarithmic: Whether figures should use a logarithmic axis where the values span decades.
        phase_blind: Whether the value depends only on probabilities and entanglement, or otherwise survives conjugation
            and a sign for each level of each site. The states at k and -k, or at E and -E, are then measured once.
        settings: Whatever else the values depend on, as text. It is treated like `version`.

    >>> peak = Column("peak", "The largest probability.", lambda states: states.probabilities.max(axis=1))
    >>> peak.key
    'peak/1/'
    """

    name: str
    description: str
    measure: Callable[[SiteStates], ArrayLike]
    _: KW_ONLY
    label: str = ""
    version: int = 1
    applies: Callable[["Model"], bool] = _always
    logarithmic: bool = False
    phase_blind: bool = False
    settings: str = ""

    def __post_init__(self) -> None:
        check_column_name(self.name)
        if not callable(self.measure) or not callable(self.applies):
            raise InputError(f"The column {self.name!r} needs functions for `measure` and `applies`.")

    @property
    def key(self) -> str:
        """Stored values hold for as long as this stays the same."""
        return f"{self.name}/{self.version}/{self.settings}"

    def values(self, states: SiteStates) -> np.ndarray:
        """`measure`, checked."""
        values = np.asarray(self.measure(states))
        if values.shape != (len(states),) or values.dtype.kind not in "biuf":
            raise InputError(
                f"The column {self.name!r} gave {values.dtype} values of shape {values.shape} for {len(states)} "
                "states. Its `measure` must give one real number for each row of `states.amplitudes`."
            )
        return values.astype(float)


def check_column_name(name: str) -> None:
    if not isinstance(name, str) or not re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} names a column, so it takes a letter and then letters, digits or _.")
    if _RESERVED.fullmatch(name):
        raise InputError(f"the tables keep the name {name!r} for a column of their own. Choose another name.")
