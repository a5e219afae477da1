"""Charts as data, which both the page and matplotlib draw."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyverify.arrays import Floats
from polyverify.digits import resolving

Side = Literal["in", "left", "right", "above"]
# For a text beside a dot: the pixels to the right and up, and which end of the text is there.
OFFSETS = {
    "in": (0, 0, "middle"),
    "left": (-10, 0, "end"),
    "right": (10, 0, "start"),
    "above": (0, 13, "middle"),
}

_FARTHEST = 1e300  # differences of coordinates must not overflow


@dataclass(frozen=True)
class Style:
    """`width` is a line's, or a dot's radius, in pixels. Dots that are `dashed` are hollow."""

    colour: str
    width: float = 1.5
    dashed: bool = False


# Green is for what the checker accepted, and nothing else.
PROVED = Style("#0b6e54", 2)
PROVED_DOT = Style("#0b6e54", 5.5)
ASKED = Style("#5b6672", 1.2, dashed=True)
FIRST = Style("#b4bcc6", 4)
SECOND = Style("#24589e", 1.6)
SAMPLED = Style("#b4690e", 1.5)
SAMPLED_DOT = Style("#b4690e", 4, dashed=True)
GUIDE = Style("#c9cfd6", 1)


@dataclass(frozen=True)
class Axis:
    """With `names`, the ticks are those, at 0, 1, 2, ..."""

    label: str
    lo: float
    hi: float
    log: bool = False
    names: Sequence[str] | None = None

    @staticmethod
    def over(label: str, *values: ArrayLike, margin: float = 0.06, log: bool = False) -> "Axis":
        """An axis that holds every finite value, and has a length even if they are all one."""
        known = np.concatenate([np.ravel(own) for own in values]).astype(float)
        known = np.log10(known[known > 0]) if log else known
        known = known[np.abs(known) <= _FARTHEST]
        lo, hi = (float(known.min()), float(known.max())) if len(known) else (0.0, 0.0)
        size = max(abs(lo), abs(hi))
        if hi - lo > max(1e-11 * size, 1 / _FARTHEST):
            pad = margin * (hi - lo)
        else:
            pad = 0.5 if log else 0.1 * size if size > 1 / _FARTHEST else 1.0
        lo, hi = lo - pad, hi + pad
        return Axis(label, 10 ** max(lo, -300), 10 ** min(hi, 300), True) if log else Axis(label, lo, hi)

    @staticmethod
    def rows(names: Sequence[str]) -> "Axis":
        return Axis("", len(names) - 0.4, -0.6, names=names)

    def share(self, values: ArrayLike) -> Floats:
        """0 at `lo` and 1 at `hi`."""
        scale = np.log10 if self.log else np.asarray
        lo, hi = scale(self.lo), scale(self.hi)
        return np.asarray((scale(np.asarray(values, dtype=float)) - lo) / (hi - lo))

    def ticks(self, most: int = 5) -> list[tuple[float, str]]:
        if self.names is not None:
            return [(float(place), name) for place, name in enumerate(self.names)]
        if self.log and self.hi > 5 * self.lo:
            decades = range(math.floor(math.log10(self.lo)), math.ceil(math.log10(self.hi)) + 1)
            factors = (1,) if len(decades) > 4 else (1, 2, 5)
            places = [factor * 10.0**decade for decade in decades for factor in factors]
            places = [place for place in places if self.lo <= place <= self.hi]
            places = places[:: 1 + len(places) // (most + 3)]
        else:
            unit = 10.0 ** math.floor(math.log10((self.hi - self.lo) / most))
            options = (
                [k * step for k in range(math.ceil(self.lo / step), math.floor(self.hi / step) + 1)]
                for step in (unit * factor for factor in (10, 5, 2, 1))
            )
            places = min(options, key=lambda own: (len(own) < 2, len(own) > most, abs(len(own) - most)))
            places = places[:: 1 + (len(places) - 1) // max(most, 2)]
        return [(place, _tick_text(place)) for place in places]

    @property
    def end_texts(self) -> list[str]:
        step = 0.1 * abs(self.hi - self.lo)
        return [_tick_text(float(f"{end:.{resolving(end, step, 3)}g}")) for end in (self.lo, self.hi)]


def _tick_text(place: float) -> str:
    rounded = float(f"{place:.13g}")
    if rounded == 0 or 1e-3 <= abs(rounded) < 1e6:
        return f"{rounded:.13g}".replace("-", "−")
    return np.format_float_scientific(rounded, trim="-", exp_digits=1).replace("+", "").replace("-", "−")


@dataclass(frozen=True)
class Line:
    """It breaks at every point that is not finite."""

    x: ArrayLike
    y: ArrayLike
    style: Style
    label: str = ""

    @staticmethod
    def levels(x: Axis, heights: ArrayLike, style: Style, label: str = "") -> "Line":
        return Line(np.tile([x.lo, x.hi, np.nan], np.size(heights)), np.repeat(heights, 3), style, label)

    @staticmethod
    def uprights(places: ArrayLike, y: Axis, style: Style, label: str = "") -> "Line":
        turned = Line.levels(y, places, style)
        return Line(turned.y, turned.x, style, label)


@dataclass(frozen=True)
class Dots:
    """`texts` are written in the dots, or on one `side` of them."""

    x: ArrayLike
    y: ArrayLike
    style: Style
    label: str = ""
    texts: Sequence[str] = ()
    side: Side = "in"

    def within(self, chart: "Chart") -> list[tuple[float, float, str]]:
        """(x, y, text) of the dots that lie in the chart."""
        x, y = np.ravel(self.x).tolist(), np.ravel(self.y).tolist()
        inside = np.maximum(abs(chart.x.share(x) - 0.5), abs(chart.y.share(y) - 0.5)) < 0.501
        return list(compress(zip(x, y, self.texts or [""] * len(x), strict=True), inside))


@dataclass(frozen=True)
class Bars:
    """Level bars from `start` to `end`; `thickness` is in the units of the y axis."""

    start: ArrayLike
    end: ArrayLike
    y: ArrayLike
    thickness: float
    style: Style
    label: str = ""


@dataclass(frozen=True)
class Image:
    """Pixels that fill the chart, the lowest row first. Its key is a colour `scale`, or named `classes`."""

    pixels: NDArray[np.uint8]
    palette: NDArray[np.uint8]
    scale: Axis | None = None
    classes: Sequence[tuple[int, str]] = ()

    @staticmethod
    def shaded(values: Floats, scale: Axis, colours: Sequence[str]) -> "Image":
        """The palette's last entry is for values that are not finite."""
        stops, steps = np.linspace(0, 1, len(colours)), np.linspace(0, 1, 255)
        ramp = np.column_stack([np.interp(steps, stops, channel) for channel in rgb(colours).T])
        pixels = np.where(np.isfinite(values), np.rint(254 * np.clip(scale.share(values), 0, 1)), 255)
        return Image(pixels.astype(np.uint8), np.vstack([ramp, [128] * 3]).astype(np.uint8), scale)

    def colour(self, index: int) -> str:
        return f"#{self.palette[index].tobytes().hex()}"


def rgb(colours: Sequence[str]) -> NDArray[np.uint8]:
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours], dtype=np.uint8)


Mark = Line | Dots | Bars


@dataclass(frozen=True)
class Chart:
    """`height` is in pixels. A `diagram` has no frame, and `below` shares this chart's x axis."""

    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark] = ()
    image: Image | None = None
    shape: Literal["square", "wide", "small", "diagram"] = "square"
    height: int = 230
    subtitle: str = ""
    below: "Chart | None" = None
