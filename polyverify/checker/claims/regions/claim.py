"""The cells of a model, its one-pattern boxes and its polynomials (docs/certificates/regions.md)."""

import math
from collections.abc import Sequence

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION, lower, read_choices
from polyverify.checker.bounds.program import Program
from polyverify.checker.claims.edge_fit import deviations_as_written, edges_of, polynomial_term
from polyverify.checker.claims.regions.expansion import Expansion
from polyverify.checker.claims.regions.patterns import ONE_PATTERN, STRADDLING, Layout, marked_boxes
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Json,
    as_written,
    box,
    fields,
    indices,
    integer,
    point_in,
    real,
    reals,
    require,
    same,
)
from polyverify.checker.proof.evidence import Evidence
from polyverify.checker.proof.tree import batch_size

FILE = "model.json"
MARKS = "one_pattern", "straddling", "undecided"
MAX_DIGITS = 4000  # Python reads no longer integer from JSON
_COUNTS = "verdict box cells cells_per_input count_bound piece_counts"
_POLYNOMIAL = "at cell polynomials remainder remainders eps one_pattern"


def _product(powers: Sequence[Sequence[int]]) -> int | None:
    # Bit lengths, unlike logarithms, are the same on every machine.
    if sum((base.bit_length() - 1) * exponent for base, exponent in powers) > 4 * MAX_DIGITS:
        return None
    value = math.prod(base**exponent for base, exponent in powers)
    return int(value) if value < 10**MAX_DIGITS else None


def counts(layout: Layout) -> Json:
    return {
        "cells": _product([(count, 1) for count in layout.cells_per_input]),
        "cells_per_input": layout.cells_per_input,
        "count_bound": _product(layout.piece_counts),
        "piece_counts": layout.piece_counts,
    }


def verdict(claim: Json) -> str:
    if claim.get("eps") is None:
        return "proved"
    limits = as_written(Interval(np.array(claim["eps"]))).lo
    return "proved" if (np.array(claim["remainders"]) <= limits).all() else "undecided"


def one_pattern(layout: Layout, program: Program, boxes: Interval) -> Bools:
    """Whether each box holds one pattern.

    A face on the border of the whole box reaches as far as the program's box, which holds the ends as written.
    """
    ends, whole = layout.box[:, None], program.box[:, None]
    boxes = Interval(
        np.where(boxes.lo == ends.lo, whole.lo, boxes.lo), np.where(boxes.hi == ends.hi, whole.hi, boxes.hi)
    )
    batch, found = batch_size(layout.network.nodes), [np.zeros(0, dtype=bool)]
    for start in range(0, boxes.lo.shape[1], batch):
        state = program.run(boxes[:, start : start + batch])
        bounds = [state.bounds(view) for view in program.views[0]]
        first, last = layout.pieces(bounds.__getitem__, state.count)
        found.append((first == last).all(axis=0))
    return np.concatenate(found)


def verify(evidence: Evidence) -> None:
    evidence.only_files(FILE)
    claim, network = evidence.claim(_COUNTS, f"{_POLYNOMIAL} boxes edges"), Network(evidence.model(FILE))
    proof = fields(evidence.certificate["proof"], "", "polynomial boxes resolution")
    domain = box(claim["box"], network.inputs)
    network.require_domain(domain)
    layout = Layout(network, domain)
    require([same(claim[key], value) for key, value in counts(layout).items()], "a count is misstated")
    if claim.keys() & set(_POLYNOMIAL.split()):
        evidence.progress("the polynomials", 0)
        _verify_polynomial(claim, fields(proof["polynomial"], "centre order terms"), layout)
    if "boxes" in claim:
        evidence.progress("the boxes", 0.3)
        _verify_boxes(claim["boxes"], fields(proof["boxes"], "choices levels points"), layout)
    if "edges" in claim:
        evidence.progress("the edges", 0.8)
        _verify_edges(claim["edges"], integer(proof["resolution"], 1, MAX_RESOLUTION), network)
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")


def _verify_polynomial(claim: Json, proof: Json, layout: Layout) -> None:
    inputs, outputs = layout.network.inputs, len(layout.network.outputs)
    cell, remainders = box(claim["cell"], inputs), reals(claim["remainders"], outputs)
    require((layout.box.lo <= cell.lo) & (cell.hi <= layout.box.hi), "the cell leaves the box")
    point_in(claim["at"], cell)
    require(claim["eps"] is None or reals(claim["eps"], outputs) > 0, "eps is not positive")
    require(real(claim["remainder"]) == remainders.max(), "the remainder is not the largest of the outputs'")
    centre, order = reals(proof["centre"], inputs).tolist(), integer(proof["order"], 1, MAX_DEGREE)
    expansion, texts = Expansion(layout, cell, centre, order), []
    for output, terms in zip(range(outputs), proof["terms"], strict=True):
        own = [(tuple(sorted(indices(monomial, inputs).tolist())), real(value)) for monomial, value in terms]
        require(expansion.remainder(output, own) <= remainders[output], "a remainder does not hold")
        texts.append(expansion.text(own))
    require(same(claim["polynomials"], texts), "a polynomial is misstated")
    flag = claim["one_pattern"]
    require(flag is False or (flag is True and expansion.one_pattern), "the cell may hold several patterns")


def _verify_boxes(stated: Json, proof: Json, layout: Layout) -> None:
    boxes, marks = marked_boxes(layout.cells(), proof["levels"])
    require(
        same(stated, {key: int((marks == code).sum()) for code, key in enumerate(MARKS)}),
        "boxes are miscounted",
    )
    program = lower([layout.network], layout.box, read_choices(proof["choices"], [layout.network]))
    require(one_pattern(layout, program, boxes[:, marks == ONE_PATTERN]), "a box may hold several patterns")
    crossed = boxes[:, marks == STRADDLING]
    points = reals(proof["points"], crossed.lo.shape[1], 2, layout.network.inputs)
    require(
        (crossed.lo.T[:, None] <= points) & (points <= crossed.hi.T[:, None]), "a point lies outside its box"
    )
    for start in range(0, len(points), batch := batch_size(layout.network.nodes)):
        require(layout.differ(points[start : start + batch]), "a box is not shown to straddle a boundary")


def _verify_edges(stated: list[Json], resolution: int, network: Network) -> None:
    fans = edges_of(network)
    for entry in stated:
        fields(entry, "layer source targets interval knots origin coefficients remainders")
        fan = fans[integer(entry["layer"], 0, network.nodes), integer(entry["source"], 0, network.nodes)]
        targets = indices(entry["targets"], network.nodes)
        require(
            (np.diff(targets) > 0).all() and set(targets) <= fan.by_target.keys(), "an edge does not exist"
        )
        box([entry["interval"]], 1)
        rows, knots = reals(entry["coefficients"], len(targets), None, None), reals(entry["knots"], None)
        term = polynomial_term(targets.tolist(), knots.tolist(), real(entry["origin"]), rows)
        errors = deviations_as_written(fan.only(targets), [term], targets, entry["interval"], resolution)
        require(errors <= reals(entry["remainders"], len(targets)), "an edge's remainder does not hold")
