import math
from fractions import Fraction

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from polyverify import InputError, Model, Region
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.arithmetic.r_functions import conjunction as enclosed
from polyverify.checker.arithmetic.r_functions import conjunction_slopes
from polyverify.model.rfunctions import conjunction
from tests.gates.trees import ALPHAS, text, trees, truth

RECTANGLE = Region.parse("x**2 <= 0.25 and y**2 <= 0.16")
POINTS = np.random.default_rng(0).uniform(-1, 1, (500, 2))


def both(f, g, alpha=0.0):
    return conjunction(np.array([f], dtype=float), np.array([g], dtype=float), alpha).item()


@settings(max_examples=150)
@given(trees(6, 12), ALPHAS, st.integers(0, 1000))
def test_signs_follow_boolean_evaluation_at_every_scale(tree, alpha, seed):
    random = np.random.default_rng(seed)
    values = random.choice([-1, 1], (400, 6)) * 10 ** random.uniform(-300, 300, (400, 6))
    values[200:] = values[200:, :1] * random.choice([-1, 1, 1 + 1e-9, -1 - 1e-15], (200, 6))
    region = Region.parse(text(tree, "abcdef"), "abcdef", alpha)
    assert (np.sign(region(values)) == np.where(truth(tree, values.T > 0), 1, -1)).all()


def test_the_operations_are_neither_associative_nor_idempotent():
    a, b, c = (Region.implicit(name, "abc") for name in "abc")
    assert ((a & b) & c)([[1, 2, 3]]) == pytest.approx(0.668194, abs=1e-6)
    assert (a & (b & c))([[1, 2, 3]]) == pytest.approx(0.678498, abs=1e-6)
    assert (a & a)([[1, 2, 3]]) == pytest.approx(0.585786, abs=1e-6)


def test_the_zero_set_is_not_the_boundary():
    left, right, whole = (Region.box([side, (0, 1)]) for side in ((0, 1), (1, 2), (0, 2)))
    assert (left | right)([[1, 0.5]]) == 0
    assert (whole - right)([[1.5, 1]]) == 0


@pytest.mark.usefixtures("quiet_floats")
@pytest.mark.parametrize(
    ("f", "g", "alpha", "sign"),
    [
        (1, -1e-17, 0, -1),
        (2e-170, -1e-170, 0, -1),
        (1e155, 1e155, 0, 1),
        (0.3, 0.300000001, 1, 1),
        (1e200, -1e-200, 0, -1),
    ],
)
def test_signs_that_the_printed_formula_gets_wrong(f, g, alpha, sign):
    assert 0 < sign * both(f, g, alpha) < math.inf
    ends = enclosed(Interval(float(f)), Interval(g), Fraction(alpha))
    assert sign * ends.lo > 0 and sign * ends.hi > 0


@pytest.mark.usefixtures("quiet_floats")
@given(*[st.floats(-1e6, 1e6).filter(lambda x: x == 0 or abs(x) > 1e-9)] * 2, ALPHAS)
def test_the_checker_encloses_the_exact_conjunction(f, g, alpha):
    x, y, a = sympy.Rational(f), sympy.Rational(g), sympy.Rational(repr(alpha))
    ends = enclosed(Interval(f), Interval(g), Fraction(repr(alpha)))
    least_root, most_root = (x + y - (1 + a) * sympy.Rational(float(end)) for end in (ends.hi, ends.lo))
    radicand = x**2 + y**2 - 2 * a * x * y
    assert least_root * abs(least_root) <= radicand <= most_root * abs(most_root)


@pytest.mark.usefixtures("quiet_floats")
@pytest.mark.parametrize("alpha", [0.0, 0.5, -0.9, 1.0])
def test_the_checkers_slopes_enclose_every_difference_quotient(alpha):
    f, g = np.sort(np.random.default_rng(0).integers(-4, 5, (2, 2, 60)), axis=1).astype(float)
    slopes = conjunction_slopes(Interval(*f), Interval(*g), Fraction(repr(alpha)))[0]
    a = sympy.Rational(repr(alpha))
    for i in np.flatnonzero(f[0] < f[1]):
        for y in map(int, g[:, i]):
            values = [
                (x + y - sympy.sqrt(x * x + y * y - 2 * a * x * y)) / (1 + a) for x in map(int, f[:, i])
            ]
            quotient = (values[1] - values[0]) / int(f[1, i] - f[0, i])
            assert sympy.Rational(slopes.lo[i]) <= quotient <= sympy.Rational(slopes.hi[i])


@pytest.mark.usefixtures("quiet_floats")
def test_the_checkers_slopes_stay_tight_for_unlike_operands():
    by_large, by_small = conjunction_slopes(Interval(1.0, 2.0), Interval(-1e-6, 1e-6), Fraction(0))
    assert by_large.hi < 1e-12 and by_small.hi - by_small.lo < 3e-6


@pytest.mark.parametrize("alpha", [0.0, 0.5, 1.0])
def test_a_corner_has_a_defined_gradient(alpha):
    region = Region.parse("x >= 0 and y >= 0", alpha=alpha)
    assert region.gradient([[0, 0]]) == pytest.approx(region.gradient([[1e-9, 1e-9]]))
    assert (region.gradient([[0, 0]]) > 0).all()


@pytest.mark.parametrize(("kappa", "peak"), [(10, 0.756177), (50, 0.996527), (math.inf, 1)])
def test_the_peak_of_the_gate_depends_on_kappa(kappa, peak):
    assert RECTANGLE([[0, 0]]) == pytest.approx(0.113184, abs=1e-6)
    gated = Model(2, (RECTANGLE.gate(kappa),), (2,))
    assert gated([[0, 0], [0.5, 0]])[:, 0] == pytest.approx([peak, 1 if kappa == math.inf else 0.5], abs=1e-6)


@pytest.mark.parametrize("alpha", [0.0, -0.5, 0.7])
def test_values_and_gradients_match_the_closed_form(alpha):
    region = (RECTANGLE | Region.implicit("sin(x) - y")).with_alpha(alpha) - Region.ball([0.1, -0.2], 0.3)
    form, symbols = region.sympy(), sympy.symbols("x y", real=True)
    for point in POINTS[:3]:
        exact = [float(f.subs(zip(symbols, point, strict=True))) for f in (form, *map(form.diff, symbols))]
        assert [*region([point]), *region.gradient([point])[0]] == pytest.approx(exact)
    assert r"\sqrt" in region.latex()


def test_shapes():
    x, y = POINTS.T
    assert (Region.ball([0.2, -0.1], 0.5).contains(POINTS) == (np.hypot(x - 0.2, y + 0.1) <= 0.5)).all()
    assert (Region.half_space([1, -2], 0.3).contains(POINTS) == (x - 2 * y <= 0.3)).all()
    assert ((~Region.box([(-0.5, 0), (0, 2)])).contains(POINTS) == ((x < -0.5) | (x > 0) | (y < 0))).all()
    assert Region.ball(np.zeros(5), 2)([[1] * 5]) == -1


def test_variables_are_matched_by_name():
    region = Region.box({"T": (300, 400)}) & Region.parse("t <= T")
    assert region.names == ("T", "t")
    assert Model(3, (region.formula(["t", "other", "T"]),), (3,))([[5, 0, 350]]) == region([[350, 5]])
    with pytest.raises(InputError, match="'T'"):
        region.formula(["t"])


@settings(max_examples=120)
@given(st.integers(0, 10**6), st.integers(3, 9))
def test_a_polygon_is_its_inside_and_vanishes_on_its_edges_only(seed, count):
    random = np.random.default_rng(seed)
    ring = np.array(np.divmod(random.permutation(16)[:count], 4)).T  # a small grid makes edges collinear
    for _ in range(60):
        try:
            region = Region.polygon(ring)
            break
        except InputError:
            i, j = sorted(random.integers(0, count + 1, 2))
            ring[i:j] = ring[i:j][::-1].copy()
    else:
        assume(False)
    points = np.mgrid[-2:5:0.25, -2:5:0.25].reshape(2, -1).T
    starts, edges = ring[:, None], (np.roll(ring, -1, axis=0) - ring)[:, None]
    along = np.clip(((points - starts) * edges).sum(-1) / (edges**2).sum(-1), 0, 1)[..., None]
    on_edge = np.linalg.norm(starts + along * edges - points, axis=-1).min(axis=0) < 1e-9
    expected = np.where(on_edge, 0, np.where(Path(ring).contains_points(points), 1, -1))
    assert (np.sign(region(points)) == expected).all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Region.polygon([(0, 0), (1, 1), (1, 0), (0, 1)]),
        lambda: Region.polygon([(0, 0), (1, 1), (2, 2)]),
        lambda: Region.ball([0, 0], -1),
        lambda: Region.ball([0, 0], 1, names="xyz"),
        lambda: Region.box([(1, 0)]),
        lambda: Region.half_space([0, 0], 1),
        lambda: Region.parse("x <= 1", alpha=-1),
        lambda: Region.parse("0 <= 1"),
        lambda: RECTANGLE and RECTANGLE,
        lambda: RECTANGLE.gate(0),
    ],
)
def test_bad_shapes_are_refused(make):
    with pytest.raises(InputError):
        make()


def test_the_gradient_takes_a_frame_s_columns_by_name():
    frame = pytest.importorskip("pandas").DataFrame({"y": [3.0], "x": [1.0]})
    assert Region.implicit("x**2 + y**2").gradient(frame).tolist() == [[2, 6]]
