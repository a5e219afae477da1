"""The report of `regions`: a model's cells, and its polynomials on one of them."""

from collections.abc import Iterator
from dataclasses import replace
from decimal import ROUND_CEILING, Context, Decimal

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.network.graph import Network
from polyverify.claim_shapes import EdgesEntry, RegionsClaim
from polyverify.digits import above, exact
from polyverify.model import Model
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.reports import styles
from polyverify.reports.charts import Polyline
from polyverify.reports.document import Cell, Report, Section, TextTable, Tile, Verbatim, attempted, proved
from polyverify.reports.nodes import node_names
from polyverify.reports.pictures.maps import output_chart, slice_through
from polyverify.reports.pictures.network import single_network
from polyverify.reports.pictures.samples import Sample, ranked_inputs, scattered
from polyverify.reports.scope import scope
from polyverify.reports.styles import Style
from polyverify.reports.wording import LONGEST_FORMULA, TABLE_COORDINATES, located, output_table, shortened
from polyverify.results import Bundle

_BORDER = Style("#7d8794", 0.7)
_MOST_BORDERS = 150
_BOXES = {
    "one_pattern": "Every hidden edge keeps to one piece",
    "straddling": "Some edge changes its piece",
    "undecided": "Undecided",
}


def _count(count: int | None) -> str:
    """A count in full, or an upper bound on a huge one."""
    if count is None:
        return "too many to write"
    if count < 10**9:
        return f"{count:,}"
    return f"≤ {Context(prec=3, rounding=ROUND_CEILING).normalize(Decimal(count)):e}"


def _statement(claim: RegionsClaim, model: Model) -> tuple[str, str]:
    """The claim in a sentence, and the sentence that follows it."""
    cells = _count(claim["cells"]).replace("≤", "at most") + (" cell" if claim["cells"] == 1 else " cells")
    cut = f"The knots of the first layer cut the box into {cells if claim['cells'] else 'very many cells'}."
    if "cell" not in claim:
        return cut, "On a cell, each edge that leaves an input keeps to one piece. Later edges may not."
    subject = shortened(model.output_names[0]) if len(model.outputs) == 1 else "each output"
    remainder = above(claim["remainder"])
    text = f"On one cell of the box, {subject} is within {remainder} of a polynomial. Both are given below."
    if claim["verdict"] != "proved":
        text = f"The remainder that was asked for was not reached. {text}"
    return text, f"That cell lies around {located(claim['at'], model.input_names)}. {cut}"


def _tiles(claim: RegionsClaim) -> Iterator[Tile]:
    """The headline figures: the remainder, and the counts of cells and patterns."""
    if "cell" in claim:
        yield Tile("Remainder", proved(f"≤ {above(claim['remainder'])}"), "of the polynomial, on its cell")
    yield Tile("Cells", proved(_count(claim["cells"])), "of the first layer")
    if claim["count_bound"] is not None:
        count = _count(claim["count_bound"]).removeprefix("≤ ")
        yield Tile("Patterns", proved(f"≤ {count}"), "choices of a piece for each edge")


def _edges(entries: list[EdgesEntry], model: Model) -> Section:
    """The table of the edges that are stated as polynomials, with a row for each group."""
    names = node_names(model)

    def row(entry: EdgesEntry) -> list[Cell]:
        base, scale, shift = model.views[entry["source"]]
        name = names[base] if (scale, shift) == (1, 0) else f"{names[base]}, after its scale and shift"
        worst = above(max(entry["remainders"], default=0.0))
        return [name, f"{len(entry['targets']):,}", *map(exact, entry["interval"]), proved(f"≤ {worst}")]

    text = (
        "certificate.json has polynomial pieces for these edges."
        " Each remainder holds while the source lies in the interval beside it, and nowhere else is it claimed."
    )
    table = TextTable.of(("Source", "Edges", "From", "To", "Remainder"), map(row, entries), len(entries))
    return Section("The edges as polynomials", "proved", text, table=table)


def _polynomials(claim: RegionsClaim, model: Model) -> Section:
    """The table of the outputs' polynomials. One is shown whole or not at all, since a part would miss the
    remainder.
    """
    rows: list[list[Cell]] = []
    for text, remainder in zip(claim["polynomials"], claim["remainders"], strict=True):
        cell = Verbatim(text) if len(text) <= LONGEST_FORMULA else "too long for a page; see certificate.json"
        rows.append([cell, proved(f"≤ {above(remainder)}")])
    table = output_table(model.output_names, ("Polynomial", "Remainder"), rows)
    return Section("The polynomial", "proved", "x0, x1, … are the inputs in order.", table=table)


def _cell(claim: RegionsClaim, model: Model) -> Section:
    """The table of the sides of the cell on which the polynomials hold."""
    sides = zip(model.input_names, claim["cell"], strict=True)
    rows = ((shortened(name), *map(exact, side)) for name, side in sides)
    table = TextTable.of(("Input", "From", "To"), rows, model.inputs, TABLE_COORDINATES)
    text = "Every hidden edge keeps to one piece on it." if claim["one_pattern"] else ""
    return Section("Its cell", "proved", text, table=table)


def _tables(claim: RegionsClaim, model: Model) -> Iterator[Section]:
    """A table for each part that the claim has."""
    if "cell" in claim:
        yield _polynomials(claim, model)
        yield _cell(claim, model)
    if "boxes" in claim:
        rows = [(label, proved(f"{claim['boxes'][key]:,}")) for key, label in _BOXES.items()]
        table = TextTable(("In the box", "Boxes"), rows)
        yield Section("The cells, split into smaller boxes", "proved", table=table)
    if entries := claim.get("edges"):
        yield _edges(entries, model)


def _cell_map(claim: RegionsClaim, sample: Sample) -> Iterator[Section]:
    """The first output along the inputs that matter most, with the borders of the cells."""
    model = sample.model
    box = np.array(claim["box"])
    if not (sides := sorted(ranked_inputs(box, sample.gradients)[:2])):
        return
    anchor = claim.get("at", box.mean(axis=1).tolist())
    marked = {"the point": (anchor, styles.PROVED_DOT)} if "at" in claim else {}
    chart = output_chart(
        "", model, 0, slice_through(ConditionedBox(model, box), anchor, sides, [model]), marked
    )
    borders = PieceLayout(Network(model.content), Interval(*box.T)).borders
    inner = [borders[side][1:-1] if len(borders[side]) < _MOST_BORDERS else np.zeros(0) for side in sides]
    marks = [Polyline.uprights(inner[0], chart.y, _BORDER, "borders of cells")]
    if len(sides) == 2:
        marks.append(Polyline.levels(chart.x, inner[1], _BORDER))
    if "cell" in claim:
        left, right = claim["cell"][sides[0]]
        low, high = claim["cell"][sides[1]] if len(sides) == 2 else (chart.y.lo, chart.y.hi)
        outline = [left, right, right, left, left], [low, low, high, high, low]
        marks.append(Polyline(*outline, styles.PROVED, "the polynomial's cell"))
    held = "the point" if "at" in claim else "the middle of the box"
    caption = f"The other inputs are held at {held}." if model.inputs > 2 else ""
    chart = replace(chart, marks=[*marks, *chart.marks], shape="wide", height=300)
    yield Section("The cells", "estimate", caption=caption, charts=[chart])


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `regions`."""
    claim = bundle.claim_as(RegionsClaim)
    model = bundle.model("model.json")
    box = np.array(claim["box"])
    sample = Sample(model, scattered(box, [model]), 0)
    statement, more = _statement(claim, model)
    return Report(
        "Regions of a model",
        statement,
        scope(bundle, claim["box"], model.input_names, {"model.json": "Model"}),
        more,
        list(_tiles(claim)),
        sections=[
            *attempted("The cells", lambda: _cell_map(claim, sample)),
            *_tables(claim, model),
            *attempted("The network", lambda: single_network(sample, box)),
        ],
    )
