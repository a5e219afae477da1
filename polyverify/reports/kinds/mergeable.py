"""The report of `mergeable`: whether one polynomial can stand in for an edge."""

from collections.abc import Iterator

import numpy as np
from numpy.polynomial.polynomial import polyval

from polyverify.claim_shapes import MergeableClaim
from polyverify.digits import exact
from polyverify.headlines import best_error_texts, mergeable_headline
from polyverify.reports import styles
from polyverify.reports.charts import Axis, Chart, Dots, Polyline
from polyverify.reports.document import (
    MarkedText,
    Report,
    Section,
    TextTable,
    Tile,
    Verbatim,
    attempted,
    proved,
)
from polyverify.reports.scope import scope
from polyverify.reports.wording import sentence
from polyverify.results import Bundle


def _pictures(bundle: Bundle) -> Iterator[Section]:
    """The edge with its polynomial, and their residual with the points that prove the lower bound."""
    claim = bundle.claim_as(MergeableClaim)
    points = np.array(bundle.certificate["proof"]["points"] if claim["lower"] > 0 else [])
    x = np.union1d(np.linspace(claim["interval"][0], claim["interval"][1], 500), points)
    edge = bundle.model("edge.json").evaluate(x[:, None])[:, 0]
    polynomial = polyval(x - claim["origin"], claim["coefficients"])
    residual = polynomial - edge
    axis = Axis.over("x", x, margin=0)
    bound = [-claim["upper"], claim["upper"]]
    # A loose tolerance would flatten the curve.
    eps = [-claim["eps"], claim["eps"]] if claim["eps"] <= 8 * claim["upper"] else []
    curves = [
        Polyline(x, edge, styles.FIRST, "the edge"),
        Polyline(x, polynomial, styles.SECOND, "the polynomial"),
    ]
    marks: list[Polyline | Dots] = [
        Polyline(x, residual, styles.SAMPLED, "residual"),
        Polyline.levels(axis, bound, styles.PROVED, "proved bound"),
    ]
    if eps:
        marks.append(Polyline.levels(axis, eps, styles.ASKED, "tolerance"))
    caption = ""
    if len(points):
        marks.append(Dots(points, np.interp(points, x, residual), styles.PROVED_DOT, "alternation points"))
        caption = "The residual alternates in sign at the marked points, which limits every polynomial."
    charts = [
        Chart("Both", axis, Axis.over("value", edge, polynomial), curves),
        Chart("Polynomial minus edge", axis, Axis.over("residual", residual, bound, eps), marks),
    ]
    yield Section("The edge and the polynomial", "estimate", caption=caption, charts=charts)


def describe(bundle: Bundle) -> Report:
    """The report of a bundle of `mergeable`."""
    claim = bundle.claim_as(MergeableClaim)
    lower, upper = best_error_texts(claim)
    rows = [(str(power), Verbatim(exact(value))) for power, value in enumerate(claim["coefficients"])]
    text = f"In powers of x − a, where a = {exact(claim['origin'])}. Each number stands for the float nearest to it."
    return Report(
        "Merging an edge",
        sentence(mergeable_headline(claim)),
        scope(bundle, [claim["interval"]], ["x"], {"edge.json": "Edge"}),
        f"The error of the best such polynomial lies between {lower} and {upper}.",
        [
            Tile("This one", proved(f"≤ {upper}"), "the error of the polynomial below"),
            Tile("Any", proved(f"≥ {lower}"), "the error of any polynomial"),
            Tile("Tolerance", MarkedText(exact(claim["eps"]), "given")),
        ],
        sections=[
            *attempted("The edge and the polynomial", lambda: _pictures(bundle)),
            Section("The polynomial", "proved", text, table=TextTable(("Power", "Coefficient"), rows)),
        ],
    )
