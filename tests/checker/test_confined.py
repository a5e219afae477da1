"""The Taylor rule on boxes that a condition's boundary crosses."""

import numpy as np
import pytest

from polyverify import Region
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.space.claim import Inclusion
from polyverify.model.conditions import holds, parse_condition
from polyverify.model.stored_conditions import stored_conditions

MODEL = Region.implicit("sin(2*x) + x*y").model


def uppers(text, boxes):
    given, wanted = (stored_conditions(parse_condition(own, "xy", ["y0"])) for own in (text, "y0 <= 0"))
    inclusion = Inclusion(MODEL.content, [[-2.0, 2.0]] * 2, given, wanted)
    program = inclusion.lowered({"resolution": 16, "variables": [0, 1], "links": [], "ranges": {}})
    (own,) = inclusion.inequalities(program, [0]).values()
    return own.domain.upper_bounds(program.run(boxes), [own.quantity])[0]


@pytest.mark.parametrize(
    "text",
    ["x + y <= 0.2", "x >= y and x**2 + y**2 <= 1", "y0 <= 0.3 or x <= -1", "sqrt(x) >= y", "y0 >= 0.3"],
)
def test_no_point_of_the_domain_exceeds_the_bound(quiet_floats, text):
    rng = np.random.default_rng(0)
    lo, widths = rng.uniform(-1.5, 1, (2, 300)), rng.uniform(0, 1, (2, 300)) ** 2
    points = (lo[..., None] + widths[..., None] * rng.uniform(-0.2, 1.2, (2, 300, 200)).clip(0, 1)).reshape(
        2, -1
    )
    values = MODEL(points.T).T
    inside = holds(parse_condition(text, "xy", ["y0"]), np.vstack([points, values]))
    highest = np.where(inside, values[0], -np.inf).reshape(300, -1).max(axis=1)
    found = uppers(text, Interval(lo, lo + widths))
    assert (highest <= found).all()
    assert found[7] == uppers(text, Interval(lo, lo + widths)[:, 7:8])[0]


def test_the_excess_is_of_second_order(quiet_floats):
    """Without the condition the quantity reaches 2e-3 on this box, and with it 0."""
    reach = np.full((2, 1), 1e-3)
    assert 0 <= uppers("x <= 0", Interval(-reach, reach))[0] < 1e-5
