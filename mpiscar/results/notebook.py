"""How a run or a sweep shows in a notebook."""

from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING

from mpiscar.errors import MpiscarError

if TYPE_CHECKING:
    import pandas as pd

_ROWS_SHOWN = 10


def as_html(heading: str, table: "Callable[[], pd.DataFrame]") -> str:
    """The heading and the table's ends, or the reason why there is no table yet."""
    try:
        body = table().to_html(max_rows=_ROWS_SHOWN, show_dimensions=True)
    except MpiscarError as error:
        body = f"<p>{escape(str(error))}</p>"
    return f"<p><b>{escape(heading)}</b></p>\n{body}"
