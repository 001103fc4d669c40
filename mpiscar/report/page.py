"""The HTML page: one file that needs no other and no network. assets/ holds its template, its style and its scripts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from mpiscar.report import payload
from mpiscar.report.picture import Picture
from mpiscar.report.terms import Glossary
from mpiscar.version import __version__

__all__ = ["Contents", "Facts", "Interactive", "Listing", "Picture", "Section", "render"]

_SCRIPTS = ("payload", "elements", "charts", "states", "portrait", "explorer", "sweep", "main")
_BOKEH_SCRIPTS = ("bokeh.min.js", "bokeh-api.min.js")


@dataclass(frozen=True)
class Listing:
    """The first `limit` rows of a frame. `columns` maps each to its heading and its format.

    The cells of a column named `row` lead to that state, and those of `point` to that point of a sweep.
    """

    heading: str
    note: str
    frame: pd.DataFrame
    columns: Mapping[str, tuple[str, str]]
    limit: int = 25

    @property
    def shown(self) -> list[str]:
        """A column with nothing in it is left out."""
        filled = self.frame.columns[self.frame.notna().any()]
        return [name for name in self.columns if name in filled]

    def rows(self) -> list[dict[str, str]]:
        shown = self.shown
        rows = self.frame[shown].head(self.limit).itertuples(index=False)
        return [{name: self._cell(name, value) for name, value in zip(shown, row, strict=True)} for row in rows]

    def _cell(self, column: str, value: Any) -> str:
        if isinstance(value, bool):
            return str(value)
        return "\N{EN DASH}" if pd.isna(value) else format(value, self.columns[column][1])


@dataclass(frozen=True)
class Facts:
    """Labelled sentences. The lines after a sentence's first are shown as code. `rows` link a label to a state."""

    heading: str
    sentences: Mapping[str, str]
    rows: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Interactive:
    """A part that the script of this `name` builds from its `data`, each of which `payload.encode` made."""

    name: str
    heading: str
    note: str
    data: Mapping[str, str]


Section = Picture | Facts | Interactive | list[Listing]
"""Listings of one section stand side by side."""


@dataclass(frozen=True)
class Verdict:
    """`word` is scars, none or undecided. `plainly` is what that means, and `reason` why."""

    word: str
    plainly: str
    reason: str


@dataclass(frozen=True)
class Contents:
    """All that a page shows. `facts` are the summary's sentences, and `settings` the job as text.

    A sweep's page holds those of its `points`.
    """

    title: str
    verdict: Verdict
    warning: str | None
    facts: Mapping[str, str]
    sections: list[Section]
    settings: str
    points: Sequence["Contents"] = ()

    def figure_files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for section in self.sections:
            if isinstance(section, Picture):
                files |= {f"{section.name}.png": section.png, f"{section.name}.pdf": section.pdf}
        return files


def render(contents: Contents) -> str:
    points = [payload.encode(_body(point)) for point in contents.points]
    return _template("page.html").render(
        title=contents.title,
        body=_body(contents),
        points=points,
        style=_asset("page.css"),
        script="\n".join(_asset(f"{name}.js") for name in _SCRIPTS),
        library=payload.compressed(b"\n".join(_bokeh_scripts())),
        version=__version__,
    )


def _body(contents: Contents) -> str:
    return _template("body.html").render(page=contents, glossary=Glossary(), kind=lambda part: type(part).__name__)


def _asset(name: str) -> str:
    return resources.files("mpiscar.report").joinpath("assets", name).read_text(encoding="utf-8")


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(_asset(name))


def _bokeh_scripts() -> Iterator[bytes]:
    """BokehJS draws the plots. Its files are read in place, since importing Bokeh takes as long as a figure does."""
    package = find_spec("bokeh")
    assert package and package.origin
    for name in _BOKEH_SCRIPTS:
        yield (Path(package.origin).parent / "server" / "static" / "js" / name).read_bytes()
