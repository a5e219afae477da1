"""Small networks made for tests, and their slow, obvious evaluation in exact arithmetic."""

from dataclasses import replace
from fractions import Fraction

import mpmath
import numpy as np

from polyverify.model import (
    Affine,
    BSpline,
    Chebyshev,
    Clamped,
    Formula,
    Function,
    Graph,
    Pieces,
    Product,
    Radial,
    Standardise,
    Sum,
    Term,
)

SQUARE = np.array([[-1.0, 1.0], [-1.0, 1.0]])
TOTAL_FUNCTIONS = ("x^2", "x^3", "sin", "cos", "tanh", "arctan", "gaussian", "sigmoid", "silu", "abs", "relu")
MP_FUNCTIONS = {
    **{name: getattr(mpmath, name) for name in ("exp", "log", "sin", "cos", "tan", "tanh", "sqrt")},
    **{f"arc{name}": getattr(mpmath, f"a{name}") for name in ("sin", "cos", "tan", "tanh")},
    **{f"x^{n}": (lambda x, n=n: x**n) for n in (2, 3, 4, 5, 1.5)},
    **{f"1/x^{n}": (lambda x, n=n: x**-n) for n in (2, 3, 4, 5)},
    "x": lambda x: x,
    "1/x": lambda x: 1 / x,
    "1/sqrt(x)": lambda x: 1 / mpmath.sqrt(x),
    "gaussian": lambda x: mpmath.exp(-x * x),
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "silu": lambda x: x / (1 + mpmath.exp(-x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "sech2": lambda x: mpmath.sech(x) ** 2,
    "abs": abs,
    "relu": lambda x: max(x, mpmath.mpf(0)),
    "sgn": mpmath.sign,
    "step": lambda x: mpmath.mpf(int(x >= 0)),
}


def uniform_knots(lo, hi, intervals, degree=3):
    return tuple((lo + (hi - lo) * np.arange(-degree, intervals + degree + 1) / intervals).tolist())


def smooth_kan(widths, seed=0, grid=12, reach=2.0):
    """A KAN as training leaves it: smooth splines plus SiLU."""
    rng, graph = np.random.default_rng(seed), Graph(widths[0])
    nodes = graph.inputs
    for depth, width in enumerate(widths[1:]):
        basis, terms = BSpline(3, uniform_knots(*np.array([-1, 1]) * (reach if depth else 1), grid)), []
        for source in nodes:
            size, rate, phase = rng.uniform([0.4, 0.5, 0], [1, 2, 6], (width, 3)).T[:, :, None]
            waves = np.sin(rate * np.array(basis.knots[2:-2]) + phase)
            terms.append(Term(source, tuple(range(width)), basis, waves, (size[:, 0] / len(nodes),)))
            terms.append(
                Term(source, tuple(range(width)), Function("silu"), rng.uniform(-0.3, 0.3, (width, 1)))
            )
        nodes = graph.add(Sum(width, tuple(terms)))
    return graph.model(nodes, box=np.tile([-1.0, 1.0], (widths[0], 1)))


def one_edge(basis, coefficients, box=(-1.0, 1.0)):
    graph = Graph(1)
    return graph.model(graph.add(Sum(1, (Term(0, (0,), basis, [coefficients]),))), box=np.array([box]))


def with_term(model, depth, term):
    """One more term in the `depth`-th layer of edges."""
    old = model.sums()[depth][0]
    new = replace(old, terms=(*old.terms, term))
    return replace(model, layers=tuple(new if layer is old else layer for layer in model.layers))


def gated(model, gate):
    """The model times a gate, plus twice the gate."""
    graph = Graph(model.inputs)
    for layer in model.layers:
        graph.add(layer)
    (opening,) = graph.add(gate)
    (masked,) = graph.add(Product(((model.outputs[0], opening),)))
    lines = (Term(masked, (0,), Pieces(1), [[0.0, 1.0]]), Term(opening, (0,), Pieces(1), [[0.0, 2.0]]))
    return graph.model(graph.add(Sum(1, lines)), box=model.box)


def _odd_basis(rng):
    # Quarters make knots coincide with each other and with the ends of boxes.
    knots = np.sort(np.where(rng.random(9) < 0.5, rng.integers(-8, 9, 9) / 4, rng.uniform(-2, 2, 9)))
    distinct, degree = tuple(np.unique(knots).tolist()), int(rng.integers(0, 6))
    return [
        BSpline(degree, tuple(knots.tolist())),
        BSpline(3, uniform_knots(-1.0, 1.0, 4)),
        Clamped(min(degree, 3), (-3.0, *distinct[2:5], 3.0)),
        Pieces(min(degree, 2), distinct[2:5]),
        Pieces(degree, (), 0.25),
        Chebyshev(min(degree, 3)),
        Radial(distinct[:4], 0.7),
        Function(str(rng.choice(TOTAL_FUNCTIONS)), rng.uniform(-2, 2), rng.uniform(-1, 1)),
        Function(
            str(rng.choice(["sgn", "step", "abs"])),
            float(rng.choice([-2, -1, 0, 1])),
            float(rng.choice([0, 0.5])),
        ),
    ][rng.integers(9)]


def odd_network(seed):
    """Every kind of layer and basis, with jumps, repeated knots, negative scales and missing edges."""
    rng = np.random.default_rng(seed)
    graph = Graph(int(rng.integers(1, 4)))
    nodes = graph.inputs
    if rng.random() < 0.5:
        nodes = graph.add(
            Standardise(nodes, rng.uniform(-0.3, 0.3, len(nodes)), rng.choice([-0.9, 0.5, 1.7], len(nodes)))
        )
    for _ in range(rng.integers(1, 4)):
        width, terms = int(rng.integers(1, 4)), []
        for source in (*nodes, *nodes):
            basis, targets = _odd_basis(rng), tuple(rng.permutation(width)[: rng.integers(1, width + 1)])
            weights = rng.normal(size=(len(targets), basis.size)) / (2 * len(nodes))
            terms.append(
                Term(source, targets, basis, weights, (rng.choice([0.0, 1.0, 1.0, 0.7], len(targets)),))
            )
        nodes = graph.add(Sum(width, tuple(terms), rng.uniform(-0.3, 0.3, width)))
        if rng.random() < 0.4:
            nodes = graph.add(Affine(nodes, rng.choice([-1.3, 0.6], width), rng.uniform(-0.2, 0.2, width)))
        if rng.random() < 0.3:
            nodes = (*nodes[1:], *graph.add(Product(((nodes[0], nodes[-1]),))))
        if rng.random() < 0.3:
            operation = [("and", 0, 2, 0.0), ("or", 0, 2, 0.5), ("min", 0, 2), ("mul", 0, 2)][rng.integers(4)]
            steps = (
                ("input", nodes[0]),
                ("input", 0),
                ("call", 1, "cos"),
                operation,
                ("const", 0.1),
                ("sub", 3, 4),
            )
            nodes = (
                *nodes[1:],
                *graph.add(Formula((*steps, ("call", 5, str(rng.choice(["sigmoid", "step", "sin"])))))),
            )
    return graph.model(nodes, box=np.tile([-1.0, 1.0], (len(graph.inputs), 1)))


def perturbed(model, size, seed=0):
    """The same graph, with noise on about half of its terms."""
    rng, layers = np.random.default_rng(seed), []
    for layer in model.layers:
        if isinstance(layer, Sum):
            noise = (size * rng.integers(2) * rng.normal(size=t.coefficients.shape) for t in layer.terms)
            layer = replace(
                layer,
                terms=tuple(
                    replace(t, coefficients=t.coefficients + n)
                    for t, n in zip(layer.terms, noise, strict=True)
                ),
            )
        layers.append(layer)
    return replace(model, layers=tuple(layers))


def _call(name, x):
    """Exact for the rational functions, and good to 200 digits for the others."""
    if name in ("x", "x^2", "x^3"):
        return x ** int(name[2:] or 1)
    if name in ("abs", "relu"):
        return abs(x) if name == "abs" else max(x, Fraction(0))
    with mpmath.workdps(200):
        sign, mantissa, exponent, _ = MP_FUNCTIONS[name](mpmath.mpf(x.numerator) / x.denominator)._mpf_
    return (-1) ** sign * int(mantissa) * Fraction(2) ** int(exponent)


def _cox_de_boor(t, x, degree, span, drop):
    values = [Fraction(j == span) for j in range(len(t) - 1)]
    for d in range(1, degree + 1):
        lower, values = values, []
        for j in range(len(lower) - 1):
            left, right = t[j + d] - t[j], t[j + d + 1] - t[j + 1]
            value = (left and (x - t[j]) / left * lower[j]) + (
                right and (t[j + d + 1] - x) / right * lower[j + 1]
            )
            values.append(0 if drop and not (left and right) else value)
    return values


def _basis_values(basis, x):
    t = [Fraction(knot) for knot in getattr(basis, "knots", ())]
    passed = sum(knot <= x for knot in t)
    match basis:
        case BSpline(degree=k):
            return _cox_de_boor(t, x, k, passed - 1, drop=True)
        case Clamped(degree=k):
            return _cox_de_boor(
                t[:1] * k + t + t[-1:] * k, x, k, k + min(max(passed, 1), len(t) - 1) - 1, drop=False
            )
        case Pieces(degree=k):
            origin = t[max(passed - 1, 0)] if t else Fraction(basis.origin)
            return [(x - origin) ** d * (p == passed) for p in range(len(t) + 1) for d in range(k + 1)]
        case Chebyshev():
            values = [1, x]
            while len(values) < basis.size:
                values.append(2 * x * values[-1] - values[-2])
            return values[: basis.size]
        case Radial():
            return [_call("gaussian", (x - knot) / Fraction(basis.width)) for knot in t]
    return [_call(basis.name, Fraction(basis.a) * x + Fraction(basis.b))]


def _formula_value(steps, nodes):
    v = []
    for step in steps:
        match step:
            case ("input", node):
                v.append(nodes[node])
            case ("const", value):
                v.append(Fraction(repr(value)))
            case ("call", i, name):
                v.append(_call(name, v[i]))
            case ("pow", i, n):
                v.append(v[i] ** n)
            case ("and" | "or" as kind, i, j, alpha):
                a = Fraction(repr(alpha))
                root = _call("sqrt", v[i] ** 2 + v[j] ** 2 - 2 * a * v[i] * v[j])
                v.append((v[i] + v[j] + (root if kind == "or" else -root)) / (1 + a))
            case (kind, i, j):
                v.append(
                    {
                        "sub": v[i] - v[j],
                        "ge": v[i] - v[j],
                        "add": v[i] + v[j],
                        "mul": v[i] * v[j],
                        "min": min(v[i], v[j]),
                    }[kind]
                )
    return v[-1]


def exact_nodes(model, point):
    nodes = [Fraction(float(x)) for x in point]
    for layer in model.layers:
        match layer:
            case Sum():
                sums = [
                    Fraction(0 if layer.bias is None else float(layer.bias[j])) for j in range(layer.width)
                ]
                for term in layer.terms:
                    functions = _basis_values(term.basis, nodes[term.source])
                    for row, target in enumerate(term.targets):
                        value = sum(
                            Fraction(c) * f
                            for c, f in zip(term.coefficients[row].tolist(), functions, strict=True)
                        )
                        sums[target] += value * np.prod(
                            [Fraction(f[row]) for f in term.factors] or [Fraction(1)]
                        )
                nodes += sums
            case Affine():
                nodes += [
                    Fraction(a) * nodes[n] + Fraction(b)
                    for n, a, b in zip(layer.sources, layer.scale, layer.bias, strict=True)
                ]
            case Standardise():
                nodes += [
                    (nodes[n] - Fraction(m)) / Fraction(s)
                    for n, m, s in zip(layer.sources, layer.mean, layer.std, strict=True)
                ]
            case Product():
                nodes += [np.prod([nodes[n] for n in group]) for group in layer.groups]
            case Formula():
                nodes.append(_formula_value(layer.steps, nodes))
    return nodes


def exact_outputs(model, point):
    nodes = exact_nodes(model, point)
    return [nodes[node] for node in model.outputs]
