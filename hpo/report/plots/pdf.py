"""Canvases as vector PDFs with embedded fonts, written by Matplotlib."""

from io import BytesIO
from math import cos, radians, sin

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from hpo.report.plots.canvas import Canvas, Label, Picture, Shape, printable

_FONT = f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf"
_FONT_SCALE = 0.9  # Matplotlib's own font is wider than the Helvetica that layouts assume
_ANCHORS = {"start": 0.0, "middle": 0.5, "end": 1.0}


def pdf(canvas: Canvas | Picture) -> bytes:
    if isinstance(canvas, Picture):
        return canvas.pdf()
    # Publishers refuse Matplotlib's default Type 3 fonts. A user's own style must not apply.
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"pdf.fonttype": 42, "path.simplify": False})
        figure, file = Figure(figsize=(canvas.width / 72, canvas.height / 72)), BytesIO()
        figure.add_artist(_Drawing(canvas))
        figure.savefig(file, format="pdf", metadata={"CreationDate": None})
    return file.getvalue()


class _Drawing(Artist):
    """One artist for the whole canvas, which is several times faster than one for each item."""

    def __init__(self, canvas: Canvas) -> None:
        super().__init__()
        self.canvas = canvas

    def draw(self, renderer: RendererBase) -> None:
        for group in self.canvas.groups:
            for item in group.items:
                if isinstance(item, Label):
                    self._draw_label(renderer, item)
                elif item.paths:
                    self._draw_shape(renderer, item)

    def _draw_shape(self, renderer: RendererBase, shape: Shape) -> None:
        style = renderer.new_gc()
        style.set_foreground(shape.stroke or "black")
        style.set_linewidth(shape.width if shape.stroke else 0)
        style.set_alpha(shape.opacity)
        style.set_dashes(0, shape.dash or None)
        style.set_capstyle("butt" if shape.dash else "round")
        lines = [(*p, p[0] + 0.01, p[1]) if len(p) == 2 else p for p in shape.paths]
        path = Path.make_compound_path(*(Path(np.reshape(line, (-1, 2))) for line in lines))
        upright = Affine2D().scale(1, -1).translate(0, self.canvas.height)
        renderer.draw_path(style, path, upright, to_rgb(shape.fill) if shape.fill else None)

    def _draw_label(self, renderer: RendererBase, label: Label) -> None:
        style, text = renderer.new_gc(), printable(label.text)
        style.set_foreground(label.colour)
        font = FontProperties(fname=_FONT, size=label.size * _FONT_SCALE)
        width = renderer.get_text_width_height_descent(text, font, ismath=False)[0]
        (x, y), back, turn = label.baseline, _ANCHORS[label.anchor] * width, radians(label.angle)
        x, y = x - back * cos(turn), self.canvas.height - y - back * sin(turn)
        renderer.draw_text(style, x, y, text, font, label.angle)
