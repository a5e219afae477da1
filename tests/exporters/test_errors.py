"""The error bound of single points, where it is sharp enough for a missing term to show."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyverify import Region, export
from polyverify.checker.code.precision import PRECISIONS
from polyverify.checker.interval import Interval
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


@given(st.floats(-1e30, 1e30), st.integers(-1, 1), st.booleans(), st.sampled_from(list(PRECISIONS)))
def test_first_from_is_the_least_float_that_passes(near, side, strict, dtype):
    precision, position = PRECISIONS[dtype], Fraction(near) + Fraction(side, 10**400)
    first = precision.first_from(position, strict)
    before = float(np.nextafter(precision.dtype(first), precision.dtype(-np.inf)))
    assert (before <= position < first) if strict else (before < position <= first)
