"""Any model as sums of univariate edges, which is all that integer code computes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from polyverify.arrays import Floats, Ints
from polyverify.checker.bounds.lowering import Link
from polyverify.model import Formula, Function, Model, Pieces, Product, Sum, Term
from polyverify.model.formula import OPERATORS, Rules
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
        """The nodes that the edges enter, in rising order."""
        return np.unique(np.concatenate([branch.targets for branch in self.branches]))

    def __call__(self, x: Floats) -> Floats:
        """The edges at n points: shape (n, targets)."""
        total = np.zeros((len(x), len(self.targets)))
        for branch in self.branches:
            total[:, np.searchsorted(self.targets, branch.targets)] += branch.term(branch.a * x + branch.b)
        return np.asarray(total * [self.scales[target] for target in self.targets])


class AdditiveNetwork:
    """A model rewritten so that every node is a bias plus edges. Nodes are numbered in order of evaluation.

    `outgoing` has the edges that leave each node, and `depths` each node's distance from the inputs. `links`
    says
    which nodes stand for sums of the original. The sample `points` only guide how products are scaled.
    """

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
                self._nodes[nodes[0]] = self._node(self._formula(layer))
        self.outputs = [self._output(node) for node in model.outputs]

    def _new_nodes(self, biases: Sequence[float], sources: Sequence[int]) -> Ints:
        """Append nodes with these biases, one layer behind the deepest of their sources, and give their numbers."""
        first = len(self.biases)
        self.biases += biases
        self._scales += [1.0] * len(biases)
        self.depths += [1 + max((self.depths[source] for source in sources), default=0)] * len(biases)
        return np.arange(first, len(self.biases))

    def _connect(self, branch: Branch) -> None:
        """Enter a branch among the edges that leave its source."""
        self.outgoing.setdefault(branch.source, OutgoingBranches(self._scales)).branches.append(branch)

    def _add_sum(self, layer: Sum, originals: range) -> None:
        """Take over a layer of edges, whose nodes in the model are the `originals`."""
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
        """A node of the model as an expression."""
        base, a, b = self._model.views[original]
        return _Expression((_Summand(self._nodes[base], a),), b, self._values[original])

    def _constant(self, value: float) -> _Expression:
        """A number as an expression."""
        return _Expression((), value, np.full(self._values.shape[1], value))

    def _node(self, expression: _Expression) -> int:
        """Make an expression a node of its own, and give that node's number."""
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

    def _apply(self, x: _Expression, function: str | int) -> _Expression:
        """A named function of x, or an integer power of it."""
        if isinstance(function, int) and function < 0:
            return self._apply(x if function == -1 else self._apply(x, -function), "1/x")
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
            return self._apply(x, 2)
        balance = float(np.sqrt(y.spread / x.spread))
        # About the centres, xy = (x - a)(y - b) + a·(y - b) + b·x.
        x_part, y_part = (own - self._constant(own.far_centre) for own in (x, y))
        u, v = balance * x_part, (1 / balance) * y_part
        squares = 0.25 * (self._apply(u + v, 2) - self._apply(u - v, 2))
        return squares + x.far_centre * y_part + y.far_centre * x

    def _length(self, x: _Expression, y: _Expression) -> _Expression:
        """√(x² + y²) without the root, which is too steep at 0: each fold and turn halves the vector's angle."""
        x = self._apply(x, "abs")
        for fold in range(_FOLDS):
            angle = np.pi / 2 ** (fold + 2)
            cosine, sine = float(np.cos(angle)), float(np.sin(angle))
            x, y = self._linear(x) if fold else x, self._apply(y, "abs")
            x, y = cosine * x + sine * y, cosine * y - sine * x
        return x

    def _conjunction(self, f: _Expression, g: _Expression, alpha: float = 1.0) -> _Expression:
        """The R-function "and": (f + g - √((f - αg)² + (1 - α²)g²)) / (1 + α). For α = 1 it is the minimum."""
        f, g = (self._linear(own) if own.summands else own for own in (f, g))
        if alpha == 1:
            return 0.5 * (f + g - self._apply(f - g, "abs"))
        root = self._length(f - alpha * g, float(np.sqrt(1 - alpha**2)) * g)
        return (1 / (1 + alpha)) * (f + g - root)

    def _formula(self, formula: Formula) -> _Expression:
        """A formula's value. The nodes that its products and functions need are added on the way."""
        rules: Rules = OPERATORS | {
            "mul": self._times,
            "div": lambda x, y: self._times(x, self._apply(y, -1)),
            "pow": self._apply,
            "call": self._apply,
            "min": self._conjunction,
            "max": self._disjunction,
            "and": self._conjunction,
            "or": self._disjunction,
        }
        return formula.evaluate(rules, self._read, self._constant)[-1]

    def _disjunction(self, f: _Expression, g: _Expression, alpha: float = 1.0) -> _Expression:
        """The R-function "or", by De Morgan's law. For α = 1 it is the maximum."""
        return -self._conjunction(-f, -g, alpha)
