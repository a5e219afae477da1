"""The verdict alone, on many kinds of gate."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.faults import is_stray
from polyverify.checker.claims.audit.gate import RationalPoint
from polyverify.checker.claims.audit.survey import Survey
from polyverify.checker.claims.audit.zeros import SignSurvey
from polyverify.gates.directions import guess_directions
from polyverify.gates.faults import Faults
from polyverify.gates.probes import Probe
from polyverify.gates.relations import Relations
from polyverify.progress import NEVER, Timer
from tests.gates.checked import gate_from
from tests.gates.trees import ALPHAS, text, trees, written_out
from tests.marks import quick_first

pytestmark = pytest.mark.usefixtures("quiet_floats")
RECTANGLE = "x**2 <= 0.25 and y**2 <= 0.16"
SIDES = ["0.25 - x**2", "0.16 - y**2"]
LEAVES = ["0.4 - x**2 - y**2", "x + 0.5*y - 0.1", "y - 0.3*sin(3*x)", "exp(x)/(2 + y) - 0.6"]


def search(region, gate=None):
    subject = gate_from(region, gate)
    return Faults(Probe(subject, "xy"), Relations(subject), Timer(NEVER))


@pytest.mark.parametrize(
    ("region", "gate"),
    [
        (RECTANGLE, written_out(("and", 1, 0), SIDES, -0.5)),
        (RECTANGLE, written_out(("not", ("or", ("not", 0), ("not", 1))), SIDES, 1)),
        (
            RECTANGLE,
            "3*(1 + x**2)*exp(y)*"
            + written_out(("and", 0, 1), ["0.5 - 2*x*x", "(0.16 - y**2)/(2 + sin(x))"], 0.3),
        ),
        (RECTANGLE, "0.41 - x*x - y*y - ((x*x - 0.25)**2 + y**4 - 0.32*y**2 + 0.0256)**0.5"),
        (RECTANGLE, "1 - max(abs(x)/0.5, abs(y)/0.4)"),
        (f"{RECTANGLE} and x + y <= 0.95", "min(0.5 - abs(x), 0.4 - abs(y))"),
        ("x**2 + y**2 <= 0.25", "tanh(0.5 - sqrt(x**2 + y**2))"),
        ("x/(y + 2) >= 0.1", "10*x - y - 2"),
        ("-0.5 <= x <= 0 or 0 <= x <= 0.5", "0.25 - x**2"),
        ("(x - 0.3)**2 + y**2 <= 0.09 or (x + 0.3)**2 + y**2 <= 0.09", None),
        ("x**2 + y**2 <= 0.64 and not (x - 0.4)**2 + y**2 <= 0.16", None),
        ("y >= 0 and y <= 1 - cos(x)", None),
        ("(0 <= x <= 0.8 and 0 <= y <= 0.4) or (0 <= x <= 0.4 and 0 <= y <= 0.8)", None),
        ("(x <= 0 and y <= 0) or (x >= 0 and y >= 0)", None),
        ("x >= 0 and y >= 0 and x + y >= 0", None),
        ("x**2 + y**2 <= 0.25 or (x >= 0 and y >= 0 and x + y <= 0)", None),
        ("(x**2 + y**2)**2 <= 0.8*(x**2 - y**2)", None),
        ("(x - y)**3 >= 0", None),
        ("x + y <= 0.3 or x + y >= 0.3000000001", None),
    ],
)
def test_sound_gates_are_settled_everywhere(region, gate):
    faults = search(region, gate)
    assert not faults.found
    assert not faults.cover.facts["open"].any()


STRAY = [
    ("x + y <= 0.3 or 3*x + 3*y >= 0.9", None, lambda x, y: x + y - 0.3),
    ("x**2 <= 0.5 or 4*x**2 >= 2 or y >= 5", None, lambda x, y: x * x - 0.5),
    ("y <= sin(3*x)/2 or 2*y >= sin(3*x)", None, lambda x, y: 2 * y - np.sin(3 * x)),
    ("((x - 0.2)**2 <= 0.04 or (x + 0.2)**2 <= 0.04) and y <= 0", None, lambda x, y: x),
    ("(x >= -0.5 and y <= 0.5) and not (x >= 0 and y <= 0.5)", None, lambda x, y: y - 0.5),
    ("(x <= 0.3 and y <= 0.5) or (x >= 0.3 and y >= 0.499999)", None, lambda x, y: x - 0.3),
    ("x**2 + y**2 <= 0.25", "(0.25 - x**2 - y**2)*(x - 0.1)**2", lambda x, y: x - 0.1),
    ("y >= 0 or y <= x**2", None, np.hypot),
    ("y >= cos(x)/2 or y <= 0.5", None, lambda x, y: np.hypot(x, y - 0.5)),
    ("x >= 0.1 or y >= 1/3 or 3*x + 3*y <= 1.3", None, lambda x, y: np.hypot(x - 0.1, y - 1 / 3)),
    ("(x - 0.1)**2 + (y - 0.3)**2 > 0", None, lambda x, y: np.hypot(x - 0.1, y - 0.3)),
    ("(x - 0.3)**2 + (y - 0.4)**2 <= 0.25 and (x + 0.12)**2 + (y + 0.16)**2 <= 0.04", None, np.hypot),
    ("max(x, 0) + 0*y >= 0", None, lambda x, y: max(x, 0)),
]


@pytest.mark.parametrize(("region", "gate", "distance"), quick_first(7, STRAY))
def test_stray_zeros_are_found_and_no_cell_around_them_settles(region, gate, distance):
    faults = search(region, gate)
    point = np.array(faults.found["stray-zero"].point)
    assert abs(distance(*point)) < 1e-6
    below, above = np.random.default_rng(0).uniform(1, 3, (2, 2, 24)) * np.geomspace(1e-7, 0.3, 24)
    cells = Interval(point[:, None] - below, point[:, None] + above)
    survey, widths = SignSurvey(faults.gate, cells), faults.gate.widths
    assert not survey.settled(lambda *cells: guess_directions(widths, *cells)).any()


@pytest.mark.parametrize(
    ("region", "start", "end"),
    [
        ("x >= 0 and y >= 0", (0, 0), (0, 0)),
        ("x >= 0 and y >= 0", (-0.01, 0.5), (0.01, 0.5)),
        ("y >= 0 and y <= x**2", (0, 0), (0, 0)),
        ("x <= 0 or x >= 0 or y >= 2", (0.1, 0), (0.2, 0)),
        ("x <= 0 or x >= 0 or y >= 0", (0, 0.5), (0, 0.5)),
        ("x <= 2 or x >= 2 or y >= 2", (2, 0), (2, 0)),
    ],
)
def test_other_points_are_not_stray(region, start, end):
    gate = gate_from(region)
    gate.is_near = lambda cell, point: True  # so that a long segment is judged by its signs
    assert not is_stray(gate, *map(RationalPoint.of, (start, end, start)))


@given(trees(4, 4), ALPHAS)
def test_a_written_out_tree_is_recognised(tree, alpha):
    subject = gate_from(f"{text(tree, LEAVES)} and x + y <= 9", written_out(tree, LEAVES, alpha))
    assert Survey(subject, subject.roots, subject.box).always(np.equal).all()


PATTERNS = """
    ({0}+{1}) ({0}-{1}) ({0}*{1}) ({0}/{1}) min({0},{1}) max({0},{1}) abs({0}) sqrt({0}) log({0}) tanh({0})
    ({0}-sqrt({1})) ({0}+{1}-sqrt({0}**2+{1}**2)) ({0}-{1}+sqrt({0}**2+{1}**2-3*{0}*{1})) ({0})**2 ({0})**-1
"""
FORMULAS = st.recursive(
    st.sampled_from(["x", "y", "0.3", "exp(x)", "(x - y)", "(1 - 2*y)"]),
    lambda parts: st.builds(str.format, st.sampled_from(PATTERNS.split()), parts, parts),
    max_leaves=6,
)


@settings(max_examples=200)
@given(FORMULAS)
def test_the_circuit_has_the_sign_of_any_formula(formula):
    subject, points = (
        gate_from("x <= y", formula),
        Interval(np.random.default_rng(0).uniform(-1, 1, (2, 200))),
    )
    values = subject.terms.values([subject.formula], points)[0]
    signs = Survey(subject, subject.roots, points).signs[subject.roots[1]]
    assert not ((signs > 0) & (values.hi <= 0) | (signs < 0) & (values.lo >= 0)).any()
