"""Random tensors of each format, and slow, obvious evaluations of them."""

import math

import numpy as np
import yaml

from tests.readers.writers import prefixed, save


def silu(x):
    return x / (1 + np.exp(-x))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


def points(inputs, count=50):
    return np.random.default_rng(7).uniform(-2.5, 2.5, (count, inputs))


def b_splines(x, knots, degree):
    """The Cox-de Boor recursion, in which pykan replaces each level's NaN by 0."""
    x, t = x[:, None], np.asarray(knots)
    value = ((t[:-1] <= x) & (x < t[1:])).astype(float)
    with np.errstate(all="ignore"):
        for k in range(1, degree + 1):
            rising = (x - t[: -k - 1]) / (t[k:-1] - t[: -k - 1]) * value[:, :-1]
            value = np.nan_to_num(rising + (t[k + 1 :] - x) / (t[k + 1 :] - t[1:-k]) * value[:, 1:])
    return value


def grids(rng, rows, count=10):
    return np.linspace(-2, 2, count) + rng.uniform(-0.1, 0.1, (rows, count))


def splines(x, knots, coefficients):
    """Shape (points, in, out) for coefficients [in, out, :]."""
    degree = knots.shape[1] - coefficients.shape[2] - 1
    bases = np.stack([b_splines(column, row, degree) for column, row in zip(x.T, knots, strict=True)], 1)
    return np.einsum("nib,iob->nio", bases, coefficients)


def efficient_layer(inputs, outputs, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "base_weight": rng.normal(size=(outputs, inputs)),
        "spline_weight": rng.normal(size=(outputs, inputs, 6)),
        "spline_scaler": rng.normal(size=(outputs, inputs)),
        "grid": grids(rng, inputs),
    }


def efficient_value(layer, x, base=silu):
    curves = splines(x, layer["grid"], layer["spline_weight"].swapaxes(0, 1))
    return base(x) @ layer["base_weight"].T + (curves * np.transpose(layer.get("spline_scaler", 1))).sum(1)


def chain(*layers):
    return {f"layers.{i}.{name}": tensor for i, layer in enumerate(layers) for name, tensor in layer.items()}


def layer_norm(x, weight, bias, eps=1e-5):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps) * weight + bias


def fast_layer(inputs, outputs, seed=0, norm=True):
    rng = np.random.default_rng(seed)
    normalising = {"weight": rng.normal(size=inputs), "bias": rng.normal(size=inputs)} if norm else {}
    return prefixed("layernorm.", normalising) | {
        "rbf.grid": np.linspace(-2, 2, 5),
        "spline_linear.weight": rng.normal(size=(outputs, inputs * 5)),
        "base_linear.weight": rng.normal(size=(outputs, inputs)),
        "base_linear.bias": rng.normal(size=outputs),
    }


def fast_value(layer, x, width=1.0):
    z = layer_norm(x, layer["layernorm.weight"], layer["layernorm.bias"]) if "layernorm.bias" in layer else x
    gaussians = np.exp(-(((z[..., None] - layer["rbf.grid"]) / width) ** 2)).reshape(len(x), -1)
    base = (
        silu(x) @ layer["base_linear.weight"].T + layer["base_linear.bias"]
        if "base_linear.bias" in layer
        else 0
    )
    return gaussians @ layer["spline_linear.weight"].T + base


def pykan_layer(index, inputs, subnodes, nodes, seed=0):
    rng = np.random.default_rng(seed + index)
    edges = {name: rng.uniform(0.2, 1, (inputs, subnodes)) for name in ("mask", "scale_base", "scale_sp")}
    numeric = edges | {"grid": grids(rng, inputs), "coef": rng.normal(size=(inputs, subnodes, 6))}
    symbolic = {"mask": np.zeros((subnodes, inputs)), "affine": rng.normal(size=(subnodes, inputs, 4))}
    maps = {
        f"{kind}_{part}_{index}": rng.uniform(0.2, 1, size)
        for kind, size in (("subnode", subnodes), ("node", nodes))
        for part in ("scale", "bias")
    }
    return maps | prefixed(f"act_fun.{index}.", numeric) | prefixed(f"symbolic_fun.{index}.", symbolic)


def pykan_value(state, index, x, base=silu, symbolic=0, products=lambda x: x):
    names = ("grid", "coef", "mask", "scale_base", "scale_sp")
    grid, coef, mask, scale_base, scale_sp = (state[f"act_fun.{index}.{name}"] for name in names)
    total = (mask * (scale_base * base(x)[..., None] + scale_sp * splines(x, grid, coef))).sum(1) + symbolic
    subnodes = state[f"subnode_scale_{index}"] * total + state[f"subnode_bias_{index}"]
    return state[f"node_scale_{index}"] * products(subnodes) + state[f"node_bias_{index}"]


def save_pykan(folder, state, width, text="", **settings):
    """`text` is raw YAML for what `safe_dump` cannot write."""
    config = {"width": width, "mult_arity": 2, "base_fun_name": "silu", "symbolic_enabled": True} | settings
    (folder / "0.1_config.yml").write_text(yaml.safe_dump(config) + text)
    return save(folder / "0.1_state", state)
