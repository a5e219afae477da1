"""Any model as sums of univariate edges, which is all that integer code computes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.bounds.lowering import Link
from polyverify.model import Formula, Function, Model, Pieces, Product, Sum, Term
from polyverify.model.formula import Step, operands
from polyverify.model.functions import FUNCTIONS

_FOLDS = 7  # leave an angle of at most pi / 256, so a length is short by less than 0.008%
_FAR = 2.0  # tuned: a factor whose mean is this many times its spread is centred first
_LEAST_SPREAD = 1e-30  # no node gets a narrower range
_IDENTITY = Function("x")


@dataclass(frozen=True, eq=False)
class Branch:
    """Adds `term` at a * (node `source`) + b to the nodes `targets`."""

    source: int
    targets: Ints
    term: Term
    a: float = 1.0
    b: float = 0.0


@dataclass(frozen=True)
class _Summand:
    """weight * basis(a * node + b), where only the basis's last function counts."""

    node: int
    weight: float
    basis: Function | Pieces = _IDENTITY
    a: float = 1.0
    b: float = 0.0


@dataclass(frozen=True, eq=False)
class _Expression:
    """A sum that is no node yet, with its values on a sample."""

    summands: tuple[_Summand, ...]
    constant: float
    sample: Floats

    @property
    def spread(self) -> float:
        """How far the sample varies, but at least a share of its size: a nearly constant node is not exact."""
        return float(max(np.ptp(self.sample), 1e-3 * abs(self.sample.mean()), _LEAST_SPREAD))

    @property
    def far_centre(self) -> float:
        """The sample's mean if that is far from 0, so that the squares of a product would nearly cancel; else 0."""
        mean = float(self.sample.mean())
        return mean if abs(mean) > _FAR * self.spread else 0.0

    def __add__(self, other: "_Expression") -> "_Expression":
        return _Expression(
            self.summands + other.summands, self.constant + other.constant, self.sample + other.sample
        )

    def __rmul__(self, factor: float) -> "_Expression":
        summands = tuple(replace(own, weight=factor * own.weight) for own in self.summands if factor)
        return _Expression(summands, factor * self.constant, factor * self.sample)

    def __neg__(self) -> "_Expression":
        return -1.0 * self

    def __sub__(self, other: "_Expression") -> "_Expression":
        return self + -other


@dataclass(eq=False)
class OutgoingBranches:
    """All edges that leave one node. Each target's are multiplied by its entry of `scales`."""

    scales: list[float]
    branches: list[Branch] = field(default_factory=list)

    @cached_property
    def targets(self) -> Ints:
        return np.unique(np.concatenate([branch.targets for branch in self.branches]))

    def __call__(self, x: Floats) -> Floats:
        """The edges at n points: shape (n, targets)."""
        total = np.zeros((len(x), len(self.targets)))
        for branch in self.branches:
            total[:, np.searchsorted(self.targets, branch.targets)] += branch.term(branch.a * x + branch.b)
        return np.asarray(total * [self.scales[target] for target in self.targets])


class AdditiveNetwork:
    """Nodes are numbered in order of evaluation, inputs first. `links` says which stand for the original's sums."""

    def __init__(self, model: Model, points: Floats) -> None:
        self.inputs = model.inputs
        self.biases = [0.0] * model.inputs
        self.depths = [0] * model.inputs
        self.links: dict[int, Link] = {}
        self.outgoing: dict[int, OutgoingBranches] = {}
        self._scales = [1.0] * model.inputs
        self._model, self._values = model, model.values(points)
        self._nodes = {node: node for node in range(model.inputs)}
        for layer, nodes in model.placed():
            if isinstance(layer, Sum):
                self._add_sum(layer, nodes)
            elif isinstance(layer, Product):
                for node, group in zip(nodes, layer.groups, strict=True):
                    product, *factors = map(self._read, group)
                    for factor in factors:
                        product = self._times(product, factor)
                    self._nodes[node] = self._node(product)
            elif isinstance(layer, Formula):
                self._nodes[nodes[0]] = self._node(self._formula(layer.steps))
        self.outputs = [self._output(node) for node in model.outputs]

    def _new_nodes(self, biases: Sequence[float], sources: Sequence[int]) -> Ints:
        first = len(self.biases)
        self.biases += biases
        self._scales += [1.0] * len(biases)
        self.depths += [1 + max((self.depths[source] for source in sources), default=0)] * len(biases)
        return np.arange(first, len(self.biases))

    def _connect(self, branch: Branch) -> None:
        self.outgoing.setdefault(branch.source, OutgoingBranches(self._scales)).branches.append(branch)

    def _add_sum(self, layer: Sum, originals: range) -> None:
        views = [self._model.views[term.source] for term in layer.terms]
        biases = [0.0] * layer.width if layer.bias is None else layer.bias.tolist()
        nodes = self._new_nodes(biases, [self._nodes[base] for base, _, _ in views])
        for term, (base, a, b) in zip(layer.terms, views, strict=True):
            if term.weights.any():
                self._connect(Branch(self._nodes[base], nodes[list(term.targets)], term, a, b))
        for original, node in zip(originals, nodes.tolist(), strict=True):
            self._nodes[original], self.links[node] = node, Link(original)

    def _output(self, original: int) -> int:
        """A node in the output's own units. If nothing else reads the output's base, that node is rescaled."""
        base, a, b = self._model.views[original]
        node, uses = self._nodes[base], sum(self._model.views[own][0] == base for own in self._model.outputs)
        if node < self.inputs or node in self.outgoing or uses > 1 or not a:
            return self._node(self._read(original))
        self._scales[node], self.biases[node] = a, a * self.biases[node] + b
        if node in self.links:
            self.links[node] = Link(base, a, b)
        return node

    def _read(self, original: int) -> _Expression:
        base, a, b = self._model.views[original]
        return _Expression((_Summand(self._nodes[base], a),), b, self._values[original])

    def _constant(self, value: float) -> _Expression:
        """A number as an expression."""
        return _Expression((), value, np.full(self._values.shape[1], value))

    def _node(self, expression: _Expression) -> int:
        nodes = self._new_nodes([expression.constant], [own.node for own in expression.summands])
        for own in expression.summands:
            coefficients = np.append(np.zeros(own.basis.size - 1), own.weight)[None]
            self._connect(Branch(own.node, nodes, Term(0, (0,), own.basis, coefficients), own.a, own.b))
        return int(nodes[0])

    def _linear(self, x: _Expression) -> _Expression:
        """The same value as a linear function of one node."""
        if len(x.summands) == 1 and x.summands[0].basis is _IDENTITY:
            return x
        return _Expression((_Summand(self._node(x), 1.0),), 0.0, x.sample)

    def _apply(self, function: str | int, x: _Expression) -> _Expression:
        """A named function, or a power."""
        if isinstance(function, int) and function < 0:
            return self._apply("1/x", x if function == -1 else self._apply(-function, x))
        sample = x.sample**function if isinstance(function, int) else FUNCTIONS[function][0](x.sample)
        if not x.summands or function == 0:
            return self._constant(float(sample[0]))
        x, basis = self._linear(x), Pieces(function) if isinstance(function, int) else Function(function)
        (inner,) = x.summands
        return _Expression((_Summand(inner.node, 1.0, basis, inner.weight, x.constant),), 0.0, sample)

    def _times(self, x: _Expression, y: _Expression) -> _Expression:
        """By quarter squares, xy = ((x + y)² - (x - y)²) / 4, after the two are scaled to equal spreads."""
        if not x.summands or not y.summands:
            return y.constant * x if x.summands else x.constant * y
        if x is y:
            return self._apply(2, x)
        balance = float(np.sqrt(y.spread / x.spread))
        # About the centres, xy = (x - a)(y - b) + a·(y - b) + b·x.
        x_part, y_part = (own - self._constant(own.far_centre) for own in (x, y))
        u, v = balance * x_part, (1 / balance) * y_part
        squares = 0.25 * (self._apply(2, u + v) - self._apply(2, u - v))
        return squares + x.far_centre * y_part + y.far_centre * x

    def _length(self, x: _Expression, y: _Expression) -> _Expression:
        """√(x² + y²) without the root, which is too steep at 0: each fold and turn halves the vector's angle."""
        x = self._apply("abs", x)
        for fold in range(_FOLDS):
            angle = np.pi / 2 ** (fold + 2)
            cosine, sine = float(np.cos(angle)), float(np.sin(angle))
            x, y = self._linear(x) if fold else x, self._apply("abs", y)
            x, y = cosine * x + sine * y, cosine * y - sine * x
        return x

    def _conjunction(self, f: _Expression, g: _Expression, alpha: float) -> _Expression:
        f, g = (self._linear(own) if own.summands else own for own in (f, g))
        if alpha == 1:
            return 0.5 * (f + g - self._apply("abs", f - g))
        root = self._length(f - alpha * g, float(np.sqrt(1 - alpha**2)) * g)
        return (1 / (1 + alpha)) * (f + g - root)

    def _formula(self, steps: Sequence[Step]) -> _Expression:
        values: list[_Expression] = []
        for step in steps:
            values.append(self._step(step, [values[place] for place in operands(step)]))
        return values[-1]

    def _step(self, step: Step, x: Sequence[_Expression]) -> _Expression:
        match step[0]:
            case "input":
                return self._read(step[1])
            case "const" | "pi":
                return self._constant(np.pi if step[0] == "pi" else step[1])
            case "neg" | "not":
                return -x[0]
            case "pow" | "call":
                return self._apply(step[2], x[0])
            case "add":
                return x[0] + x[1]
            case "sub" | "ge":
                return x[0] - x[1]
            case "mul":
                return self._times(x[0], x[1])
            case "div":
                return self._times(x[0], self._apply(-1, x[1]))
            case "and" | "min":
                return self._conjunction(x[0], x[1], step[3] if step[0] == "and" else 1.0)
        return -self._conjunction(-x[0], -x[1], step[3] if step[0] == "or" else 1.0)
