from fractions import Fraction

import numpy as np
import pytest
import sympy

from polyverify import InputError
from polyverify.model import expressions, symbolic
from polyverify.model.expressions import formula_text, parse_formula, parse_region, variables
from polyverify.model.functions import FUNCTIONS

XY = ["x", "y"]


def value(text, x=0.7, y=1.3):
    return parse_formula(text, XY).forward(np.array([[x], [y]])).item()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 - x - y", 1 - 0.7 - 1.3),
        ("8/x/y", 8 / 0.7 / 1.3),
        ("-x**2", -0.49),
        ("x**-2 + y**(3/2) + y**0.25 + x**0.3 + 2**y", 0.7**-2 + 1.3**1.5 + 1.3**0.25 + 0.7**0.3 + 2**1.3),
        ("min(3, x, y) * max(x, y) + abs(-x)", 0.7 * 1.3 + 0.7),
        (
            "sin(pi*x) + cos(y) + exp(x)*log(y) + sqrt(y)",
            np.sin(0.7 * np.pi) + np.cos(1.3) + np.exp(0.7) * np.log(1.3) + 1.3**0.5,
        ),
        ("  2×x² −\n π", 0.98 - np.pi),
    ],
)
def test_arithmetic(text, expected):
    assert value(text) == pytest.approx(expected, rel=1e-14)


@pytest.mark.parametrize(
    "literal", ["0.1", "1e-10", "0.1000000000000000055511", "9007199254740993", "1_000.5"]
)
def test_a_literal_means_its_exact_decimal_value(literal):
    assert symbolic.to_sympy(parse_formula(literal, XY), []) == Fraction(literal.replace("_", ""))


def test_equal_subexpressions_share_a_step():
    steps = parse_formula("(x + 1)*(x + 1)", XY).steps
    assert steps == (("input", 0), ("const", 1.0), ("add", 0, 1), ("mul", 2, 2))


def test_chains_associate_to_the_left():
    def read(text):
        return formula_text(parse_region(text, XY), XY)

    chained = read("0 <= x <= 1 <= y or x > y or y < 3")
    assert chained == read("(((0 <= x and x <= 1) and 1 <= y) or y <= x) or 3 >= y")
    assert chained != read("0 <= x <= 1 <= y or (x > y or y < 3)")


def test_variables_come_in_order_of_appearance():
    assert variables("exp(-5000/T)*t >= pi and a < T") == ("T", "t", "a")


@pytest.mark.parametrize(
    "text",
    ["x - (y - 1) >= (-x)**2/(y*x)", "not (x <= 1 or y <= 1e-07) and (x >= y and min(x, -y) >= sqrt(x))"],
)
def test_text_round_trips(text):
    assert formula_text(parse_region(text, XY), XY) == text


@pytest.mark.parametrize(
    ("text", "hint", "place"),
    [
        ("y + x^2 <= 1", "write x**2", "^"),
        ("y <= 2x", "2*x", "x"),
        ("x <= 1 & y <= 1", "'and'", "&"),
        ("x <= 1 AND y <= 1", "lower case", "A"),
        ("x == y", "band", "="),
        ("x <= (y", "never closed", "("),
        ("x <= é + z", "'é' is no variable", "é"),
        ("x <= np.sin(y)", "sin(x)", "n"),
        ("x <= f(y)", "no function", "f"),
        ("x <= 1 and y", "compare it", "y"),
        ("2*(x <= 1) <= y", "arithmetic", "x"),
        ("x <= 1, y <= 1", "comma", "x"),
        ("x <= 1e999", "range", "1"),
        ("x <= y/0", "zero", "0"),
        ("x**5000 <= y", "limit", "5"),
        ("x <= 'a'", "not allowed", "'"),
        ("x <= __import__('os')", "not allowed", "'"),
        ("x <= True", "not allowed", "T"),
    ],
)
def test_a_bad_expression_is_pointed_at(text, hint, place):
    with pytest.raises(InputError) as error:
        parse_region(text, XY)
    message, shown, caret = str(error.value).split("\n")
    assert hint in message
    assert shown[caret.index("^")] == place


@pytest.mark.parametrize(
    "text",
    [
        "-" * 5000 + "x <= 1",
        "x+" * 1500 + "x <= 1",
        "x+" * 40_000 + "x <= 1",
        "x" * (expressions.MAX_LENGTH + 1),
    ],
    ids=["signs", "sum", "long sum", "length"],
)
def test_depth_and_length_are_limited(text):
    with pytest.raises(InputError, match="limit"):
        parse_region(text, XY)


def test_a_long_sum_within_the_limit_is_read():
    assert value("x+" * 900 + "y") == pytest.approx(900 * 0.7 + 1.3)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_function_has_its_symbolic_twin(name):
    assert float(symbolic.FUNCTIONS[name](sympy.Rational(3, 10))) == pytest.approx(
        FUNCTIONS[name][0](np.array(0.3))
    )
