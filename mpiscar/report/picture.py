"""A drawn figure: whole as PNG and PDF for papers, and cut into tiles for the page.

A figure that shrinks to a phone's width is unreadable. Its tiles keep their size, and move below each other.
"""

import base64
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox
from PIL import Image

from mpiscar.report.style import DOTS_PER_INCH, CaptionedFigure

_MARGIN = 4  # pixels
_POINTS_PER_INCH = 72


@dataclass(frozen=True)
class Tile:
    """A title, a panel or an entry of the legend. `text` stands for it where it cannot be seen."""

    text: str
    inches: float
    source: str


@dataclass(frozen=True)
class Picture:
    name: str
    heading: str
    caption: str
    png: bytes
    pdf: bytes
    inches: float
    titles: list[Tile]
    panels: list[Tile]
    legend: list[Tile]

    @classmethod
    def of(cls, name: str, drawn: CaptionedFigure) -> "Picture":
        figure = drawn.figure
        figure.set_dpi(DOTS_PER_INCH)
        canvas = FigureCanvasAgg(figure)
        canvas.draw()
        image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        titles = [_tile(image, text.get_text(), text.get_window_extent()) for text in figure.texts]
        panels = [_tile(image, text or drawn.heading, box) for text, box in _panels(figure)]
        legend = [_tile(image, text, box) for legend in figure.legends for text, box in _entries(legend)]
        pdf = io.BytesIO()
        figure.set_layout_engine("none")  # the layout is found; finding it again would double the time
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
        return cls(
            name=name,
            heading=drawn.heading,
            caption=drawn.caption,
            png=_png(image),
            pdf=pdf.getvalue(),
            inches=figure.get_figwidth(),
            titles=titles,
            panels=panels,
            legend=legend,
        )

    @property
    def pdf_source(self) -> str:
        return _data_url("application/pdf", self.pdf)


def _panels(figure: Figure) -> Iterator[tuple[str, Bbox]]:
    """Each panel with its labels, its twin axes and its colour bar."""
    bars = {bar for axes in figure.axes for bar in _colour_bars(axes)}
    by_place: dict[tuple, list[Axes]] = {}
    for axes in figure.axes:
        if axes not in bars:
            by_place.setdefault(axes.get_position().bounds, []).extend([axes, *_colour_bars(axes)])
    for members in by_place.values():
        boxes = [box for axes in members if (box := axes.get_tightbbox())]
        first = members[0]
        labels = " against ".join(filter(None, (first.get_ylabel(), first.get_xlabel())))
        if boxes:
            yield f"{first.get_title('left')} {labels}".strip(), Bbox.union(boxes)


def _colour_bars(axes: Axes) -> list[Axes]:
    return [artist.colorbar.ax for artist in (*axes.collections, *axes.images) if artist.colorbar]


def _entries(legend: Legend) -> Iterator[tuple[str, Bbox]]:
    """Each label, with the mark to its left."""
    for text in legend.get_texts():
        font_pixels = float(text.get_fontsize()) * DOTS_PER_INCH / _POINTS_PER_INCH
        mark_width = (legend.handlelength + legend.handletextpad) * font_pixels
        box = text.get_window_extent()
        yield text.get_text(), Bbox.from_extents(box.x0 - mark_width, box.y0, box.x1, box.y1)


def _tile(image: Image.Image, text: str, box: Bbox) -> Tile:
    left, bottom, right, top = np.clip(box.padded(_MARGIN).extents, 0, [*image.size, *image.size]).round().tolist()
    part = image.crop((left, image.height - top, right, image.height - bottom))
    few_colours = part.quantize(method=Image.Quantize.MAXCOVERAGE)  # a third of the bytes, and white stays white
    return Tile(
        re.sub(r"\\mathrm|[${}]", "", text), part.width / DOTS_PER_INCH, _data_url("image/png", _png(few_colours))
    )


def _png(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, format="png", dpi=(DOTS_PER_INCH, DOTS_PER_INCH))
    return file.getvalue()


def _data_url(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
