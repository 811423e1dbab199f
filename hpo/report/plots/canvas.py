"""A drawing as a list of shapes and labels, in pixels from the top left, and its SVG form.

Charts are laid out once on a canvas. The report and MLflow get it as SVG, which takes a fraction
of a millisecond and no import of Matplotlib; `pdf` hands the same list to Matplotlib.
"""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from html import escape
from math import cos, pi, sin
from typing import Literal, NamedTuple

INK, MUTED, RULE, GRID = "#1c2430", "#5b6573", "#a9b1bc", "#e7eaee"
FONT_SIZE = 12.0
# Okabe and Ito's palette for colour-blind readers, without its yellow, which fades on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222")
_DASHES = ((), (6.0, 3.0), (1.5, 2.5), (8.0, 2.5, 1.5, 2.5))
# Corners, turn and relative size of a circle, square, triangle, diamond and inverted triangle.
_MARKERS = ((12, 0, 1.0), (4, 0.125, 1.25), (3, 0.75, 1.35), (4, 0, 1.25), (3, 0.25, 1.35))

Anchor = Literal["start", "middle", "end"]
Path = Sequence[float]
"""x0, y0, x1, y1 and so on. A single point is a dot as wide as the stroke."""


class Pen(NamedTuple):
    colour: str
    dash: tuple[float, ...] = ()
    marker: int = 0

    @classmethod
    def nth(cls, n: int) -> "Pen":
        """The style of the nth series. After seven colours, dashes and markers tell them apart."""
        dash = _DASHES[n // len(COLOURS) % len(_DASHES)]
        return cls(COLOURS[n % len(COLOURS)], dash, n % len(_MARKERS))


class Shape(NamedTuple):
    paths: Sequence[Path]
    stroke: str | None = None
    fill: str | None = None
    width: float = 1.0
    dash: tuple[float, ...] = ()
    opacity: float = 1.0


class Label(NamedTuple):
    x: float
    y: float
    """The middle of the line of text."""
    text: str
    anchor: Anchor = "start"
    colour: str = INK
    size: float = FONT_SIZE
    angle: float = 0.0
    """Degrees, counterclockwise."""

    @property
    def baseline(self) -> tuple[float, float]:
        drop, turn = 0.35 * self.size, self.angle * pi / 180
        return self.x + drop * sin(turn), self.y + drop * cos(turn)


class Group(NamedTuple):
    items: Sequence[Shape | Label]
    name: str
    series: str


@dataclass
class Canvas:
    width: float
    height: float
    groups: list[Group] = field(default_factory=list)

    def add(self, *items: Shape | Label, name: str = "", series: str = "") -> None:
        """Add a group of items.

        In a browser, pointing at one with a `name` fades the others. The groups of one `series`
        can be hidden together.
        """
        self.groups.append(Group(items, name, series))

    def svg(self) -> str:
        size = f"{self.width:.0f} {self.height:.0f}"
        parts = [
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" '
            f'width="{self.width:.0f}" height="{self.height:.0f}" fill="none" '
            'font-family="Helvetica,Arial,sans-serif" stroke-linejoin="round">'
            '<rect width="100%" height="100%" fill="#fff"/>'
        ]
        for items, name, series in self.groups:
            body = "".join(_path(i) if isinstance(i, Shape) else _text(i) for i in items)
            title = f"<title>{_xml(name)}</title>" if name else ""
            member = f' data-series="{_xml(series)}"' if series else ""
            parts.append(f"<g{member}>{title}{body}</g>" if name or series else body)
        return "".join(parts) + "</svg>"


@dataclass(frozen=True)
class Picture:
    """A figure that another library drew, in the place of a canvas."""

    width: float
    height: float
    source: bytes
    """An SVG file."""
    pdf: Callable[[], bytes]

    def svg(self) -> str:
        # As an image, so that its styles and ids stay its own.
        size = f'width="{self.width:.0f}" height="{self.height:.0f}"'
        return (
            f'<svg viewBox="0 0 {self.width:.0f} {self.height:.0f}" {size}><image {size} '
            f'href="data:image/svg+xml;base64,{b64encode(self.source).decode()}"/></svg>'
        )


def box(left: float, top: float, right: float, bottom: float) -> Path:
    return left, top, right, top, right, bottom, left, bottom, left, top


def markers(pen: Pen, points: Sequence[tuple[float, float]], radius: float = 3.5) -> Shape:
    """The pen's marker at each point. A dashed pen's markers are hollow."""
    corners, turn, scale = _MARKERS[pen.marker]
    angles = [2 * pi * (turn + n / corners) for n in range(corners + 1)]
    outline = [(radius * scale * cos(a), radius * scale * sin(a)) for a in angles]
    paths = [[c for dx, dy in outline for c in (x + dx, y + dy)] for x, y in points]
    return Shape(paths, pen.colour, "#ffffff" if pen.dash else pen.colour, 1.2)


def text_width(text: str, size: float = FONT_SIZE) -> float:
    """The text's width in pixels, slightly overestimated for Helvetica."""
    return size * sum(
        0.33 if c in " ijlftrI.,:;()[]/-'" else 1.0 if c in "mwMW%@…" or c > "\u2e7f"
        else 0.72 if c.isupper() else 0.58
        for c in text
    )  # fmt: skip


def printable(text: str) -> str:
    """The text with spaces in place of line breaks and the control characters that XML forbids."""
    return re.sub("[\x00-\x1f\x7f\ufffe\uffff]", " ", text)


def _xml(text: str) -> str:
    return escape(printable(text))


def _path(shape: Shape) -> str:
    data = "".join(
        ("M%.1f %.1f" + (" %.1f" * (len(path) - 2) or "h0")) % tuple(path) for path in shape.paths
    )
    style = f' fill="{shape.fill}"' if shape.fill else ""
    if shape.stroke:
        style += f' stroke="{shape.stroke}" stroke-width="{shape.width:g}"'
        dashes = " ".join(map(str, shape.dash))
        style += f' stroke-dasharray="{dashes}"' if dashes else ' stroke-linecap="round"'
    if shape.opacity < 1:
        style += f' opacity="{shape.opacity:.2f}"'
    return f'<path d="{data}"{style}/>'


def _text(label: Label) -> str:
    x, y = label.baseline
    turn = f' transform="rotate({-label.angle:g} {x:.1f} {y:.1f})"' if label.angle else ""
    return (
        f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{label.anchor}" fill="{label.colour}" '
        f'font-size="{label.size:g}"{turn}>{_xml(label.text)}</text>'
    )
