"""The polynomial around a point: the largest box tried on which it has one pattern and a small remainder."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.claims.edge_fit import breaks_of, ends_as_written
from polyverify.checker.claims.regions.expansion import Coefficients, Expansion, pieces_met, product_work
from polyverify.checker.claims.regions.patterns import PieceLayout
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


def first_layer_cell(layout: PieceLayout, point: Floats) -> Floats:
    """The box around the point on which every edge from an input keeps its piece: shape (inputs, 2)."""
    return np.array([next(_sides(layout, side, x), (x, x)) for side, x in enumerate(point.tolist())])


def _short_decimal(value: float, tolerance: float) -> float:
    """A decimal with few digits within the tolerance."""
    return next(
        (near for k in range(17) if abs((near := float(f"{value:.{k}e}")) - value) <= tolerance), value
    )


@dataclass(frozen=True)
class LocalPolynomial:
    """A model's `expansion` on a `cell`, about a `centre`, up to the total degree `order`."""

    cell: Floats
    centre: list[float]
    order: int
    expansion: Expansion

    @property
    def output_radii(self) -> Floats:
        """How far each output may be from the polynomial of its expansion's midpoints; infinite if unknown."""
        return np.nan_to_num([output.radius for output in self.expansion.outputs], nan=np.inf, posinf=np.inf)

    def coefficients(self, output: int) -> Coefficients:
        """An output's polynomial as it is printed: without the terms and the digits that the remainder would drown."""
        polynomial, radii = self.expansion.outputs[output], [float(r) for r in self.expansion.radii]
        monomials = sorted(
            polynomial.terms, key=lambda monomial: abs(float(polynomial.terms[monomial].mid()))
        )
        values = np.array([float(polynomial.terms[monomial].mid()) for monomial in monomials])
        spare, kept = 0.05 * polynomial.radius, []
        for monomial, value, below in zip(monomials, values.tolist(), np.abs(values).cumsum(), strict=True):
            scale = math.prod(radii[i] for i in monomial)
            if below > spare and scale and math.isfinite(value / scale):
                tolerance = max(spare / len(values), 4 * math.ulp(value))  # the last bits are only rounding
                kept.append((monomial, _short_decimal(value / scale, tolerance / scale)))
        return sorted(kept, key=lambda pair: (len(pair[0]), pair[0]))

    def evidence(self, point: Floats, eps: Floats | None) -> tuple[Json, Json]:
        """This part of the claim, and its proof."""
        terms = [self.coefficients(output) for output in range(len(self.expansion.outputs))]
        remainders = [self.expansion.remainder(output, row) * (1 + 1e-3) for output, row in enumerate(terms)]
        claim = {
            "at": point.tolist(),
            "cell": self.cell.tolist(),
            "one_pattern": self.expansion.one_pattern,
            "polynomials": [self.expansion.text(row) for row in terms],
            "remainder": max(remainders),
            "remainders": remainders,
            "eps": None if eps is None else eps.tolist(),
        }
        listed = [[[list(monomial), value] for monomial, value in row] for row in terms]
        return claim, {"polynomial": {"centre": self.centre, "order": self.order, "terms": listed}}


def expand_on(layout: PieceLayout, cell: Floats) -> LocalPolynomial:
    """The expansion on a cell, to the highest order that is cheap."""
    orders = range(2, _HIGHEST_ORDER + 1)
    order = max((k for k in orders if product_work(layout.network, k) <= _PRODUCT_WORK), default=1)
    centre = [_short_decimal(0.5 * lo + 0.5 * hi, 0.01 * (hi - lo)) for lo, hi in cell.tolist()]
    return LocalPolynomial(cell, centre, order, Expansion(layout, Interval(*cell.T), centre, order))


def _likely_halvings(model: Model, layout: PieceLayout, point: Floats, cells: Floats) -> int:
    """The first of the cells on which the linearised model has one pattern."""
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
) -> LocalPolynomial:
    """Halve the point's cell until the remainders meet `eps`, with one pattern if possible; or else the best tried."""
    whole = first_layer_cell(layout, point)
    radii = np.abs(whole - point[:, None]).max(axis=1) * 0.5 ** np.arange(_HALVINGS)[:, None]
    cells = np.clip(point[:, None] + radii[..., None] * [-1, 1], whole[:, :1], whole[:, 1:])
    cells[0] = whole
    tried: dict[int, LocalPolynomial] = {}  # by the number of halvings

    def excess(local: LocalPolynomial) -> float:
        return float(1.2 * (local.output_radii / eps).max())

    # Across a boundary the pieces' hull still gives a polynomial, and only a jump keeps its remainder large.
    start = _likely_halvings(model, layout, point, cells)
    for needs_one_pattern, halvings, end in ((True, start, _PATTERN_HALVINGS), (False, 0, _HALVINGS)):
        while halvings < end and not (
            deadline.passed and any(excess(local) < np.inf for local in tried.values())
        ):
            local = tried[halvings] = tried.get(halvings) or expand_on(layout, cells[halvings])
            if excess(local) <= 1 and (local.expansion.one_pattern or not needs_one_pattern):
                return local
            halvings += int(np.clip(np.log2(excess(local)) / 4, 1, 3))
    best = min(tried.values(), key=excess)
    if excess(best) == np.inf:
        raise unbounded([model], point)
    return next(local for local in tried.values() if excess(local) <= 1.1 * excess(best))
