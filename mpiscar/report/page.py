"""The HTML page: one file, with its figures inside it and no scripts."""

import base64
import io
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources
from typing import Any

import jinja2
import pandas as pd

from mpiscar.report.style import CaptionedFigure
from mpiscar.version import __version__


@dataclass(frozen=True)
class Listing:
    """The first `limit` rows of a frame. `columns` maps each to its heading and its format."""

    heading: str
    note: str
    frame: pd.DataFrame
    columns: Mapping[str, tuple[str, str]]
    limit: int = 25

    @property
    def shown(self) -> list[str]:
        """A column with nothing in it is left out."""
        return [name for name in self.columns if name in self.frame and self.frame[name].notna().any()]

    def rows(self) -> list[list[str]]:
        rows = self.frame[self.shown].head(self.limit).itertuples(index=False)
        return [[self._cell(name, value) for name, value in zip(self.shown, row, strict=True)] for row in rows]

    def _cell(self, column: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "\N{EN DASH}" if pd.isna(value) else format(value, self.columns[column][1])


@dataclass(frozen=True)
class Picture:
    name: str
    heading: str
    caption: str
    png: bytes
    pdf: bytes

    @classmethod
    def of(cls, name: str, drawn: CaptionedFigure) -> "Picture":
        png = io.BytesIO()
        pdf = io.BytesIO()
        drawn.figure.savefig(png, format="png")
        drawn.figure.set_layout_engine("none")  # the layout is found; finding it again would double the time
        drawn.figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return cls(name, drawn.heading, drawn.caption, png.getvalue(), pdf.getvalue())

    @property
    def source(self) -> str:
        return "data:image/png;base64," + base64.b64encode(self.png).decode()


Section = Picture | list[Listing]
"""Listings of one section stand side by side."""


@dataclass(frozen=True)
class Contents:
    """All that a page shows. `facts` are the summary's labelled sentences, and `settings` the job as text."""

    title: str
    warning: str | None
    facts: Mapping[str, str]
    sections: list[Section]
    settings: str

    def figure_files(self) -> dict[str, bytes]:
        files: dict[str, bytes] = {}
        for section in self.sections:
            if isinstance(section, Picture):
                files |= {f"{section.name}.png": section.png, f"{section.name}.pdf": section.pdf}
        return files


def render(contents: Contents) -> str:
    text = resources.files("mpiscar.report").joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return environment.from_string(text).render(**vars(contents), version=__version__)
