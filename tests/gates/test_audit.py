import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from polyverify import InputError, Model, Region, audit
from polyverify.model import Formula, Product
from tests.gates.trees import ALPHAS, mutants, text, trees, truth, written_out

slow = pytest.mark.slow
SQUARE = "x=-1:1,y=-1:1"
RECTANGLE = "x**2 <= 0.25 and y**2 <= 0.16"
LEVEL = math.log(99) / 200
LEAVES = ["0.4 - x**2 - y**2", "x + 0.5*y - 0.1", "y - 0.3*sin(3*x)", "(x - 0.2)**2 + (y + 0.3)**2 - 0.01"]


def kinds(result):
    return {finding.kind for finding in result.findings}


def finding(result, kind):
    return next(finding for finding in result.findings if finding.kind == kind)


def encloses(ends, truth, width):
    return ends[0] <= truth <= ends[1] and ends[1] - ends[0] <= width * truth


def test_the_rectangle():
    result = audit(RECTANGLE, SQUARE)
    assert (result.verdict, result.components, result.margin) == ("proved", 1, None)
    assert {f.point for f in result.findings} == {(x, y) for x in (-0.5, 0.5) for y in (-0.4, 0.4)}
    assert all(f.kind == "corner" and f.proved and f.remedy for f in result.findings)
    assert encloses(result.volume, 0.8, 0.01)
    assert encloses(result.reach, 0.046739247779, 0.05)


@pytest.mark.parametrize(
    ("region", "box", "volume", "reach", "components"),
    [
        ("0.2 <= x <= 0.7 or x <= -0.5", "x=-1:1", 1, None, 2),
        ("x + 2*y <= 0.1", SQUARE, 2.1, LEVEL / 5**0.5, 1),
        ("x <= 0.5", "x=0:1,y=0:3", 1.5, LEVEL, 1),
        ("x <= 1.01", "x=0:1", 1, LEVEL, 1),
        ("x**2 + y**2 <= 1", SQUARE, math.pi, 1 - (1 - LEVEL) ** 0.5, 1),
        ("y <= sqrt(x - 0.3)", "x=0.3:1.3,y=0:2", 2 / 3, None, 1),
        ("y <= x**0.8", "x=0:1,y=-1:2", 1 + 1 / 1.8, None, 1),
        *(
            pytest.param(*case, marks=slow)
            for case in [
                ("0 <= x <= 1 and 0 <= y <= 0.3", "x=0:1,y=0:0.3", 0.3, None, 1),
                ("0.25 <= x**2 + y**2 <= 0.64 or x**2 + y**2 <= 0.04", SQUARE, 0.43 * math.pi, None, 2),
                ("(p - 3e6)**2/1e12 + (d - 2e-6)**2/1e-12 <= 1", "p=0:1e7,d=0:5e-6", math.pi, None, 1),
                ("x**2 + y**2 + z**2 <= 0.25", "-1:1", math.pi / 6, 0.5 - (0.25 - LEVEL) ** 0.5, 1),
                ("abs(x) + abs(y) + abs(z) <= 0.8", "-1:1", 4 / 3 * 0.512, LEVEL, 1),
                ("sqrt(x**2 + y**2) <= z <= 0.8", "-1:1", math.pi / 3 * 0.512, None, 1),
                (
                    "w**2 + x**2 + y**2 + z**2 <= 0.64",
                    "-1:1",
                    math.pi**2 / 2 * 0.64**2,
                    0.8 - (0.64 - LEVEL) ** 0.5,
                    1,
                ),
            ]
        ),
    ],
)
def test_volume_and_reach_enclose_closed_forms(region, box, volume, reach, components):
    result = audit(region, box, timeout=600)
    assert (result.verdict, result.components) == ("proved", components)
    assert encloses(result.volume, volume, 0.1)
    assert reach is None or encloses(result.reach, reach, 0.1)


def test_a_speck_is_measured_though_its_gate_never_opens():
    result = audit("(x - 0.123)**2 + (y + 0.2)**2 <= 1e-12", SQUARE)
    assert (result.verdict, kinds(result), result.gates[0].signs_agree) == ("refuted", {"unsaturated"}, True)
    assert encloses(result.volume, math.pi * 1e-12, 0.1)
    assert encloses(result.reach, (LEVEL + 1e-12) ** 0.5 - 1e-6, 0.1)


@slow
def test_a_ball_in_eight_dimensions_is_proved():
    result = audit(Region.ball([0] * 8, 0.8), "-1:1", timeout=30)
    assert result.verdict == "proved"
    assert result.volume.lower <= math.pi**4 / 24 * 0.8**8 <= result.volume.upper
    assert result.reach.lower <= 0.8 - (0.64 - LEVEL) ** 0.5 <= result.reach.upper


def test_an_estimate_has_another_type_than_a_bound():
    result = audit("x**2 >= 0.25", "-1:1")
    assert (result.components, f"{result.components}", repr(result.components)) == (
        2,
        "2",
        "EstimatedCount(2)",
    )
    assert result.volume.lower <= 1 <= result.volume.upper
    assert (result.gates[0].volume, result.gates[0].components) == (result.volume, 2)


def test_a_polygon_has_no_stray_zero_and_no_idle_edge():
    outline = [(0, 0), (0.9, 0), (0.9, 0.8), (0.6, 0.8), (0.6, 0.2), (0.3, 0.2), (0.3, 0.8), (0, 0.8)]
    result = audit(Region.polygon(outline), SQUARE, kappa=math.inf)
    assert result.verdict == "proved"
    assert {f.point for f in result.findings} == set(outline)
    assert encloses(result.volume, 0.54, 0.01)
    assert result.reach == (0, 0)


def test_a_seam_is_a_stray_zero_and_blurs_the_middle():
    result = audit("0 <= x <= 0.3 or 0.3 <= x <= 0.7", "x=-1:1")
    assert result.verdict == "refuted"
    assert finding(result, "stray-zero").point == (0.3,)
    assert result.reach[0] > 0.3


@pytest.mark.parametrize(
    ("region", "gate"),
    [
        ("x**2 + y**2 <= 0.25", "min(0.25 - x**2 - y**2, (x - 0.123)**2 + (y + 0.217)**2 - 1e-14)"),
        ("x**2 + y**2 <= 0.25 and (x - 0.123)**2 + (y + 0.217)**2 >= 1e-14", "0.25 - x**2 - y**2"),
        ("x**2 + y**2 <= 0.25", "0.250000001 - x**2 - y**2"),
        ("exp(x) <= 2 - y**2", "log(2 - y**2) - x - 1e-11/((x - 0.123)**2 + (y - 0.4)**2 + 1e-13)"),
    ],
)
def test_a_wrong_sign_is_found_however_small(region, gate):
    result = audit(region, SQUARE, gate=gate, kappa=math.inf)
    point = [finding(result, "wrong-sign").point]
    assert result.verdict == "refuted"
    assert Region.parse(region, "xy")(point) * Region.implicit(gate, "xy")(point) < 0


def test_a_gate_that_is_not_recognised_is_undecided_with_a_margin():
    result = audit("exp(x) <= 2 - y**2", SQUARE, gate="log(2 - y**2) - x", kappa=math.inf)
    assert (result.verdict, result.findings) == ("undecided", ())
    assert 0 < result.margin < 0.01


def test_a_fault_between_two_floats_is_not_proved_away():
    assert audit("x <= 0.3", "x=0:1", gate="0.3000000000000000000001 - x").verdict == "undecided"


@pytest.mark.parametrize(
    ("region", "box"),
    [
        ("x**2 + y**2 <= 0.25 and x + y >= 0.75", SQUARE),
        ("(x - 0.3)**2 + y**2 <= 0.09 and (x + 0.3)**2 + y**2 <= 0.09", SQUARE),
        ("x >= 0.1", "x=0:0.1"),
    ],
)
def test_empty_regions(region, box):
    result = audit(region, box)
    assert (result.verdict, result.volume, result.components) == ("refuted", (0, 0), 0)
    assert "empty" in kinds(result)


@pytest.mark.parametrize(
    ("region", "idle"),
    [
        (f"{RECTANGLE} and x + y <= 0.9", ["x + y <= 0.9"]),
        ("x <= 0.5 and 2*x <= 1", ["2*x <= 1"]),
        ("x**2 <= 0.25 or (x >= 0 and x <= 0.1)", ["x >= 0 and x <= 0.1"]),
        ("x**2 + y**2 <= 9", ["x**2 + y**2 <= 9"]),
        # The third part heals the seam, so it can go only with the others.
        ("x <= 0 or x >= 0 or x**2 <= 0.01", ["x <= 0 or x >= 0 or x**2 <= 0.01"]),
    ],
)
def test_redundant_parts_are_named(region, idle):
    found = [f.message for f in audit(region, SQUARE, kappa=math.inf).findings if f.kind == "redundant"]
    assert found == [f"{part} changes nothing in the box" for part in idle]


@pytest.mark.parametrize(("factor", "noted"), [(1e-4, True), (0.1, False)])
def test_unlike_scales_are_noted(factor, noted):
    assert ("scale-mismatch" in kinds(audit(f"{factor}*x >= 0 and x <= 0.5", "x=-1:1"))) == noted


def test_the_least_kappa_for_a_wanted_reach():
    result = audit("x**2 <= 0.25", "x=-1:1", reach=0.01, tolerance=0.001)
    assert encloses(result.least_kappa, math.log(999) / (0.25 - 0.49**2), 0.1)


@pytest.mark.parametrize(
    ("region", "place"),
    [
        ("sqrt(x) <= 0.5", "x = -"),
        ("1/(x - 0.3) <= y", "x = 0.3,"),
        ("log(x**2 + y**2) <= 0", "x = 0, y = 0:"),
        ("1/(x**2 - 0.5)**2 <= y", "0.707106781"),
        ("sqrt((x - 0.1)**2 + y**2 - 1e-12) <= 0.5", "x = 0.1, y = 0:"),
    ],
)
def test_an_undefined_formula_is_reported_with_a_point(region, place):
    with pytest.raises(InputError, match="undefined") as error:
        audit(region, SQUARE)
    assert place in str(error.value)


def test_a_root_that_only_touches_zero_is_not_called_undefined():
    gate = "0.409 - x**2 - y**2 - sqrt((0.25 - x**2)**2 + (0.16 - y**2)**2 - (0.25 - x**2)*(0.16 - y**2))"
    assert "wrong-sign" in kinds(audit(RECTANGLE, SQUARE, gate=gate, kappa=math.inf))


def test_the_reach_of_a_gate_made_of_minima():
    result = audit("-0.5 <= x <= 0.5 and -0.4 <= y <= 0.4", SQUARE, gate="1 - max(abs(x)/0.5, abs(y)/0.4)")
    assert encloses(result.reach, math.hypot(0.5, 0.4) * LEVEL, 0.05)


def test_running_out_of_time_keeps_the_bounds_sound():
    result = audit(RECTANGLE, SQUARE, timeout=1e-6)
    assert (result.verdict, result.timed_out) == ("undecided", True)
    assert result.volume[0] <= 0.8 <= result.volume[1]
    assert result.reach[0] <= 0.046739247779 <= result.reach[1]


def test_every_gate_of_a_model_is_audited():
    names = ("a", "b", "c")
    sound, seam = (
        Region.parse("c <= 0.5").gate(50, names),
        Region.parse("a <= 0 or a >= 0").gate(math.inf, names),
    )
    hidden = Formula((("input", 5), ("call", 0, "sigmoid")))
    layers = sound, seam, Product(((3, 4),)), hidden
    result = audit(Model(3, layers, (6,), np.array([[-1, 1], [0, 2], [0, 1.0]]), input_names=names))
    assert [(g.layer, g.kappa, g.verdict) for g in result.gates] == [
        (0, 50, "proved"),
        (1, None, "refuted"),
    ]
    assert result.verdict == "refuted"
    assert [(f.gate, f.point[0]) for f in result.findings if f.fault] == [(1, 0)]
    assert encloses(result.gates[0].volume, 2, 0.01)
    assert result.bundle.notes["skipped_layers"] == [3]


@slow
@settings(max_examples=40)
@given(trees(4, 4), ALPHAS, st.data())
def test_a_tree_with_one_operator_changed_is_never_proved(tree, alpha, data):
    assume(changed := list(mutants(tree)))
    mutant, points = data.draw(st.sampled_from(changed)), np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    leaves = [Region.implicit(leaf, "xy")(points) > 0 for leaf in LEAVES]
    assume((truth(tree, leaves) != truth(mutant, leaves)).any())
    result = audit(text(tree, LEAVES), SQUARE, gate=written_out(mutant, LEAVES, alpha), kappa=math.inf)
    assert result.verdict == "refuted"
    assert "wrong-sign" in kinds(result)


@slow
@settings(max_examples=25)
@given(trees(4, 4), ALPHAS, st.sampled_from([20, 200]))
def test_enclosures_hold_what_a_fine_grid_shows(tree, alpha, kappa):
    from scipy.ndimage import distance_transform_edt

    region, step = Region.parse(text(tree, LEAVES), "xy", alpha), 1 / 300
    result, line = audit(region, SQUARE, kappa=kappa, timeout=600), (np.arange(-750, 750) + 0.5) * step
    grid = np.stack(np.meshgrid(line, line), axis=-1).reshape(-1, 2)
    values, boxed = region(grid), np.abs(grid).max(axis=1) < 1
    assert result.volume[0] - 0.01 <= (values[boxed] > 0).sum() * step**2 <= result.volume[1] + 0.01
    inside, blurred = (values > 0).reshape(1500, 1500), boxed & (np.abs(values) < math.log(99) / kappa)
    assume(inside.any() and not inside.all())
    seen = step * (distance_transform_edt(inside) + distance_transform_edt(~inside)).ravel()[blurred].max(
        initial=0
    )
    assert result.reach[0] - 3 * step <= seen <= result.reach[1] + 3 * step
    assert result.reach[1] <= 1.1 * result.reach[0]
