"""Each merged edge meets its budget, and fewer pieces cannot (docs/certificates/minimality.md)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.bounds.program import Program
from polyverify.checker.claims.edge_fit import ExactEdges, deviations, edges_of
from polyverify.checker.network.bases import MAX_DEGREE, Pieces
from polyverify.checker.network.graph import Network, View
from polyverify.checker.network.strict_json import (
    Json,
    Rejected,
    box,
    fields,
    integer,
    real,
    reals,
    require,
    same,
)

CLAIM = "pieces_before pieces_after minimality"
STATUSES = {"proved": "p", "undecided": "u", "kept": "k"}
_NARROW = "a range is too narrow"
_ROUNDING = Fraction(1, 2**40)  # the relative room that a range gets for the rounding of a scaled input


@dataclass(frozen=True)
class _Merged:
    """What a claim says of one merged edge. `obstacles` has degree + 2 points for each knot that it calls needed."""

    target: int
    proved: bool
    degree: int
    budget: float
    obstacles: Floats


def _read_merged(target: int, status: str, entries: Iterator[tuple[int, float, list[object]]]) -> _Merged:
    """The next merged edge, from the (degree, budget, obstacles) that the certificate lists for each."""
    if (entry := next(entries, None)) is None:
        raise Rejected("a merged edge has no budget")
    degree = integer(entry[0], 0, MAX_DEGREE)
    return _Merged(target, status == "p", degree, real(entry[1]), reals(entry[2], None, degree + 2))


def covers(program: Program, source: int, ends: Sequence[float]) -> bool:
    """Whether the range holds every value that the compressed model gives the node."""
    bounds = program.root.bounds(program.views[1][source])
    return bool(((ends[0] <= bounds.lo) & (bounds.hi <= ends[1])).all())


def image(view: View, domain: Interval) -> tuple[Fraction, Fraction]:
    """The exact range on the box of a node that is an input or an affine copy of one."""
    lo, hi = sorted(view.a * Fraction(end[view.base]) + view.b for end in (domain.lo, domain.hi))
    return lo, hi


def piece_counts(networks: Sequence[Network], domain: Interval) -> list[int]:
    """The pieces of the first network's edges in each network.

    Edges from inputs count on the box, and the others on the whole line. No stated range enters, so a
    certificate cannot choose the counts.
    """
    views, fans = networks[0].base_views(), [edges_of(network) for network in networks]
    counts = [sum(len(fan.by_target) for fan in fans[0].values())] * len(networks)
    for place, own in enumerate(fans):
        for fan in own.values():
            view = views[fan.source]
            ends = map(float, image(view, domain)) if view.base < networks[0].inputs else ()
            counts[place] += sum(map(len, fan.knots(*ends).values()))
    return counts


def _require_box_range(ends: Sequence[float], view: View, domain: Interval) -> None:
    """An input's range is its side of the box. Obstacles beyond it would show knots that no input needs."""
    lo, hi = image(view, domain)
    room = _ROUNDING * (max(abs(lo), abs(hi)) + abs(view.b)) + Fraction(1e-300)
    require(ends[0] <= lo and hi <= ends[1], _NARROW)
    require(lo - room <= ends[0] and ends[1] <= hi + room, "an input's range is wider than the box")


def verify_minimality(claim: Json, proof: Json, networks: Sequence[Network], program: Program) -> None:
    """Check each edge's status and the counts of pieces. `networks` are the original and the merged model."""
    stated = fields(claim["minimality"], "proved undecided kept status ranges degrees budgets")
    resolution = integer(fields(proof, "resolution obstacles")["resolution"], 1, MAX_RESOLUTION)
    before, after = map(edges_of, networks)
    shapes = [[(node, type(block)) for node, block in network.blocks.items()] for network in networks]
    views = networks[0].base_views()
    alike = shapes[0] == shapes[1] and views == networks[1].base_views() and after.keys() <= before.keys()
    require(alike, "the models differ in their layout")
    status = stated["status"]
    counts: Counter[str] = Counter(status)
    require(type(status) is str and counts.keys() <= set(STATUSES.values()), "a status is unknown")
    require(len(status) == sum(len(fan.by_target) for fan in before.values()), "an edge has no status")
    require(
        [same(stated[key], counts[mark]) for key, mark in STATUSES.items()], "the statuses are miscounted"
    )
    require(stated["ranges"].keys() == {str(source) for _, source in before}, "an edge has no range")

    domain = box(claim["box"], networks[0].inputs)
    marks = iter(status)
    entries = zip(stated["degrees"], stated["budgets"], proof["obstacles"], strict=True)
    for key, old in before.items():
        new, ends = after.get(key, ExactEdges(*key, ())), [-np.inf, np.inf]
        require(new.by_target.keys() <= old.by_target.keys(), "the compressed model has a new edge")
        from_input = views[old.source].base < networks[0].inputs
        if (side := stated["ranges"][str(old.source)]) is not None:
            interval = box([side], 1)
            ends = [interval.lo.item(), interval.hi.item()]
            if from_input:
                _require_box_range(ends, views[old.source], domain)
        marked = [(target, next(marks)) for target in old.by_target]
        _verify_kept(old, new, [target for target, mark in marked if mark == "k"])
        if merged := [_read_merged(target, mark, entries) for target, mark in marked if mark != "k"]:
            require(side is not None, "a merged edge has no range")
            if any(edge.proved for edge in merged):
                require(from_input or covers(program, old.source, ends), _NARROW)
            _verify_merged(old, new, merged, ends, resolution)
    require(next(entries, None) is None, "a budget belongs to no edge")
    pieces = piece_counts(networks, domain)
    require(same([claim["pieces_before"], claim["pieces_after"]], pieces), "the pieces are miscounted")


def _verify_kept(old: ExactEdges, new: ExactEdges, targets: list[int]) -> None:
    """The edges into these targets are exactly the original's."""
    kept = [Counter(edge for term in fan.only(targets) for edge in term.identities()) for fan in (old, new)]
    require(kept[0] == kept[1], "an edge is called kept and has changed")


def _verify_merged(
    old: ExactEdges, new: ExactEdges, merged: list[_Merged], ends: list[float], resolution: int
) -> None:
    """Each merged edge is within its budget on the original's knots, and has an obstacle for each if it is proved."""
    targets, allowed = np.array([edge.target for edge in merged]), old.knots(*ends)
    errors = deviations(old.only(targets), new.only(targets), targets, ends, resolution)
    require(errors <= np.array([edge.budget for edge in merged]), "a merged edge exceeds its budget")
    for edge in merged:
        # Reading leaves out a term that is zero, which is one polynomial.
        bases = [new.terms[place].basis for place in new.by_target.get(edge.target, ())]
        basis = bases[0] if bases else Pieces(edge.degree, (), 0.0)
        plain = len(bases) <= 1 and isinstance(basis, Pieces) and basis.degree == edge.degree
        require(
            plain and set(basis.breaks) <= set(allowed[edge.target]), "an edge is no merger of its pieces"
        )
        needed = len(basis.breaks) if edge.proved else 0
        require(len(edge.obstacles) == needed, "a knot is not shown to be needed")
        if len(edge.obstacles):
            require(
                (ends[0] <= edge.obstacles) & (edge.obstacles <= ends[1]), "a point lies outside its range"
            )
            # An obstacle needs a knot t with first point < t <= last point, and no knot serves two of them.
            passed = np.searchsorted(allowed[edge.target], edge.obstacles[:, [0, -1]], "right")
            require(passed[:-1, 1] <= passed[1:, 0], "one knot could serve two obstacles")
    for degree in {edge.degree for edge in merged if len(edge.obstacles)}:
        rows = [(edge, row) for edge in merged if edge.degree == degree for row in edge.obstacles]
        points = np.array([row for _, row in rows])
        least = old.least_errors(np.array([edge.target for edge, _ in rows]), points)
        require(least > np.array([edge.budget for edge, _ in rows]), "an obstacle is within the budget")
