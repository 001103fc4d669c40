"""Sizes, times, counts and tables as messages show them."""

import io
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

_NEVER_WRAPPED = 100_000  # columns: the text also goes to files and pipes


def size_text(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB", "PB"):
        if count < 999.5 or unit == "PB":
            break
        count /= 1000
    return f"{count:.3g} {unit}"


def time_text(seconds: float) -> str:
    if seconds < 1:
        return "under 1 s"
    unit, length = ("s", 1) if seconds < 100 else ("min", 60) if seconds < 6000 else ("h", 3600)
    return f"{seconds / length:,.0f} {unit}"


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun.

    >>> counted(1, "rank"), counted(1200, "batch", "batches")
    ('1 rank', '1,200 batches')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def path_text(path: Path) -> str:
    """From the working folder, where it lies within that."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def values_text(values: Mapping[str, object]) -> str:
    """The values that a sweep gives its keys at one point.

    >>> values_text({"model.n": 12, "seed": 1})
    'model.n = 12, seed = 1'
    """
    return ", ".join(f"{key} = {value}" for key, value in values.items())


def sentence(phrase: str) -> str:
    """With a capital and a full stop.

    >>> sentence("no QCNN was trained")
    'No QCNN was trained.'
    """
    return f"{phrase[:1].upper()}{phrase[1:].removesuffix('.')}."


def table_text(
    rows: Iterable[Sequence[object]], *, header: Sequence[str] = (), right: Collection[int] = (), indent: int = 0
) -> str:
    """Rows in aligned columns, as plain text. `right` numbers the columns that are aligned to the right.

    >>> print(table_text([("k=0", 5), ("k=10", 120)], header=("block", "levels"), right=[1]))
    block  levels
    k=0         5
    k=10      120
    """
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[Text(str(cell)) for cell in row] for row in ([header, *rows] if header else rows)]
    table = Table.grid(padding=(0, 2))
    for number in range(max(map(len, cells), default=0)):
        table.add_column(justify="right" if number in right else "left")
    for row in cells:
        table.add_row(*row)
    page = io.StringIO()
    Console(file=page, width=_NEVER_WRAPPED, color_system=None, force_jupyter=False).print(table)
    return "\n".join((" " * indent + line).rstrip() for line in page.getvalue().splitlines())
