"""Drawing charts with matplotlib: one SVG each for a page, or several in one figure.

Every command that writes a bundle pays for this, so a page's charts use no pyplot and no layout pass.
"""

import base64
import io
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as DrawnAxis
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator
from matplotlib.transforms import Bbox, BboxTransformTo

from polyverify.escaping import printable
from polyverify.reports import styles
from polyverify.reports.charts import (
    Axis,
    Bars,
    Chart,
    Contours,
    Dots,
    Image,
    LegendEntry,
    Polyline,
    legend,
    tick_text,
)
from polyverify.reports.styles import Style

# Lengths are in CSS pixels, of which an inch has 96. A page's column holds three squares, or two wide charts.
WIDTHS = {"square": 300, "wide": 460, "diagram": 460, "thumbnail": 220}
_PER_INCH = 96
_POINTS = 72 / _PER_INCH  # in a pixel
_LETTER = 7.2  # the width of a digit
_LABEL = 20  # the height of a line of text
_STRIP_GAP = 6
_FAR = 20  # in lengths of an axis: curves are cut off here, so that their coordinates stay small
_TEXT_PLACES = {
    "in": (0, 0, "center"),
    "left": (-10, 0, "right"),
    "right": (10, 0, "left"),
    "above": (0, 13, "center"),
}
_SETTINGS: dict[Any, Any] = {
    "font.size": 8.5,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,  # dollar signs in a user's name are no formula
    "axes.edgecolor": styles.GUIDE.colour,
    "axes.labelcolor": styles.SOFT,
    "axes.axisbelow": True,
    "axes.titley": 1,  # a stated place spares a layout pass
    "grid.color": "#eef0f3",
    "xtick.color": styles.SOFT,
    "ytick.color": styles.SOFT,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 1,
    "ytick.major.pad": 1,
    "svg.fonttype": "none",
    "svg.hashsalt": "polyverify",  # the same chart gives the same bytes
}


@contextmanager
def _isolated_style() -> Iterator[None]:
    """Draw with the reports' settings. A user's matplotlib settings neither reach a report nor are changed by one."""
    with matplotlib.rc_context(), warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")  # such as for a letter that only the reader's browser has
        changed = {
            key: default
            for key, default in dict.items(matplotlib.rcParamsDefault)
            if key not in ("backend", "interactive") and dict.get(matplotlib.rcParams, key) != default
        }
        matplotlib.rcParams.update(changed | _SETTINGS)
        yield


def _stroke(style: Style) -> dict[str, Any]:
    """A style as matplotlib's keywords for a line."""
    dashes = (0, (5 / style.width, 4 / style.width)) if style.dashed else "-"
    return {"color": style.colour, "linewidth": _POINTS * style.width, "linestyle": dashes}


def _marker(style: Style) -> dict[str, Any]:
    """A style as matplotlib's keywords for dots."""
    face, rim = ("white", style.colour) if style.dashed else (style.colour, "white")
    return {
        "linestyle": "none",
        "marker": "o",
        "markersize": 2 * _POINTS * style.width,
        "markerfacecolor": face,
        "markeredgecolor": rim,
        "markeredgewidth": 1 if style.dashed or style.width > 4 else 0,
    }


def _artist(mark: Polyline | Dots, chart: Chart) -> Line2D:
    """A curve or dots, in shares of the chart's axes."""
    if isinstance(mark, Polyline):
        x, y = (np.clip(shares, -_FAR, _FAR) for shares in (chart.x.share(mark.x), chart.y.share(mark.y)))
        return Line2D(x, y, solid_capstyle="butt", **_stroke(mark.style))
    x, y = np.reshape([dot[:2] for dot in mark.within(chart)], (-1, 2)).T
    return Line2D(chart.x.share(x), chart.y.share(y), clip_on=False, zorder=3, **_marker(mark.style))


def _write_texts(axes: Axes, dots: Dots, chart: Chart) -> None:
    """Write the texts of some dots, in or beside them."""
    right, up, alignment = _TEXT_PLACES[dots.side]
    colour = _marker(dots.style)["markeredgecolor"] if dots.side == "in" else styles.INK
    for x, y, text in dots.within(chart):
        axes.annotate(
            printable(text),
            (x, y),
            (_POINTS * right, _POINTS * up),
            textcoords="offset points",
            horizontalalignment=alignment,
            verticalalignment="center_baseline",
            color=colour,
            annotation_clip=False,
            zorder=4,
        )


def ticks(axis: Axis, room: float = math.inf) -> dict[float, str]:
    """An axis's ticks with their texts: as many as fit side by side in `room` pixels, and about five at most."""
    if axis.names is not None:
        return dict(enumerate(map(printable, axis.names)))
    for most in (5, 3, 2):
        if axis.log and axis.hi > 5 * axis.lo:
            factors = (1,) if axis.hi > 100 * axis.lo else (1, 2, 5)
            places = LogLocator(subs=factors, numticks=most + 2).tick_values(axis.lo, axis.hi)
        else:
            places = MaxNLocator(most, steps=[1, 2, 5, 10], min_n_ticks=2).tick_values(axis.lo, axis.hi)
        slack = 0 if axis.log else 1e-9 * (axis.hi - axis.lo)
        inside = [0.0 if abs(at) < slack else at for at in places if axis.lo - slack <= at <= axis.hi + slack]
        found = {at: tick_text(at) for at in inside or (axis.lo, axis.hi)}
        if _LETTER * len(found) * (_longest(found.values()) + 1) <= room:
            break
    return found


def _longest(texts: Iterable[str]) -> int:
    """The number of letters in the longest text."""
    return max(map(len, texts), default=0)


def _label(drawn: DrawnAxis, axis: Axis, room: float, grid: bool) -> None:
    """Give a drawn axis its ticks and its label, and grid lines if they are wanted."""
    found = ticks(axis, room)
    drawn.set_minor_locator(NullLocator())
    drawn.set_ticks(list(found), list(found.values()))
    drawn.set_label_text(printable(axis.label))
    drawn.grid(grid and axis.names is None)


def _draw(axes: Axes, chart: Chart) -> None:
    """Draw all of a chart on the axes but its title and its key."""
    if chart.x.log:
        axes.set_xscale("log")
    if chart.y.log:
        axes.set_yscale("log")
    if chart.shape == "diagram":
        axes.set_axis_off()
    else:
        _label(axes.xaxis, chart.x, 0.8 * WIDTHS[chart.shape], grid=not chart.image)
        _label(axes.yaxis, chart.y, math.inf, grid=not chart.image)
    axes.set_xlim(chart.x.lo, chart.x.hi)
    axes.set_ylim(chart.y.lo, chart.y.hi)
    if image := chart.image:
        extent = chart.x.lo, chart.x.hi, chart.y.lo, chart.y.hi
        # Pixels that are larger than the screen's go into the file as they are. Smaller ones are averaged.
        smoothing = "antialiased" if len(image.pixels) > chart.height else "none"
        pixels = image.palette[image.pixels]
        axes.imshow(pixels, origin="lower", extent=extent, aspect="auto", interpolation=smoothing)
    for mark in chart.marks:
        if isinstance(mark, Bars):
            axes.barh(mark.y, mark.lengths, mark.thickness, color=mark.style.colour)
        elif isinstance(mark, Contours):
            stroke: dict[str, Any] = {f"{key}s": [value] for key, value in _stroke(mark.style).items()}
            axes.contour(mark.x, mark.y, mark.values, sorted(set(mark.levels)), **stroke)
        else:
            axes.add_artist(_artist(mark, chart)).set_transform(axes.transAxes)
            if isinstance(mark, Dots) and mark.texts:
                _write_texts(axes, mark, chart)


def _margins(chart: Chart) -> tuple[float, float, float, float]:
    """The room for text at the left, right, bottom and top. Counting letters spares measuring them."""
    if chart.shape == "diagram":
        dots = [mark for mark in chart.marks if isinstance(mark, Dots)]
        left = _longest(text for mark in dots if mark.side == "left" for text in mark.texts)
        right = _longest(text for mark in dots if mark.side == "right" for text in mark.texts)
        return _LETTER * left + 14, _LETTER * right + 14, 2, 8
    beside = _LETTER * _longest(ticks(chart.y).values()) + (_LABEL if chart.y.label else 0)
    overhang = _LETTER * _longest(ticks(chart.x).values()) / 2
    return beside + 8, max(overhang, 10), 2 * _LABEL, 10


def _single(chart: Chart) -> Figure:
    """A figure that holds just this chart."""
    left, right, bottom, top = _margins(chart)
    width = WIDTHS[chart.shape]
    height = bottom + chart.height + top
    figure = Figure((width / _PER_INCH, height / _PER_INCH), dpi=2 * _PER_INCH, frameon=False)
    axes = figure.add_axes((left / width, bottom / height, 1 - (left + right) / width, chart.height / height))
    axes.xaxis.set_label_coords(0.5, (_LABEL + 3) / -chart.height)
    axes.yaxis.set_label_coords((_LABEL - 4 - left) / (width - left - right), 0.5)
    _draw(axes, chart)
    return figure


def _thumbnail(chart: Chart) -> Figure:
    """A figure with a chart's curves and dots alone. Without axes it takes a tenth of the time."""
    strip = chart.below.height + _STRIP_GAP if chart.below else 0
    height = chart.height + strip
    figure = Figure((WIDTHS["thumbnail"] / _PER_INCH, height / _PER_INCH), frameon=False)
    areas = [(chart, Bbox.from_extents(0, strip / height, 1, 1))]
    if chart.below:
        areas.append((chart.below, Bbox.from_extents(0, 0, 1, chart.below.height / height)))
    for part, area in areas:
        frame = Line2D([0, 1, 1, 0, 0], [0, 0, 1, 1, 0], **_stroke(styles.GUIDE))
        marks = [_artist(mark, part) for mark in part.marks if isinstance(mark, Polyline | Dots)]
        for artist in (frame, *marks):
            figure.add_artist(artist).set_transform(BboxTransformTo(area.padded(-0.005)) + figure.transFigure)
    return figure


def image_address(chart: Chart) -> str:
    """The chart as a data address of an SVG. Inside an `img`, it can run nothing and restyle nothing."""
    text = io.StringIO()
    with _isolated_style():
        figure = _thumbnail(chart) if chart.shape == "thumbnail" else _single(chart)
        FigureCanvasSVG(figure).print_svg(text, metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))  # type: ignore[no-untyped-call]
    return "data:image/svg+xml;base64," + base64.b64encode(text.getvalue().encode()).decode()


def _colour_bar(axes: Axes, image: Image, scale: Axis) -> None:
    """Draw the key to an image's colours beside it."""
    norm = LogNorm if scale.log else Normalize
    key = ScalarMappable(norm(scale.lo, scale.hi), ListedColormap(image.palette[:-1] / 255))
    axes.figure.colorbar(key, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=printable(scale.label))


def _handle(entry: LegendEntry) -> Artist:
    """The symbol that matplotlib shows for an entry of the legend."""
    if entry.symbol == "area":
        return Patch(facecolor=entry.style.colour, edgecolor=styles.GUIDE.colour)
    return Line2D([], [], **(_marker if entry.symbol == "dot" else _stroke)(entry.style))


def overview(heading: str, charts: Sequence[Chart]) -> Figure:
    """Charts in a grid. The figure is unknown to pyplot, so it needs no screen and is freed like any object."""
    columns = 2 if len(charts) in (0, 1, 2, 4) else 3
    rows = math.ceil(len(charts) / columns)
    with _isolated_style():
        figure = Figure((4.4 * columns, 3.6 * rows + 1), layout="constrained")
        figure.suptitle(fill(printable(heading), 52 * columns))
        for place, chart in enumerate(charts, 1):
            axes = figure.add_subplot(rows, min(columns, len(charts)), place)
            axes.set_title("\n".join(map(printable, filter(None, (chart.title, chart.subtitle)))), loc="left")
            _draw(axes, chart)
            if chart.image and chart.image.scale:
                _colour_bar(axes, chart.image, chart.image.scale)
        if entries := legend(charts):
            handles = list(map(_handle, entries))
            labels = [printable(entry.label) for entry in entries]
            figure.legend(handles, labels, loc="outside lower center", ncols=2 * columns, frameon=False)
    return figure
