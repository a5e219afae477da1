"""A classifier's scores: the nodes whose order gives the class of its outputs (proofs/classes.md).

The *class* is the output that is greater than all others. One output means two classes: 1 above a threshold,
and 0 below it. A *head* is a final sigmoid, softmax or log_softmax. It keeps the order of what it reads, so the
class can be had from the nodes before it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import numpy as np

from polyverify.checker.arithmetic.functions import taylor
from polyverify.checker.arithmetic.interval import Interval, Ints
from polyverify.checker.network.bases import Basis, Function, Pieces
from polyverify.checker.network.graph import Network, Sum, View
from polyverify.checker.network.strict_json import Rejected, decimal, require

MAX_CLASSES = 300
_Edge = tuple[int, Basis, list[float]]  # a source, a basis and its coefficients


@dataclass(frozen=True)
class Head:
    """The outputs are the function `name` of the nodes `scores`. Its own nodes are numbered from `start`."""

    name: str
    scores: tuple[int, ...]
    start: int


def _layer(network: Network, nodes: Sequence[int], bias: float) -> list[list[_Edge]]:
    """The edges into each node, if the nodes are just those of one layer with this bias. Otherwise nothing."""
    block = network.blocks.get(nodes[0]) if nodes else None
    if not isinstance(block, Sum) or list(nodes) != list(range(nodes[0], nodes[0] + len(block.bias))):
        return []
    if block.idle or (block.bias != bias).any() or any((term.factors != 1).any() for term in block.terms):
        return []
    edges: list[list[_Edge]] = [[] for _ in nodes]
    for term in block.terms:
        for target, row in zip(term.targets.tolist(), term.coefficients.tolist(), strict=True):
            edges[target].append((term.source, term.basis, row))
    return edges


def _arguments(network: Network, nodes: Sequence[int], name: str) -> list[int]:
    """The nodes of which these are the named function, one each. Otherwise nothing."""
    edges, plain = _layer(network, nodes, 0.0), (Function(name, 1.0, 0.0), [1.0])
    are_plain = all(len(into) == 1 and into[0][1:] == plain for into in edges)
    return [into[0][0] for into in edges] if are_plain else []


def _differences(network: Network, nodes: Sequence[int]) -> dict[int, tuple[int, int]]:
    """(p, q) for each node of a layer that is node p minus node q."""
    line, found = Pieces(1, (), 0.0), {}
    for node, edges in zip(nodes, _layer(network, nodes, 0.0), strict=False):
        by_row = {tuple(row): source for source, basis, row in edges if basis == line}
        if len(edges) == 2 and by_row.keys() == {(0.0, 1.0), (0.0, -1.0)}:
            found[node] = by_row[0.0, 1.0], by_row[0.0, -1.0]
    return found


def _softmax_head(network: Network, name: str, inverses: Sequence[int]) -> Head | None:
    """The head, if node i of `inverses` is 1 plus the sum over j ≠ i of exp(score j - score i)."""
    edges = _layer(network, inverses, 1.0)
    if len(edges) < 2 or not all(edges):
        return None
    differences = _differences(network, sorted({source for into in edges for source, _, _ in into}))
    orders: dict[Basis, int] = {Function("exp", 1.0, 0.0): 1, Function("exp", -1.0, 0.0): -1}
    for source, basis, row in chain.from_iterable(edges):
        if source not in differences or basis not in orders or row != [1.0]:
            return None
    # For each node, the (p, q) of every exp(node p - node q) that it adds.
    exponents = [sorted(differences[source][:: orders[basis]] for source, basis, _ in into) for into in edges]
    scores = [pairs[0][1] for pairs in exponents]
    wanted = [sorted((p, q) for j, p in enumerate(scores) if j != i) for i, q in enumerate(scores)]
    return Head(name, tuple(scores), min(differences)) if exponents == wanted else None


def head_of(network: Network) -> Head | None:
    """The network's head, if its outputs have exactly the structure of one."""
    outputs = network.outputs
    if scores := _arguments(network, outputs, "sigmoid"):
        return Head("sigmoid", tuple(scores), outputs[0])
    if inverses := _arguments(network, outputs, "1/x"):
        return _softmax_head(network, "softmax", inverses)
    views = [network.blocks.get(node) for node in outputs]
    negated = [view.base for view in views if isinstance(view, View) and view.a == -1 and view.b == 0]
    if len(negated) == len(outputs):
        return _softmax_head(network, "log_softmax", _arguments(network, negated, "log"))
    return None


def stated_head(network: Network, name: object) -> Head:
    """The network's head, which must be the one that a claim names."""
    head = head_of(network)
    if head is None or head.name != name:
        raise Rejected("a model does not end in the stated head")
    return head


@dataclass(frozen=True)
class Scores:
    """The `nodes` that score a network's classes. Nodes from `end` on are needed only for the head.

    If there is only one, it is class 1's score, and class 0 has the constant that `level` encloses.
    """

    nodes: tuple[int, ...]
    end: int
    level: tuple[Fraction, Fraction] | None = None

    @staticmethod
    def of(network: Network, head_name: object, threshold: object) -> "Scores":
        """The outputs or, if a head is named, the nodes before it. `threshold` is on a single output."""
        nodes, end = tuple(network.outputs), network.nodes
        require(len(nodes) <= MAX_CLASSES, "a model has too many classes")
        if head_name is not None:
            head = stated_head(network, head_name)
            nodes, end = head.scores, head.start
        is_single = len(nodes) == 1
        require((threshold is not None) == is_single, "a threshold goes with one output, and only with one")
        if threshold is None:
            return Scores(nodes, end)
        level = decimal(threshold)
        if head_name is None:
            return Scores(nodes, end, (level, level))
        require(0 < level < 1, "a sigmoid never meets the threshold")
        odds = level / (1 - level)
        logit = Interval(0.0) if odds == 1 else taylor("log", Interval.exact(odds), 0)[0]
        return Scores(nodes, end, (Fraction(float(logit.lo)), Fraction(float(logit.hi))))

    @property
    def classes(self) -> int:
        """How many classes there are. A single output has two."""
        return max(2, len(self.nodes))

    def drop_head(self, network: Network) -> None:
        """Make the scores the network's outputs, and leave out the nodes that only its head needs."""
        network.blocks = {node: block for node, block in network.blocks.items() if node < self.end}
        network.nodes = network.own_nodes = self.end
        network.outputs = list(self.nodes)

    def at(self, values: Sequence[Interval]) -> Interval:
        """The scores, shape (classes, n), from enclosures of the nodes at n points."""
        scores = [values[node] for node in self.nodes]
        if self.level is not None:
            level = Interval.exact(self.level[0]).hull(Interval.exact(self.level[1]))
            scores.insert(0, level + np.zeros_like(scores[0].lo))
        return Interval.stack(scores)

    def advantage(self, views: Sequence[View], i: int, j: int, upward: bool) -> tuple[View, ...]:
        """Views whose sum is score i minus score j: at least that if rounded `upward`, and otherwise at most."""
        if self.level is None:
            return views[self.nodes[i]], views[self.nodes[j]].then(Fraction(-1), Fraction(0))
        sign = Fraction(i - j)
        shifts = [-sign * end for end in self.level]
        return (views[self.nodes[0]].then(sign, max(shifts) if upward else min(shifts)),)


def leads(scores: Interval, classes: Ints) -> Interval:
    """By how much a given class's score is above the best other one, at each of n points."""
    is_given = np.arange(len(scores.lo))[:, None] == classes
    rival = Interval(*(np.where(is_given, -np.inf, end).max(axis=0) for end in (scores.lo, scores.hi)))
    return scores[classes, np.arange(len(classes))] - rival
