"""Format 1's claims about the pieces of edges: `mergeable`, `regions`, and the minimality in a compression.

Format 2 also reads each end of an interval as its shortest decimal, and counts pieces in another way. A figure is
restated only if it was right under format 1's rule. Otherwise it stays, for the checker to reject.
"""

import copy
from collections.abc import Mapping

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION, lower, read_choices
from polyverify.checker.claims import mergeable
from polyverify.checker.claims.edge_fit import (
    deviations,
    deviations_as_written,
    edges_of,
    polynomial_term,
    surely_inside,
)
from polyverify.checker.claims.minimality import piece_counts
from polyverify.checker.claims.regions.claim import MARKS, MAX_BOX_SIDES, verify_polynomial
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
    Rejected,
    as_written,
    box,
    fields,
    indices,
    integer,
    parse,
    point_in,
    reals,
    require,
    same,
)
from polyverify.partitioning.cells import split_into_cells
from polyverify.search.trees import TreeBuilder

# Format 1's codes for a box, the first three in the order of MARKS.
_ONE_PATTERN, _STRADDLING, _UNDECIDED, _FIRST_SIDE = range(4)


def recounted(claim: Json, files: Mapping[str, bytes]) -> Json:
    """A compression's claim with its pieces counted anew. Format 1 counted them on the ranges that it stated."""
    if "minimality" not in claim:
        return claim
    networks = [Network(parse(files[name])) for name in ("original.json", "compressed.json")]
    fans = [edges_of(network) for network in networks]
    ranges = claim["minimality"]["ranges"]
    edges = sum(len(fan.by_target) for fan in fans[0].values())
    counts = []
    for edges_by_source in fans:
        knots = (fan.knots(*ranges[str(fan.source)] or ()) for fan in edges_by_source.values())
        counts.append(edges + sum(len(row) for by_target in knots for row in by_target.values()))
    if not same([claim["pieces_before"], claim["pieces_after"]], counts):
        return claim
    before, after = piece_counts(networks, box(claim["box"], networks[0].inputs))
    return claim | {"pieces_before": before, "pieces_after": after}


def upgrade_mergeable(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """A certificate of `mergeable`, with both bounds restated for the interval as written."""
    new = copy.deepcopy(certificate)
    ends = certificate["interval"]
    edge = mergeable.SingleEdge(Network(parse(files[mergeable.FILE])))
    polynomial = polynomial_term([0], (), new["origin"], reals(new["coefficients"], None)[None, None])
    resolution = integer(new["proof"]["resolution"], 1, MAX_RESOLUTION)
    fit = edge.edges.terms, [polynomial], polynomial.targets, ends, resolution
    if deviations(*fit)[0] <= new["upper"]:
        new["upper"] = max(new["upper"], float(deviations_as_written(*fit)[0]))
    points = np.array(new["proof"]["points"])
    has_points = new["lower"] > 0 and ends[0] <= points[0] and points[-1] <= ends[1]
    if has_points and edge.least_error(points) >= new["lower"]:
        inner = surely_inside(box([ends], 1))
        points = np.clip(points, inner.lo, inner.hi)
        new["proof"]["points"] = points.tolist()
        new["lower"] = min(new["lower"], edge.least_error(points)) if (np.diff(points) > 0).all() else 0.0
    if new["verdict"] == mergeable.verdict(certificate["lower"], certificate["upper"], new["eps"]):
        new["verdict"] = mergeable.verdict(new["lower"], new["upper"], new["eps"])
    return new


def upgrade_regions(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """A certificate of `regions`, with its boxes as a tree and its ends read as written.

    A cell whose decimals lie past a knot loses one float there. An edge's remainder covers its decimals.
    """
    network = Network(parse(files["model.json"]))
    layout = PieceLayout(network, box(certificate["box"], network.inputs))
    proof = dict(certificate["proof"])
    new = certificate | {"proof": proof}
    if "cell" in new:
        try:
            verify_polynomial(new, proof["polynomial"], layout)
        except Rejected:
            cell = box(new["cell"], network.inputs)
            inner = _drawn_in(cell)
            new |= {"cell": inner.tolist(), "at": np.clip(point_in(new["at"], cell), *inner.T).tolist()}
    if "boxes" in new:
        proof["boxes"], lost = _with_a_tree(proof["boxes"], layout)
        changes = {"one_pattern": -lost, "undecided": lost}
        new["boxes"] = new["boxes"] | {mark: new["boxes"][mark] + change for mark, change in changes.items()}
    if "edges" in new:
        fans, resolution = edges_of(network), integer(proof["resolution"], 1, MAX_RESOLUTION)
        new["edges"] = list(map(dict, new["edges"]))
        for entry in new["edges"]:
            targets, rows = np.array(entry["targets"]), np.array(entry["coefficients"])
            term = polynomial_term(entry["targets"], entry["knots"], entry["origin"], rows)
            old = fans[entry["layer"], entry["source"]].only(targets)
            fit = old, [term], targets, entry["interval"], resolution
            if (deviations(*fit) <= entry["remainders"]).all():
                entry["remainders"] = np.maximum(entry["remainders"], deviations_as_written(*fit)).tolist()
    return new


def _with_a_tree(proof: Json, layout: PieceLayout) -> tuple[Json, int]:
    """Format 1 had lists of codes: one for each cell, then for each lower half, then for each upper half, and so on.

    The first codes were the marks, and the later ones halved a side. Straddling boxes had their points in that order.
    Also gives how many boxes became undecided, since they hold one pattern in floats, but not with the whole box's
    ends as written.
    """
    levels, network = fields(proof, "choices levels points")["levels"], layout.network
    require(len(levels[0]) == layout.counts()["cells"], "the cells are miscounted")
    require(sum(map(len, levels)) * network.inputs <= 2 * MAX_BOX_SIDES, "there are too many boxes")
    choices = read_choices(proof["choices"], [network])
    in_floats, written = (lower([network], whole, choices) for whole in (layout.box, as_written(layout.box)))
    tree = TreeBuilder()
    boxes = split_into_cells(layout, tree)
    straddling = []
    lost = 0
    for level in levels:
        codes = indices(level, _FIRST_SIDE + network.inputs, boxes.count)
        doubtful = np.flatnonzero(codes == _ONE_PATTERN)
        doubtful = doubtful[~layout.one_pattern(written, boxes.take(doubtful).boxes)]
        doubtful = doubtful[layout.one_pattern(in_floats, boxes.take(doubtful).boxes)]
        codes[doubtful] = _UNDECIDED
        lost += len(doubtful)
        halved = codes >= _FIRST_SIDE
        tree.mark(boxes["node"][~halved], MARKS["one_pattern"] + codes[~halved])
        straddling += boxes["node"][codes == _STRADDLING].tolist()
        boxes = boxes.take(halved).halved(codes[halved] - _FIRST_SIDE, tree)
    require(boxes.count == 0, "the boxes leave a hole")
    places = np.argsort(tree.level_order())[straddling].tolist()
    points = [pair for _, pair in sorted(zip(places, proof["points"], strict=True))]
    return {"choices": proof["choices"], "tree": tree.whole(), "points": points}, lost


def _drawn_in(cell: Interval) -> Floats:
    """The ends of a box that lies within the cell even as written. A side that is one float stays."""
    whole = as_written(cell)
    wide = np.nextafter(cell.lo, np.inf) < cell.hi
    lo = np.where(wide & (whole.lo < cell.lo), np.nextafter(cell.lo, np.inf), cell.lo)
    hi = np.where(wide & (whole.hi > cell.hi), np.nextafter(cell.hi, -np.inf), cell.hi)
    return np.column_stack([lo, hi])
