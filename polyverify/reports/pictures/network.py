"""The network as a diagram, in which an edge's width shows its weight."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats
from polyverify.model import Formula, Product
from polyverify.model.layers import sources_of
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Dots, Mark, Polyline, Side
from polyverify.reports.document import Section
from polyverify.reports.pictures.edges import changed_edges, model_edges
from polyverify.reports.pictures.samples import Sample, finite
from polyverify.reports.pictures.wiring import Changes, Pair, Weights, Wiring, heaviest
from polyverify.reports.styles import Style
from polyverify.reports.wording import capitalised, counted

_MOST_IN_COLUMN = 12
_MOST_LINES = 100
_MOST_NAMED_COLUMNS = 5  # in a deeper network, only the inputs and the outputs are named
_NODE = Style(styles.INK, 5, dashed=True)
_PLAIN_WIRE = Style("#8a94a0", 1, dashed=True)
_ALONG = np.linspace(0, 1, 17)
_BEND = _ALONG**2 * (3 - 2 * _ALONG)  # level at both ends


def _plain_wires(wiring: Wiring) -> Iterator[Pair]:
    """The connections into products and formulas, which have no edge functions."""
    for layer, nodes in wiring.model.placed():
        if isinstance(layer, Product | Formula):
            for row, node in enumerate(nodes):
                yield from ((wiring.model.views[source][0], node) for source in sources_of(layer, row))


def _columns(wiring: Wiring, weights: Weights, wires: Sequence[Pair]) -> list[list[int]]:
    """The nodes at each distance from the inputs: those whose edges weigh most, if there are many."""
    model = wiring.model
    depths = dict.fromkeys(range(model.inputs), 0)
    loads = dict.fromkeys(range(model.nodes), 0.0)
    for source, target in sorted([*weights, *wires], key=lambda edge: edge[1]):
        depths.setdefault(source, 1)  # a constant node has no edge into it
        depths[target] = max(depths.get(target, 0), depths[source] + 1)
        for node in (source, target):
            loads[node] += weights.get((source, target), 0)
    outputs = {model.views[node][0] for node in model.outputs} - set(range(model.inputs))
    depths |= dict.fromkeys(outputs, max(1, *depths.values()))
    columns: dict[int, list[int]] = {}
    for node in sorted(depths, key=lambda node: -loads[node]):
        columns.setdefault(depths[node], []).append(node)
    return [sorted(columns[depth][:_MOST_IN_COLUMN]) for depth in sorted(columns)]


def _wire(start: Floats, end: Floats, style: Style, label: str) -> Polyline:
    """A curve from node to node. One that skips a column bows, so as not to run through that column's nodes."""
    across, down = end - start
    bow = 0.1 * np.sin(np.pi * _ALONG) if across > 1 else 0
    return Polyline(start[0] + across * _ALONG, start[1] + down * _BEND + bow, style, label)


def _nodes(wiring: Wiring, columns: Sequence[Sequence[int]], places: Mapping[int, Floats]) -> Iterator[Dots]:
    """The nodes of each column as dots, with their names where there is room."""
    for depth, column in enumerate(columns):
        side: Side = "above"
        if depth in (0, len(columns) - 1):
            side = "right" if depth else "left"
        named = side != "above" or len(columns) <= _MOST_NAMED_COLUMNS
        x, y = np.transpose([places[node] for node in column])
        yield Dots(x, y, _NODE, texts=[wiring.names[node] for node in column] if named else [], side=side)


def _diagram(
    title: str, wiring: Wiring, weights: Weights, top: float, looks: Mapping[Pair, tuple[Style, str]]
) -> Chart:
    """One network. `looks` gives each edge's style and label, and a weight of `top` gets the widest line."""
    wires = list(_plain_wires(wiring))
    columns = _columns(wiring, weights, wires)
    places = {
        node: np.array([depth, (row + 0.5) / len(column)])
        for depth, column in enumerate(columns)
        for row, node in enumerate(column)
    }
    marks: list[Mark] = [
        _wire(places[source], places[target], _PLAIN_WIRE, "into a product or formula")
        for source, target in wires
        if source in places and target in places
    ]
    del marks[_MOST_LINES:]
    visible = {edge: weight for edge, weight in weights.items() if edge[0] in places and edge[1] in places}
    shown = heaviest(visible, _MOST_LINES)
    for edge in reversed(shown):
        style, label = looks[edge]
        width = 0.4 + 6 * weights[edge] / (top or 1)
        marks.append(_wire(places[edge[0]], places[edge[1]], replace(style, width=width), label))
    marks += _nodes(wiring, columns, places)
    subtitle = " – ".join(map(str, wiring.model.widths)) + f" nodes, {counted(len(weights), 'edge')}"
    if len(shown) < len(weights):
        subtitle += f", of which {len(shown)} are drawn"
    height = int(np.clip(34 * max(map(len, columns)), 130, 360))
    x = Axis("", -0.02, max(len(columns) - 1, 1) + 0.02)
    return Chart(title, x, Axis("", 1, 0), marks, shape="diagram", height=height, subtitle=subtitle)


def _comparison_caption(changes: Changes, samples: Sequence[Sample]) -> str:
    """What the widths of the edges mean in a picture of two networks."""
    if not changes.pairs:
        return (
            "No edge has a counterpart in the other model, so the error cannot be laid to single edges."
            " The wider an edge, the more it moves its own model's output."
        )
    caption = (
        "The wider an edge, the larger its share of the error: how far its change alone would move"
        f" {samples[0].name}."
    )
    if changes.added or len(changes.pairs) < len(changes.old):
        caption += " An edge without a counterpart counts whole."
    first, second = (sample.values[sample.model.outputs[sample.output]] for sample in samples)
    if changes.total > 10 * np.abs(finite(second - first)).mean() > 0:
        caption += " Here the changes mostly cancel, so the error is far less than their sum."
    return caption


def compared_networks(
    samples: Sequence[Sample], roles: Sequence[str], links: Sequence[Sequence[float]], box: Floats
) -> Iterator[Section]:
    """Two networks side by side, and then their edges one by one. `links` are the proof's matched nodes."""
    changes = Changes(samples[0], samples[1], links)
    if not changes.old and not changes.new:
        return
    top = max([0.0, *changes.old.values(), *changes.added.values()])
    both = styles.SAMPLED, "in both models"
    old = dict.fromkeys(changes.old, (styles.FIRST, f"only in {roles[0]}")) | dict.fromkeys(
        changes.pairs, both
    )
    new = dict.fromkeys(changes.new, both) | dict.fromkeys(
        changes.added, (styles.SECOND, f"only in {roles[1]}")
    )
    charts = [
        _diagram(capitalised(roles[0]), changes.before, changes.old, top, old),
        _diagram(capitalised(roles[1]), changes.after, changes.new, top, new),
    ]
    height = max(chart.height for chart in charts)
    charts = [replace(chart, height=height) for chart in charts]
    caption = _comparison_caption(changes, samples)
    yield Section("The networks", "estimate", caption=caption, charts=charts, placement="folded")
    yield changed_edges(changes, box, roles)


def single_network(sample: Sample, box: Floats) -> Iterator[Section]:
    """One model's network, and then its edges one by one."""
    wiring = Wiring(sample)
    if not (weights := wiring.influences()):
        return
    looks = dict.fromkeys(weights, (styles.SECOND, ""))
    chart = _diagram("The model", wiring, weights, max(weights.values()), looks)
    caption = f"The wider an edge, the more it moves {sample.name}."
    yield Section("The network", "estimate", caption=caption, charts=[chart], placement="folded")
    yield model_edges(wiring, weights, box)
