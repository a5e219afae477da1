"""Random expressions in the spellings that people paste are refused, or mean what Python says."""

import math
import operator
import random
from fractions import Fraction

import numpy as np
import pytest
import sympy

from polyverify import InputError
from polyverify.model.conditions import condition_text, holds, parse_condition, parse_quantity, quantity_text
from polyverify.model.expressions import parse_formula
from polyverify.model.formula import Formula
from polyverify.model.functions import FUNCTIONS
from polyverify.statements.output_limits import output_limits

INPUTS, OUTPUTS = ("x0", "x1"), ("y0", "y1")
NAMES = INPUTS + OUTPUTS
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")
RELATIONS = {"<=": operator.le, "<": operator.lt, ">=": operator.ge, ">": operator.gt}
SPELLINGS = {"-": "-−", "*": "*×·⋅", "/": "/÷", "<=": ["<=", "≤", "⩽"], ">=": [">=", "≥"]}
SPELLINGS |= {"and": ["and", "∧"], "or": ["or", "∨"]}


class Writer:
    """Writes one random expression twice: for Python, and as pasted. Brackets are left to chance in both."""

    def __init__(self, seed, names=NAMES):
        self.rng = random.Random(seed)
        self.names = names
        pykan = self.rng.choice([{}, {"x0": "x_1", "x1": "x_2"}, {"x0": "x₁", "x1": "x₂"}])
        self.pasted_names = {name: pykan.get(name, name) for name in names}

    def joined(self, left, sign, right):
        space = " " if sign.isalpha() else self.rng.choice(["", " ", "\u00a0", "\u200b"])
        pasted = self.rng.choice(SPELLINGS.get(sign, [sign]))
        return f"{left[0]} {sign} {right[0]}", f"{left[1]}{space}{pasted}{space}{right[1]}"

    def operand(self, depth):
        kind = self.rng.randrange(6 if depth else 2)
        if kind == 0:
            return (self.rng.choice(["2", "0.5", "10", "1.25", "3e0"]),) * 2
        if kind == 1:
            return (name := self.rng.choice(self.names)), self.pasted_names[name]
        python, pasted = self.number(depth - 1)
        if kind == 2:
            return f"({python})", f"({pasted})"
        if kind == 3:
            return f"atan({python})", f"{self.rng.choice(['atan', 'arctan'])}({pasted})"
        return f"abs({python})", self.rng.choice(["|{}|", "| {} |", "Abs({})"]).format(pasted)

    def factor(self, depth):
        python, pasted = self.operand(depth)
        if self.rng.random() < 0.25:
            exponent = self.rng.choice(["2", "3", "-1", "-2", "12", "0"])
            python, pasted = f"{python}**{exponent}", pasted + exponent.translate(RAISED)
        return (
            (f"-{python}", self.rng.choice("-−") + pasted) if self.rng.random() < 0.25 else (python, pasted)
        )

    def number(self, depth):
        text = self.factor(depth)
        while self.rng.random() < 0.4:
            text = self.joined(text, self.rng.choice("+-*/"), self.factor(depth))
        return text

    def condition(self, depth):
        if depth and self.rng.random() < 0.6:
            text = self.joined(
                self.condition(depth - 1), self.rng.choice(["and", "or"]), self.condition(depth - 1)
            )
        else:
            text = self.number(1)
            for _ in range(self.rng.choice([1, 1, 2])):
                text = self.joined(text, self.rng.choice(list(RELATIONS)), self.number(1))
        form = self.rng.choice(["{}", "{}", "({})", "not {}", "not ({})"])
        return form.format(text[0]), form.replace("not ", self.rng.choice(["not ", "¬"])).format(text[1])


def by_python(text, point):
    """Python's own value of a text that the test wrote, or None where it has none."""
    try:
        return eval(text, {"atan": math.atan}, dict(zip(NAMES, point, strict=True)))
    except (ZeroDivisionError, OverflowError):
        return None


def test_a_pasted_formula_means_what_python_says():
    compared = 0
    for seed in range(1000):
        python, pasted = Writer(seed).number(2)
        point = np.random.default_rng(seed).uniform(-2, 2, 4)
        if (expected := by_python(python, point.tolist())) is None:
            continue
        formula = parse_quantity(pasted, INPUTS, OUTPUTS)
        again = parse_quantity(quantity_text(formula, INPUTS, OUTPUTS), INPUTS, OUTPUTS)
        for own in (formula, again):
            assert own.forward(point[:, None]).item() == pytest.approx(expected, rel=1e-9), pasted
        compared += 1
    assert compared > 900


def test_a_pasted_condition_means_what_python_says():
    """The points are powers of two, so that ties are common and exact, and strictness shows."""
    compared = 0
    for seed in range(400):
        python, pasted = Writer(seed).condition(2)
        try:
            condition = parse_condition(pasted, INPUTS, OUTPUTS)
        except InputError as error:
            assert "no variable;" in str(error) or "zero" in str(error), pasted
            continue
        text = condition_text(condition, INPUTS, OUTPUTS)
        again = parse_condition(text, INPUTS, OUTPUTS)
        assert condition_text(again, INPUTS, OUTPUTS) == text
        points = np.random.default_rng(seed).choice([-2, -0.5, 0.5, 1, 2], (4, 8))
        for point, *found in zip(points.T, holds(condition, points), holds(again, points), strict=True):
            if (expected := by_python(python, point.tolist())) is not None:
                assert found == [expected, expected], (pasted, point)
                compared += 1
    assert compared > 2500


def test_limits_on_an_output_say_what_their_condition_says():
    reduced = 0
    for seed in range(2500):
        python, pasted = Writer(seed, ("y0",)).condition(0)
        try:
            limits = output_limits(parse_condition(pasted, INPUTS, OUTPUTS), len(INPUTS))
        except InputError:
            continue
        for limit in limits or ():
            for y in (limit["limit"] + step * (1 + abs(limit["limit"])) for step in (-0.7, -1e-3, 1e-3, 0.7)):
                found = all(RELATIONS[own["relation"]](y, own["limit"]) for own in limits)
                assert found == by_python(python, [0, 0, y, 0]), pasted
            reduced += 1
    assert reduced > 100


def test_damaged_text_is_refused_or_read_and_never_crashes():
    refused = 0
    for seed in range(1000):
        writer = Writer(seed)
        text = list(writer.condition(1)[1])
        text[writer.rng.randrange(len(text))] = writer.rng.choice([*"|²⁻()×.,e_'[:ˣ₁\\ ", ""])
        try:
            parse_condition("".join(text), INPUTS, OUTPUTS)
        except InputError:
            refused += 1
    assert 500 < refused < 1000


@pytest.mark.parametrize(
    ("text", "expected"),
    [("6.022×10²³·x0", 6.022e23 * 3), ("10⁻³", 1e-3), ("−x0²", -9), ("2**x0²", 512), ("||x1| − |x0||", 1)],
)
def test_pasted_values(text, expected):
    assert parse_formula(text, INPUTS).forward(np.array([[3.0], [-4.0]])).item() == pytest.approx(expected)


@pytest.mark.parametrize(
    "text",
    [
        "x0²**3",
        "x0² ³",
        "x0²⁻¹",
        "x0²3",
        "x0××2",
        "2ˣ",
        "sin²(x0)",
        "|x0",
        "|(x0| + 1)",
        "x0 | x1",
        "x_1 + x1",
        "x_0",
        "x_3",
        "√x0*x1",
        "80%",
        "1–2",
    ],
)
def test_what_has_no_single_reading_is_refused(text):
    with pytest.raises(InputError):
        parse_formula(text, INPUTS)


@pytest.mark.parametrize(
    ("names", "place"),
    [
        (("x0", "x1"), 0),
        (("x1", "x2"), 0),
        (("T", "P"), 0),
        (("x_0", "x_1"), 1),
        (("x2", "x1"), None),
        (("x₀", "x₁"), None),
    ],
)
def test_pykan_counts_from_one(names, place):
    if place is None:
        with pytest.raises(InputError, match="no variable"):
            parse_formula("x_1", names)
    else:
        assert parse_formula("x_1", names).sources == (place,)


def test_pi_is_never_taken_for_a_variable_in_silence():
    assert parse_formula("π", ["pi"]).steps == (("pi",),)
    assert parse_formula("π", ["π"]).steps == (("input", 0),)
    with pytest.raises(InputError, match="two ways"):
        parse_formula("2*pi", ["PI"])
    assert quantity_text(parse_formula("π*pi", ["pi"]), ["pi"], []) == "π*pi"


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_is_printed_as_text_with_its_meaning(name):
    steps = ("input", 0), ("input", 1), ("sub", 0, 1), ("call", 2, name), ("div", 0, 3), ("pow", 3, 2)
    formula = Formula((*steps, ("sub", 4, 5)))
    again = parse_quantity(quantity_text(formula, INPUTS, OUTPUTS), INPUTS, OUTPUTS)
    point = np.array([[0.9], [0.3]])
    assert again.forward(point) == pytest.approx(formula.forward(point), rel=1e-13)


def test_a_sympy_expression_means_what_it_prints():
    a, b = sympy.symbols("x_1 x_2")
    rounded = round(sympy.Float(math.pi), 4)
    expression = rounded * sympy.Abs(a - 0.1) ** sympy.Rational(3, 2) / sympy.atan(b) - sympy.exp(-(b**2))
    expected = 3.1416 * 0.6**1.5 / math.atan(-2) - math.exp(-4)
    for own in (expression, str(expression)):
        value = parse_formula(own, INPUTS).forward(np.array([[0.7], [-2.0]])).item()
        assert value == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize(
    "expression",
    [sympy.Function("sin")(1), sympy.Symbol("pi"), sympy.Symbol("x0 + 1"), sympy.I, sympy.oo, Fraction(1, 2)],
    ids=str,
)
def test_a_sympy_expression_with_no_counterpart_is_refused(expression):
    with pytest.raises(InputError):
        parse_formula(expression, INPUTS)


@pytest.mark.parametrize("text", ["x**(2**2)", "x**(8*2**-1)"])
def test_a_whole_exponent_is_whole_however_it_is_written(text):
    assert parse_formula(text, ["x"]).forward(np.array([[-2.0]])).item() == 16
