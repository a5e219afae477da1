"""The network as a diagram, with its edges weighted."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.model import Formula, Product
from polyverify.reports.charts import (
    FIRST,
    GUIDE,
    SAMPLED,
    SECOND,
    Axis,
    Chart,
    Dots,
    Line,
    Mark,
    Side,
    Style,
)
from polyverify.reports.document import Section
from polyverify.reports.pictures.edges import changed_edges, own_edges
from polyverify.reports.pictures.samples import Sample, finite
from polyverify.reports.pictures.wiring import Changes, Pair, Weights, Wiring, heaviest
from polyverify.reports.wording import counted

_MOST_IN_COLUMN, _MOST_LINES, _NAMED_COLUMNS = 12, 100, 5
_NODE = Style("#1c2530", 5, dashed=True)
_ALONG = np.linspace(0, 1, 17)
_BEND = _ALONG**2 * (3 - 2 * _ALONG)


def _fixed_wires(wiring: Wiring) -> Iterator[Pair]:
    """Into products and formulas, which have no edge functions."""
    for layer, nodes in wiring.model.placed():
        if isinstance(layer, Product | Formula):
            groups = layer.groups if isinstance(layer, Product) else [layer.sources]
            for node, group in zip(nodes, groups, strict=True):
                yield from ((wiring.model.views[source][0], node) for source in group)


def _columns(wiring: Wiring, weights: Weights, wires: Sequence[Pair]) -> list[list[int]]:
    """The heaviest nodes at each distance from the inputs."""
    model, depths = wiring.model, dict.fromkeys(range(wiring.model.inputs), 0)
    loads = dict.fromkeys(range(model.nodes), 0.0)
    for source, target in sorted([*weights, *wires], key=lambda edge: edge[1]):
        depths[target] = max(depths.get(target, 0), depths.setdefault(source, 1) + 1)
        for node in (source, target):
            loads[node] += weights.get((source, target), 0)
    outputs = {model.views[node][0] for node in model.outputs} - set(range(model.inputs))
    depths |= dict.fromkeys(outputs, max(1, *depths.values()))
    columns: dict[int, list[int]] = {}
    for node in sorted(depths, key=lambda node: -loads[node]):
        columns.setdefault(depths[node], []).append(node)
    return [sorted(columns[depth][:_MOST_IN_COLUMN]) for depth in sorted(columns)]


def _wire(start: Floats, end: Floats, style: Style, label: str = "") -> Line:
    # One that skips a column bows, so as not to run through that column's nodes.
    bow = 0.1 * np.sin(np.pi * _ALONG) * (end[0] - start[0] > 1)
    return Line(
        start[0] + (end[0] - start[0]) * _ALONG, start[1] + (end[1] - start[1]) * _BEND + bow, style, label
    )


def _diagram(
    title: str, wiring: Wiring, weights: Weights, top: float, styles: dict[Pair, tuple[Style, str]]
) -> Chart:
    """A weight of `top` gets the widest line."""
    wires = list(_fixed_wires(wiring))
    columns = _columns(wiring, weights, wires)
    places = {
        node: np.array([depth, (row + 0.5) / len(column)])
        for depth, column in enumerate(columns)
        for row, node in enumerate(column)
    }
    visible = {edge: weight for edge, weight in weights.items() if edge[0] in places and edge[1] in places}
    wires = [wire for wire in wires if wire[0] in places and wire[1] in places][:_MOST_LINES]
    dashed = replace(GUIDE, colour="#8a94a0", dashed=True)
    marks: list[Mark] = [_wire(places[a], places[b], dashed, "into a product or formula") for a, b in wires]
    for edge in (shown := heaviest(visible, _MOST_LINES))[::-1]:
        style, label = styles[edge]
        width = 0.4 + 6 * weights[edge] / (top or 1)
        marks.append(_wire(places[edge[0]], places[edge[1]], replace(style, width=width), label))
    for depth, column in enumerate(columns):
        x, y = np.transpose([places[node] for node in column])
        named = depth in (0, len(columns) - 1) or len(columns) <= _NAMED_COLUMNS
        names = [wiring.names[node] for node in column] if named else []
        side: Side = "left" if not depth else "right" if depth == len(columns) - 1 else "above"
        marks.append(Dots(x, y, _NODE, texts=names, side=side))
    subtitle = " – ".join(map(str, wiring.model.widths)) + f" nodes, {counted(len(weights), 'edge')}"
    subtitle += f", of which {len(shown)} are drawn" * (len(shown) < len(weights))
    height = int(np.clip(34 * max(map(len, columns)), 130, 360))
    x_axis = Axis("", -0.02, max(len(columns) - 1, 1) + 0.02)
    return Chart(
        title, x_axis, Axis("", 1, 0, names=()), marks, shape="diagram", height=height, subtitle=subtitle
    )


def compared_networks(
    samples: Sequence[Sample], roles: Sequence[str], links: Sequence[Sequence[float]], box: Floats
) -> Iterator[Section]:
    changes = Changes(samples[0], samples[1], links)
    top = max([0.0, *changes.old.values(), *changes.added.values()])
    if not changes.old and not changes.new:
        return
    both = SAMPLED, "in both models"
    old = {edge: both if edge in changes.pairs else (FIRST, f"only in {roles[0]}") for edge in changes.old}
    new = {edge: (SECOND, f"only in {roles[1]}") if edge in changes.added else both for edge in changes.new}
    charts = [
        _diagram(roles[0][0].upper() + roles[0][1:], changes.before, changes.old, top, old),
        _diagram(roles[1][0].upper() + roles[1][1:], changes.after, changes.new, top, new),
    ]
    first, second = (own.values[own.model.outputs[own.output]] for own in samples)
    if changes.pairs:
        caption = (
            "The wider an edge, the larger its share of the error: how far its change alone would move"
            f" {samples[0].name}."
        )
        if changes.added or len(changes.pairs) < len(changes.old):
            caption += " An edge without a counterpart counts whole."
        if changes.total > 10 * np.abs(finite(second - first)).mean() > 0:
            caption += " Here the changes mostly cancel, so the error is far less than their sum."
    else:
        caption = (
            "No edge has a counterpart in the other model, so the error cannot be laid to single edges."
            " The wider an edge, the more it moves its own model's output."
        )
    height = max(chart.height for chart in charts)
    charts = [replace(chart, height=height) for chart in charts]
    yield Section("The networks", "estimate", caption=caption, charts=charts, placement="folded")
    yield from changed_edges(changes, box, roles)


def own_network(sample: Sample, box: Floats) -> Iterator[Section]:
    wiring = Wiring(sample)
    if weights := wiring.influences():
        chart = _diagram(
            "The model", wiring, weights, max(weights.values()), dict.fromkeys(weights, (SECOND, ""))
        )
        yield Section(
            "The network",
            "estimate",
            caption=f"The wider an edge, the more it moves {sample.name}.",
            charts=[chart],
            placement="folded",
        )
        yield from own_edges(wiring, weights, box)
