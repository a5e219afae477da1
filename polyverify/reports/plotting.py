"""Charts as a matplotlib figure."""

import math
from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from polyverify.reports.charts import OFFSETS, Bars, Chart, Dots, Image, Line, Mark
from polyverify.reports.wording import printable

_COLUMNS = 3
_POINTS = 0.75  # in a pixel


def _image(axes: Axes, image: Image, chart: Chart) -> None:
    extent = chart.x.lo, chart.x.hi, chart.y.lo, chart.y.hi
    axes.imshow(
        image.palette[image.pixels], origin="lower", extent=extent, aspect="auto", interpolation="bilinear"
    )
    if image.scale:
        key = ScalarMappable(
            Normalize(image.scale.lo, image.scale.hi), ListedColormap(image.palette[:-1] / 255)
        )
        axes.figure.colorbar(key, ax=axes, label=printable(image.scale.label))
    for code, label in image.classes:
        axes.fill([], [], color=image.colour(code), label=label)


def _mark(axes: Axes, mark: Mark) -> None:
    style, label = mark.style, printable(mark.label)
    match mark:
        case Line():
            dashes, width = "--" if style.dashed else "-", _POINTS * style.width
            axes.plot(mark.x, mark.y, dashes, color=style.colour, linewidth=width, label=label)
        case Bars():
            start, end = (np.clip(own, *axes.get_xlim()) for own in (mark.start, mark.end))
            axes.barh(mark.y, end - start, mark.thickness, start, color=style.colour, label=label)
        case Dots():
            face, rim = ("white", style.colour) if style.dashed else (style.colour, "white")
            size, (right, up, anchor) = 2 * _POINTS * style.width, OFFSETS[mark.side]
            axes.plot(mark.x, mark.y, "o", mfc=face, mec=rim, markersize=size, label=label, clip_on=False)
            for x, y, text in zip(np.ravel(mark.x), np.ravel(mark.y), mark.texts, strict=False):
                axes.annotate(
                    printable(text),
                    (x, y),
                    (_POINTS * right, _POINTS * up),
                    textcoords="offset points",
                    ha={"start": "left", "middle": "center", "end": "right"}[anchor],
                    va="center",
                    color=rim if mark.side == "in" else "black",
                )


def _chart(axes: Axes, chart: Chart) -> None:
    axes.set(xscale="log" if chart.x.log else "linear", yscale="log" if chart.y.log else "linear")
    axes.set(xlim=(chart.x.lo, chart.x.hi), ylim=(chart.y.lo, chart.y.hi), autoscale_on=False)
    axes.set(xlabel=printable(chart.x.label), ylabel=printable(chart.y.label))
    axes.set_title(
        printable(chart.title) + f"\n{printable(chart.subtitle)}" * bool(chart.subtitle), loc="left"
    )
    if chart.image:
        _image(axes, chart.image, chart)
    for mark in chart.marks:
        _mark(axes, mark)
    if chart.y.names is not None:
        axes.set_yticks(range(len(chart.y.names)), list(map(printable, chart.y.names)))
    if chart.shape == "diagram":
        axes.set_axis_off()
    if axes.get_legend_handles_labels()[0]:
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.18), ncols=2, frameon=False)


def drawn(heading: str, charts: Sequence[Chart]) -> Figure:
    """Not registered with pyplot, so it needs no screen and is freed with its last reference."""
    charts = [own for chart in charts for own in (chart, chart.below) if own]
    columns = max(1, min(len(charts), 2 if len(charts) == 4 else _COLUMNS))
    rows = max(1, math.ceil(len(charts) / columns))
    # A user's name that holds dollar signs is no formula.
    with rc_context({"text.parse_math": False, "text.usetex": False, "font.size": 9}):
        figure = Figure((4.4 * max(columns, 2), 4 * rows + 0.6), layout="constrained")
        figure.suptitle(fill(printable(heading), 55 * max(columns, 2)))
        for place, chart in enumerate(charts):
            _chart(figure.add_subplot(rows, columns, place + 1), chart)
    return figure
