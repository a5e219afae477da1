"""A model's extremes, slopes and requirements."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from polyverify.arrays import Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.digits import above, below, enclosure
from polyverify.model import Model
from polyverify.reports.document import Cell, Report, Section, Table, Tile, Value, attempted, proved
from polyverify.reports.pictures.maps import extreme_maps
from polyverify.reports.pictures.network import own_network
from polyverify.reports.pictures.samples import Sample, scattered
from polyverify.reports.pictures.wiring import node_names
from polyverify.reports.scope import scope
from polyverify.reports.wording import counted, located, shortened
from polyverify.results import Bundle
from polyverify.verification.requirements import requirement_text

_MOST_MAPPED = 2
_TRENDS = {"increasing": "never falls", "decreasing": "never rises", "constant": "does not depend on it"}
_OUTCOMES = {
    "proved": ("holds on the whole box", "hold on the whole box"),
    "refuted": ("is violated", "are violated"),
    "undecided": ("was neither proved nor refuted", "were neither proved nor refuted"),
}
_GRIDS = {"stays": "stays in it", "leaves": "leaves it"}


def _range_text(claim: Json, model: Model) -> str:
    lo, hi = min(own["min"][0] for own in claim["outputs"]), max(own["max"][1] for own in claim["outputs"])
    subject = shortened(model.output_names[0]) if len(model.outputs) == 1 else "every output"
    return f"every input in the box, {subject} lies between {below(lo, 6)} and {above(hi, 6)}."


def _statement(claim: Json, model: Model) -> str:
    if not (deciding := [own for own in claim["requirements"] if own["verdict"] == claim["verdict"]]):
        return f"For {_range_text(claim, model)}"
    first, (one, several) = shortened(requirement_text(deciding[0], model), 100), _OUTCOMES[claim["verdict"]]
    if len(deciding) == 1:
        return f"The requirement “{first}” {one}."
    return f"The requirement “{first}” and {len(deciding) - 1} more {several}."


def _tightness(claim: Json, model: Model) -> str:
    ends = Interval(np.array([own[key] for own in claim["outputs"] for key in ("min", "max")]))
    gap = above(float((ends[:, 1] - ends[:, 0]).hi.max()), 2)
    subject = "Both limits are" if len(model.outputs) == 1 else "Each output's own limits are"
    text = f"{subject} within {gap} of values that it really takes, at the inputs listed below."
    return (
        f"It is also proved that, for {_range_text(claim, model)} {text}" if claim["requirements"] else text
    )


def _tiles(claim: Json, model: Model) -> Iterator[Tile]:
    if len(model.outputs) == 1:
        (lo, least), (most, hi) = claim["outputs"][0]["min"], claim["outputs"][0]["max"]
        yield Tile("Lowest", proved(f"≥ {below(lo, 6)}"), f"and ≤ {above(least, 6)}")
        yield Tile("Highest", proved(f"≤ {above(hi, 6)}"), f"and ≥ {below(most, 6)}")
    if None not in claim["lipschitz"]:
        yield Tile("Slope", proved(f"≤ {above(max(claim['lipschitz']), 4)}"), "the Lipschitz constant")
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
        points = [located(point, model.input_names) for point in own["points"]]
        shown = (
            f"from {points[0]} to {points[1]}" if len(points) == 2 else "".join(f"at {x}" for x in points[:1])
        )
        return [shortened(requirement_text(own, model), 100), verdicts[own["verdict"]], shown]

    if stated := sorted(claim["requirements"], key=lambda own: own["verdict"] == "proved"):
        yield Section(
            "Requirements",
            table=Table.of(("Requirement", "Verdict", "Counterexample"), map(row, stated), len(stated)),
        )


def _extremes(claim: Json, model: Model) -> Section:
    rows = (
        (
            f"{label} {shortened(name)}",
            proved(enclosure(own[key])),
            located(own[f"arg{key}"], model.input_names),
        )
        for name, own in zip(model.output_names, claim["outputs"], strict=True)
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
            proved(enclosure(claim["slopes"][output][side], 4)),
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
            "{:.6g} to {:.6g}".format(*own["grid"]),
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
