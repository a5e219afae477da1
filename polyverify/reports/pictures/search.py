"""What a compression's search noted: the budgets of the layers, and error against size."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from polyverify.arrays import Json
from polyverify.digits import above
from polyverify.reports.charts import (
    ASKED,
    FIRST,
    GUIDE,
    PROVED_DOT,
    SAMPLED,
    SAMPLED_DOT,
    SECOND,
    Axis,
    Bars,
    Chart,
    Dots,
    Line,
    Mark,
)
from polyverify.reports.document import MOST_ROWS, Section, Table, estimate, proved


def budgets(notes: Json) -> Iterator[Section]:
    if shares := notes.get("layer_shares"):
        pairs = [(layer["budget"], layer["used"]) for layer in shares]
        text, unit = "How the tolerance was shared among the layers, and how much each took.", "output units"
    else:
        errors = notes.get("layer_errors", [])
        pairs = list(zip(notes.get("layer_budgets") or [None] * len(errors), errors, strict=True))
        text = (
            "How far each layer's nodes can move, by the search's layer-by-layer bound. The proof also splits"
            " the box, so its bound can be smaller."
        )
        unit = "units of the layer's nodes"
    allowed, used = np.array(pairs, dtype=float).reshape(-1, 2)[:MOST_ROWS].T
    if not (allowed > 0).any() and not (used > 0).any():
        return
    names, rows = [f"layer {place + 1}" for place in range(len(used))], np.arange(len(used))
    cells = [
        [estimate(value) if np.isfinite(value) else "none noted" for value in own] for own in (allowed, used)
    ]
    marks = [Bars(0 * used, used, rows, 0.3, SAMPLED, "used")]
    if planned := np.isfinite(allowed).any():
        marks.insert(0, Bars(0 * allowed, allowed, rows, 0.66, replace(GUIDE, colour="#dde1e6"), "budget"))
    x = replace(Axis.over(unit, 0, allowed, used), lo=0)
    chart = Chart("", x, Axis.rows(names), marks, shape="wide", height=16 + 30 * len(names))
    table = Table(("Layer", "Budget", "Used"), list(zip(names, *cells, strict=True)))
    title = "Budget and use, layer by layer" if planned else "Error, layer by layer"
    yield Section(title, "estimate", text, charts=[chart], digest=table)


def size_curve(claim: Json, notes: Json) -> Iterator[Section]:
    tried = np.array([(own["numbers"], own["error"]) for own in notes.get("curve", ())], dtype=float).reshape(
        -1, 2
    )
    swept = np.array([(own["numbers"], own["bound"]) for own in notes.get("sweep", ())], dtype=float).reshape(
        -1, 2
    )
    if not len(tried) + len(swept):
        return
    before, after, eps = claim["numbers_before"], claim["numbers_after"], claim["eps"] or []
    x = Axis.over("size, in stored numbers", tried[:, 0], swept[:, 0], before, after, log=True)
    y = Axis.over("largest error", tried[:, 1], swept[:, 1], claim["bound"], eps, margin=0.1, log=True)
    marks: list[Mark] = [Line.uprights([before], y, replace(FIRST, width=2), "the original's size")]
    text = "Other sizes that the search met. Only the model of this bundle is proved here."
    if eps:
        marks.append(Line.levels(x, [max(eps)], ASKED, "tolerance"))
    if len(tried):
        marks += [Line(*tried.T, replace(SAMPLED, width=1)), Dots(*tried.T, SAMPLED_DOT, "sampled error")]
    if len(swept):
        marks.append(Dots(*swept.T, replace(SECOND, width=5, dashed=True), "bound from the sweep"))
        text += " The checker accepted the sweep's bounds when they were made, but their proofs are not kept."
    marks.append(Dots([after], [claim["bound"]], PROVED_DOT, "this bundle's proved bound"))
    points = [(after, proved(f"≤ {above(claim['bound'])}"), "this bundle")]
    points += [(size, estimate(error), "sampled") for size, error in tried[:MOST_ROWS]]
    points += [(size, estimate(error), "the sweep") for size, error in swept[:MOST_ROWS]]
    rows = [(f"{size:,.0f}", *rest) for size, *rest in sorted(points, key=lambda point: point[0])]
    chart, table = Chart("", x, y, marks, shape="wide"), Table(("Numbers", "Largest error", "From"), rows)
    yield Section("Error against size", "estimate", text, charts=[chart], digest=table)
