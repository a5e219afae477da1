import pickle
import re
from dataclasses import replace

import numpy as np
import pytest
import sympy

from polyverify import InputError, Region, load
from polyverify.model import Function, Graph, Pieces, Standardise, Sum, Term
from polyverify.model.conditions import parse_condition
from polyverify.model.functions import FUNCTIONS
from tests.networks import gated, odd_network, one_edge, smooth_kan


def points(model, count=200):
    return np.random.default_rng(7).uniform(*model.box.T, (count, model.inputs))


def evaluated(expressions, model, x):
    names = sympy.symbols(model.input_names, real=True)
    function = sympy.lambdify(names, list(expressions), ["scipy", "numpy"], docstring_limit=0)
    with np.errstate(all="ignore"):
        return np.column_stack([values + np.zeros(len(x)) for values in function(*x.T)])


def with_gate(kappa, alpha=0.0):
    region = Region.parse("x0**2 <= 0.25 and not x1 >= 0.3 or x0 > 0.8", ("x0", "x1"), alpha=alpha)
    return gated(smooth_kan([2, 1], grid=3), region.gate(kappa))


@pytest.mark.parametrize("seed", range(12))
def test_one_point_gives_what_it_gives_in_a_batch(seed):
    model = odd_network(seed)
    x = points(model, 20)
    alone = np.vstack([model.evaluate(row[None]) for row in x])
    np.testing.assert_allclose(alone, model.evaluate(x), rtol=1e-12, atol=1e-13)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).evaluate(x[:1]), alone[:1])


def test_one_point_of_a_spline_network_is_the_same_to_the_bit():
    model = smooth_kan([9, 4, 1])
    x = points(model, 20)
    np.testing.assert_array_equal(np.vstack([model(row[None]) for row in x]), model(x))


@pytest.mark.parametrize("model", [smooth_kan([2, 2, 1], grid=2), with_gate(20), with_gate(np.inf)])
def test_sympy_gives_the_model_with_short_constants(model):
    x = points(model)
    expressions = model.sympy()
    assert np.abs(evaluated(expressions, model, x) - model(x)).max() <= 3e-4 * np.ptp(model(x))
    assert max(len(digits.strip("0")) for digits in re.findall(r"\.(\d+)", str(expressions))) <= 8


@pytest.mark.parametrize("seed", range(6))
def test_the_steps_with_all_digits_are_the_model(seed):
    model = odd_network(seed)
    x = points(model, 30)
    values = dict(zip(sympy.symbols(model.input_names, real=True), x.T, strict=True))
    for equation in model.sympy(digits=17, steps=True):
        with np.errstate(all="ignore"):
            function = sympy.lambdify(list(values), equation.rhs, ["scipy", "numpy"], docstring_limit=0)
            values[equation.lhs] = function(*values.values()) + np.zeros(len(x))
    outputs = np.column_stack([values[name] for name in sympy.symbols(model.output_names, real=True)])
    np.testing.assert_allclose(outputs, model.evaluate(x), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("steps", [False, True])
def test_a_jump_belongs_to_the_piece_on_its_right(steps):
    model = one_edge(Pieces(1, (0.25,)), [1.0, 2.0, -3.0, 0.5])
    expression = model.sympy(steps=steps)[0]
    x = np.array([[-1.0], [0.2], [0.25], [1.0]])
    np.testing.assert_allclose(evaluated([expression.rhs if steps else expression], model, x), model(x))


def test_an_offset_keeps_the_digits_that_it_needs():
    graph = Graph(1)
    (scaled,) = graph.add(Standardise((0,), np.array([1700000123.0]), np.array([50.0])))
    outputs = graph.add(Sum(1, (Term(scaled, (0,), Function("sin"), np.array([[2.0]])),)))
    model = graph.model(outputs, box=np.array([[1700000073.0, 1700000173.0]]), input_names=("unix time",))
    assert str(model.sympy()[0]) == "2*sin(0.02*(unix_time - 1700000123))"


def test_a_deep_model_is_refused_in_one_expression():
    with pytest.raises(InputError, match="steps=True"):
        smooth_kan([4, 4, 4, 4, 1]).sympy()


@pytest.mark.slow
def test_the_torch_module_has_the_models_values_and_slopes():
    torch = pytest.importorskip("torch")
    functions = [one_edge(Function(name, 0.4, 0.5), [2.0]) for name in FUNCTIONS]
    for model in [*map(odd_network, range(20)), *functions, with_gate(20, 0.3), with_gate(np.inf)]:
        x = points(model, 50)
        inputs = torch.tensor(x, requires_grad=True)
        outputs = model.to_torch()(inputs)
        np.testing.assert_allclose(outputs.detach(), model.evaluate(x), rtol=1e-10, atol=1e-10)
        outputs[:, 0].sum().backward()
        slopes = model.adjoints(model.values(x), model.outputs[0])[: model.inputs].T
        if inputs.grad is not None and np.isfinite(slopes).all():
            np.testing.assert_allclose(inputs.grad, slopes, rtol=1e-8, atol=1e-8)


@pytest.mark.slow
def test_a_fine_tuned_module_leads_back_to_a_model():
    torch = pytest.importorskip("torch")
    model = smooth_kan([2, 3, 1])
    module = model.to_torch()
    x = torch.tensor(points(model), dtype=torch.float32)
    optimiser = torch.optim.Adam(module.parameters(), 0.02)
    for _ in range(100):
        optimiser.zero_grad()
        ((module(x)[:, 0] - x[:, 0]) ** 2).mean().backward()
        optimiser.step()
    assert module(x).dtype == torch.float32
    for tuned in (module.to_model(), load(module)):
        np.testing.assert_allclose(tuned(x), module(x).detach(), atol=1e-6)
        assert np.abs(tuned(x)[:, 0] - x[:, 0].numpy()).max() < 0.1
    with pytest.raises(InputError, match="outside"):
        replace(model, confined=True).to_torch()(torch.full((1, 2), 5.0))


@pytest.mark.slow
def test_the_torch_module_refuses_a_point_that_fails_the_model_s_condition():
    torch = pytest.importorskip("torch")
    model = smooth_kan([2, 1], grid=3)
    module = replace(
        model, confined=True, where=parse_condition("x0 <= x1", model.input_names, ())
    ).to_torch()
    assert module(torch.tensor([[0.0, 0.5]], requires_grad=True)).item() == pytest.approx(
        model([[0, 0.5]]).item()
    )
    with pytest.raises(InputError, match=r"Point 2 .* x0 <= x1"):
        module(torch.tensor([[0.0, 0.5], [0.5, 0.0]]))
