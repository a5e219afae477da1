"""Small charts of single edges, with their knots and what became of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.reports.charts import FIRST, SAMPLED, SECOND, Axis, Chart, Dots, Line, Mark, Style
from polyverify.reports.document import Section, Table, estimate
from polyverify.reports.pictures.samples import finite
from polyverify.reports.pictures.wiring import Changes, Pair, Weights, Wiring, heaviest
from polyverify.reports.wording import counted

_MOST_EDGES = 16
_CURVE_POINTS = 129
_MOST_KNOTS = 120
_KNOT = Style("#5b6672", 0.9)


@dataclass(frozen=True)
class _Curve:
    values: Floats
    knots: Floats
    style: Style
    role: str

    def marks(self, x: Floats, y: Axis) -> Iterator[Mark]:
        yield Line(x, self.values, self.style, self.role)
        knots, label = self.knots[:: 1 + len(self.knots) // _MOST_KNOTS], f"knots of {self.role}"
        if len(knots) and self.style == FIRST:
            yield Line.uprights(knots, replace(y, hi=y.lo + 0.05 * (y.hi - y.lo)), _KNOT, f"{label} (ticks)")
        elif len(knots):
            yield Dots(knots, np.interp(knots, x, self.values), replace(self.style, width=3.4), label)


def _span(wiring: Wiring, edge: Pair, box: Floats) -> Floats:
    reached = box[edge[0]] if edge[0] < len(box) else wiring.sample.values[edge[0]]
    axis = Axis.over("", reached, margin=0)
    return np.linspace(axis.lo, axis.hi, _CURVE_POINTS)


def _panel(wiring: Wiring, edge: Pair, x: Floats, curves: Sequence[_Curve], subtitle: str) -> Chart:
    axis, below = Axis(wiring.names[edge[0]], x[0], x[-1]), None
    if len(curves) == 2:
        residual = curves[1].values - curves[0].values
        marks = [Line(x, residual, SAMPLED, "residual (lower strip)")]
        below = Chart(
            "Residual", axis, Axis.over("", residual, -residual), marks, shape="thumbnail", height=34
        )
    heights = Axis.over("", *(curve.values for curve in curves), margin=0.1)
    drawn = [mark for curve in curves for mark in curve.marks(x, heights)]
    return Chart(
        wiring.title(edge), axis, heights, drawn, None, "thumbnail", 90 if below else 130, subtitle, below
    )


def _inside(knots: Floats, x: Floats) -> Floats:
    return np.extract((x[0] < knots) & (knots < x[-1]), knots)


def _changed_panel(changes: Changes, edge: Pair, box: Floats, roles: Sequence[str]) -> Chart:
    wiring, x = changes.before, _span(changes.before, edge, box)
    curves = [_Curve(wiring.curve(edge, x), _inside(wiring.knots(edge), x), FIRST, roles[0])]
    if edge in changes.pairs:
        values, knots = changes.successor(edge, x)
        # A constant moves freely between a node's edges and its bias.
        values += finite(curves[0].values - values).mean()
        curves.append(_Curve(values, _inside(knots, x), SECOND, roles[1]))
    pieces = [len(curve.knots) + 1 for curve in curves]
    fate = f"{pieces[0]} → {counted(pieces[1], 'piece')}" if len(curves) == 2 else f"only in {roles[0]}"
    return _panel(wiring, edge, x, curves, fate)


def _lone_panel(wiring: Wiring, edge: Pair, box: Floats, role: str, remark: str = "") -> Chart:
    x = _span(wiring, edge, box)
    curve = _Curve(wiring.curve(edge, x), _inside(wiring.knots(edge), x), SECOND, role)
    return _panel(wiring, edge, x, [curve], remark or counted(len(curve.knots) + 1, "piece"))


def _gallery(text: str, caption: str, panels: Sequence[tuple[Chart, float]], count: int) -> Section:
    """Each panel comes with its share."""
    if count > len(panels):
        text += f" Of {count:,} edges, the {len(panels)} that matter most are shown."
    rows = [(chart.title, chart.subtitle, estimate(100 * share, ".1f")) for chart, share in panels]
    charts = [replace(chart, subtitle=f"{chart.subtitle}, ≈{100 * share:.1f}%") for chart, share in panels]
    caption = f"Each is drawn over the values that its input took in the sample. {caption}"
    table = Table(("Edge", "Form", "Share in %"), rows)
    return Section(
        "Edge by edge", "estimate", text, caption, charts, markdown_table=table, placement="folded"
    )


def changed_edges(changes: Changes, box: Floats, roles: Sequence[str]) -> Iterator[Section]:
    """The second model's edges come first, or those of a heavily pruned one would never be seen."""
    total, sources = changes.total or 1.0, {ours: theirs for theirs, ours in changes.pairs.items()}
    gone = {edge: weight for edge, weight in changes.old.items() if edge not in changes.pairs}
    # Where no sample shows any change, as for a narrow spike, no edge is left out.
    moved = {edge: weight for edge, weight in changes.new.items() if weight or not changes.total}
    panels = []
    for edge in heaviest(moved, _MOST_EDGES - min(len(gone), _MOST_EDGES // 4)):
        if edge in sources:
            panel = _changed_panel(changes, sources[edge], box, roles)
        else:
            panel = _lone_panel(changes.after, edge, box, roles[1], f"only in {roles[1]}")
        panels.append((panel, changes.new[edge] / total))
    for edge in heaviest(gone, _MOST_EDGES - len(panels)):
        panels.append((_changed_panel(changes, edge, box, roles), gone[edge] / total))
    text = "A share is how far an edge's change moves the output, as a part of the sum over all edges."
    caption = f"A counterpart is shifted and rescaled to the units of {roles[0]}." * bool(changes.pairs)
    if idle := len(changes.new) - len(moved):
        text += f" Left out, with a share of 0 at every sampled input: {counted(idle, 'edge')}."
    yield _gallery(text, caption, panels, len(moved) + len(gone))


def own_edges(wiring: Wiring, weights: Weights, box: Floats) -> Iterator[Section]:
    total, edges = sum(weights.values()) or 1.0, heaviest(weights, _MOST_EDGES)
    panels = [(_lone_panel(wiring, edge, box, "the edge"), weights[edge] / total) for edge in edges]
    yield _gallery(
        "A share is an edge's part of all edges' influence on the output.", "", panels, len(weights)
    )
