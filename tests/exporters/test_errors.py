"""The error bound of single points, where it is sharp enough for a missing term to show."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyverify import Region, export
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.network.strict_json import Rejected
from polyverify.model import Graph, Pieces, Sum
from tests.exporters.models import SQUARE, analysis_of, edge, errors, formula, sample, single


def steep_after_a_sum():
    graph = Graph(2)
    (hidden,) = graph.add(Sum(1, (edge(0, Pieces(1), 0, 1), edge(1, Pieces(1), 0, 1)), [100.0]))
    return graph.model(graph.add(Sum(1, (edge(hidden, Pieces(1, origin=100.0), 0, 64),))), box=SQUARE)


MODELS = {
    "add": lambda: formula("x + y + 3"),
    "const": lambda: formula("x * 0 + 0.1"),
    "mul": lambda: formula("((x + 64) - 64) * ((y + 64) - 64)"),
    "inverse": lambda: formula("1 / ((x + 66) - 64)"),
    "sqrt": lambda: formula("sqrt((x + 66) - 64)"),
    "min": lambda: formula("min((x + 64) - 64, y)"),
    "table": lambda: formula("sin((x + 64) - 64)"),
    "meet": lambda: replace(Region.parse("(x + 64) - 64 >= 0 and y >= 0", alpha=-0.7).model, box=SQUARE),
    "rounding of a meet": lambda: replace(Region.parse("x >= 0 and y >= 0").model, box=SQUARE),
    "horner": lambda: single(edge(0, Pieces(3), 1, 0.125, -0.25, 0.0625)),
    "additions": lambda: single(edge(0, Pieces(1), 0, 1), edge(0, Pieces(0, (0.0,)), -1000, 1000)),
    "slope": steep_after_a_sum,
    "underflow": lambda: formula("(x * 1e-30) * (y * 1e-14) * 1e30"),
}
LOOSE = ("underflow",)  # the bound allows for a whole normal number


@pytest.mark.parametrize("name", MODELS)
def test_each_points_error_is_within_that_points_bound(name, quiet_floats):
    result = export(MODELS[name]())
    analysis, points = analysis_of(result.bundle, result.bundle.certificate), sample(result, 4000)
    boxes = Interval(np.clip(points, *result.box.T).T)
    shares = errors(result, points, analysis.code(points)[0]).T / analysis.run(boxes).added
    assert (0 if name in LOOSE else 0.1) < shares.max() <= 1


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("alpha", [-127 / 128, 0.0, 0.875])
def test_a_conjunction_keeps_its_digits_at_any_two_scales(alpha, dtype, quiet_floats):
    precision, rng = PRECISIONS[dtype], np.random.default_rng(3)
    most = int(np.log2(precision.limit)) // 4
    model = replace(Region.parse("x >= 0 and y >= 0", alpha=alpha).model, box=SQUARE * 2.0**most)
    bundle = export(model, dtype=dtype, timeout=0.1).bundle
    sizes = 2 ** rng.uniform(-3 * most - 60, most, (2, 600))
    sizes[1, :200] = np.minimum(sizes[0, :200] * rng.uniform(0.5, 2, 200), 2.0**most)
    points = precision.nearest(sizes * rng.choice([-1, 0, 1], sizes.shape, p=[0.45, 0.1, 0.45]))
    analysis = analysis_of(bundle, bundle.certificate)
    (computed,), (bounds,) = analysis.code(points.T)[0].T, analysis.run(Interval(points)).added
    with mpmath.workprec(5000):
        for (f, g), value, bound in zip(mpmath.matrix(points.T).tolist(), computed, bounds, strict=True):
            exact = (f + g - mpmath.sqrt(f * f + g * g - 2 * f * g * alpha)) / (1 + alpha)
            assert abs(exact - value) <= bound
            # The slopes are enclosed in doubles, so a trace of the larger operand's error remains.
            size = abs(exact) + 2.0**-53 * max(abs(f), abs(g))
            assert bound <= 200 / min(1, 1 + alpha) * (precision.unit * size + precision.divisor_shift)


def test_each_constant_of_a_conjunction_counts_as_the_certificate_chose_it(quiet_floats):
    result = export(replace(Region.parse("x >= 0 and y >= 0", alpha=0.5).model, box=SQUARE))
    points, accepted = sample(result, 500), 0
    for place, (operation, *_) in enumerate(result.bundle.certificate["proof"]["program"]["steps"]):
        certificate = deepcopy(result.bundle.certificate)
        if operation == "const":
            step = certificate["proof"]["program"]["steps"][place]
            step[2] = float(np.float32(step[2] - 0.01))
            with suppress(Rejected):  # as the guard is
                analysis = analysis_of(result.bundle, certificate)
                seen = errors(result, points, analysis.code(points)[0]).T
                assert (seen <= analysis.run(Interval(points.T)).added).all()
                accepted += seen.max() > 1e-3
    assert accepted == 4


@pytest.mark.slow
def test_a_soft_gate_over_mixed_units_is_exported_with_a_small_bound():
    graph = Graph(2)
    gate = graph.add(Region.parse("P <= 3e6 and T >= 400", ("P", "T")).gate(200.0))
    assert export(graph.model(gate, box=[[1e6, 5e6], [300, 500]])).bound < 0.01


@given(st.floats(-1e30, 1e30), st.integers(-1, 1), st.booleans(), st.sampled_from(list(PRECISIONS)))
def test_first_from_is_the_least_float_that_passes(near, side, strict, dtype):
    precision, position = PRECISIONS[dtype], Fraction(near) + Fraction(side, 10**400)
    first = precision.first_from(position, strict)
    before = float(np.nextafter(precision.dtype(first), precision.dtype(-np.inf)))
    assert (before <= position < first) if strict else (before < position <= first)
