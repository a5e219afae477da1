import numpy as np
import pytest
import sympy

from polyverify import Model, train
from polyverify.model.expressions import parse_formula
from polyverify.progress import NEVER
from polyverify.training import snapping
from polyverify.training.constants import Samples
from polyverify.training.symbolic_library import best_shape
from tests.training.tasks import table, uniform

X, Y = sympy.symbols("x y", real=True)
POINTS = np.linspace(-1, 2, 150)


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("x", lambda x: 3 * x**2 - x),
        ("exp", lambda x: 2 - np.exp(-1.3 * x)),
        ("sin", lambda x: np.cos(5 * x + 0.3)),
        ("log", lambda x: np.log(2.1 - x)),
        ("sqrt", lambda x: np.sqrt(x + 1.05)),
        ("1/x", lambda x: 1 / (x + 1.5)),
        ("tanh", lambda x: np.tanh(3 * x - 1)),
        ("arctan", lambda x: np.arctan(4 * x)),
        ("gaussian", lambda x: np.exp(-3 * (x - 0.5) ** 2)),
        ("abs", lambda x: np.abs(x - 0.33)),
    ],
)
def test_an_edge_snaps_to_its_own_shape(name, function):
    shape = best_shape(POINTS, function(POINTS), np.ones(150), (-1, 2), 1e-8)
    assert shape.name == name
    np.testing.assert_allclose(shape(POINTS), function(POINTS), atol=1e-5)


def test_a_shape_is_defined_beyond_the_data_and_no_finer_than_the_floor():
    wide = best_shape(POINTS, np.log(POINTS + 1.1), np.ones(150), (-3, 2), 1e-8)
    assert np.isfinite(wide(np.linspace(-3, 2, 999))).all()
    plain = best_shape(POINTS, np.sin(0.1 * POINTS), np.ones(150), (-1, 2), 1e-4)
    assert (plain.name, len(plain.coefficients)) == ("x", 2)


def test_an_expression_and_its_formula_agree():
    expression = (
        sympy.E * abs(X) / 3 + sympy.atan(Y) / sympy.sqrt(X + 2) ** 3 - 0.25 * sympy.cos(sympy.pi * Y)
    )
    model = Model(2, (parse_formula(expression, [X.name, Y.name]),), (2,))
    assert model([[-0.3, 0.7]])[0, 0] == pytest.approx(float(expression.subs({X: -0.3, Y: 0.7})), rel=1e-14)


def test_constants_are_rounded_only_as_far_as_the_data_allow():
    x, y = uniform(300).T
    samples = Samples([X, Y], np.array([x, y]), 1.5 * np.sin(np.pi * x) + 1.0003 * y)
    fit = samples.fit(1.4 * sympy.sin(3.1 * X + 0.1) + 0.9 * Y + 0.1 * Y**2 + 0.2, NEVER)
    expected = 3 * sympy.sin(sympy.pi * X) / 2 + sympy.Rational("1.0003") * Y
    assert samples.rounded(fit, lambda expression: expression, NEVER) == expected


def test_the_product_is_pruned_and_snapped_with_a_proved_distance():
    result = train(table("product", 300), snap=True, grid="3,5")
    formula = result.formula
    assert (result.widths, formula.expressions) == (((2, 2, 1),), (X * Y,))
    points = np.clip(uniform(20000) * 1.05, *result.model.box.T)
    assert np.abs(result.model(points) - formula.model(points)).max() <= formula.distance.bound < 1e-4
    assert formula.distance.verdict == "proved"


def test_a_gated_formula_with_two_outputs_is_in_the_users_units():
    t = 300 + 50 * uniform(200)[:, 0]
    columns = {"gate": t, "u": 2.5 * np.exp(t / 100) + 7 * (t >= 320), "v": 1e-3 * t}
    result = train(
        columns, "u,v", region="gate >= 320", variant="additive", kappa=50, width="1,2", snap=True, timeout=3
    )
    u, v = result.formula.expressions
    values = dict(zip(sympy.symbols("gate _gate", real=True), (250, 1), strict=True))
    assert result.formula.gates == ("_gate",)
    assert (float(u.subs(values)), float(v.subs(values))) == pytest.approx(
        (2.5 * np.exp(2.5) + 7, 0.25), rel=1e-3
    )


@pytest.mark.slow
def test_a_power_law_is_recovered():
    x, y = (2 + 1.5 * uniform(400)).T
    formula = train({"x": x, "y": y, "f": 3 * x**1.5 / y**0.7}, snap=True, width="2,3,1").formula
    assert str(formula.expressions[0]) == "3*x**(3/2)/y**0.7"
    assert formula.test_rmse < 1e-9


def test_the_model_survives_when_there_is_no_formula(monkeypatch):
    monkeypatch.setattr(snapping, "MOST_EDGES", 1)
    result = train(table("exp", 50), width="2,1", snap=True, grid=3)
    assert result.formula is None
    assert "past the limit of 1" in result.remarks[0]
