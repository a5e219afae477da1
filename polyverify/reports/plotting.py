"""Charts as a matplotlib figure."""

import math
from collections.abc import Sequence
from textwrap import fill

import numpy as np
from matplotlib import rc_context
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from polyverify.escaping import printable
from polyverify.reports.charts import GUIDE, OFFSETS, Bars, Chart, Dots, Image, Line, Mark

_POINTS = 0.75  # in a pixel


def _plain(text: str) -> str:
    """A user's name that holds dollar signs is no formula."""
    return printable(text).replace("$", r"\$")


def _image(axes: Axes, image: Image, chart: Chart) -> None:
    pixels, extent = image.palette[image.pixels], (chart.x.lo, chart.x.hi, chart.y.lo, chart.y.hi)
    axes.imshow(pixels, origin="lower", extent=extent, aspect="auto", interpolation="bilinear")
    if scale := image.scale:
        key = ScalarMappable(Normalize(scale.lo, scale.hi), ListedColormap(image.palette[:-1] / 255))
        axes.figure.colorbar(key, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=_plain(scale.label))
    for code, label in image.classes:
        axes.fill([], [], facecolor=image.colour(code), edgecolor=GUIDE.colour, label=label)


def _mark(axes: Axes, mark: Mark, chart: Chart) -> None:
    style, label = mark.style, mark.label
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
            for x, y, text in mark.within(chart):
                axes.plot(x, y, "o", mfc=face, mec=rim, markersize=size, label=label, clip_on=False)
                axes.annotate(
                    _plain(text),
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
    axes.minorticks_off()
    for drawn_axis, axis in ((axes.xaxis, chart.x), (axes.yaxis, chart.y)):
        ticks = axis.ticks()
        drawn_axis.set_ticks([place for place, _ in ticks], [text for _, text in ticks])
        drawn_axis.set_label_text(_plain(axis.label))
    axes.set_title("\n".join(_plain(text) for text in (chart.title, chart.subtitle) if text), loc="left")
    if chart.image:
        _image(axes, chart.image, chart)
    for mark in chart.marks:
        _mark(axes, mark, chart)
    if chart.shape == "diagram":
        axes.set_axis_off()


def drawn(heading: str, charts: Sequence[Chart]) -> Figure:
    """Not registered with pyplot, so it needs no screen and is freed with its last reference."""
    columns = 2 if len(charts) in (0, 1, 2, 4) else 3
    rows = math.ceil(len(charts) / columns)
    keys: dict[str, Artist] = {}
    with rc_context({"font.size": 9}):
        figure = Figure((4.4 * columns, 3.6 * rows + 1), layout="constrained")
        figure.suptitle(fill(_plain(heading), 52 * columns))
        for place, chart in enumerate(charts):
            _chart(axes := figure.add_subplot(rows, min(columns, len(charts)), place + 1), chart)
            keys |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if keys:
            figure.legend(keys.values(), keys, loc="outside lower center", ncols=2 * columns, frameon=False)
    return figure
