"""Small models of every kind, compressions of them, and compiled exports."""

import ctypes
import shutil
import subprocess
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from polyverify import Region, export
from polyverify.checker.claims.export.analysis import Analysis, ExactFlow
from polyverify.checker.claims.export.inputs import Inputs
from polyverify.checker.claims.export.precision import PRECISIONS
from polyverify.checker.claims.export.shared import ModelFile
from polyverify.compression.outcome import sealed
from polyverify.model import (
    Affine,
    BSpline,
    Chebyshev,
    Clamped,
    Function,
    Graph,
    Pieces,
    Product,
    Radial,
    Standardise,
    Sum,
    Term,
)
from polyverify.model.expressions import parse_formula
from polyverify.proving.distance import Comparison
from polyverify.search.branch_and_bound import Limits

SQUARE = np.array([[-1.0, 1.0]] * 2)
STRICT = "-std=c99 -O2 -Wall -Wextra -pedantic -Werror -Wdouble-promotion -Wvla"


def edge(source, basis, *coefficients, target=0):
    return Term(source, (target,), basis, np.array([coefficients], dtype=float))


def layer(sources, width, rng, bases):
    terms = (
        Term(source, tuple(range(width)), basis, rng.normal(size=(width, basis.size)) / 3)
        for source in sources
        for basis in bases
    )
    return Sum(width, tuple(terms), rng.normal(size=width) / 5)


def pykan_like(seed=0, scaled=False, arities=(2,)):
    """Splines and SiLU, with products, node scales and two outputs."""
    rng, graph = np.random.default_rng(seed), Graph(2)
    bases = BSpline(3, tuple(np.linspace(-3.3, 3.3, 10))), Function("silu")
    nodes = graph.add(Standardise(graph.inputs, [0.1, -0.2], [0.7, 1.3])) if scaled else graph.inputs
    nodes, ends = graph.add(layer(nodes, 1 + sum(arities), rng, bases)), np.cumsum([1, *arities])
    groups = tuple(nodes[end - arity : end] for end, arity in zip(ends[1:], arities, strict=True))
    nodes = nodes[:1] + graph.add(Product(groups))
    nodes = graph.add(Affine(nodes, rng.uniform(0.5, 2, len(nodes)), rng.normal(size=len(nodes)) / 5))
    nodes = graph.add(layer(nodes, 2, rng, bases))
    return graph.model(graph.add(Affine(nodes, [3.1, -0.3], [10.0, 0.1])), box=SQUARE)


def mixed():
    """Every other basis, sparse edges, and a box whose ends are no float32."""
    rng, graph = np.random.default_rng(1), Graph(2)
    first = layer(graph.inputs, 3, rng, [Chebyshev(9), Radial((-0.5, 0.1, 0.7), 0.4)])
    sparse = (
        Term(0, (0, 2), Clamped(5, (-1.0, -0.3, 0.1, 1.0)), rng.normal(size=(2, 8))),
        edge(1, Function("abs", -3.0, 0.1), 0.5, target=1),
    )
    nodes = graph.add(Sum(3, first.terms + sparse))
    terms = edge(nodes[0], Function("sin", 2.0, 1.0), 1), edge(nodes[1], Pieces(2, origin=0.3), 1, 2, 3)
    total = graph.add(Sum(1, (*terms, edge(nodes[2], Function("relu"), 1))))
    return graph.model(total, box=[[-0.9, 0.3], [0.1, 1.1]])


def gated(kappa, region="x**2 + y**2 <= 0.49 and not abs(x - 0.1) < 0.2 or y >= 0.9", alpha=0.0, box=SQUARE):
    graph, rng = Graph(2), np.random.default_rng(2)
    (gate,) = graph.add(Region.parse(region, ("x", "y"), alpha).gate(kappa))
    smooth = graph.add(layer(graph.inputs, 2, rng, [Clamped.uniform(3, -1, 1, 3)]))
    (masked,) = graph.add(Product(((smooth[1], gate),)))
    terms = tuple(edge(node, Pieces(1), 0, w) for node, w in ((smooth[0], 1), (masked, 1), (gate, 2)))
    return graph.model(graph.add(Sum(1, terms)), box=box)


def formula(text, box=SQUARE):
    graph = Graph(2)
    return graph.model(graph.add(parse_formula(text, ("x", "y"))), box=box)


def single(*terms, box=((-1.0, 1.0),)):
    graph = Graph(len(box))
    return graph.model(graph.add(Sum(1, terms)), box=box)


def compression(original, layers, outputs=None):
    """A sealed compression of `original` into the given layers."""
    model = replace(original, layers=tuple(layers), outputs=tuple(outputs or original.outputs), confined=True)
    return sealed(original, model, Comparison(original, model, original.box).prove(None, 0.05, Limits()), {})


def staircase():
    """A line after a hidden sum, and its compression into steps that jump by twice the error."""
    inner = Sum(1, (edge(0, Pieces(2), 0, 0.7, 0.1), edge(1, Pieces(1), 0, 0.2)))
    graph = Graph(2)
    original = graph.model(graph.add(Sum(1, (edge(graph.add(inner)[0], Pieces(1), 0, 1),))), box=SQUARE)
    steps = edge(2, Pieces(0, (-0.5, 0.0, 0.5)), -0.75, -0.25, 0.25, 0.75)
    return compression(original, [inner, Sum(1, (steps,))])


def knots_removed():
    """As `compress` leaves a noisy table's model: each edge on its own knots of its source's grid, and some SiLU."""
    rng, graph = np.random.default_rng(3), Graph(6)
    positions = graph.add(Affine(graph.inputs, rng.uniform(4, 5, 6), rng.uniform(-0.5, 0.5, 6)))

    def spline(source, target):
        inner = np.sort(rng.choice(np.arange(-5.0, 6), rng.integers(2, 9), replace=False))
        basis = Clamped(int(rng.choice([1, 2, 3, 3, 3])), (-6.0, *inner.tolist(), 6.0))
        return edge(source, basis, 0, *rng.normal(size=basis.size - 1) / 2, target=target)

    hidden = graph.add(Sum(4, tuple(spline(node, j) for node in positions for j in range(4))))
    terms = [spline(node, 0) for node in hidden]
    terms += [edge(node, Function("silu", 0.3 + node / 50, 0.1), 0.4) for node in hidden]
    return graph.model(graph.add(Sum(1, tuple(terms))), box=[[-1.0, 1.0]] * 6)


def steep_beyond_reach():
    """Sums that cancel, so that the last hidden node stays near 0, and an edge that is steep only far from it."""
    rng, graph = np.random.default_rng(4), Graph(14)
    basis = Clamped.uniform(3, -1, 1, 6)
    terms = (
        Term(i, (0, 1), basis, rng.normal(size=9) / 2 + rng.normal(size=(2, 9)) / 100) for i in graph.inputs
    )
    first = graph.add(Sum(2, tuple(terms)))
    (gap,) = graph.add(Sum(1, (edge(first[0], Pieces(1), 0, 1), edge(first[1], Pieces(1), 0, -1))))
    steep = edge(gap, Clamped(1, (-2.0, -1.0, 1.0, 2.0)), -1e4, -1, 1, 1e4)
    return graph.model(graph.add(Sum(1, (steep,))), box=[[-1.0, 1.0]] * 14)


def nudged(original):
    """A compression that changes the last layer of edges a little."""
    layers, last = list(original.layers), original.sums()[-1][0]
    bias = np.zeros(last.width) if last.bias is None else last.bias
    layers[layers.index(last)] = Sum(last.width, last.terms, bias + 0.01)
    return compression(original, layers)


SOURCES = {
    "pykan": lambda: nudged(pykan_like(scaled=True)),
    "mixed": mixed,
    "soft": lambda: nudged(gated(200.0, alpha=0.5)),
    "hard": lambda: nudged(gated(np.inf, box=[[-1.1, 0.9], [-1.0, 1.1]])),
    "staircase": staircase,
    "formula": lambda: formula(
        "sqrt(x**2 + y**2) / (3 + x) + min(x, y)**3 - max(exp(y), pi * x) + log(2 + x)"
    ),
    "removed": lambda: nudged(knots_removed()),
    "constant": lambda: single(edge(0, Pieces(0), 0.1)),
}


@cache
def source(name):
    return SOURCES[name]()


@cache
def exported(name, to="c", dtype="float32"):
    """C has loops here, as it would for models of a real size."""
    return export(source(name), to, dtype=dtype, unroll=False if to == "c" else None)


@cache
def narrowed():
    """An export that meets its eps only with proved ranges for its hidden nodes."""
    return export(steep_beyond_reach(), eps=1e-3, unroll=False)


def analysis_of(bundle, certificate):
    """What the checker makes of a certificate for these models."""
    models, proof = [ModelFile(bundle.model("original.json").content)] * 2, certificate["proof"]
    if certificate["compression"]:
        models[0] = ModelFile(bundle.model("compressed.json").content)
    precision = PRECISIONS[certificate["dtype"]]
    inputs = Inputs.claimed(certificate, widen=not certificate["compression"])
    with np.errstate(all="ignore"):
        return Analysis(ExactFlow.read(models, inputs.box, precision, proof), inputs, proof)


def gcc(folder, *arguments, check=True):
    if not shutil.which("gcc"):
        pytest.skip("gcc is absent")
    run = subprocess.run(
        ["gcc", *" ".join(arguments).split(), "-lm"], cwd=folder, capture_output=True, text=True
    )
    assert not (check and run.returncode), run.stderr
    return run


def write(result, folder):
    for name, content in result.bundle.files.items():
        (folder / name).write_bytes(content)


def compiled(result, folder, flags=STRICT):
    """The C function on a batch: gives outputs and status."""
    write(result, folder)
    name, dtype = (result.bundle.claim[key] for key in ("name", "dtype"))
    kind, inputs, outputs = (
        {"float32": "float", "float64": "double", "int16": "int16_t"}[dtype],
        len(result.box),
        len(result.bounds),
    )
    (folder / "batch.c").write_text(
        f'#include "{name}.h"\nvoid batch(long n, const {kind} *x, {kind} *y, int *status)\n'
        f"{{ for (long k = 0; k < n; k++) status[k] = {name}(x + {inputs} * k, y + {outputs} * k); }}\n"
    )
    gcc(folder, flags, f"-shared -fPIC {name}.c batch.c -o batch.so")
    batch = ctypes.CDLL(str(folder / "batch.so")).batch

    def call(points):
        x = np.ascontiguousarray(points, dtype)
        y, status = np.zeros((len(x), outputs), dtype), np.empty(len(x), np.intc)
        batch(ctypes.c_long(len(x)), x.ctypes, y.ctypes, status.ctypes)
        return y.astype(float), status

    return call


def sample(result, count=20_000):
    """Points of the export's own type, a share of them on the faces of its box."""
    lo, hi = result.accepted.T
    points = lo + (hi - lo) * np.random.default_rng(5).uniform(-0.05, 1.05, (count, len(lo)))
    return np.clip(points.astype(result.bundle.claim["dtype"]).astype(float), lo, hi)


def errors(result, points, outputs):
    return np.abs(outputs - result.bundle.model("original.json").evaluate(points))
