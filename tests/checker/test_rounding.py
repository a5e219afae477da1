"""Each operation against rationals, on inputs that leave nothing but its rounding to be covered."""

import ast
import inspect
import operator
import sys
from fractions import Fraction
from itertools import chain, product

import numpy as np
import pytest

from polyverify.checker.arithmetic import ball, interval
from polyverify.checker.arithmetic.ball import Addend, Ball, pairs, rounded_up, running_totals, term_count
from polyverify.checker.arithmetic.interval import Interval, bracket
from polyverify.checker.bounds import lagrangian, variable_terms
from polyverify.checker.bounds.cells import Partition

pytestmark = pytest.mark.usefixtures("quiet_floats")
exact = np.vectorize(Fraction, otypes=[object])
COUNT = 24
SCALES = 1.0, 1e-160  # products of the second are subnormal


def floats(seed, *shape, scale=1.0):
    """Of both signs and of unequal sizes, so that their sums round."""
    rng = np.random.default_rng(seed)
    return scale * rng.normal(size=(*shape, COUNT)) * 10.0 ** rng.integers(-2, 1, (*shape, COUNT))


def sharp(seed, terms, *shape, scale=1.0):
    """Balls of radius 0."""
    return Ball(floats(seed, terms, *shape, scale=scale), np.zeros((*shape, COUNT)))


def covers(result, coefficients, error=0):
    """Whether the radius covers an exact error, and how far each coefficient is from the exact one."""
    return (abs(exact(result.midpoint) - coefficients).sum(axis=0) + error <= exact(result.radius)).all()


def contains(bounds, values):
    return ((exact(bounds.lo) <= values) & (values <= exact(bounds.hi))).all()


def terms_at(s, count):
    return np.array([1, *s, *(2 * x * x - 1 for x in s), *(s[i] * s[j] for i, j in pairs(len(s)).T)])[:count]


def highest(line, square, lo=-1, hi=1):
    """The exact maximum of line·s + square·T₂(s)."""
    vertex = min(max(-line / (4 * square), lo), hi) if square else lo
    return max(line * s + square * (2 * s * s - 1) for s in (lo, hi, vertex))


def test_sums_and_products_of_intervals():
    for scale, operation, first in product(SCALES, (operator.add, operator.mul), (0.0, 1.0)):
        x, y = floats(0, 2, scale=scale)
        x[0] *= first  # a zero takes the product down its other path
        assert contains(operation(Interval(x), Interval(y)), operation(exact(x), exact(y)))


def test_reciprocals_and_roots_of_intervals():
    x = abs(floats(1))
    assert contains(Interval(x).reciprocal(), 1 / exact(x))
    roots = Interval(x).sqrt()
    assert ((exact(roots.lo) ** 2 <= exact(x)) & (exact(x) <= exact(roots.hi) ** 2)).all()


def test_long_sums_of_intervals():
    for scale, length in product((1.0, 1e-306), (2, 3, 40)):
        x = floats(2, length, scale=scale)
        assert contains(Interval(x).sum(), exact(x).sum(axis=0))


def test_a_ball_covers_its_interval():
    lo, hi = np.sort(floats(3, 2), axis=0)
    assert covers(Ball.of(Interval(lo, hi)), exact(lo)) and covers(Ball.of(Interval(lo, hi)), exact(hi))


def test_brackets_are_neighbours():
    for value in (Fraction(1, 3), Fraction(-1, 10), Fraction(1, 10**400), Fraction(-(10**400)), 2**53 + 1):
        lo, hi = bracket(value)
        assert lo < value < hi == np.nextafter(lo, np.inf)
    assert bracket(Fraction(3, 4)) == bracket(0.75) == (0.75, 0.75)


def test_sums_of_multiples_of_balls():
    for scale, length in product(SCALES, (1, 2, 12)):
        balls, weights = [sharp(k, 3, scale=scale) for k in range(length)], floats(4, length, scale=scale)
        total = Ball.sum(list(map(Addend, balls, weights)), 3)
        assert covers(total, sum(exact(b.midpoint) * exact(w) for b, w in zip(balls, weights, strict=True)))


def test_uncertain_weights():
    x, spread = Ball(floats(5, 3), abs(floats(6))), abs(floats(7))
    reach = abs(exact(x.midpoint)).sum(axis=0) + exact(x.radius)
    assert covers(Ball.sum([Addend(x, 0.0, spread)], 3), 0, exact(spread) * reach)


def test_matrix_products():
    for scale in SCALES:
        balls, weights = sharp(8, 3, 5, scale=scale), floats(9, 5, scale=scale).T[:2]
        assert covers(balls.weighted(weights), exact(weights) @ exact(balls.midpoint))


def test_normalising():
    x, centre, scale = sharp(10, 3), floats(11), abs(floats(12))
    shifted = exact(x.midpoint) - np.outer([1, 0, 0], exact(centre))
    assert covers(x.normalised(centre, scale), shifted / exact(scale))


def test_truncating():
    x = sharp(13, 6)
    assert covers(x.truncated(2), exact(x.midpoint[:2]), abs(exact(x.midpoint[2:])).sum(axis=0))


def test_economising():
    for (scale, width), powers in product([(1.0, 1.0), (1e-320, 1e30), (1.0, 1e-160)], (3, 5)):
        x, radius = sharp(14, 1, powers, scale=scale), width * abs(floats(15))
        x.midpoint[0, : 2 * (width < 1)] = 0
        b = [*(exact(x.midpoint[0, k]) * exact(radius) ** k for k in range(powers)), 0, 0]
        quadratic = np.array([b[0] + b[2] / 2, b[1] + b[3] * Fraction(3, 4), b[2] / 2])
        assert covers(x.economised(radius), quadratic, abs(b[3]) * Fraction(1, 4) + abs(b[4]))


def test_products_of_lines():
    for scale, n in product(SCALES, (1, 3)):
        x, y = (sharp(seed, 1 + 2 * n, scale=scale) for seed in (16, 17))
        x.midpoint[1 + n :] = y.midpoint[1 + n :] = 0
        a, b = exact(x.midpoint[: 1 + n]), exact(y.midpoint[: 1 + n])
        halves, (i, j) = a[1:] * b[1:] / 2, 1 + pairs(n)
        separable = np.vstack([a[0] * b[0] + halves.sum(axis=0), a[0] * b[1:] + b[0] * a[1:], halves])
        mixed = a[i] * b[j] + a[j] * b[i]
        assert covers(x.times(y, n, True), np.vstack([separable, mixed]))
        assert covers(x.times(y, n, False), separable, abs(mixed).sum(axis=0))


def test_ranges_of_separable_quadratics():
    for n in (0, 1, 4):
        x = sharp(18, 1 + 2 * n)
        x.midpoint[0] *= 1e-9
        constant, lines, squares = np.split(exact(x.midpoint), [1, 1 + n])
        for sign in (1, -1):
            peaks = np.vectorize(highest, otypes=[object])(lines, sign * squares)
            assert contains(x.range(n), constant[0] + sign * peaks.sum(axis=0))


def test_maxima_of_quadratics_on_part_of_a_cell():
    x, (lo, hi) = sharp(19, 3), np.sort(np.sin(100 * floats(20, 2)), axis=0)
    constant, line, square = exact(x.midpoint)
    truth = constant + np.vectorize(highest)(line, square, exact(lo), exact(hi))
    assert contains(Interval(x.quadratic_maximum(lo, hi) - 1e-12, x.quadratic_maximum(lo, hi)), truth)


def test_rounding_up():
    x, y = abs(floats(23, 2))
    assert (exact(rounded_up(x * y + x)) >= exact(x) * exact(y) + exact(x)).all()


def test_running_totals():
    # Each small term is less than half a unit of the total, and is lost.
    sizes = np.append(1.0, np.full(50, 1e-16))
    assert contains(running_totals(sizes), exact(sizes).cumsum())


def cover_of(points):
    """Each point as an interval of its own, in one cell whose centre and radius make both steps round."""
    cell = Partition((-1.1, 1.7), [], 1)
    return cell, variable_terms._Cover(cell, Interval(points), np.arange(len(points)))


def test_the_ends_of_an_interval_within_its_cell():
    # Either of two outward steps nearly covers both roundings, so it takes many points to miss one.
    points = np.sin(np.random.default_rng(24).uniform([-1.5, -0.46], [1.5, -0.41], (2000, 2))).ravel()
    cell, cover = cover_of(points)
    assert contains(Interval(*cover.ends), (exact(points) - exact(cell.centre[0])) / exact(cell.radius[0]))


def test_the_window_between_a_node_and_its_partner():
    points, changes = 0.5 * np.sin(floats(25, 2))
    window = cover_of(points)[1].window(Interval(changes))
    assert contains(window._parts, exact(points) - exact(changes))


def test_interpolating_between_the_ends_of_a_partner():
    ends, cuts = floats(26, 1, 2), np.sort(floats(27, 4), axis=0)
    maxima = lagrangian._interpolated(ends, Interval(cuts[0], cuts[3]), Interval(cuts[1], cuts[2]))
    (lo, *kept, hi), (first, last) = exact(cuts), exact(ends[0])
    lines = first + (last - first) * (np.array(kept) - lo) / (hi - lo)
    assert (np.maximum(lines, exact(ends[0])) <= exact(maxima[0])).all()


@pytest.mark.parametrize(("n", "mixed"), [(1, False), (3, False), (3, True)])
def test_products_and_ranges_cover_what_they_leave_out(n, mixed):
    """Positive coefficients at s = 1 attain the bound on a product's error."""
    count, rng = term_count(n, mixed), np.random.default_rng(n)
    for sign in (np.abs, np.positive):
        x, y = (Ball(sign(floats(seed, count)), abs(floats(seed + 2))) for seed in (21, 22))
        result = x.times(y, n, mixed)
        for s in exact(np.vstack([np.ones(n), rng.choice([-1, 1], (4, n)), rng.uniform(-1, 1, (2, n))])):
            left, right, middle = (terms_at(s, count) @ exact(own.midpoint) for own in (x, y, result))
            left, right = left + exact(x.radius), right + exact(y.radius)
            assert (abs(left * right - middle) <= exact(result.radius)).all()
            assert contains(x.range(n), left)


# What each function that accounts for rounding would give if it did not.
CARELESS = {
    "down": lambda x, *_: x,
    "up": lambda x, *_: x,
    "_sum_error": lambda terms: 0.0,
    "inflate": lambda error, size, roundings: error + np.zeros_like(size),
}


def rounding_terms():
    """Every call of such a function, as (module, name, line, column).

    Those of `VariableTerms` are left out. They round sums whose terms have more slack than that already.
    """
    for module in (interval, ball, variable_terms, lagrangian):
        parts = ast.parse(inspect.getsource(module)).body
        seen = (part for part in parts if getattr(part, "name", None) != "VariableTerms")
        for node in chain.from_iterable(map(ast.walk, seen)):
            if isinstance(node, ast.Call) and (name := getattr(node.func, "id", None)) in CARELESS:
                label = f"{module.__name__.rpartition('.')[2]}:{node.lineno}:{name}"
                yield pytest.param(module, name, node.lineno, node.col_offset, id=label)


def some_test_fails():
    for name, test in globals().items():
        if name.startswith("test_") and not inspect.signature(test).parameters:
            try:
                test()
            except AssertionError:
                return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize(("module", "name", "line", "column"), list(rounding_terms()))
def test_no_rounding_term_can_be_removed(monkeypatch, module, name, line, column):
    careful = getattr(module, name)

    def mutant(*arguments):
        place = inspect.getframeinfo(sys._getframe(1), 0).positions
        return (CARELESS[name] if (place.lineno, place.col_offset) == (line, column) else careful)(*arguments)

    monkeypatch.setattr(module, name, mutant)
    assert some_test_fails()


@pytest.mark.slow
def test_no_allowance_for_underflow_can_be_removed(monkeypatch):
    assert not some_test_fails()
    for removal in (
        (ball, "UNDERFLOW", 0.0),
        *((f, "__defaults__", (0.0,)) for f in (interval.down, interval.up)),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(*removal)
            assert some_test_fails()
