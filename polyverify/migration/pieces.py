"""Format 1's claims about the pieces of edges: `mergeable`, `regions`, and the minimality in a compression.

Format 2 also reads each end of an interval as its shortest decimal, and counts pieces in another way. A figure is
restated only if it was right under format 1's rule. Otherwise it stays, for the checker to reject.
"""

import copy
import math
from collections.abc import Mapping

import numpy as np

from polyverify.arrays import Bools, Floats, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION, lower, read_choices
from polyverify.checker.claims import mergeable
from polyverify.checker.claims.edge_fit import (
    deviations,
    deviations_as_written,
    edges_of,
    least_errors,
    polynomial_term,
    surely_inside,
)
from polyverify.checker.claims.minimality import piece_counts
from polyverify.checker.claims.regions import claim as regions
from polyverify.checker.claims.regions.expansion import Expansion
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.network.bases import MAX_DEGREE
from polyverify.checker.network.graph import Network
from polyverify.checker.network.strict_json import (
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
from polyverify.checker.proof.tree import Kind
from polyverify.partitioning.cells import split_into_cells
from polyverify.partitioning.refinement import marked_boxes
from polyverify.search.trees import TreeBuilder


def recounted(claim: Json, files: Mapping[str, bytes]) -> Json:
    """A compression's claim. Format 1 counted pieces on the ranges that the claim itself stated."""
    if "minimality" not in claim:
        return claim
    networks = [Network(parse(files[name])) for name in ("original.json", "compressed.json")]
    fans, ranges = [edges_of(network) for network in networks], claim["minimality"]["ranges"]
    edges = sum(len(fan.by_target) for fan in fans[0].values())
    counts = []
    for own in fans:
        knots = (fan.knots(*ranges[str(fan.source)] or ()) for fan in own.values())
        counts.append(edges + sum(len(row) for by_target in knots for row in by_target.values()))
    if not same([claim["pieces_before"], claim["pieces_after"]], counts):
        return claim
    before, after = piece_counts(networks, box(claim["box"], networks[0].inputs))
    return claim | {"pieces_before": before, "pieces_after": after}


def upgrade_mergeable(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """Both bounds, for the interval as written."""
    new, ends = copy.deepcopy(certificate), certificate["interval"]
    edge, domain = mergeable.only_edge(Network(parse(files[mergeable.FILE]))), box([ends], 1)
    polynomial = polynomial_term([0], (), new["origin"], reals(new["coefficients"], None)[None, None])
    resolution = integer(new["proof"]["resolution"], 1, MAX_RESOLUTION)
    fit = edge.terms, [polynomial], mergeable.TARGET, ends, resolution

    def least(points: list[float]) -> float:
        row = np.array([points])
        return float(least_errors(row, edge.values(mergeable.TARGET, row))[0])

    if deviations(*fit)[0] <= new["upper"]:
        new["upper"] = max(new["upper"], float(deviations_as_written(*fit)[0]))
    points = new["proof"]["points"]
    if new["lower"] > 0 and ends[0] <= points[0] and points[-1] <= ends[1] and least(points) >= new["lower"]:
        inner = surely_inside(domain)
        new["proof"]["points"] = points = np.clip(points, inner.lo, inner.hi).tolist()
        new["lower"] = min(new["lower"], least(points)) if (np.diff(points) > 0).all() else 0.0
    if new["verdict"] == mergeable.verdict(certificate["lower"], certificate["upper"], new["eps"]):
        new["verdict"] = mergeable.verdict(new["lower"], new["upper"], new["eps"])
    return new


def _holds_as_written(claim: Json, network: Network) -> bool:
    """Whether the polynomials' remainders and `one_pattern` also hold on the decimals of the cell's ends."""
    proof, layout = claim["proof"]["polynomial"], PieceLayout(network, box(claim["box"], network.inputs))
    order = integer(proof["order"], 1, MAX_DEGREE)
    expansion = Expansion(layout, box(claim["cell"], network.inputs), proof["centre"], order)
    remainders = [
        expansion.remainder(output, [(tuple(sorted(monomial)), value) for monomial, value in terms])
        for output, terms in enumerate(proof["terms"])
    ]
    met = (np.array(remainders) <= claim["remainders"]).all()
    return bool(met and (expansion.one_pattern or not claim["one_pattern"]))


def upgrade_regions(certificate: Json, files: Mapping[str, bytes]) -> Json:
    """A cell whose decimals lie past a knot loses one float there. An edge's remainder covers its decimals."""
    new, network = copy.deepcopy(certificate), Network(parse(files[regions.FILE]))
    if "cell" in new and not _holds_as_written(new, network):
        cell = box(new["cell"], network.inputs)
        point, inner = point_in(new["at"], cell), np.column_stack(_drawn_in(cell))
        new |= {"cell": inner.tolist(), "at": np.clip(point, *inner.T).tolist()}
    if "boxes" in new:
        layout = PieceLayout(network, box(new["box"], network.inputs))
        new["proof"]["boxes"], unmarked = _with_a_tree(new["proof"]["boxes"], layout)
        new["boxes"]["one_pattern"] -= unmarked
        new["boxes"]["undecided"] += unmarked
    fans = edges_of(network)
    for entry in new.get("edges", ()):
        rows, targets = np.array(entry["coefficients"]), np.array(entry["targets"])
        term = polynomial_term(entry["targets"], entry["knots"], entry["origin"], rows)
        resolution = integer(new["proof"]["resolution"], 1, MAX_RESOLUTION)
        fit = (
            fans[entry["layer"], entry["source"]].only(targets),
            [term],
            targets,
            entry["interval"],
            resolution,
        )
        if (deviations(*fit) <= entry["remainders"]).all():
            entry["remainders"] = np.maximum(entry["remainders"], deviations_as_written(*fit)).tolist()
    return new


def _with_a_tree(proof: Json, layout: PieceLayout) -> tuple[Json, int]:
    """Format 1 had lists of codes: one for each cell, then for each lower half, then for each upper half, and so on.

    The first codes were the marks, and the later ones halved a side. Straddling boxes had their points in that order.
    Also gives how many boxes became undecided, since they hold one pattern only in floats.
    """
    levels, marks = fields(proof, "choices levels points")["levels"], np.array(list(regions.MARKS.values()))
    require(len(levels[0]) == math.prod(layout.cells_per_input), "the cells are miscounted")
    tree, straddling = TreeBuilder(), []
    nodes = split_into_cells(layout, tree).nodes
    for level in levels:
        codes = indices(level, len(marks) + layout.network.inputs, len(nodes))
        halved = codes >= len(marks)
        kinds = marks[codes[~halved]]
        tree.mark(nodes[~halved], kinds)
        straddling += nodes[~halved][kinds == regions.MARKS["straddling"]].tolist()
        nodes = tree.branch(nodes[halved], Kind.HALVE, variables=codes[halved] - len(marks))
    require(len(nodes) == 0, "the boxes leave a hole")
    pairs = dict(zip(straddling, proof["points"], strict=True))
    points = [pairs[node] for node in tree.level_order().tolist() if node in pairs]
    settled = marked_boxes(tree.whole(), layout.box, "one_pattern")
    lost = settled.nodes[_settled_only_in_floats(layout, proof["choices"], settled.boxes)]
    tree.mark(tree.level_order()[lost], regions.MARKS["undecided"])
    return {"choices": proof["choices"], "tree": tree.whole(), "points": points}, len(lost)


def _settled_only_in_floats(layout: PieceLayout, choices: Json, boxes: Interval) -> Bools:
    """Which boxes are proved to hold one pattern, but no longer if the whole box's ends are taken as written."""
    networks = [layout.network]
    in_floats, written = (
        regions.one_pattern(layout, lower(networks, whole, read_choices(choices, networks)), boxes)
        for whole in (layout.box, as_written(layout.box))
    )
    return in_floats & ~written


def _drawn_in(cell: Interval) -> tuple[Floats, Floats]:
    """The ends of a box that lies within the cell even as written. A side that is one float stays."""
    whole, wide = as_written(cell), np.nextafter(cell.lo, np.inf) < cell.hi
    lo = np.where(wide & (whole.lo < cell.lo), np.nextafter(cell.lo, np.inf), cell.lo)
    hi = np.where(wide & (whole.hi > cell.hi), np.nextafter(cell.hi, -np.inf), cell.hi)
    return lo, hi
