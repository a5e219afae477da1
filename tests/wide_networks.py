"""Random wide networks with planted spikes, jumps and extreme scales, and their relaxations."""

from dataclasses import replace

import numpy as np

from polyverify.checker.bounds.lagrangian import CellCounts, Relaxations
from polyverify.model import Affine, BSpline, Function, Pieces, Standardise, Term
from polyverify.search.preparation import Preparation
from polyverify.search.sampling import random_points
from tests.networks import smooth_kan, with_term


def rescaled(model, input_scale, input_shift, output_scale):
    """The same network for inputs input_scale·x + input_shift, with its outputs times output_scale."""
    inputs, ones = model.inputs, np.ones(model.inputs)
    layers = [Standardise(tuple(range(inputs)), input_shift * ones, input_scale * ones)]
    for layer in model.layers:
        layers.append(replace(layer, terms=tuple(replace(t, source=t.source + inputs) for t in layer.terms)))
    outputs = tuple(node + inputs for node in model.outputs)
    layers.append(Affine(outputs, np.full(len(outputs), output_scale), np.zeros(len(outputs))))
    last = model.nodes + inputs
    box = model.box * input_scale + input_shift
    return replace(model, layers=tuple(layers), outputs=tuple(range(last, last + len(outputs))), box=box)


def rough_kan(seed):
    """A network of 6 to 24 inputs, and points at which its planted features act."""
    rng = np.random.default_rng(seed)
    widths = [int(rng.integers(6, 25)), *rng.integers(2, 5, rng.integers(1, 3)).tolist(), 1]
    model = smooth_kan(widths, seed, grid=4)
    points = rng.uniform(-1, 1, (3, model.inputs))
    for point in points:
        depth = int(rng.integers(len(widths) - 1))
        source = int(rng.choice(model.sums()[depth][0].sources))
        at = float(model.values(point[None])[source, 0])
        basis, coefficients = [
            (BSpline(1, (at - 5e-8, at, at + 5e-8)), [3.0]),
            (Pieces(0, (at,)), [0.0, 0.5]),
            (Function("abs", 1.0, -at), [0.7]),
        ][rng.integers(3)]
        model = with_term(
            model, depth, Term(source, (0,), basis, [rng.choice([-1, 1]) * np.array(coefficients)])
        )
    scale, shift = [(1.0, 0.0), (2.0**-30, 0.0), (2.0**20, 2.0**30)][rng.integers(3)]
    return rescaled(model, scale, shift, float(rng.choice([1.0, 1e-12, 1e12]))), points * scale + shift


def program_for(models, links=None):
    points = random_points(models[0].box, 64, np.random.default_rng(0))
    return Preparation(models, models[0].box, points, links or {}).build(16).program


def relaxation_for(program, quantity, conditions=(), cells=16):
    return Relaxations(program).of(quantity, conditions, CellCounts(cells))
