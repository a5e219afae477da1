"""Charts as plain data. `plotting` draws them, so describing a report needs no matplotlib."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyverify.arrays import Floats
from polyverify.digits import resolving
from polyverify.reports.styles import Style

Side = Literal["in", "left", "right", "above"]
Shape = Literal["square", "wide", "thumbnail", "diagram"]
Symbol = Literal["line", "dot", "area"]

_FARTHEST = 1e300  # differences of coordinates must not overflow
_SHADES = 255  # of a colour scale; one more entry of the palette is for values that are not finite


def tick_text(place: float) -> str:
    """A place on an axis, without the noise that stepping in floats leaves in its last digits."""
    rounded = float(f"{place:.13g}") + 0.0
    if rounded == 0 or 1e-3 <= abs(rounded) < 1e10:
        return f"{rounded:.13g}".replace("-", "−")
    return np.format_float_scientific(rounded, trim="-", exp_digits=1).replace("+", "").replace("-", "−")


@dataclass(frozen=True)
class Axis:
    """A labelled range. With `names`, the ticks are those, at 0, 1, 2, ..."""

    label: str
    lo: float
    hi: float
    log: bool = False
    names: Sequence[str] | None = None

    @staticmethod
    def over(label: str, *values: ArrayLike, margin: float = 0.06, log: bool = False) -> "Axis":
        """An axis that holds every finite value, and has a length even if they are all one."""
        known = np.concatenate([np.ravel(group) for group in values]).astype(float)
        if log:
            known = np.log10(known[(known > 1 / _FARTHEST) & (known < _FARTHEST)])
        known = known[np.abs(known) <= _FARTHEST]
        lo, hi = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        size = max(abs(lo), abs(hi))
        if hi - lo > max(1e-11 * size, 1 / _FARTHEST):
            padding = margin * (hi - lo)
        elif log:
            padding = 0.5
        elif hi > lo and size > 1 / _FARTHEST:
            padding = 1e-11 * size  # the narrowest axis whose ticks differ
        else:
            padding = 0.1 * size if size > 1 / _FARTHEST else 1.0
        if log:
            return Axis(label, 10.0 ** max(lo - padding, -300), 10.0 ** min(hi + padding, 300), log=True)
        return Axis(label, lo - padding, hi + padding)

    @staticmethod
    def rows(names: Sequence[str]) -> "Axis":
        """An upright axis with one row for each name, the first at the top."""
        return Axis("", len(names) - 0.5, -0.5, names=names)

    def share(self, values: ArrayLike) -> Floats:
        """How far along the axis the values lie: 0 at `lo` and 1 at `hi`."""
        scale = np.log10 if self.log else np.asarray
        lo, hi = scale(self.lo), scale(self.hi)
        return np.asarray((scale(np.asarray(values, dtype=float)) - lo) / (hi - lo))

    @property
    def end_texts(self) -> list[str]:
        """Both ends, with digits enough to tell them apart."""
        step = 0.1 * abs(self.hi - self.lo)
        return [tick_text(float(f"{end:.{resolving(end, step, 3)}g}")) for end in (self.lo, self.hi)]


@dataclass(frozen=True)
class Polyline:
    """A curve through points. It breaks at every point that is not finite."""

    x: ArrayLike
    y: ArrayLike
    style: Style
    label: str = ""

    @staticmethod
    def levels(x: Axis, heights: ArrayLike, style: Style, label: str = "") -> "Polyline":
        """Horizontal lines across the whole axis."""
        return Polyline(np.tile([x.lo, x.hi, np.nan], np.size(heights)), np.repeat(heights, 3), style, label)

    @staticmethod
    def uprights(places: ArrayLike, y: Axis, style: Style, label: str = "") -> "Polyline":
        """Vertical lines across the whole axis."""
        turned = Polyline.levels(y, places, style)
        return Polyline(turned.y, turned.x, style, label)


@dataclass(frozen=True)
class Dots:
    """Points, with `texts` that are written in them or on one `side` of them."""

    x: ArrayLike
    y: ArrayLike
    style: Style
    label: str = ""
    texts: Sequence[str] = ()
    side: Side = "in"

    def within(self, chart: "Chart") -> list[tuple[float, float, str]]:
        """(x, y, text) of the dots that lie in the chart. One on its frame is drawn whole."""
        x, y = np.ravel(self.x).tolist(), np.ravel(self.y).tolist()
        inside = np.maximum(abs(chart.x.share(x) - 0.5), abs(chart.y.share(y) - 0.5)) < 0.501
        return list(compress(zip(x, y, self.texts or [""] * len(x), strict=True), inside))


@dataclass(frozen=True)
class Bars:
    """Horizontal bars from 0 to `lengths`. `thickness` is in the units of the y axis."""

    lengths: ArrayLike
    y: ArrayLike
    thickness: float
    style: Style
    label: str = ""


@dataclass(frozen=True)
class Contours:
    """The curves on which `values`, given on the grid of `x` and `y`, cross the `levels`."""

    x: Floats
    y: Floats
    values: Floats
    levels: Sequence[float]
    style: Style
    label: str = ""


Mark = Polyline | Dots | Bars | Contours
_SYMBOLS: dict[type, Symbol] = {Polyline: "line", Dots: "dot", Bars: "area", Contours: "line"}


def _rgb(colours: Sequence[str]) -> NDArray[np.uint8]:
    """Colours such as "#0b6e54" as rows of a palette."""
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], dtype=np.uint8)


@dataclass(frozen=True)
class Image:
    """A picture that fills a chart, as places in a palette, the lowest row first. Its key is a `scale` or
    `classes`.
    """

    pixels: NDArray[np.uint8]
    palette: NDArray[np.uint8]
    scale: Axis | None = None
    classes: Sequence[tuple[int, str]] = ()

    @staticmethod
    def shaded(values: Floats, scale: Axis, colours: Sequence[str], missing: str = "#808080") -> "Image":
        """Values on a ramp through the `colours`. Those that are not finite get the colour `missing`."""
        stops = np.linspace(0, _SHADES - 1, len(colours))
        ramp = np.column_stack([np.interp(np.arange(_SHADES), stops, channel) for channel in _rgb(colours).T])
        shades = np.rint((_SHADES - 1) * np.clip(scale.share(values), 0, 1))
        pixels = np.where(np.isfinite(values), shades, _SHADES)
        return Image(pixels.astype(np.uint8), np.vstack([ramp, _rgb([missing])]).astype(np.uint8), scale)

    @staticmethod
    def classed(pixels: Floats, colours: Mapping[str, str]) -> "Image":
        """Each pixel is the place of its class among the named `colours`. The key has the classes that occur."""
        present = [(code, label) for code, label in enumerate(colours) if (pixels == code).any()]
        return Image(pixels.astype(np.uint8), _rgb(list(colours.values())), classes=present)

    def colour(self, index: int) -> str:
        """An entry of the palette, as CSS writes it."""
        return f"#{self.palette[index].tobytes().hex()}"


@dataclass(frozen=True)
class Chart:
    """One picture. `height` is that of its plotting area, in pixels.

    A `diagram` has no frame. A `thumbnail` has no ticks, and may have a strip `below` it on the same x axis.
    """

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark] = ()
    image: Image | None = None
    shape: Shape = "square"
    height: int = 215
    subtitle: str = ""
    below: "Chart | None" = None


@dataclass(frozen=True)
class LegendEntry:
    """What a kind of mark looks like, and what it means."""

    label: str
    symbol: Symbol
    style: Style


def legend(charts: Sequence[Chart]) -> list[LegendEntry]:
    """One entry for each label in the charts."""
    entries = []
    for chart in (part for upper in charts for part in (upper, upper.below) if part):
        if image := chart.image:
            entries += [
                LegendEntry(label, "area", Style(image.colour(code))) for code, label in image.classes
            ]
        entries += [LegendEntry(mark.label, _SYMBOLS[type(mark)], mark.style) for mark in chart.marks]
    return list({entry.label: entry for entry in entries if entry.label}.values())
