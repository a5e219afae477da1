"""The cells of a model, its one-pattern boxes and its polynomials (docs/certificates/regions.md)."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION, lower, read_choices
from polyverify.checker.claims.edge_fit import deviations_as_written, edges_of, polynomial_term
from polyverify.checker.claims.regions.expansion import Expansion
from polyverify.checker.claims.regions.patterns import PieceLayout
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
from polyverify.checker.proof.tree import MAX_TREE_NODES, Kind, ProofTree, batch_size

# The kinds of the tree's leaves.
MARKS = {"one_pattern": Kind.MARKED + 0, "straddling": Kind.MARKED + 1, "undecided": Kind.MARKED + 2}
MAX_BOX_SIDES = 1 << 24  # boxes times inputs; with few inputs, that is more boxes than other trees may have
_COUNTS = "verdict box cells cells_per_input count_bound piece_counts"
_POLYNOMIAL = "at cell polynomials remainder remainders eps one_pattern"


def verdict(claim: Mapping[str, Any]) -> str:
    """The claim's verdict: undecided if a remainder is above the one that was asked for, and else proved."""
    if claim.get("eps") is None:
        return "proved"
    limits = as_written(Interval(np.array(claim["eps"]))).lo
    return "proved" if (np.array(claim["remainders"]) <= limits).all() else "undecided"


def verify(evidence: Evidence) -> None:
    """Recount the cells, and check each further part that the claim has."""
    evidence.only_files("model.json")
    claim = evidence.claim(_COUNTS, f"{_POLYNOMIAL} boxes edges")
    network = Network(evidence.model("model.json"))
    proof = fields(evidence.certificate["proof"], "", "polynomial boxes resolution")
    domain = box(claim["box"], network.inputs)
    network.require_domain(domain)
    network.require_no_conditions()
    layout = PieceLayout(network, domain)
    require([same(claim[key], value) for key, value in layout.counts().items()], "a count is misstated")
    if claim.keys() & set(_POLYNOMIAL.split()):
        evidence.progress("the polynomials", 0)
        verify_polynomial(claim, proof["polynomial"], layout)
    if "boxes" in claim:
        evidence.progress("the boxes", 0.3)
        _verify_boxes(claim["boxes"], fields(proof["boxes"], "choices tree points"), layout)
    if "edges" in claim:
        evidence.progress("the edges", 0.8)
        _verify_edges(claim["edges"], integer(proof["resolution"], 1, MAX_RESOLUTION), network)
    require(claim["verdict"] == verdict(claim), "the verdict does not follow")


def verify_polynomial(claim: Json, proof: Json, layout: PieceLayout) -> None:
    """On the claim's cell, each output is within its remainder of the polynomial that is printed."""
    fields(proof, "centre order terms")
    inputs, outputs = layout.network.inputs, len(layout.network.outputs)
    cell, remainders = box(claim["cell"], inputs), reals(claim["remainders"], outputs)
    require((layout.box.lo <= cell.lo) & (cell.hi <= layout.box.hi), "the cell leaves the box")
    point_in(claim["at"], cell)
    require(claim["eps"] is None or reals(claim["eps"], outputs) > 0, "eps is not positive")
    require(real(claim["remainder"]) == remainders.max(), "the remainder is not the largest of the outputs'")
    centre, order = reals(proof["centre"], inputs).tolist(), integer(proof["order"], 1, MAX_DEGREE)
    expansion = Expansion(layout, cell, centre, order)
    texts = []
    for output, terms in zip(range(outputs), proof["terms"], strict=True):
        coefficients = [(tuple(sorted(indices(key, inputs).tolist())), real(value)) for key, value in terms]
        require(expansion.remainder(output, coefficients) <= remainders[output], "a remainder does not hold")
        texts.append(expansion.text(coefficients))
    require(same(claim["polynomials"], texts), "a polynomial is misstated")
    flag = claim["one_pattern"]
    require(flag is False or (flag is True and expansion.one_pattern), "the cell may hold several patterns")


def _verify_boxes(stated: Json, proof: Json, layout: PieceLayout) -> None:
    """The leaves of a tree cover the box. Each lies in one cell, and its mark is true."""
    network = layout.network
    most_nodes = max(MAX_TREE_NODES, 2 * MAX_BOX_SIDES // network.inputs)
    tree = ProofTree(proof["tree"], layout.box, most_nodes=most_nodes)
    counted = {mark: int((tree.kinds == kind).sum()) for mark, kind in MARKS.items()}
    require(same(stated, counted), "boxes are miscounted")
    program = lower([network], as_written(layout.box), read_choices(proof["choices"], [network]))
    straddling = np.flatnonzero(tree.kinds == MARKS["straddling"])
    points = reals(proof["points"], len(straddling), 2, network.inputs)
    for batch in tree.walk(batch_size(network.nodes)):
        require(batch.kind in MARKS.values(), "the tree has a node that is neither a split nor a marked box")
        require(layout.within_cells(batch.boxes), "a box is not within one cell")
        if batch.kind == MARKS["one_pattern"]:
            require(layout.one_pattern(program, batch.boxes), "a box may hold several patterns")
        elif batch.kind == MARKS["straddling"]:
            pairs = points[np.searchsorted(straddling, batch.nodes)]
            lo, hi = batch.boxes.lo.T[:, None], batch.boxes.hi.T[:, None]
            require((lo <= pairs) & (pairs <= hi), "a point lies outside its box")
            require(layout.patterns_differ(pairs), "a box is not shown to straddle a boundary")


def _verify_edges(stated: list[Json], resolution: int, network: Network) -> None:
    """On its stated interval, each edge is within its remainder of its polynomial pieces."""
    fans = edges_of(network)
    for entry in stated:
        fields(entry, "layer source targets interval knots origin coefficients remainders")
        fan = fans[integer(entry["layer"], 0, network.nodes), integer(entry["source"], 0, network.nodes)]
        targets = indices(entry["targets"], network.nodes)
        require((np.diff(targets) > 0).all() and set(targets) <= set(fan.by_target), "an edge does not exist")
        box([entry["interval"]], 1)
        rows, knots = reals(entry["coefficients"], len(targets), None, None), reals(entry["knots"], None)
        term = polynomial_term(targets.tolist(), knots.tolist(), real(entry["origin"]), rows)
        errors = deviations_as_written(fan.only(targets), [term], targets, entry["interval"], resolution)
        require(errors <= reals(entry["remainders"], len(targets)), "an edge's remainder does not hold")
