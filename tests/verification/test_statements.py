"""What is proved is what was typed."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import sympy

import polyverify
from polyverify import InputError
from polyverify.model import Pieces
from polyverify.model.conditions import And, Or, atoms, condition_text, parse_condition
from polyverify.statements.requirements import Trend, claim_entries, parse_requirement, requirement_text
from tests.forgery import forged
from tests.networks import one_edge, smooth_kan
from tests.readers.networks import efficient_layer
from tests.readers.writers import save

LINE = replace(one_edge(Pieces(1), [0.0, 1.0]), box=np.array([[-10.0, 0.25]]))


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        ("|y0| <= 0.5", "refuted"),
        ("-y0 <= 0.5", "refuted"),
        ("not y0 <= 0.5", "refuted"),
        ("|y0 + 5| < 5.5", "proved"),
        ("-2·y0 ≤ 2.1×10¹ and not y0 >= 1/2", "proved"),
        (sympy.Abs(sympy.Symbol("y0")) <= 11, "proved"),
    ],
    ids=str,
)
def test_operators_on_an_output_count(text, verdict):
    assert polyverify.bounds(LINE, require=text).verdict == verdict


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("-y0 increasing in x0", "no output"),
        ("y0 increasing in -x0", "no input"),
        ("y0 not increasing in x0", "no output"),
        ("y0 increasing in x0²", "no input"),
        ("y0 monotone in x0", "as a trend"),
        ("y0 increases with x0", "as a trend"),
        ("y0 <= 80%", "own units"),
    ],
)
def test_a_requirement_that_cannot_be_proved_as_typed_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        polyverify.bounds(LINE, require=text)


def test_a_limit_with_more_digits_than_a_float_is_kept_exactly():
    """It lies between the decimal 0.1 and the float 0.1, so it cannot be stored as a limit of either."""
    result = polyverify.bounds(LINE, require="y0 <= 0.10000000000000000001")
    (stated,) = result.to_json()["requirements"]
    (first, second, total) = stated["condition"][0]["larger"]
    assert total == ["add", 0, 1]
    assert Fraction(repr(first[1])) + Fraction(repr(second[1])) == Fraction("0.10000000000000000001")
    assert result.verdict == "refuted"
    assert not polyverify.bounds(LINE, box="0:0.1", require="y0 <= 0.10000000000000000001")
    assert polyverify.bounds(LINE, box="0:0.0999999", require="y0 <= 0.10000000000000000001")


def test_not_is_pushed_down_and_chains_are_split():
    names = ["x0"], ["y0", "y1"]
    condition = parse_condition("not (0 <= y0 < 1 and (x0 > y1 or y1 >= 2))", *names)
    assert isinstance(condition, Or) and isinstance(condition.parts[2], And)
    assert condition_text(condition, *names) == "y0 < 0 or y0 >= 1 or x0 <= y1 and y1 < 2"
    values = np.array([[10.0], [20.0], [40.0]])
    found = [(atom.formula.forward(values).item(), atom.strict) for atom in atoms(condition)]
    assert found == [(20, True), (-19, False), (-30, False), (38, True)]


def test_nesting_is_limited():
    with pytest.raises(InputError, match="limit"):
        parse_condition("y0 < 1 or y0 < 2 and (" * 60 + "y0 < 3" + ")" * 60, ["x0"], ["y0"])


def test_names_may_be_written_as_they_stand():
    model = replace(
        smooth_kan([2, 2]), input_names=("inlet temp", "0"), output_names=("Yield (%)", "wear and tear")
    )
    requirement = parse_requirement("0 < yield (%) and Yield <= 80", model)
    assert [entry["limit"] for entry in claim_entries(requirement, model)] == [0, 80]
    assert claim_entries(parse_requirement("wear and tear < 2", model), model)[0]["output"] == 1
    trend = parse_requirement("Yield (%) is Decreasing in inlet temp", model)
    assert trend == Trend(0, 0, "decreasing") == parse_requirement(requirement_text(trend, model), model)


@pytest.mark.parametrize("text", ["a-b <= 1", "not a <= 1"])
def test_a_name_that_is_also_an_expression_is_refused(text):
    with pytest.raises(InputError, match="both a name and"):
        parse_condition(text, ["a", "b"], ["a-b", "not a"])


def test_a_name_that_an_input_and_an_output_share_is_refused():
    with pytest.raises(InputError, match="x0 or y0"):
        parse_condition("T <= 1", ["T"], ["T"])
    assert condition_text(parse_condition("y0 <= x0", ["T"], ["T"]), ["T"], ["T"]) == "y0 <= x0"


def test_superscripts_in_a_formula_are_one_exponent():
    steep = one_edge(Pieces(1), [0.0, 6.022e8])
    assert polyverify.certify(steep, formula="6.022×10²³·x0", eps=0.01).verdict == "refuted"
    assert polyverify.certify(steep, formula="6.022×10⁸·x0", eps=0.01).verdict == "proved"


@pytest.mark.parametrize("form", ["{}", "[{}]", "([{}],\n [x_1])", None])
def test_pykan_s_formulas_are_taken_as_they_come(form):
    x = sympy.Symbol("x_1")
    expression = sympy.Max(x, -20) + 0.5 * sympy.Abs(x)
    result = polyverify.certify(LINE, formula=form.format(expression) if form else ([expression], [x]))
    assert result.witness.value <= 5 <= result.bound <= 5.3
    assert "x_1 is x0" in result.bundle.notes["remarks"][0]


def test_both_models_are_stored_under_the_first_one_s_names():
    second = smooth_kan([2, 1])
    result = polyverify.certify(replace(second, input_names=("x1", "x2")), second)
    assert result.bundle.model("b.json").input_names == ("x1", "x2")
    assert "B's x1 is A's x2" in result.bundle.notes["remarks"][0]


@pytest.mark.parametrize(("first", "second"), [("T t", "t T"), ("x0 x1", "x1 z"), ("x1 x2", "x_2 x_1")])
def test_swapped_names_are_refused(first, second):
    models = [replace(smooth_kan([2, 1]), input_names=tuple(names.split())) for names in (first, second)]
    with pytest.raises(InputError, match="order"):
        polyverify.certify(*models)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ("T p", "p T", "rejected"),
        ("T p", "p V", "rejected"),
        ("x0 x1", "x1 x0", "rejected"),
        ("T p", "a b", "accepted"),
        ("x1 x2", "x0 x1", "accepted"),
    ],
)
def test_the_checker_rejects_swapped_names(first, second, verdict):
    model = replace(smooth_kan([2, 1]), input_names=tuple(first.split()))
    result = polyverify.certify(model, model)
    renamed = {"b.json": lambda content: content.update(input_names=second.split())}
    assert forged(result.bundle, files=renamed).verdict == verdict


def test_both_models_are_read_with_the_same_consent(cli, tmp_path):
    checkpoint = save(tmp_path / "b.pt", efficient_layer(1, 1))
    polyverify.load(checkpoint, as_read=True).save(native := tmp_path / "a.json")
    arguments = "certify", native, checkpoint, "--eps", 0.01
    assert "--as-read" in cli(*arguments).err
    assert cli(*arguments, "--as-read").status == 0


@pytest.mark.parametrize("second", ["a.pt", "scaled.json"])
def test_both_models_are_compared_in_the_user_s_units(cli, tmp_path, second):
    checkpoint = save(tmp_path / "a.pt", efficient_layer(1, 1))
    (table := tmp_path / "rows.csv").write_text("dose\n0.2\n0.3\n0.7\n")
    scaled = polyverify.load(checkpoint, scale_from=table, scaling="minmax", as_read=True)
    scaled.save(tmp_path / "scaled.json")
    units = "--scale-from", table, "--scaling", "minmax", "--as-read"
    run = cli("certify", checkpoint, tmp_path / second, *units, "--eps", 1e-6, "--json")
    assert (run.status, run.json["box"]) == (0, [[0.2, 0.7]])
