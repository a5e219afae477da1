"""`--where`, `--of` and `--require` on models whose answers are known in closed form, and forgeries of them."""

import json
from functools import cache

import numpy as np
import pytest

import polyverify
from polyverify import InputError
from polyverify.checker.network.convexity import Curvature, curvature
from polyverify.checker.network.formula import read_steps
from polyverify.model import Graph, Pieces, Sum, Term
from polyverify.model.conditioned_box import ConditionedBox
from polyverify.model.conditions import parse_condition, parse_quantity
from polyverify.model.stored_conditions import stored_conditions, stored_formula
from polyverify.reports import render
from polyverify.reports.document import UNDRAWN
from polyverify.reports.pictures.samples import Slice
from tests.forgery import forged
from tests.reports.examples import network, nudged

NAMES = ("a", "b"), ("bowl", "slope")


def quadratics(offset=0.0, height=0.0, inputs=2):
    """bowl = a² + b² + height and slope = a + 2b, for a and b from -1 to 1 about `offset`. Other inputs are idle."""
    rows = {0: [[0, 0, 1], [0, 1, 0]], 1: [[0, 0, 1], [0, 2, 0]]}
    terms = tuple(
        Term(side, (0, 1), Pieces(2, (), offset), np.array(own, float)) for side, own in rows.items()
    )
    graph = Graph(inputs)
    outputs = graph.add(Sum(2, terms, np.array([height, 0])))
    names = ("a", "b", *(f"idle{k}" for k in range(2, inputs)))
    box = np.tile([offset - 1, offset + 1], (inputs, 1))
    return graph.model(outputs, box=box, input_names=names, output_names=NAMES[1])


MODEL = quadratics()


def stored(text):
    return stored_conditions(parse_condition(text, *NAMES))


def assert_encloses(result, least, most):
    (found,) = result.outputs
    assert result.verdict == "proved"
    assert found.min[0] <= least <= found.min[1] and found.max[0] <= most <= found.max[1]
    assert max(np.ptp(found.min), np.ptp(found.max)) <= 1.01e-3 * (most - least)


EXTREMES = [
    ("a + b >= 1", "bowl", 0.5, 2),
    ("a + b > 1", "bowl", 0.5, 2),
    ("not (a < 0.5 or b < 0.25)", "bowl", 0.3125, 2),
    ("a >= 0.5 or b <= -0.75", "bowl", 0.25, 2),
    ("(a >= 0.5 or b >= 0.75) and a + b <= 0.5", "slope", -1.5, 1.5),
    ("bowl <= 0.8", "slope", -2, 2),
    ("bowl <= 0.8 and slope >= 1", "slope", 1, 2),
    ("slope >= a + 1", "bowl - a**2", 0.25, 1),
    ("abs(a - b) <= 1e-4", "slope", -3, 3),
    ("(a - 0.3)**2 + (b - 0.4)**2 <= 1e-8", "a", 0.2999, 0.3001),
    ("a*b >= 0.25 and a > 0", "a + b", 1, 2),
    ("exp(a) <= 1", "slope", -3, 2),
]


@pytest.mark.parametrize("inputs", [2, pytest.param(12, marks=pytest.mark.slow)])
@pytest.mark.parametrize(("where", "of", "least", "most"), EXTREMES)
def test_a_constrained_optimum_is_enclosed(where, of, least, most, inputs):
    model = quadratics(inputs=inputs)
    result = polyverify.bounds(model, where=where, of=of, timeout=20)
    assert_encloses(result, least, most)
    witnesses = np.array([result.outputs[0].argmin, result.outputs[0].argmax])
    assert ConditionedBox.of(result.bundle.claim, model).contains(witnesses).all()


@pytest.mark.parametrize(("offset", "height"), [(1e6, 0.0), (0.0, 1e6), (-1e6, 1e6)])
def test_offsets_cost_nothing(offset, height):
    where = f"a + b >= {2 * offset + 1}", f"bowl <= {height + 1}"
    assert_encloses(
        polyverify.bounds(quadratics(offset, height), where=where, of="bowl"), height + 0.5, height + 1
    )


@pytest.mark.parametrize(
    ("where", "required", "verdict"),
    [
        (None, "bowl >= slope - 1.26", "proved"),
        (None, "bowl >= slope - 1.24", "refuted"),
        (None, "slope < 2.9 or bowl > 1.8", "proved"),
        (None, "slope < 2.9 or bowl > 1.9", "refuted"),
        (None, "not (a > 0.5 and b > 0.5 and slope < 1.49)", "proved"),
        (None, "bowl - a**2 <= 1.001 and abs(slope - a) <= 2.001", "proved"),
        (None, "a < 1", "refuted"),  # only on a face
        ("a + b >= 1", "bowl >= 0.499", "proved"),
        ("a + b >= 1", "bowl >= 0.501", "refuted"),
        ("bowl <= 0.8", "slope < 2.001", "proved"),
        ("a >= 0.01", "bowl increasing in a", "proved"),
        ("a >= -0.01", "bowl increasing in a", "refuted"),
        ("a >= b and b >= 0.01", "bowl increasing in a", "proved"),
        ("(a + 0.5)**2 + b**2 <= 0.2", "bowl decreasing in a", "proved"),
        ("b >= 0.5", "bowl increasing in a", "refuted"),
        ("bowl <= 0.5", "slope increasing in a", "proved"),
        # The slope is positive on the domain's second part, but the output falls on the way to it.
        ("a <= -0.99 or a >= 0.5", "bowl increasing in a", "refuted"),
    ],
)
def test_a_requirement_is_judged_on_the_domain(where, required, verdict):
    assert polyverify.bounds(MODEL, where=where, require=required, timeout=20).verdict == verdict


def test_a_trend_across_a_gap_in_the_domain_is_never_proved_from_slopes_inside_it():
    """The cubic rises on both parts of the domain, and is lower at the start of the second than at the first's end."""
    graph = Graph(1)
    outputs = graph.add(Sum(1, (Term(0, (0,), Pieces(3), np.array([[0, -0.5, 0, 1.0]])),)))
    model = graph.model(outputs, box=np.array([[-1.0, 1.0]]))
    for where in ("x0**2 >= 0.25", "abs(x0) >= 0.5", "x0 <= -0.5 or x0 >= 0.5"):
        result = polyverify.bounds(model, where=where, require="y0 increasing in x0")
        assert result.verdict == "refuted"

        def claim_proved(certificate):
            certificate["requirements"][0] |= {"verdict": "proved", "points": []}

        assert "does not hold" in forged(result.bundle, claim_proved, verdict="proved").reason


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sin(b)*a - 3*b + a/2", Curvature.AFFINE),
        ("exp(b)", Curvature.FIXED),
        ("2*(a - b)**2 + abs(a) - min(a, b)", Curvature.CONVEX),
        ("-3*a**2 + a", Curvature.CONCAVE),
        ("b - max(a, exp(a))", Curvature.CONCAVE),
        *((text, Curvature.UNKNOWN) for text in ("b*a**2", "a**3", "1/a", "a**2 - abs(a)", "abs(a**2 - 1)")),
        *((text, Curvature.UNKNOWN) for text in ("a**-2", "a*(1 - a)", "min(a**2, 1)", "a**2/b", "sin(a)")),
    ],
)
def test_curvature_is_claimed_only_where_the_form_shows_it(text, expected):
    assert curvature(read_steps(stored_formula(parse_quantity(text, *NAMES)), 2), 0) == expected


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"where": "a + b >= 2.5"}, "empty: it is proved"),
        ({"where": "bowl <= -0.1"}, "empty: it is proved"),
        ({"where": ["a >= 0.5", "bowl <= 0.2"]}, "empty: it is proved"),
        ({"where": "a >= 0.5 and a <= 0.5"}, "no inside"),
        ({"where": "a < a"}, "no inside|no variable"),
        ({"where": "sqrt(a) <= 0.5"}, "no value"),
        ({"where": "c <= 1"}, "'c'"),
        ({"where": "a + b"}, "compar"),
        ({"of": "log(a)"}, "undefined"),
        ({"of": "1/slope"}, "pole"),
        ({"require": "sqrt(a) <= 2"}, "no value"),
    ],
)
def test_a_question_without_an_answer_names_its_cause(options, cause):
    with pytest.raises(InputError, match=cause):
        polyverify.bounds(MODEL, timeout=10, **options)


def test_a_formula_need_be_defined_only_on_the_domain():
    assert_encloses(polyverify.bounds(MODEL, where="a >= 0.25", of="sqrt(a)"), 0.5, 1)
    assert_encloses(polyverify.bounds(MODEL, where="a >= 0.25 and log(a) <= 0", of="slope"), -1.75, 3)


def test_a_distance_counts_only_where_the_condition_holds():
    options = {"formula": "0.9*a**2 + b**2; a + 2*b", "where": "bowl <= 0.25"}
    assert polyverify.certify(MODEL, eps=0.0251, **options)
    refuted = polyverify.certify(MODEL, eps=0.0249, **options)
    assert refuted.verdict == "refuted" and np.sum(np.square(refuted.witness.x)) <= 0.25
    proved = polyverify.certify(MODEL, eps=0.03, **options).bundle
    assert not forged(proved, where=None) and not forged(proved, where=stored("bowl <= 0.5"))
    assert not forged(proved, lambda certificate: certificate["witness"].update(x=[1.0, 0.0]))


@cache
def optimum():
    return polyverify.bounds(
        MODEL, where="a + b >= 1 and (a <= 0.9 or b <= 0.9)", of="bowl", require="slope > 0.9"
    )


@pytest.mark.parametrize(
    "claims",
    [
        {"where": None},
        {"where": []},
        {"where": stored("a + b >= 0.9 and (a <= 0.9 or b <= 0.9)")},
        {"where": stored("a + b >= 1 or a <= 0.9 or b <= 0.9")},
        {"where": stored("a + b >= 1")},
        {"where": stored("a + b >= 1.1 and (a <= 0.9 or b <= 0.9)")},  # the witness is outside
        {"where": stored("a + b >= 3")},  # empty
        {"where": [{"smaller": [["input", 8]], "larger": [["const", 9.0]], "strict": False}]},
        {"where": [{"any": []}]},
        {"of": [stored_formula(parse_quantity("slope", *NAMES))]},
        {"of": None},
        {"requirements": [{"condition": stored("slope > 1.1"), "points": [], "verdict": "proved"}]},
        {"requirements": [{"output": 0, "relation": ">", "limit": 0.4, "points": [], "verdict": "proved"}]},
        {
            "verdict": "refuted",
            "requirements": [
                {"condition": stored("slope > 0.9"), "points": [[0.0, 0.0]], "verdict": "refuted"}
            ],
        },
    ],
)
def test_a_forged_domain_quantity_or_requirement_is_rejected(claims):
    assert forged(optimum().bundle)
    assert forged(optimum().bundle, **claims).verdict == "rejected"


def test_the_json_and_the_repr_state_the_domain():
    content = json.loads(json.dumps(optimum().to_json()))
    assert stored(content["where_text"]) == content["where"] and content["of_text"] == ["bowl"]
    assert content["requirements"][0]["text"] == "slope > 0.9"
    assert f"proved where {content['where_text']}:" in repr(optimum())


def test_long_texts_are_named_and_given_in_full(cli, tmp_path):
    long = " + ".join(f"{k}.25*a**{k}" for k in range(2, 10))
    MODEL.save(tmp_path / "model.json")
    options = "--where", f"{long} <= 3", "--of", f"bowl + {long}", "--of", "a*(b + 1)", "--gap=5%"
    run = cli("bounds", tmp_path / "model.json", *options, "-o", tmp_path / "out")
    page = (tmp_path / "out" / "report.html").read_text()
    for text in (run.out, cli("check", tmp_path / "out").out, page):
        assert "where the stated condition holds" in text and "quantity 1" in text
        assert f"bowl + {long}" in text and "a*(b + 1)" in text and text.count(long) >= 2
    assert UNDRAWN not in page


def test_pictures_and_samples_keep_to_the_domain():
    domain = ConditionedBox(MODEL, MODEL.box, parse_condition("bowl <= 1e-4", *NAMES), np.zeros((1, 2)))
    rng = np.random.default_rng(0)
    points = domain.moved_inside(rng.uniform(-1, 1, (500, 2)), rng)
    assert len(points) == 500 and domain.contains(points).all() and (np.ptp(points, axis=0) > 0.015).all()
    disc = ConditionedBox(MODEL, MODEL.box, parse_condition("bowl <= 0.5", *NAMES))
    values = Slice(MODEL.box, np.zeros(2), [0, 1], 40, disc)(MODEL, 0)
    assert np.nanmax(values) <= 0.5 and np.isnan(values).mean() == pytest.approx(1 - np.pi / 8, abs=0.02)
    first = network([3, 2, 1])
    distance = polyverify.certify(first, nudged(first, 0, 0, 0, 0.05), where="x0 + x1 <= -1", gap=1)
    for result in (optimum(), distance):
        sections = render.describe(result.bundle).sections
        assert any("maps are grey" in own.caption for own in sections)
        assert UNDRAWN not in [own.text for own in sections]


def vnnlib(path, unsafe, low=-1):
    declared = "".join(f"(declare-const {name} Real)" for name in ("X_0", "X_1", "Y_0", "Y_1"))
    path.write_text(f"{declared}(assert (<= {low} X_0 0.5))(assert (<= 0 X_1 0.5))(assert {unsafe})")
    return path


def test_a_property_file_brings_its_box_and_its_requirement(cli, tmp_path):
    safe = vnnlib(tmp_path / "safe.vnnlib", "(or (>= Y_0 1.26) (and (>= Y_1 1.4) (<= Y_0 0.3)))")
    unsafe = vnnlib(tmp_path / "unsafe.vnnlib", "(>= Y_1 Y_0)")
    result = polyverify.bounds(MODEL, require=[safe, "slope increasing in a"])
    assert result and result.bundle.claim["box"] == [[-1, 0.5], [0, 0.5]]
    MODEL.save(tmp_path / "model.json")
    assert cli("bounds", tmp_path / "model.json", "--require", safe, "--require", unsafe).status == 1
    for options, cause in (
        ({"require": safe, "box": "0:1"}, "own box"),
        ({"require": safe, "box_from": np.zeros((3, 2))}, "own box"),
        ({"require": [safe, vnnlib(tmp_path / "other.vnnlib", "(>= Y_0 9)", low=0)]}, "different boxes"),
        ({"require": tmp_path / "absent.vnnlib"}, "absent.vnnlib"),
    ):
        with pytest.raises(InputError, match=cause):
            polyverify.bounds(MODEL, **options)


PARTIAL = polyverify.Region.implicit("log(x) + sqrt(y)").model
DEFINED = {"box": "-1:1", "where": "x >= 0.25 and y >= 0.25", "timeout": 20}


def test_a_model_needs_no_value_outside_the_conditions():
    assert_encloses(polyverify.bounds(PARTIAL, **DEFINED), np.log(0.25) + 0.5, 1)
    distance = polyverify.certify(PARTIAL, formula="log(x) + y", **DEFINED)
    assert distance.verdict == "proved" and 0.25 <= distance.bound <= 0.27
    volume = polyverify.space(PARTIAL, "y0 <= 2", **DEFINED).volume
    assert volume.lower <= 0.75**2 / 4 <= volume.upper < 0.142


def test_a_model_needs_a_value_inside_the_conditions():
    with pytest.raises(InputError, match=r"undefined or overflows at or next to the input \[-0\.0"):
        polyverify.bounds(PARTIAL, box="-1:1", where="x >= -0.09 and y >= 0.25")


def test_a_box_that_is_one_point_is_decided():
    result = polyverify.bounds(MODEL, box="0.3:0.3", of=["a - b", "bowl"])
    assert result.verdict == "proved" and result.bundle.claim["floor"] < 1e-8
    assert result.outputs[0].min.lower <= 0 <= result.outputs[0].max.upper < 1e-12
