"""The report of `bounds`: a model's requirements, extremes and slopes."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from polyverify.arrays import Floats
from polyverify.claim_shapes import BoundsClaim, JudgedEntry
from polyverify.claim_texts import bounded_names, long_quantities, required_text, where_clause
from polyverify.digits import above, enclosure
from polyverify.headlines import extreme_texts, missed_gap
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.stored_conditions import formula_from
from polyverify.reports.document import (
    Cell,
    MarkedText,
    Placement,
    Report,
    Section,
    TextTable,
    Verbatim,
    attempted,
    proved,
)
from polyverify.reports.nodes import leaving_nodes, telling_grids
from polyverify.reports.pictures.maps import extreme_maps
from polyverify.reports.pictures.network import single_network
from polyverify.reports.pictures.samples import Sample, scattered_inside, with_outputs
from polyverify.reports.scope import scope
from polyverify.reports.wording import (
    TABLE_COORDINATES,
    counted,
    located,
    output_table,
    sentence,
    shortened,
)
from polyverify.results import Bundle

_MOST_MAPPED = 2  # outputs
_FEW_INPUTS = 8  # with more, the points of the extremes would fill pages
_MOST_SLOPES = 20
_MOST_GRIDS = 12
_TRENDS = {"increasing": "never falls", "decreasing": "never rises", "constant": "does not depend on it"}
_OUTCOMES = {
    "proved": ("holds on {domain}", "hold on {domain}"),
    "refuted": ("is violated", "are violated"),
    "undecided": ("was neither proved nor refuted", "were neither proved nor refuted"),
}
# In the order in which requirements are listed.
_VERDICTS: dict[str, Cell] = {
    "refuted": MarkedText("violated", "refuted"),
    "undecided": "undecided",
    "proved": proved("holds"),
}


def _noun(claim: BoundsClaim) -> str:
    """What the claim bounds: the model's outputs, or the quantities of `--of`."""
    return "Output" if claim["of"] is None else "Quantity"


def _extreme_texts(claim: BoundsClaim) -> list[dict[str, tuple[str, str]]]:
    """The printed enclosures of each output's minimum and maximum."""
    return [extreme_texts(found, claim.get("gap")) for found in claim["outputs"]]


def _range_text(claim: BoundsClaim, model: Model) -> str:
    """The proved range in words that follow "for". Outputs differ in their units, so several refer to a table."""
    inputs = f"every input in the box{where_clause(claim, model)}"
    if len(claim["outputs"]) > 1:
        return f"{inputs}, each {_noun(claim).lower()} lies within its limits below."
    (texts,) = _extreme_texts(claim)
    name = shortened(bounded_names(claim, model)[0])
    return f"{inputs}, {name} lies between {texts['min'][0]} and {texts['max'][1]}."


def _statement(claim: BoundsClaim, model: Model) -> str:
    """The requirements that decide the verdict or, without any, the proved range."""
    deciding = [required for required in claim["requirements"] if required["verdict"] == claim["verdict"]]
    if not deciding:
        if claim["verdict"] == "undecided":
            return f"{sentence(missed_gap(claim))} It is proved only that, for {_range_text(claim, model)}"
        return f"For {_range_text(claim, model)}"
    clause = where_clause(claim, model)
    domain = f"the part of the box{clause}" if clause else "the whole box"
    one, several = (text.format(domain=domain) for text in _OUTCOMES[claim["verdict"]])
    if len(deciding) == 1:
        return f"The requirement “{required_text(deciding[0], model)}” {one}."
    if len(deciding) < (count := len(claim["requirements"])):
        return f"{len(deciding)} of the {count} requirements {several}."
    return f"{'Both' if count == 2 else f'All {count}'} requirements {several}."


def requirements(entries: Sequence[JudgedEntry], model: Model, head: str = "Verdict") -> Section:
    """Every requirement with its verdict under `head`, the violated ones first."""
    rows = [
        (required_text(required, model), cell)
        for verdict, cell in _VERDICTS.items()
        for required in entries
        if required["verdict"] == verdict
    ]
    return Section("Requirements", table=TextTable(("Requirement", head), rows), placement="first screen")


def _limits(claim: BoundsClaim, model: Model) -> Section:
    """Each output's range. How tight it is follows from the limits as printed."""
    rows = []
    for texts in _extreme_texts(claim):
        slack = max(Fraction(hi) - Fraction(lo) for lo, hi in texts.values())
        rows.append([proved(f"≥ {texts['min'][0]}"), proved(f"≤ {texts['max'][1]}"), proved(above(slack, 2))])
    head = "Lowest", "Highest", "Tight to within"
    names = bounded_names(claim, model)
    if claim["of"] is None:
        table = output_table(names, head, rows)
    else:  # a formula's last bracket is no unit
        named: list[list[Cell]] = [[name, *row] for name, row in zip(names, rows, strict=True)]
        table = TextTable.of(["Quantity", *head], named)
    title = "Limits on the box" if claim["where"] is None else "Limits where the conditions hold"
    return Section(title, "proved", table=table, placement="first screen")


def _quantities(claim: BoundsClaim, model: Model) -> Section:
    """The formulas that are too long to be their own labels."""
    rows = [(label, Verbatim(text)) for label, text in long_quantities(claim, model)]
    return Section(
        "The quantities", "given", table=TextTable(("Quantity", "Formula"), rows), placement="first screen"
    )


def _counterexamples(claim: BoundsClaim, model: Model) -> Section:
    """The input at which each violated requirement fails, or the two between which a trend does."""
    rows = []
    for required in claim["requirements"]:
        if points := [located(point, model.input_names, TABLE_COORDINATES) for point in required["points"]]:
            place = f"from {points[0]} to {points[1]}" if len(points) == 2 else f"at {points[0]}"
            rows.append((required_text(required, model), place))
    return Section("Counterexamples", "refuted", table=TextTable.of(("Requirement", "Fails"), rows))


def _extremes(claim: BoundsClaim, model: Model) -> Section:
    """The enclosure of each extreme, and the input at which it was found."""
    rows = []
    for name, found, texts in zip(model.output_names, claim["outputs"], _extreme_texts(claim), strict=True):
        for label, key, point in (("Lowest", "min", found["argmin"]), ("Highest", "max", found["argmax"])):
            place = located(point, model.input_names, TABLE_COORDINATES)
            rows.append((f"{label} {shortened(name)}", proved("[{}, {}]".format(*texts[key])), place))
    table = TextTable.of(("Extreme", "Lies in", "Found at"), rows)
    placement: Placement = "body" if model.inputs <= _FEW_INPUTS else "folded"
    return Section("Extremes", "proved", table=table, placement=placement)


def _lipschitz_text(claim: BoundsClaim, model: Model) -> str:
    """A sentence with the Lipschitz constants that are proved, if any are."""
    constants = [
        f"at most {above(constant, 4)} for {shortened(name)}"
        for name, constant in zip(model.output_names[:_MOST_SLOPES], claim["lipschitz"], strict=False)
        if constant is not None
    ]
    return f" The Lipschitz constant is {', '.join(constants)}." if constants else ""


def _slopes(claim: BoundsClaim, model: Model) -> Section:
    """The slopes that have a proved end: those with a trend first, and then the steepest."""
    found = []
    for output, side in np.ndindex(len(model.outputs), model.inputs):
        ends = claim["slopes"][output][side] or ()
        if known := [abs(end) for end in ends if end is not None]:
            trend = _TRENDS.get(claim["monotone"][output][side])
            found.append((trend is None, -max(known), output, side, ends, trend))
    rows = (
        (
            shortened(model.output_names[output]),
            shortened(model.input_names[side]),
            proved(enclosure(ends, 4, np.inf)),
            proved(trend) if trend else "no trend is proved",
        )
        for *_, output, side, ends, trend in sorted(found)
    )
    head = _noun(claim), "Input", "Slope lies in", f"As the input grows, the {_noun(claim).lower()}"
    text = "These bounds can be wider than the true range." + _lipschitz_text(claim, model)
    if claim["where"] is not None:
        text += " Slopes are bounded on the whole box, without the conditions."
    table = TextTable.of(head, rows, len(found), _MOST_SLOPES)
    placement: Placement = "body" if any(trend for *_, trend in found) else "folded"
    return Section("Slopes", "proved", text, table=table, placement=placement)


def _grids(claim: BoundsClaim, model: Model) -> Section:
    """The hidden nodes that are proved to leave their grids."""
    entries = telling_grids(claim, model)
    leaving = leaving_nodes(entries, model)
    text = (
        f"Of {counted(len(entries), 'hidden node')}, leaving the grid is proved for {len(leaving):,}."
        " Past its grid an edge dies away, and may not have been trained. The claim holds there too."
    )
    rows = ((name, grid, located(point, model.input_names)) for name, grid, point in leaving)
    table = TextTable.of(("Node", "Grid", "Leaves it at"), rows, len(leaving), _MOST_GRIDS)
    return Section("Hidden nodes that leave their grids", "shown", text, table=table, placement="folded")


def _maps(claim: BoundsClaim, model: Model, domain: ConditionedBox, points: Floats) -> Iterator[Section]:
    """Maps of the outputs that have required limits, or else of the first ones."""
    limits: dict[int, list[float]] = {output: [] for output in range(len(model.outputs))}
    for required in claim["requirements"]:
        if "limit" in required:
            limits[required["output"]].append(required["limit"])
    for output in sorted(sorted(limits, key=lambda output: not limits[output])[:_MOST_MAPPED]):
        sample = Sample(model, points, output)
        draw = partial(extreme_maps, sample, domain, claim["outputs"][output], limits[output])
        yield from attempted("The output over the box", draw)


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `bounds`."""
    claim = bundle.claim_as(BoundsClaim)
    model = bundle.model("model.json")
    bounded = model  # the model whose outputs are what the claim bounds
    if claim["of"] is not None:
        bounded = with_outputs(model, list(map(formula_from, claim["of"])), bounded_names(claim, model))
    domain = ConditionedBox.of(claim, model)
    witnesses = [found[key] for found in claim["outputs"] for key in ("argmin", "argmax")]
    points = scattered_inside(domain, [model], witnesses)
    return Report(
        "Bounds of a model",
        _statement(claim, model),
        scope(bundle, claim["box"], model.input_names, {"model.json": "Model"}),
        sections=[
            requirements(claim["requirements"], model),
            _quantities(claim, model),
            _limits(claim, model),
            _counterexamples(claim, model),
            *_maps(claim, bounded, domain, points),
            _extremes(claim, bounded),
            _slopes(claim, bounded),
            _grids(claim, model),
            *attempted("The network", lambda: single_network(Sample(model, points, 0), domain.box)),
        ],
    )
