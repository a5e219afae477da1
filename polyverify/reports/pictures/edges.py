"""Thumbnails of single edges, with their knots and what became of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Dots, Mark, Polyline
from polyverify.reports.document import Section, TextTable, estimate
from polyverify.reports.pictures.samples import finite
from polyverify.reports.pictures.wiring import Changes, Pair, Weights, Wiring, heaviest
from polyverify.reports.styles import Style
from polyverify.reports.wording import counted

_MOST_EDGES = 16
_CURVE_POINTS = 129
_MOST_KNOTS = 120
_KNOT_TICK = Style(styles.SOFT, 0.9)


@dataclass(frozen=True)
class _EdgeCurve:
    """An edge's `values` at the points `x`, in the model that `role` names."""

    x: Floats
    values: Floats
    all_knots: Floats
    style: Style
    role: str

    @property
    def knots(self) -> Floats:
        """The knots that lie inside the drawn range."""
        return np.extract((self.x[0] < self.all_knots) & (self.all_knots < self.x[-1]), self.all_knots)

    def marks(self, y: Axis) -> Iterator[Mark]:
        """The curve and its knots: ticks at the bottom for the first of two models, and else dots."""
        yield Polyline(self.x, self.values, self.style, self.role)
        knots = self.knots[:: 1 + len(self.knots) // _MOST_KNOTS]
        label = f"knots of {self.role}"
        if len(knots) and self.style == styles.FIRST:
            bottom = replace(y, hi=y.lo + 0.05 * (y.hi - y.lo))
            yield Polyline.uprights(knots, bottom, _KNOT_TICK, f"{label} (ticks)")
        elif len(knots):
            yield Dots(knots, np.interp(knots, self.x, self.values), replace(self.style, width=2.6), label)


def _curve(wiring: Wiring, edge: Pair, box: Floats, style: Style, role: str) -> _EdgeCurve:
    """An edge over its input's side of the box, or over the sampled values of its hidden source."""
    source = edge[0]
    axis = Axis.over("", box[source] if source < len(box) else wiring.sample.values[source], margin=0)
    x = np.linspace(axis.lo, axis.hi, _CURVE_POINTS)
    return _EdgeCurve(x, wiring.curve(edge, x), wiring.knots(edge), style, role)


def _thumbnail(wiring: Wiring, edge: Pair, curves: Sequence[_EdgeCurve], subtitle: str) -> Chart:
    """One curve, or two with their residual in a strip below."""
    points = curves[0].x
    x = Axis(wiring.names[edge[0]], points[0], points[-1])
    y = Axis.over("", *(curve.values for curve in curves), margin=0.1)
    marks = [mark for curve in curves for mark in curve.marks(y)]
    chart = Chart(wiring.title(edge), x, y, marks, shape="thumbnail", height=130, subtitle=subtitle)
    if len(curves) == 1:
        return chart
    residual = curves[1].values - curves[0].values
    line = Polyline(points, residual, styles.SAMPLED, "residual (lower strip)")
    strip = Chart("Residual", x, Axis.over("", residual, -residual), [line], shape="thumbnail", height=34)
    return replace(chart, height=90, below=strip)


def _changed(changes: Changes, edge: Pair, box: Floats, roles: Sequence[str]) -> Chart:
    """An edge of the first model, with its counterpart if it has one."""
    before = _curve(changes.before, edge, box, styles.FIRST, roles[0])
    if edge not in changes.pairs:
        return _thumbnail(changes.before, edge, [before], f"only in {roles[0]}")
    values, knots = changes.successor(edge, before.x)
    values += finite(before.values - values).mean()  # a constant moves freely between edges and the bias
    after = _EdgeCurve(before.x, values, knots, styles.SECOND, roles[1])
    subtitle = f"{len(before.knots) + 1} → {counted(len(after.knots) + 1, 'piece')}"
    return _thumbnail(changes.before, edge, [before, after], subtitle)


def _gallery(text: str, caption: str, shares: Sequence[tuple[Chart, float]], count: int) -> Section:
    """The section of thumbnails, each with its share, for some of `count` edges."""
    if count > len(shares):
        text += f" Of {count:,} edges, the {len(shares)} that matter most are shown."
    rows = [(chart.title, chart.subtitle, estimate(100 * share, ".1f")) for chart, share in shares]
    return Section(
        "Edge by edge",
        "estimate",
        text,
        f"Each is drawn over the values that its input took in the sample. {caption}",
        [replace(chart, subtitle=f"{chart.subtitle}, ≈{100 * share:.1f}%") for chart, share in shares],
        markdown_table=TextTable(("Edge", "Form", "Share in %"), rows),
        placement="folded",
    )


def changed_edges(changes: Changes, box: Floats, roles: Sequence[str]) -> Section:
    """The edges that changed most. The second model's come first, or a heavily pruned one's would never show."""
    total = changes.total or 1.0
    predecessors = {new: old for old, new in changes.pairs.items()}
    gone = {edge: weight for edge, weight in changes.old.items() if edge not in changes.pairs}
    # Where no sample shows any change, as for a narrow spike, no edge is left out.
    moved = {edge: weight for edge, weight in changes.new.items() if weight or not changes.total}
    shares = []
    for edge in heaviest(moved, _MOST_EDGES - min(len(gone), _MOST_EDGES // 4)):
        if edge in predecessors:
            chart = _changed(changes, predecessors[edge], box, roles)
        else:
            curve = _curve(changes.after, edge, box, styles.SECOND, roles[1])
            chart = _thumbnail(changes.after, edge, [curve], f"only in {roles[1]}")
        shares.append((chart, moved[edge] / total))
    for edge in heaviest(gone, _MOST_EDGES - len(shares)):
        shares.append((_changed(changes, edge, box, roles), gone[edge] / total))
    text = "A share is how far an edge's change moves the output, as a part of the sum over all edges."
    if idle := len(changes.new) - len(moved):
        text += f" Left out, with a share of 0 at every sampled input: {counted(idle, 'edge')}."
    caption = f"A counterpart is shifted and rescaled to the units of {roles[0]}." if changes.pairs else ""
    return _gallery(text, caption, shares, len(moved) + len(gone))


def model_edges(wiring: Wiring, weights: Weights, box: Floats) -> Section:
    """The edges of one model that move its output most."""
    total = sum(weights.values()) or 1.0
    shares = []
    for edge in heaviest(weights, _MOST_EDGES):
        curve = _curve(wiring, edge, box, styles.SECOND, "the edge")
        chart = _thumbnail(wiring, edge, [curve], counted(len(curve.knots) + 1, "piece"))
        shares.append((chart, weights[edge] / total))
    text = "A share is an edge's part of all edges' influence on the output."
    return _gallery(text, "", shares, len(weights))
