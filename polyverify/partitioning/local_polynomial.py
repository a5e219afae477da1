"""The polynomial around a point: the largest box tried on which it has one pattern and a small remainder."""

import math
from collections.abc import Iterator

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.claims.edge_fit import breaks_of, ends_as_written
from polyverify.checker.claims.regions.expansion import Expansion, pieces_met, product_work
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.claim_shapes import PolynomialKeys
from polyverify.model import Model
from polyverify.progress import Deadline
from polyverify.search.sampling import unbounded

_HALVINGS = 46  # after which a side holds few floats
_PATTERN_HALVINGS = 24  # tuned: a point nearer than this to a boundary gets a box that crosses it
_PRODUCT_WORK = 100_000  # tuned: pairs of monomials in a product, times nodes
_HIGHEST_ORDER = 9


def _sides(layout: PieceLayout, side: int, x: float) -> Iterator[tuple[float, float]]:
    """Intervals around x between neighbouring knots. The best come first.

    An end moves in by one float if it has to stay clear of a jump, or if its decimal lies past the knot.
    """
    terms = [term for fan in layout.outgoing_edges if fan.source == side for term in fan.terms]
    lo, hi = float(layout.box.lo[side]), float(layout.box.hi[side])
    breaks = {p for term in terms for p in breaks_of(term) if lo <= p <= hi}
    left, right = max((p for p in breaks if p < x), default=lo), min((p for p in breaks if p > x), default=hi)
    left, right = bracket(left)[1], bracket(right)[0]
    for a, b in [(x, right), (left, x)] if x in breaks else [(left, right)]:
        inner = math.nextafter(a, b), math.nextafter(b, a)
        for start, end in ((a, b), (a, inner[1]), (inner[0], b), inner):
            met = (pieces_met(term, *ends_as_written(start, end)) for term in terms)
            if start <= x <= end and start < end and all(len(pieces) == 1 for pieces in met):
                yield start, end
    if x in (lo, hi) and not any(term.basis.may_jump for term in terms):
        yield left, right  # x is a knot whose decimal lies outside the box, so every cell crosses that knot


def _first_layer_cell(layout: PieceLayout, point: Floats) -> Floats:
    """The box around the point on which every edge from an input keeps its piece: shape (inputs, 2)."""
    return np.array([next(_sides(layout, side, x), (x, x)) for side, x in enumerate(point.tolist())])


def _short_decimal(value: float, tolerance: float) -> float:
    """The decimal with the fewest digits that is within the tolerance of a value."""
    roundings = (float(f"{value:.{digits}e}") for digits in range(17))
    return next((near for near in roundings if abs(near - value) <= tolerance), value)


def _radii(expansion: Expansion) -> Floats:
    """How far each output may be from the polynomial of its expansion's midpoints; infinite if unknown."""
    return np.nan_to_num([output.radius for output in expansion.outputs], nan=np.inf, posinf=np.inf)


def _printed_terms(expansion: Expansion, output: int) -> list[tuple[tuple[int, ...], float]]:
    """An output's polynomial as it is printed: without the terms and the digits that the remainder would drown."""
    polynomial = expansion.outputs[output]
    radii = [float(radius) for radius in expansion.radii]
    terms = [(monomial, float(ball.mid())) for monomial, ball in polynomial.terms.items()]
    terms.sort(key=lambda term: abs(term[1]))
    spare = 0.05 * polynomial.radius
    kept = []
    for (monomial, value), below in zip(terms, np.cumsum([abs(value) for _, value in terms]), strict=True):
        scale = math.prod(radii[i] for i in monomial)
        if below > spare and scale and math.isfinite(value / scale):
            tolerance = max(spare / len(terms), 4 * math.ulp(value))  # the last bits are only rounding
            kept.append((monomial, _short_decimal(value / scale, tolerance / scale)))
    return sorted(kept, key=lambda pair: (len(pair[0]), pair[0]))


def stated_polynomials(
    expansion: Expansion, point: Floats, eps: Floats | None
) -> tuple[PolynomialKeys, Json]:
    """The part of the claim that states an expansion around a point, and its proof."""
    terms = [_printed_terms(expansion, output) for output in range(len(expansion.outputs))]
    remainders = [expansion.remainder(output, row) * (1 + 1e-3) for output, row in enumerate(terms)]
    claim: PolynomialKeys = {
        "at": point.tolist(),
        "cell": np.column_stack([expansion.cell.lo, expansion.cell.hi]).tolist(),
        "one_pattern": expansion.one_pattern,
        "polynomials": [expansion.text(row) for row in terms],
        "remainder": max(remainders),
        "remainders": remainders,
        "eps": None if eps is None else eps.tolist(),
    }
    listed = [[[list(monomial), value] for monomial, value in row] for row in terms]
    return claim, {"centre": expansion.centre, "order": expansion.order, "terms": listed}


def _expand_on(layout: PieceLayout, cell: Floats) -> Expansion:
    """The expansion on a cell, about a short decimal near its middle, to the highest order that is cheap."""
    orders = range(2, _HIGHEST_ORDER + 1)
    order = max((k for k in orders if product_work(layout.network, k) <= _PRODUCT_WORK), default=1)
    centre = [_short_decimal(0.5 * lo + 0.5 * hi, 0.01 * (hi - lo)) for lo, hi in cell.tolist()]
    return Expansion(layout, Interval(*cell.T), centre, order)


def expand_whole_cell(model: Model, layout: PieceLayout, point: Floats) -> Expansion:
    """The expansion on all of the first layer's cell around a point."""
    expansion = _expand_on(layout, _first_layer_cell(layout, point))
    if np.isinf(_radii(expansion)).any():
        raise unbounded([model], point)
    return expansion


def _likely_halvings(model: Model, layout: PieceLayout, point: Floats, cells: Floats) -> int:
    """The number of the first of the nested cells on which the linearised model has one pattern."""
    far = np.where(cells[0, :, 1] - point > point - cells[0, :, 0], cells[0, :, 1], cells[0, :, 0])
    steps = 1e-6 * (far - point)
    values = model.values(np.vstack([point, point + np.diag(steps)]))
    slopes = np.nan_to_num((values[:, 1:] - values[:, :1]) / steps, posinf=0, neginf=0)
    centres = values[:, :1] + slopes @ (cells.mean(axis=2) - point).T
    radii = np.abs(slopes) @ (0.5 * np.ptp(cells, axis=2)).T
    first, last = layout.piece_ranges(Interval(centres - radii, centres + radii).__getitem__, len(cells))
    return int(np.append((first == last).all(axis=0), True).argmax())


def expand_around(
    model: Model, layout: PieceLayout, point: Floats, eps: Floats, deadline: Deadline
) -> Expansion:
    """Halve the point's cell until the remainders meet `eps`, with one pattern if possible; or else the best tried."""
    whole = _first_layer_cell(layout, point)
    radii = np.abs(whole - point[:, None]).max(axis=1) * 0.5 ** np.arange(_HALVINGS)[:, None]
    cells = np.clip(point[:, None] + radii[..., None] * [-1, 1], whole[:, :1], whole[:, 1:])
    cells[0] = whole
    tried: dict[int, Expansion] = {}  # by the number of halvings
    excess: dict[int, float] = {}  # of the remainders over `eps`, with room for printing

    # Across a boundary the pieces' hull still gives a polynomial, and only a jump keeps its remainder large.
    start = _likely_halvings(model, layout, point, cells)
    for needs_one_pattern, halvings, end in ((True, start, _PATTERN_HALVINGS), (False, 0, _HALVINGS)):
        while halvings < end and not (deadline.passed and min(excess.values(), default=np.inf) < np.inf):
            found = tried[halvings] = tried.get(halvings) or _expand_on(layout, cells[halvings])
            excess[halvings] = float(1.2 * (_radii(found) / eps).max())
            if excess[halvings] <= 1 and (found.one_pattern or not needs_one_pattern):
                return found
            halvings += int(np.clip(np.log2(excess[halvings]) / 4, 1, 3))
    least = min(excess.values())
    if least == np.inf:
        raise unbounded([model], point)
    return next(found for halvings, found in tried.items() if excess[halvings] <= 1.1 * least)
