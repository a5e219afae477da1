"""The JSON that Karia, Lastrucci and Schweidtmann export for Pyomo."""

import itertools
import math
from dataclasses import replace

import numpy as np

from polyverify.arrays import Floats, Json
from polyverify.errors import InputError
from polyverify.model import Affine, Graph, Model, Origin, Standardise, Sum
from polyverify.readers import activations
from polyverify.readers.edges import base_terms, spline_terms

MARKER = "knots_dict"
_PER_LAYER = ("knots_dict", "coefs_dict", "scale_sp_dict", "scale_base_dict", "biases_dict")
_SCALING = ("mean_input_dict", "std_input_dict", "mean_output_dict", "std_output_dict")
_SIZES = ("width", "depth", "degree", "coefs_size", "knots_size", "num_inputs_dict", "num_outputs_dict")


def read_pyomo(content: Json, base: str | None) -> Model:
    """The model, with its scaling. The `_lb_dict` and `_ub_dict` entries come from samples, and are not used."""
    for key in content:
        if key not in (*_PER_LAYER, *_SCALING, *_SIZES) and not key.endswith(("_lb_dict", "_ub_dict")):
            raise InputError(f"The entry {key[:40]} is unexplained and may change the function; remove it.")
    unread = {key: dict(content[key]) for key in (*_PER_LAYER, *_SCALING)}

    def take(key: str, head: tuple[int, ...], *shape: int) -> Floats:
        """Remove an array of this shape from one of the dicts, whose keys are indices after `head`."""
        if not 0 < math.prod(shape) <= len(unread[key]) or min(shape) < 1:
            raise InputError(f"{key} has too few entries for the stated widths; export the model again.")
        places = itertools.product(*map(range, shape))
        values = [unread[key].pop(",".join(map(str, head + place))) for place in places]
        if not all(type(value) in (int, float) and math.isfinite(value) for value in values):
            raise InputError(f"{key} holds NaN, infinity or text; export a model that has not diverged.")
        return np.array(values, dtype=float).reshape(shape)

    widths = content["width"]
    sizes = content["knots_size"], content["coefs_size"]
    if sizes[0] - sizes[1] - 1 != content["degree"] or len(widths) < 2:
        raise InputError("The widths, degree and numbers of knots and coefficients do not fit; export again.")
    mean, std = (take(key, (), widths[0]) for key in _SCALING[:2])
    graph = Graph(widths[0])
    nodes = graph.add(Standardise(graph.inputs, mean, std))
    for layer, width in enumerate(widths[1:]):
        knots, coefficients, scale_spline, scale_base = (
            take(key, (layer,), width, len(nodes), *size).swapaxes(0, 1)
            for key, size in zip(_PER_LAYER, (sizes[:1], sizes[1:], (), ()), strict=False)
        )
        terms = (
            *spline_terms(nodes, knots, coefficients, scale_spline),
            *base_terms(graph, nodes, activations.required(base or "silu"), scale_base),
        )
        nodes = graph.add(Sum(width, terms, take("biases_dict", (layer,), width)))
    mean, std = (take(key, (), len(nodes)) for key in _SCALING[2:])
    if surplus := [key for key, entries in unread.items() if entries]:
        raise InputError(f"{surplus[0]} has entries beyond the stated widths; export the model again.")
    # Pyomo-KAN's formulation fixes the base, so this is no guess.
    assumption = f"the base activation is {base or 'SiLU, which the file does not record (--base)'}"
    model = graph.model(graph.add(Affine(nodes, std, mean)), origin=Origin("Pyomo-KAN", (), (assumption,)))
    return replace(model, box=model.grid_box())
