"""The geometry of a chart on the page. Places are percentages, so that text keeps its size at any width."""

import base64
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyverify.reports.charts import Axis, Bars, Chart, Dots, Image, Line, Mark, Style


def png(image: Image) -> str:
    """A data address. Written here because importing an imaging library takes longer than the report."""

    def chunk(kind: bytes, content: bytes) -> bytes:
        return (
            struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))
        )

    height, width = image.pixels.shape
    rows = np.pad(image.pixels[::-1], ((0, 0), (1, 0)))  # each row starts with its filter, 0
    content = (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0))
        + chunk(b"PLTE", image.palette.tobytes())
        + chunk(b"IDAT", zlib.compress(rows.tobytes()))
        + chunk(b"IEND", b"")
    )
    return "data:image/png;base64," + base64.b64encode(content).decode()


def path(line: Line, chart: Chart) -> str:
    """In a view box of 2000 by 2000."""
    shares = np.array([chart.x.share(line.x), 1 - chart.y.share(line.y)])
    shown = np.isfinite(shares).all(axis=0)
    moves = ~np.r_[False, shown[:-1]][shown]
    xs, ys = np.rint(2000 * np.clip(shares[:, shown], -20, 20)).astype(int).tolist()
    return "".join(f"{'M' if move else 'L'}{x} {y}" for move, x, y in zip(moves, xs, ys, strict=True))


def _percent(share: float) -> str:
    return f"{100 * share:.2f}%"


def spots(dots: Dots, chart: Chart) -> Iterator[tuple[str, str, str]]:
    for x, y, text in dots.within(chart):
        yield _percent(float(chart.x.share(x))), _percent(1 - float(chart.y.share(y))), text


def rectangles(bars: Bars, chart: Chart) -> Iterator[tuple[str, ...]]:
    """(x, y, width, height), cut off at the chart's sides."""
    starts, ends = (np.clip(chart.x.share(own), 0, 1) for own in (bars.start, bars.end))
    height = bars.thickness / abs(chart.y.hi - chart.y.lo)
    for start, end, y in zip(starts, ends, chart.y.share(bars.y), strict=True):
        if start <= end:
            yield tuple(map(_percent, (start, 1 - y - height / 2, max(end - start, 0.003), height)))


def ticks(axis: Axis, upright: bool, most: int) -> list[tuple[str, str]]:
    found = axis.ticks(most)
    if not upright and axis.names is None and max((len(text) for _, text in found), default=0) > 6:
        found = axis.ticks(3)
    shares = axis.share([place for place, _ in found]).tolist()
    return [(_percent(1 - at if upright else at), text) for at, (_, text) in zip(shares, found, strict=True)]


def margins(chart: Chart) -> str:
    """Room at the sides for the ticks, or for a diagram's names, in widths of a digit."""
    if chart.shape == "diagram":
        dots = [mark for mark in chart.marks if isinstance(mark, Dots)]
        left, right = (
            [text for own in dots if own.side == side for text in own.texts] for side in ("left", "right")
        )
    else:
        axes = [chart.y, *([chart.below.y] if chart.below else [])]
        left, right = [text for axis in axes for _, text in axis.ticks() + axis.ticks(3)], []
    before, after = (max(map(len, texts), default=0) + 2 for texts in (left, right))
    return f"padding:0 {after}ch 0 {before}ch"


def _sample(mark: Mark) -> Style:
    """A weighted edge, or a numbered dot, at a width that suits a legend."""
    return replace(
        mark.style, width=float(np.clip(mark.style.width, 1.2, 3 if isinstance(mark, Line) else 6))
    )


def legend(charts: Sequence[Chart]) -> list[tuple[str, Style, str]]:
    """(kind, style, label), once for each label in the charts."""
    entries: dict[str, tuple[str, Style, str]] = {}
    for chart in [own for upper in charts for own in (upper, upper.below) if own]:
        if image := chart.image:
            entries |= {label: ("Bars", Style(image.colour(code)), label) for code, label in image.classes}
        entries |= {mark.label: (type(mark).__name__, _sample(mark), mark.label) for mark in chart.marks}
    return [entry for label, entry in entries.items() if label]
