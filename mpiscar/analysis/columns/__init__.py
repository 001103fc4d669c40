"""The columns that are measured on each eigenstate. Each is one `Column`, in a file of this folder."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from mpiscar.analysis.columns.column import Column, SiteStates
from mpiscar.analysis.columns.entropy import ENTROPY
from mpiscar.analysis.columns.magnetisation import SZ_MEAN, SZ_VARIANCE
from mpiscar.analysis.columns.overlap import REFERENCE_OVERLAP
from mpiscar.analysis.columns.participation import PARTICIPATION_RATIO
from mpiscar.errors import InputError
from mpiscar.registry import Registry

if TYPE_CHECKING:
    from mpiscar.basis.model import Model

__all__ = ["COLUMNS", "STANDARD", "Column", "SiteStates", "column_groups"]

STANDARD = (ENTROPY, PARTICIPATION_RATIO, REFERENCE_OVERLAP, SZ_MEAN, SZ_VARIANCE)

COLUMNS: Registry[Column] = Registry("column", *STANDARD)


def column_groups(of_preset: Sequence[Column], model: "Model", of_job: Sequence[Column]) -> list[list[Column]]:
    """All the columns of a run, in the groups that are measured and stored together.

    Columns of one group share a pass over the states. The job's own, and those added from outside, stand apart
    from the standard ones, so that changing them measures nothing else again.
    """
    standard = [column for column in COLUMNS.values() if column in STANDARD]
    added = [column for column in COLUMNS.values() if column not in STANDARD]
    groups = [
        [column for column in group if column.applies(model)] for group in ([*standard, *of_preset], added, of_job)
    ]
    names = [column.name for group in groups for column in group]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"the tables keep the name {name!r} for a column of their own. Choose another name.")
    return [group for group in groups if group]
