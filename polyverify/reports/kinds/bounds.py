"""A model's extremes, slopes and requirements."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from polyverify.arrays import Json
from polyverify.digits import above, enclosure
from polyverify.headlines import extreme_texts, missed_gap
from polyverify.model import Model
from polyverify.reports.document import Cell, Report, Section, Table, Tile, Value, attempted, proved
from polyverify.reports.pictures.maps import extreme_maps
from polyverify.reports.pictures.network import own_network
from polyverify.reports.pictures.samples import Sample, scattered
from polyverify.reports.pictures.wiring import node_names
from polyverify.reports.scope import scope
from polyverify.reports.wording import (
    TABLE_COORDINATES,
    counted,
    grid_text,
    located,
    required_text,
    sentence,
    shortened,
)
from polyverify.results import Bundle

_MOST_MAPPED = 2
_TRENDS = {"increasing": "never falls", "decreasing": "never rises", "constant": "does not depend on it"}
_OUTCOMES = {
    "proved": ("holds on the whole box", "hold on the whole box"),
    "refuted": ("is violated", "are violated"),
    "undecided": ("was neither proved nor refuted", "were neither proved nor refuted"),
}
_GRIDS = {"stays": "stays in it", "leaves": "leaves it"}


def _extreme_texts(claim: Json) -> list[dict[str, tuple[str, str]]]:
    return [extreme_texts(found, claim.get("gap")) for found in claim["outputs"]]


def _range_text(claim: Json, model: Model) -> str:
    texts = _extreme_texts(claim)
    lo = min((own["min"][0] for own in texts), key=Fraction)
    hi = max((own["max"][1] for own in texts), key=Fraction)
    subject = shortened(model.output_names[0]) if len(model.outputs) == 1 else "every output"
    return f"every input in the box, {subject} lies between {lo} and {hi}."


def _statement(claim: Json, model: Model) -> str:
    if not (deciding := [own for own in claim["requirements"] if own["verdict"] == claim["verdict"]]):
        if claim["verdict"] == "undecided":
            return f"{sentence(missed_gap(claim))} It is proved only that, for {_range_text(claim, model)}"
        return f"For {_range_text(claim, model)}"
    first, (one, several) = required_text(deciding[0], model), _OUTCOMES[claim["verdict"]]
    if len(deciding) == 1:
        return f"The requirement “{first}” {one}."
    return f"The requirement “{first}” and {len(deciding) - 1} more {several}."


def _tightness(claim: Json, model: Model) -> str:
    """The gap is that of the limits as printed."""
    pairs = (ends for own in _extreme_texts(claim) for ends in own.values())
    gap = above(max(Fraction(hi) - Fraction(lo) for lo, hi in pairs), 2)
    subject = "Both limits are" if len(model.outputs) == 1 else "Each output's own limits are"
    text = f"{subject} within {gap} of values that it really takes, at the inputs listed below."
    return (
        f"It is also proved that, for {_range_text(claim, model)} {text}" if claim["requirements"] else text
    )


def _tiles(claim: Json, model: Model) -> Iterator[Tile]:
    if len(model.outputs) == 1:
        (lo, least), (most, hi) = _extreme_texts(claim)[0].values()
        yield Tile("Lowest", proved(f"≥ {lo}"), f"and ≤ {least}")
        yield Tile("Highest", proved(f"≤ {hi}"), f"and ≥ {most}")
    if None not in claim["lipschitz"]:
        remark = "the Lipschitz constant" if len(model.outputs) == 1 else "each output's Lipschitz constant"
        yield Tile("Slope", proved(f"≤ {above(max(claim['lipschitz']), 4)}"), remark)
    trends = [trend for row in claim["monotone"] for trend in row]
    pairs = "inputs" if len(model.outputs) == 1 else "pairs of an output and an input"
    yield Tile(
        "Monotone",
        proved(f"{len(trends) - trends.count('unproved'):,} of {len(trends):,}"),
        f"{pairs}; for the others it is not proved",
    )


def _requirements(claim: Json, model: Model) -> Iterator[Section]:
    def row(own: Json) -> list[Cell]:
        verdicts: dict[str, Cell] = {
            "proved": proved("holds"),
            "refuted": Value("violated", "refuted"),
            "undecided": "undecided",
        }
        points = [located(point, model.input_names, TABLE_COORDINATES) for point in own["points"]]
        shown = (
            f"from {points[0]} to {points[1]}" if len(points) == 2 else "".join(f"at {x}" for x in points[:1])
        )
        return [required_text(own, model), verdicts[own["verdict"]], shown]

    if stated := sorted(claim["requirements"], key=lambda own: own["verdict"] == "proved"):
        yield Section(
            "Requirements",
            table=Table.of(("Requirement", "Verdict", "Counterexample"), map(row, stated), len(stated)),
        )


def _extremes(claim: Json, model: Model) -> Section:
    rows = (
        (
            f"{label} {shortened(name)}",
            proved("[{}, {}]".format(*texts[key])),
            located(own[f"arg{key}"], model.input_names, TABLE_COORDINATES),
        )
        for name, own, texts in zip(model.output_names, claim["outputs"], _extreme_texts(claim), strict=True)
        for label, key in (("Lowest", "min"), ("Highest", "max"))
    )
    return Section(
        "Extremes", "proved", table=Table.of(("Extreme", "Lies in", "Found at"), rows, 2 * len(model.outputs))
    )


def _slopes(claim: Json, model: Model) -> Section:
    ends = np.nan_to_num(np.array(claim["slopes"], dtype=float), nan=np.inf, posinf=np.inf)
    order = np.argsort(-np.abs(ends).max(axis=2), axis=None, kind="stable")
    rows = (
        (
            shortened(model.output_names[output]),
            shortened(model.input_names[side]),
            proved(enclosure(claim["slopes"][output][side], 4, np.inf)),
            proved(_TRENDS[trend]) if (trend := claim["monotone"][output][side]) in _TRENDS else "not proved",
        )
        for output, side in (divmod(place, model.inputs) for place in order.tolist())
    )
    table = Table.of(
        ("Output", "Input", "Slope lies in", "As the input grows, the output"), rows, len(order), 20
    )
    return Section(
        "Slopes",
        "proved",
        "The steepest come first. These bounds can be wider than the true range.",
        table=table,
    )


def _grids(claim: Json, model: Model) -> Iterator[Section]:
    if not (entries := sorted(claim["grids"], key=lambda own: own["status"] != "leaves")):
        return
    counts, names = Counter(own["status"] for own in entries), node_names(model)
    text = (
        "Past its grid, an edge may not have been trained; the bounds above hold there too."
        f" Of {counted(len(entries), 'hidden node')}, staying in the grid is proved for {counts['stays']:,}"
        f" and leaving it for {counts['leaves']:,}."
    )
    rows = (
        (
            names[model.views[own["node"]][0]],
            grid_text(own, model),
            Value(_GRIDS[own["status"]], "shown") if own["status"] in _GRIDS else "undecided",
            located(own["x"], model.input_names) if own["x"] else "",
        )
        for own in entries
    )
    yield Section(
        "Hidden nodes and their grids",
        "proved",
        text,
        table=Table.of(("Node", "Grid", "The node", "At"), rows, len(entries), 12),
    )


def describe(bundle: Bundle) -> Report:
    claim, model = bundle.claim, bundle.model("model.json")
    box = np.array(claim["box"])
    points = scattered(box, [model])
    samples = [Sample(model, points, output) for output in range(len(model.outputs))]
    mapped = samples[: _MOST_MAPPED if len(samples) <= _MOST_MAPPED else 1]
    sections = [
        *_requirements(claim, model),
        _extremes(claim, model),
        *attempted(
            "The outputs", lambda: (section for own in mapped for section in extreme_maps(own, claim))
        ),
        _slopes(claim, model),
        *_grids(claim, model),
        *attempted("The network", lambda: own_network(samples[0], box)),
    ]
    return Report(
        "Bounds of a model",
        claim["verdict"],
        _statement(claim, model),
        scope(bundle, claim["box"], model.input_names, {"model.json": "Model"}),
        _tightness(claim, model),
        list(_tiles(claim, model)),
        sections=sections,
    )
