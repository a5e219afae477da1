"""The checker's own reading of a native model file, and its value at points."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.arithmetic.functions import TOTAL
from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.network.bases import Function
from polyverify.checker.network.edges import Term, mapped, read_term
from polyverify.checker.network.formula import INTERVALS, Step, read_steps, trace
from polyverify.checker.network.strict_json import (
    Json,
    Rejected,
    as_written,
    box,
    fields,
    indices,
    integer,
    listed,
    reals,
    require,
    same,
    texts,
)

MAX_NODES = 1_000_000
_MODEL_KEYS = "format version inputs outputs input_names output_names box confined origin knots layers"


@dataclass(frozen=True, eq=False)
class Sum:
    """A layer of edges: each node is its `bias` plus the edges that target it.

    Edges that are 0 are left out of `terms`. `idle` has (source, targets) for those whose source may have no
    value, since the targets then have none either.
    """

    terms: tuple[Term, ...]
    bias: Floats
    idle: tuple[tuple[int, Ints], ...] = ()


@dataclass(frozen=True)
class View:
    """a * (node `base`) + b, exactly."""

    base: int
    a: Fraction = Fraction(1)
    b: Fraction = Fraction(0)

    def then(self, a: Fraction, b: Fraction) -> "View":
        """a * self + b."""
        return self if a == 1 and b == 0 else View(self.base, a * self.a, a * self.b + b)


@dataclass(frozen=True)
class Closed:
    """A closed form: a formula or a product."""

    steps: tuple[Step, ...]

    @staticmethod
    def folding(operation: str, nodes: list[int]) -> "Closed":
        """Some nodes joined by one operation from left to right, as in their product or their maximum."""
        steps = [Step("input", (), nodes[0])]
        for node in nodes[1:]:
            steps += [Step("input", (), node), Step(operation, (len(steps) - 1, len(steps)))]
        return Closed(tuple(steps))


Block = Sum | View | Closed  # a Sum makes one node for each entry of its bias, and the others make one


class Network:
    """`blocks` maps the number of each block's first node to the block, in order."""

    def __init__(self, content: Json) -> None:
        fields(content, _MODEL_KEYS, "where")
        stamp = [content["format"], content["version"]]
        require(same(stamp, ["polyverify-model", 1]), "a model's format is unknown")
        self.inputs = self.nodes = integer(content["inputs"], 1, MAX_NODES)
        self.blocks: dict[int, Block] = {}
        knots = reals(content["knots"], None)
        partial: set[int] = set()
        for layer in listed(content["layers"]):
            for block in _read_layer(layer, knots, self.nodes, partial):
                self.blocks[self.nodes] = block
                partial.update(self.nodes + row for row in _partial_rows(block, partial))
                self.nodes += len(block.bias) if isinstance(block, Sum) else 1
            require(self.nodes <= MAX_NODES, "a model has too many nodes")
        self.outputs: list[int] = indices(content["outputs"], self.nodes).tolist()
        require(len(self.outputs) > 0 and type(content["confined"]) is bool, "a model is malformed")
        sides = (
            box(content["box"], self.inputs) if content["confined"] or content["box"] is not None else None
        )
        self.confinement = as_written(sides) if sides is not None and content["confined"] else None
        self.where: list[Json] = listed(content.get("where", []))  # read by the claim that repeats them
        self.own_nodes = self.nodes  # without those that a claim appends
        self.names = [
            _names(content["input_names"], "x", self.inputs),
            _names(content["output_names"], "y", len(self.outputs)),
        ]
        origin = fields(content["origin"], "format files assumptions")
        texts([origin["format"], *origin["files"].values(), *listed(origin["assumptions"])])

    def append(self, formula: Closed) -> int:
        """Add a node that a claim speaks of, and give its number."""
        self.blocks[self.nodes] = formula
        self.nodes += 1
        return self.nodes - 1

    def base_views(self) -> list[View]:
        """Each node as a view of a node that is itself no view."""
        views = [View(node) for node in range(self.nodes)]
        for node, block in self.blocks.items():
            if isinstance(block, View):
                views[node] = views[block.base].then(block.a, block.b)
        return views

    def require_domain(self, domain: Interval) -> None:
        """A confined model has no value outside its own box."""
        require(len(domain.lo) == self.inputs, "the box does not fit the model")
        if (sides := self.confinement) is not None:
            require(
                (sides.lo <= domain.lo) & (domain.hi <= sides.hi), "the box is larger than the model's own"
            )

    def require_no_conditions(self) -> None:
        """For a claim that speaks of a whole box, and so cannot repeat a model's conditions."""
        require(not self.where, "the model holds only under conditions")

    def values(self, where: Floats | Interval) -> list[Interval]:
        """Enclose every node at points, or on tiny boxes, of shape (n, inputs)."""
        boxes = where if isinstance(where, Interval) else Interval(where)
        points = boxes.lo
        values = [boxes[:, column] for column in range(self.inputs)]
        for block in self.blocks.values():
            if isinstance(block, Sum):
                total = Interval(*np.tile(block.bias, (2, len(points), 1)))
                for term in block.terms:
                    total[:, term.targets] += term.values(values[term.source])
                for source, targets in block.idle:
                    total[:, targets] = total[:, targets].only(values[source].defined[:, None])
                values += [total[:, node] for node in range(len(block.bias))]
            elif isinstance(block, View):
                values.append(mapped(values[block.base], block.a, block.b))
            else:
                value = trace(block.steps, values.__getitem__, INTERVALS)[-1]
                values.append(Interval(*(np.broadcast_to(end, len(points)) for end in (value.lo, value.hi))))
        return values

    def __call__(self, points: Floats | Interval) -> Interval:
        """Enclose the outputs: shape (outputs, n)."""
        values = self.values(points)
        return Interval.stack(values[node] for node in self.outputs)


def _names(given: object, letter: str, count: int) -> list[str]:
    """The given names, or else the letter with a number."""
    names = texts(given) or [f"{letter}{i}" for i in range(count)]
    require(len(names) == len(set(names)) == count, "a model's names are miscounted or repeated")
    return names


def _partial_rows(block: Block, partial: set[int]) -> list[int]:
    """Which of a block's nodes may have no value at some input, given the earlier nodes that may not."""
    if isinstance(block, View):
        return [0] if block.base in partial else []
    if isinstance(block, Closed):
        reads = (step.parameter for step in block.steps if step.operation == "input")
        return [] if partial.isdisjoint(reads) and all(step.total for step in block.steps) else [0]
    rows = [row for _, targets in block.idle for row in targets.tolist()]
    for term in block.terms:
        if term.source in partial or (isinstance(term.basis, Function) and term.basis.name not in TOTAL):
            rows += term.targets.tolist()
    return rows


def _read_layer(layer: Json, knots: Floats, nodes: int, partial: set[int]) -> list[Block]:
    """A layer that follows `nodes` nodes, of which those in `partial` may have no value at some input."""
    match layer["kind"]:
        case "sum":
            width = integer(fields(layer, "kind width terms", "bias")["width"], 1, MAX_NODES)
            terms, idle = [], []
            for content in listed(layer["terms"]):
                term = read_term(content, knots, nodes, width)
                zero = term.vanishes()
                if not zero.all():
                    terms.append(term.select(~zero))
                if zero.any() and term.source in partial:
                    idle.append((term.source, term.targets[zero]))
            bias = reals(layer["bias"], width) if "bias" in layer else np.zeros(width)
            return [Sum(tuple(terms), bias, tuple(idle))]
        case "affine":
            return [View(node, a, b) for node, a, b in _maps(layer, "scale", "bias", nodes)]
        case "standardise":
            maps = _maps(layer, "mean", "std", nodes)
            return [View(node, 1 / std, -mean / std) for node, mean, std in maps]
        case "product":
            groups = fields(layer, "kind groups")["groups"]
            return [Closed.folding("mul", indices(group, nodes).tolist()) for group in groups]
        case "formula":
            return [Closed(read_steps(fields(layer, "kind steps")["steps"], nodes))]
    raise Rejected("a kind of layer is unknown")


def _maps(layer: Json, first: str, second: str, nodes: int) -> list[tuple[int, Fraction, Fraction]]:
    """Each source of an affine layer, with its exact numbers under two keys."""
    sources = indices(fields(layer, f"kind sources {first} {second}")["sources"], nodes).tolist()
    x, y = (map(Fraction, reals(layer[key], len(sources)).tolist()) for key in (first, second))
    return list(zip(sources, x, y, strict=True))


def count_reals(content: object) -> int:
    """How many reals a JSON value holds. A model's size is this count without its `box` and `where`."""
    if isinstance(content, dict):
        content = list(content.values())
    return sum(map(count_reals, content)) if isinstance(content, list) else isinstance(content, float)
