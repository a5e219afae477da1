"""What a compression's search noted: the budgets of the layers, and error against size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.claim_shapes import CompressionClaim
from polyverify.digits import above
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Bars, Chart, Dots, Mark, Polyline
from polyverify.reports.document import MOST_ROWS, Cell, Section, TextTable, estimate, proved
from polyverify.reports.styles import Style

_BUDGET = Style("#dde1e6")
_SWEPT_DOT = Style(styles.BLUE, 5, dashed=True)

_Curve = list[tuple[int, float]]  # the size and the error of some models


def _estimates(values: Floats) -> list[Cell]:
    """Cells for figures from the search's notes."""
    return [estimate(value) if np.isfinite(value) else "not known" for value in values]


def _budget_chart(names: list[str], allowed: Floats, used: Floats) -> Chart:
    """Bars for what each layer used. Layers differ in their units, so each is drawn against its own budget."""
    whole = np.where(allowed > 0, 100, np.nan)
    taken = whole * used / allowed
    rows = np.arange(len(names))
    marks = [Bars(whole, rows, 0.66, _BUDGET, "budget"), Bars(taken, rows, 0.3, styles.SAMPLED, "used")]
    x = replace(Axis.over("% of the layer's budget", 0, 100, taken), lo=0)
    return Chart("", x, Axis.rows(names), marks, shape="wide", height=30 * len(names))


def budgets(notes: Json) -> Iterator[Section]:
    """How the search shared the tolerance among the layers, or else each layer's error."""
    if shares := notes.get("layer_shares"):
        pairs = [(layer["budget"], layer["used"]) for layer in shares]
        text = "How the tolerance was shared among the layers, and how much each took, in the output's units."
    else:
        errors = notes.get("layer_errors", [])
        pairs = list(zip(notes.get("layer_budgets") or [None] * len(errors), errors, strict=True))
        text = (
            "How far each layer's nodes can move, in their own units, by the search's layer-by-layer bound."
            " The proof also splits the box, so its bound can be far smaller."
        )
    allowed, used = np.array(pairs, dtype=float).reshape(-1, 2)[:MOST_ROWS].T
    names = [f"layer {place + 1}" for place in range(len(used))]
    if (allowed > 0).any():
        title = "Budget and use, layer by layer"
        rows = list(zip(names, _estimates(allowed), _estimates(used), strict=True))
        table = TextTable(("Layer", "Budget", "Used"), rows)
        charts = [_budget_chart(names, allowed, used)]
        yield Section(title, "estimate", text, charts=charts, table=table, placement="folded")
    elif (used > 0).any():
        moves = list(zip(names, _estimates(used), strict=True))
        table = TextTable(("Layer", "Its nodes move by at most"), moves)
        yield Section("Error, layer by layer", "estimate", text, table=table, placement="folded")


def _size_chart(claim: CompressionClaim, tried: _Curve, swept: _Curve) -> Chart:
    """The sampled errors of the models that were `tried`, and the bounds of those that were `swept`."""
    sizes, errors = np.transpose(tried + swept)
    eps = claim["eps"] or []
    x = Axis.over("size, in stored numbers", sizes, claim["numbers_before"], claim["numbers_after"], log=True)
    y = Axis.over("largest error", errors, claim["bound"], eps, margin=0.1, log=True)
    marks: list[Mark] = [
        Polyline.uprights([claim["numbers_before"]], y, replace(styles.FIRST, width=2), "the original's size")
    ]
    if eps:
        marks.append(Polyline.levels(x, [max(eps)], styles.ASKED, "tolerance"))
    count = len(tried)
    if tried:
        marks.append(Polyline(sizes[:count], errors[:count], replace(styles.SAMPLED, width=1)))
        marks.append(Dots(sizes[:count], errors[:count], styles.SAMPLED_DOT, "sampled error"))
    if swept:
        marks.append(Dots(sizes[count:], errors[count:], _SWEPT_DOT, "bound from the sweep"))
    marks.append(
        Dots([claim["numbers_after"]], [claim["bound"]], styles.PROVED_DOT, "this bundle's proved bound")
    )
    return Chart("", x, y, marks, shape="wide")


def size_curve(claim: CompressionClaim, notes: Json) -> Iterator[Section]:
    """Error against size for the other models that the search met. It is folded unless a sweep was asked for."""
    tried = [(int(point["numbers"]), float(point["error"])) for point in notes.get("curve", ())]
    swept = [(int(point["numbers"]), float(point["bound"])) for point in notes.get("sweep", ())]
    if not tried + swept:
        return
    text = "Other sizes that the search met. Only the model of this bundle is proved here."
    if swept:
        text += " The sweep's bounds were checked when they were made, but their proofs are not kept."
    points = [(claim["numbers_after"], proved(f"≤ {above(claim['bound'])}"), "this bundle")]
    points += [(size, estimate(error), "sampled") for size, error in tried[:MOST_ROWS]]
    points += [(size, estimate(error), "the sweep") for size, error in swept[:MOST_ROWS]]
    points.sort(key=lambda point: point[0])
    rows = [(f"{size:,}", error, source) for size, error, source in points]
    yield Section(
        "Error against size",
        "estimate",
        text,
        charts=[_size_chart(claim, tried, swept)],
        markdown_table=TextTable(("Numbers", "Largest error", "From"), rows),
        placement="body" if swept else "folded",
    )
