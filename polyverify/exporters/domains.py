"""The ranges on which a flow's edges are tabulated."""

import numpy as np

from polyverify.arrays import Floats
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.analysis import ExactFlow
from polyverify.checker.claims.export.edges import SourceRange
from polyverify.checker.claims.export.flow import Value
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.network.bases import Function
from polyverify.search.bisection import Problem, bisect
from polyverify.search.branch_and_bound import Limits
from polyverify.search.preparation import MOST_VARIABLES, Prepared
from polyverify.search.witness import Record

_LEEWAY = 0.5  # tuned: how far, as a share of the sampled range, a proved range may exceed it at each end
_CELL_WORK = 1 << 18  # tuned: cells times edges
_FINEST = 1024


def find_domains(
    exact: ExactFlow, prepared: Prepared, points: Floats, inputs: Inputs, limits: Limits
) -> list[SourceRange]:
    """A proved range for each source of edges, made tighter by splitting the box where the inputs are few.

    An end is infinite if none was proved.
    """
    sources = exact.flow.sources
    if not sources:
        return []

    def ends(boxes: Interval) -> Floats:
        """The negated lower ends, then the upper ends."""
        ranges = exact.ranges(boxes)[0]
        enclosures = [ranges[value] for value in sources]
        rows = [-enclosure.lo for enclosure in enclosures] + [enclosure.hi for enclosure in enclosures]
        return np.array([np.broadcast_to(row, boxes.lo.shape[1]) for row in rows])

    def goals() -> Floats:
        return np.asarray(seen.best + _LEEWAY * _widths(seen.best))

    uppers = np.nan_to_num(ends(inputs.box[:, None])[:, 0], nan=np.inf, posinf=np.inf)
    if 0 < len(prepared.choices["variables"]) <= MOST_VARIABLES or np.isinf(uppers).any():
        box = np.column_stack([inputs.box.lo, inputs.box.hi])
        seen = Record(lambda x: ends(Interval(x.T)), box, points[:: 1 + len(points) // prepared.batch])
        if np.isfinite(seen.best).all() and (uppers > goals()).any():
            problem = Problem(lambda boxes: (ends(boxes), None), seen.explore, goals, _widths(seen.best))
            uppers = np.minimum(uppers, np.maximum(bisect(prepared, problem, limits).uppers, goals()))
    lo, hi = np.split(uppers + _widths(uppers) / 512, 2)  # room for the rounding errors
    works = _works(exact)
    domains = []
    for value, below, above in zip(sources, lo.tolist(), hi.tolist(), strict=True):
        first, last = -below, above
        if value.operation == "input":
            first, last = float(inputs.covered.lo[value.meaning]), float(inputs.covered.hi[value.meaning])
        domains.append(SourceRange(first, last, works[value]))
    return domains


def _widths(ends: Floats) -> Floats:
    """The width of each range, given its negated lower and its upper end. It is never below what rounding blurs."""
    below, above = np.split(ends, 2)
    return np.tile(above + below + np.maximum(above, below) / 64 + 1e-30, 2)


def _works(exact: ExactFlow) -> dict[Value, int]:
    """For each source, how many cells times edges its analysis gets. Cells hold cubics, so only other edges need
    many.
    """
    terms = [(total.operands[term.source], term) for total in exact.flow.sums for term in total.meaning.terms]
    fine = int(np.clip(_CELL_WORK // sum(len(term.targets) for _, term in terms), 8, _FINEST))
    targets: dict[Value, set[int]] = {source: set() for source in exact.flow.sources}
    cells = dict.fromkeys(targets, min(fine, 128))
    for source, term in terms:
        targets[source].update(term.targets.tolist())
        degree = 1 if term.basis == Function("x", 1.0, 0.0) else term.basis.polynomial_degree
        if degree is None or degree > 3:
            cells[source] = fine
    return {source: int(np.clip(cells[source] * len(targets[source]), 512, 1 << 14)) for source in cells}
