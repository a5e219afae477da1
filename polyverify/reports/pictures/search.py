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
    budgeted, taken = (
        [estimate(value) if np.isfinite(value) else "not known" for value in own] for own in (allowed, used)
    )
    if (allowed > 0).any():
        # Layers differ in their units, so each is drawn against its own budget.
        whole, rows = np.where(allowed > 0, 100, np.nan), np.arange(len(used))
        marks = [
            Bars(whole, rows, 0.66, replace(GUIDE, colour="#dde1e6"), "budget"),
            Bars(whole * used / allowed, rows, 0.3, SAMPLED, "used"),
        ]
        x = replace(Axis.over("% of the layer's budget", 0, 100, marks[1].lengths), lo=0)
        chart = Chart("", x, Axis.rows(names), marks, shape="wide", height=30 * len(names))
        table = Table(("Layer", "Budget", "Used"), list(zip(names, budgeted, taken, strict=True)))
        yield Section(
            "Budget and use, layer by layer",
            "estimate",
            text,
            charts=[chart],
            table=table,
            placement="folded",
        )
    elif (used > 0).any():
        table = Table(("Layer", "Its nodes move by at most"), list(zip(names, taken, strict=True)))
        yield Section("Error, layer by layer", "estimate", text, table=table, placement="folded")


def size_curve(claim: Json, notes: Json) -> Iterator[Section]:
    tried = [(int(own["numbers"]), float(own["error"])) for own in notes.get("curve", ())]
    swept = [(int(own["numbers"]), float(own["bound"])) for own in notes.get("sweep", ())]
    if not tried + swept:
        return
    before, after, eps = claim["numbers_before"], claim["numbers_after"], claim["eps"] or []
    (sizes, errors), count = np.transpose(tried + swept), len(tried)
    x = Axis.over("size, in stored numbers", sizes, before, after, log=True)
    y = Axis.over("largest error", errors, claim["bound"], eps, margin=0.1, log=True)
    marks: list[Mark] = [Line.uprights([before], y, replace(FIRST, width=2), "the original's size")]
    text = "Other sizes that the search met. Only the model of this bundle is proved here."
    if eps:
        marks.append(Line.levels(x, [max(eps)], ASKED, "tolerance"))
    if tried:
        marks.append(Line(sizes[:count], errors[:count], replace(SAMPLED, width=1)))
        marks.append(Dots(sizes[:count], errors[:count], SAMPLED_DOT, "sampled error"))
    if swept:
        hollow = replace(SECOND, width=5, dashed=True)
        marks.append(Dots(sizes[count:], errors[count:], hollow, "bound from the sweep"))
        text += " The sweep's bounds were checked when they were made, but their proofs are not kept."
    marks.append(Dots([after], [claim["bound"]], PROVED_DOT, "this bundle's proved bound"))
    points = [(after, proved(f"≤ {above(claim['bound'])}"), "this bundle")]
    points += [(size, estimate(error), "sampled") for size, error in tried[:MOST_ROWS]]
    points += [(size, estimate(error), "the sweep") for size, error in swept[:MOST_ROWS]]
    rows = [(f"{size:,}", error, source) for size, error, source in sorted(points, key=lambda own: own[0])]
    chart, table = Chart("", x, y, marks, shape="wide"), Table(("Numbers", "Largest error", "From"), rows)
    yield Section("Error against size", "estimate", text, charts=[chart], markdown_table=table)
