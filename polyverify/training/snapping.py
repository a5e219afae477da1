"""Replacing a network by a formula: a closed form for each edge, then one fit of all the constants."""

import math
from functools import cache
from typing import Any

import numpy as np
import sympy

from polyverify.model import Graph, Model
from polyverify.model.expressions import parse_formula
from polyverify.model.names import identifiers
from polyverify.model.symbolic import FUNCTIONS, symbols
from polyverify.progress import Deadline
from polyverify.training.assembly import add_gates, combined
from polyverify.training.constants import Fitted, Samples
from polyverify.training.dataset import Dataset
from polyverify.training.network import GatedBranch, GatedNetwork, Rows
from polyverify.training.pruning import importances
from polyverify.training.symbolic_library import ClosedForm, best_shape

MOST_EDGES = 100
_MOST_OPERATIONS = 2000
_MOST_TERMS = 40  # of a power that is multiplied out
_ROWS = 2000
_FLOOR = 1e-4**2  # tuned: no edge is trusted to a smaller mean square, relative to the target's variance
_COARSENESS = 1e4, 300, 10  # tuned: multiples of an edge's uncertainty; the plainest draft that fits wins
_AS_GOOD = 1.1  # the ratio of a formula's squared error to the network's


class NoFormula(Exception):
    """Says why there is no formula to give."""


def _spread(factor: Any, expression: Any) -> Any:
    """The product, with the factor multiplied into each term of a sum."""
    return sympy.Add(*(factor * term for term in sympy.Add.make_args(expression)))


def _tidy(expression: Any) -> Any:
    """Merge the constants that SymPy leaves apart, such as the two in 0.5*exp(2)*x."""
    if expression.is_Atom or not expression.has(sympy.Float):
        return expression
    merged = expression.func(*map(_tidy, expression.args))
    if merged.is_Add or merged.is_Mul:
        number, rest = merged.as_independent(*merged.free_symbols, as_Add=merged.is_Add)
        if number.has(sympy.Float):
            return merged.func(number.evalf(), rest)
    return merged


def _applied(shape: ClosedForm, argument: Any) -> Any:
    """An edge's closed form at a SymPy expression, multiplied out where that stays short."""
    inner = _spread(shape.a, argument) + shape.b
    if shape.name == "sin":
        # Whole quarter turns leave the phase, so that SymPy writes the plainest of ±sin and ±cos.
        phase, rest = inner.as_coeff_Add()
        quarters = round(float(phase) / (math.pi / 2))
        inner = rest + (float(phase) - quarters * math.pi / 2) + quarters * sympy.pi / 2
    value = FUNCTIONS[shape.name](inner)
    degree = len(shape.coefficients) - 1
    if shape.name == "gaussian" and len(inner.args) < 4:
        value = sympy.exp(-sympy.expand_multinomial(inner**2, deep=False))
    powers = [value**power for power in range(degree + 1)]
    if math.comb(len(sympy.Add.make_args(value)) + degree - 1, degree) <= _MOST_TERMS:
        powers = [sympy.expand_multinomial(power, deep=False) for power in powers]
    return sympy.Add(*(_spread(c, power) for c, power in zip(shape.coefficients, powers, strict=True)))


def _branch_expressions(
    network: GatedNetwork, branch: GatedBranch, rows: Rows, nodes: list[Any], floor: float
) -> list[Any]:
    """A branch's outputs in terms of `nodes`, with each edge replaced by its best closed form."""
    for layer, values, weights in importances(network, branch, rows):
        sums = [sympy.S.Zero] * len(weights)
        for source, target in np.argwhere(layer.present).tolist():
            x = values[source]
            span = layer.bases[source].grid_range
            shape = best_shape(x, layer.fan(source, x)[:, target], weights[target], span, floor)
            sums[target] += _applied(shape, nodes[source])
        nodes = sums
        if sympy.count_ops(nodes) > _MOST_OPERATIONS * len(nodes):
            raise NoFormula(f"the formula would have more than {_MOST_OPERATIONS} operations")
    return nodes


def _gate_names(data: Dataset) -> tuple[str, ...]:
    """Symbols for the gates that differ from the inputs' names."""
    stem = "gate"
    while any(name.startswith(stem) for name in data.known.input_names):
        stem = f"_{stem}"
    return (stem,) if len(data.regions) == 1 else tuple(f"{stem}{i + 1}" for i in range(len(data.regions)))


def _composed(network: GatedNetwork, data: Dataset, variables: list[Any], floor: float) -> list[Any]:
    """Each output in the user's units. `variables` are the inputs and then the gates."""
    units = data.units
    gates = variables[len(data.box) :]
    scaled = [x / r - c / r for x, c, r in zip(variables, units.centre, units.radius, strict=False)]
    # For each output, what is multiplied by 1 and by each gate.
    sums = [
        {sympy.S.One: sympy.Float(offset)} | dict.fromkeys(gates, sympy.S.Zero) for offset in units.offset
    ]
    for gate, jumps in zip(gates, network.jumps * units.scale, strict=False):
        for parts, jump in zip(sums, jumps.tolist(), strict=True):
            parts[gate] += jump
    for branch in network.branches:
        outputs = _branch_expressions(network, branch, data.rows[:_ROWS], scaled, floor)
        for parts, output, scale in zip(sums, outputs, units.scale.tolist(), strict=True):
            parts[sympy.S.One if branch.region is None else gates[branch.region]] += _spread(scale, output)
    return [_tidy(sympy.Add(*(factor * part for factor, part in parts.items()))) for parts in sums]


def snap(
    network: GatedNetwork, data: Dataset, deadline: Deadline
) -> tuple[tuple[Any, ...], tuple[str, ...], Model]:
    """An expression for each output, the names that the gates have in them, and the model that they make."""
    edges = sum(branch.kan.edges for branch in network.branches)
    if edges > MOST_EDGES:
        raise NoFormula(f"{edges} edges are left after pruning, past the limit of {MOST_EDGES}")
    rows = data.rows[:_ROWS]
    gate_names = _gate_names(data)
    variables = symbols([*identifiers(data.known.input_names), *gate_names])
    floor = _FLOOR + network.mean_square(rows) / len(rows)
    drafts = cache(lambda factor: _composed(network, data, variables, factor * floor))
    x = np.vstack([data.known.x[:_ROWS].T, network.gates(rows.r)])
    expressions = []
    for place, errors in enumerate(network.errors(rows)):
        samples = Samples(variables, x, data.known.y[:_ROWS, place])
        enough = _AS_GOOD * float(errors @ errors) * data.units.scale[place] ** 2
        share = deadline.share(1 / (len(rows.y) - place))
        fits: list[Fitted] = []
        for factor in _COARSENESS:
            fits += filter(None, [samples.fit(drafts(factor)[place], share.share(0.3))])
            if fits and fits[-1].squares <= enough:
                break
        if not fits:
            raise NoFormula("the closed forms of the edges are undefined on some rows once composed")
        best = min(fits, key=lambda fit: fit.squares)
        expressions.append(_decimals(samples.rounded(best, _tidy, share)))
    return tuple(expressions), gate_names, _model(expressions, variables, network, data)


def _decimals(expression: Any) -> Any:
    """Write 1234/1000 as 1.234, and cut each float to the digits that it prints, so the model is the printed one."""
    long = (r for r in expression.atoms(sympy.Rational) if r.q > 6 or abs(r.p) > (24 if r.q > 1 else 10**9))
    expression = expression.xreplace({r: sympy.Float(r, 15) for r in long})
    return expression.xreplace({f: sympy.Float(str(f), 15) for f in expression.atoms(sympy.Float)})


def _coefficient(expression: Any, gate: Any, gates: list[Any]) -> Any:
    """What multiplies `gate`, or for None no gate. It stays unevaluated, so that no constant changes."""
    products = (sympy.Mul.make_args(term) for term in sympy.Add.make_args(expression))
    gated = (factors for factors in products if next((f for f in factors if f in gates), None) == gate)
    terms = (sympy.Mul(*(f for f in product if f != gate), evaluate=False) for product in gated)
    return sympy.Add(*terms, evaluate=False)


def _model(expressions: list[Any], variables: list[Any], network: GatedNetwork, data: Dataset) -> Model:
    """The formula, wired to the gates as the network is, so that the jumps of the two cancel in a proof."""
    graph = Graph(len(data.box))
    inputs = identifiers(data.known.input_names)
    gates = add_gates(graph, network, data)
    names = variables[len(inputs) :]
    jumps = dict(zip(gates, network.jumps * data.units.scale, strict=False))

    def branch(name: Any, gate: int | None) -> tuple[tuple[int, ...], int | None]:
        nodes = tuple(graph.add(parse_formula(_coefficient(e, name, names), inputs))[0] for e in expressions)
        if gate in jumps:  # the last layer adds them back
            nodes = graph.affine(nodes, bias=-jumps[gate])
        return nodes, gate

    return combined(graph, [branch(None, None), *map(branch, names, gates)], jumps, data)
