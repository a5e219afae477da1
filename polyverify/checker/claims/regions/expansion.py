"""A network on one small box as a polynomial of its inputs, remainder included (proofs/regions.md)."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from flint import arb, fmpq

from polyverify.checker.arithmetic.functions import KINKED, taylor
from polyverify.checker.arithmetic.interval import Floats, Interval
from polyverify.checker.arithmetic.r_functions import conjunction
from polyverify.checker.claims.edge_fit import ExactEdges, ends_as_written
from polyverify.checker.claims.regions.ball_polynomials import BallPolynomial, ball_between, upper_float
from polyverify.checker.claims.regions.patterns import PieceLayout
from polyverify.checker.network.edges import Term, mapped
from polyverify.checker.network.formula import Arithmetic, trace
from polyverify.checker.network.graph import Closed, Network, Sum
from polyverify.checker.network.strict_json import as_written, require

Coefficients = Sequence[tuple[tuple[int, ...], float]]  # of monomials in x - centre
MAX_PRODUCTS = 5_000_000


def _exact(value: Fraction) -> arb:
    """A ball that holds a rational."""
    return arb(fmpq(value.numerator, value.denominator))


def _decimal(value: float) -> arb:
    """A ball that holds a float's shortest decimal, which is what a reader of the printed polynomial sees."""
    return _exact(Fraction(repr(value)))


def _middle(x: Interval) -> float:
    """A float of an interval, near its middle."""
    return float(np.clip(0.5 * x.lo + 0.5 * x.hi, x.lo, x.hi))


def pieces_met(term: Term, lo: Fraction | float, hi: Fraction | float) -> range:
    """The pieces whose formulas give the term from lo to hi. A continuous piece also holds at its ends."""
    breaks, strict = term.basis.breaks, term.basis.strict_breaks
    u, v = sorted(term.a * Fraction(end) + term.b for end in (lo, hi))
    if u < v and not term.basis.may_jump:
        first = bisect_right(breaks, u) + bisect_right(strict, u)
        last = bisect_left(breaks, v) + bisect_left(strict, v)
    else:
        first, last = (bisect_right(breaks, end) + bisect_left(strict, end) for end in (u, v))
    return range(first, last + 1)


def product_work(network: Network, order: int) -> int:
    """The cost of an expansion: the pairs of monomials in a product that is cut off at this order, times the
    nodes.
    """
    return math.comb(2 * network.inputs + order, order) * (network.nodes - network.inputs)


def _taylor_with_remainder(at_centre: Interval, whole: Interval, radius: Floats) -> Interval:
    """Taylor's coefficients with the last one taken on the whole range, or the plain range if that says more."""
    series = Interval.stack([*(at_centre[k] for k in range(4)), whole[4]])
    sharp = (whole.hi[4] - whole.lo[4]) * radius**4 <= whole.hi[0] - whole.lo[0]
    flat = Interval.stack([whole[0], *[Interval(0.0)] * 4])
    return series.where(sharp & np.isfinite(series.magnitude).all(axis=0), flat).only(whole[0].defined)


class Expansion:
    """Each of a network's `outputs` on a cell, as a polynomial in u, where input i is `centre[i]` + `radii[i]`·u[i].

    Unlike the quadratic Taylor models of `bounds/`, it has any order and is exact for splines. It holds on the cell as
    written, and reads `centre` as decimals. `one_pattern` is true if no edge or kink changes its piece there.
    """

    def __init__(self, layout: PieceLayout, cell: Interval, centre: Sequence[float], order: int) -> None:
        self._layout, self.cell, self.centre, self.order = layout, cell, centre, order
        self._sides = list(map(ends_as_written, cell.lo.tolist(), cell.hi.tolist()))
        self._hull = cell = as_written(cell)
        require(order == 1 or product_work(layout.network, order) <= MAX_PRODUCTS, "the order is too high")
        self.one_pattern = True
        self.radii: list[arb] = []
        self._nodes: dict[int, BallPolynomial] = {}
        for i, (lo, hi, middle) in enumerate(zip(cell.lo.tolist(), cell.hi.tolist(), centre, strict=True)):
            self.radii.append(arb(max(upper_float(abs(arb(end) - _decimal(middle))) for end in (lo, hi))))
            self._nodes[i] = BallPolynomial({(): _decimal(middle), (i,): self.radii[i]}, order)
        arithmetic = Arithmetic[BallPolynomial](self._constant, self._apply, self._conjoin)
        for node, block in layout.network.blocks.items():
            if isinstance(block, Sum):
                self._add_sums(node, block)
            elif isinstance(block, Closed):
                self._nodes[node] = trace(block.steps, self._node, arithmetic)[-1]
        self.outputs = [self._node(node) for node in layout.network.outputs]

    def remainder(self, output: int, coefficients: Coefficients) -> float:
        """An upper bound on the distance of an output from the polynomial that `text` prints, or NaN."""
        rest = dict(self.outputs[output].terms)
        for monomial, value in coefficients:
            scaled = _decimal(value)
            for i in monomial:
                scaled *= self.radii[i]
            rest[monomial] = rest.get(monomial, 0) - scaled
        return upper_float(sum((value.abs_upper() for value in rest.values()), arb(0)))

    def text(self, coefficients: Coefficients) -> str:
        """The polynomial in x0, x1, ..., as the claim states it."""
        offsets = [
            f"(x{i} {'+' if c < 0 else '-'} {abs(c)!r})" if c else f"x{i}" for i, c in enumerate(self.centre)
        ]
        parts = []
        for monomial, value in coefficients:
            exponents = sorted(Counter(monomial).items())
            powers = (f"{offsets[i]}**{power}" if power > 1 else offsets[i] for i, power in exponents)
            parts.append(("- " if value < 0 else "+ ") + "*".join([repr(abs(value)), *powers]))
        return " ".join(parts).removeprefix("+ ") or "0"

    def _constant(self, value: Interval) -> BallPolynomial:
        """The polynomial for any number in an interval."""
        return BallPolynomial({(): ball_between(float(value.lo), float(value.hi))}, self.order)

    def _node(self, node: int) -> BallPolynomial:
        """The polynomial of any node, which may be an affine map of one that was expanded."""
        view = self._layout.views[node]
        shift = BallPolynomial({(): _exact(view.b)}, self.order)
        return BallPolynomial.sum([(_exact(view.a), self._nodes[view.base]), (arb(1), shift)], self.order)

    def _add_sums(self, first: int, layer: Sum) -> None:
        """Expand the nodes of a layer of edges, which are numbered from `first`."""
        one = self._constant(Interval(1.0))
        parts = [[(arb(bias), one)] for bias in layer.bias.tolist()]
        for fan in (fan for fan in self._layout.outgoing_edges if fan.first == first):
            from_input = fan.source < len(self.centre)
            source_range = self._hull[fan.source] if from_input else self._nodes[fan.source].range
            centre = _middle(source_range)
            series = self._edge_series(fan, source_range, centre, len(layer.bias))
            powers = self._nodes[fan.source].powers(centre, len(series.lo) - 1)
            for target in fan.by_target:
                weights = map(ball_between, series.lo[:, target].tolist(), series.hi[:, target].tolist())
                parts[target] += zip(weights, powers, strict=True)
        for source, targets in layer.idle:
            if not np.isfinite(self._node(source).range.magnitude):
                for target in targets.tolist():
                    parts[target].append((arb("nan"), one))
        for node, addends in enumerate(parts, first):
            self._nodes[node] = BallPolynomial.sum(addends, self.order)

    def _edge_series(self, fan: ExactEdges, source_range: Interval, centre: float, width: int) -> Interval:
        """The Taylor coefficients of a fan's edges, with shape (powers, targets).

        At each x of `source_range`, an edge is a sum of some such coefficients times powers of x - centre.
        """
        degrees = [4 if t.basis.polynomial_degree is None else t.basis.polynomial_degree for t in fan.terms]
        total = Interval(*np.zeros((2, max(degrees) + 1, width)))
        if not np.isfinite(source_range.magnitude):
            self.one_pattern = False
            return total + np.nan
        from_input = fan.source < len(self._sides)
        ends = self._sides[fan.source] if from_input else (float(source_range.lo), float(source_range.hi))
        for term, degree in zip(fan.terms, degrees, strict=True):
            pieces = np.array(pieces_met(term, *ends))
            self.one_pattern &= len(pieces) == 1
            middle = mapped(Interval(np.full(len(pieces), centre)), term.a, term.b)
            active, series = term.basis.expand(pieces, middle, degree)
            if term.basis.polynomial_degree is None:
                u = mapped(source_range[None], term.a, term.b)
                series = _taylor_with_remainder(series, term.basis.expand(pieces, u, 4)[1], u.ball()[1])
            scales = Interval.stack(Interval.exact(term.a**k) for k in range(degree + 1))
            each = term.weigh(active, series * scales[:, None, None]).range()
            place = slice(degree + 1), term.targets
            total[place] += Interval(each.lo.min(axis=2), each.hi.max(axis=2))  # the hull of the pieces
        return total

    def _apply(self, function: str | int, x: BallPolynomial) -> BallPolynomial:
        """A named function or a power of x, by Taylor's theorem about the middle of its range."""
        if function in KINKED:
            self.one_pattern &= bool(x.range.mignitude > 0)
        centre = _middle(x.range)
        at_centre, whole = (Interval.stack(taylor(function, u, 4)) for u in (Interval(centre), x.range))
        series = _taylor_with_remainder(at_centre, whole, x.range.ball()[1])
        weights = map(ball_between, series.lo.tolist(), series.hi.tolist())
        return BallPolynomial.sum(zip(weights, x.powers(centre, 4), strict=True), self.order)

    def _conjoin(self, f: BallPolynomial, g: BallPolynomial, alpha: Fraction) -> BallPolynomial:
        """The R-conjunction by its formula, or its range if that says more."""
        if alpha == 1:
            root = self._apply("abs", f + -g)
        else:
            squares = [(arb(1), f * f), (arb(1), g * g), (_exact(-2 * alpha), f * g)]
            root = self._apply("sqrt", BallPolynomial.sum(squares, self.order))
        printed = BallPolynomial.sum([(_exact(1 / (1 + alpha)), f + g + -root)], self.order)
        flat = self._constant(conjunction(f.range, g.range, alpha))
        return printed if printed.radius <= flat.radius else flat
