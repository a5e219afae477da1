import copy
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from polyverify import InputError
from polyverify.model import (
    Affine,
    BSpline,
    Chebyshev,
    Clamped,
    Formula,
    Function,
    Graph,
    Model,
    Pieces,
    Product,
    Radial,
    Standardise,
    Sum,
    Term,
)

X = np.random.default_rng(0).uniform(-1, 1, (30, 2))


@pytest.fixture(scope="module")
def model():
    """One of every layer and basis."""
    rng, graph = np.random.default_rng(1), Graph(2)
    x = graph.add(Standardise(graph.inputs, [0.1, -0.2], [2.0, -3.0]))
    bases = [BSpline(2, (-2.0, -1.0, -0.5, 0.5, 1.0, 2.0)), Clamped.uniform(3, -1, 1, 3), Chebyshev(2)]
    bases += [
        Clamped(2, (-1.0, 0.1, 1.0)),
        Pieces(1, origin=0.5),
        Function("sin", 2, 1),
        Radial((-1.0, 1.0), 0.8),
    ]
    terms = [
        Term(x[i % 2], (2, i % 2), basis, rng.normal(size=(2, basis.size)), (rng.normal(size=2),))
        for i, basis in enumerate(bases)
    ]
    hidden = graph.add(Sum(3, tuple(terms), rng.normal(size=3)))
    products = graph.add(Product(((hidden[0], hidden[0], hidden[1]), hidden[1:])))
    steps = ("input", products[0]), ("input", 0), ("and", 0, 1, 0.5), ("call", 2, "tanh"), ("const", 0.1)
    gate = graph.add(Formula((*steps, ("mul", 3, 4))))
    return graph.model(graph.add(Affine((*gate, products[1]), [2, 3], [1, 0])), box=[[-1, 1]] * 2)


def test_adjoints_match_finite_differences(model):
    for column, node in enumerate(model.outputs):
        adjoints = model.adjoints(model.values(X), node)
        for i, step in enumerate(1e-6 * np.eye(2)):
            differences = (model(X + step) - model(X - step))[:, column] / 2e-6
            assert_allclose(adjoints[i], differences, rtol=1e-5, atol=1e-7)


def test_edges_and_fans_add_up_to_the_layer(model):
    (layer, nodes), values = model.sums()[0], model.values(X)
    by_edge = np.tile(layer.bias, (len(X), 1))
    for source, target in layer.pairs():
        by_edge[:, target] += layer.edge(source, target)(values[source])
    assert_allclose(by_edge, values[nodes].T)
    assert_allclose(layer.bias + sum(layer.fan(i, values[i]) for i in layer.sources), values[nodes].T)


def test_the_grid_box_is_in_the_inputs_units(model):
    assert_allclose(model.grid_box(), [[-0.9, 1.1], [-3.2, 2.8]])


def test_grids_that_do_not_overlap_give_no_box():
    terms = tuple(Term(0, (0,), Clamped(0, ends), [[1.0]]) for ends in ((0.0, 1.0), (2.0, 3.0)))
    assert Model(1, (Sum(1, terms),), (1,)).grid_box() is None


def test_calls_check_their_points(model):
    assert model(np.empty((0, 2))).shape == (0, 2)
    for points in ([1, 2], [[1, 2, 3]], [[1, np.nan]], [[1, 2], [3]], [["a", "b"]]):
        with pytest.raises(InputError):
            model(points)
    confined = replace(model, confined=True)
    with pytest.raises(InputError, match="outside"):
        confined([[0, 2]])
    assert (confined([[0, 2]], clamp=True) == model([[0, 1]])).all()


def test_the_file_round_trips_and_size_counts_its_reals(model):
    again = Model.from_json(json.loads(model.to_bytes()))
    assert again.to_bytes() == model.to_bytes()
    assert (again(X) == model(X)).all()
    reals = []
    json.loads(json.dumps(model.content | {"box": None}), parse_float=reals.append)
    assert model.numbers == len(reals)


def test_uniform_knots_and_a_zero_first_coefficient_are_not_stored():
    term = Term(np.int64(0), (0,), Clamped.uniform(1, 0.1, 0.7, 3), [[0, 1, 2, 3]], (np.ones(1),))
    model = Model(np.int64(1), (Sum(np.int64(1), (term,)),), (np.int64(1),))
    assert model.numbers == 2 + 3
    again = Model.from_json(json.loads(model.to_bytes())).layers[0].terms[0]
    assert (again.basis, again.coefficients.tolist()) == (term.basis, [[0, 1, 2, 3]])


def places(content, path=()):
    entries = content.items() if isinstance(content, dict) else enumerate(content[:7])
    for key, value in entries:
        yield (*path, key)
        if isinstance(value, dict | list):
            yield from places(value, (*path, key))


def changed(content, path, value):
    parent = result = copy.deepcopy(content)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return result


@pytest.mark.parametrize("value", [None, -1, 10**30, "1", np.nan, [], [[]], {}], ids=repr)
def test_any_wrong_value_gives_a_message_or_a_model_that_works(model, value):
    refused = 0
    for path in (paths := list(places(model.content))):
        try:
            other = Model.from_json(changed(model.content, path, value))
        except InputError:
            refused += 1
        else:
            assert other(X).shape == (len(X), 2), path
            assert Model.from_json(json.loads(other.to_bytes())).numbers == other.numbers
    assert refused > 0.8 * len(paths)


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("version",), 2, "upgrade"),
        (("version",), True, "version"),
        (("scale",), 2.0, "scale"),
        (("box", 0, 0), "0", "no float"),
        (("box", 0, 0), 2.0, "empty"),
        (("layers", 1, "terms", 0, "source"), 5, "does not come before"),
        (("layers", 1, "terms", 0, "coefficients", 0, 0), 1, "no float"),
        (("layers", 1, "terms", 5, "coefficients"), [[], []], "shape"),
    ],
)
def test_malformed_files_name_the_cause(model, path, value, cause):
    with pytest.raises(InputError, match=cause):
        Model.from_json(changed(model.content, path, value))


def test_the_example_in_the_specification():
    page = (Path(__file__).parents[2] / "docs" / "model-format.md").read_text(encoding="utf-8")
    example, x = Model.from_json(json.loads(page.split("```json")[1].split("```")[0])), X[:, :1]
    assert_allclose(example(x), 2 * np.sin(3 * x) + 2 * (x + 1) + 0.5)
    assert example.numbers == 6
