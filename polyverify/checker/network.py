"""The checker's own reading of a native model file, and its value at points."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from polyverify.checker.formula import INTERVALS, Step, read_steps, trace
from polyverify.checker.interval import Floats, Interval
from polyverify.checker.reading import Json, Rejected, box, fields, indices, integer, reals, require, same
from polyverify.checker.terms import Term, mapped, read_term

MAX_NODES = 1_000_000


@dataclass(frozen=True, eq=False)
class Sum:
    terms: tuple[Term, ...]
    bias: Floats


@dataclass(frozen=True)
class View:
    """a * (node `base`) + b, exactly."""

    base: int
    a: Fraction = Fraction(1)
    b: Fraction = Fraction(0)

    def then(self, a: Fraction, b: Fraction) -> "View":
        return self if a == 1 and b == 0 else View(self.base, a * self.a, a * self.b + b)


@dataclass(frozen=True)
class Closed:
    """A formula. A product is one too, and lists its `factors`."""

    steps: tuple[Step, ...]
    factors: tuple[int, ...] = ()


Block = Sum | View | Closed  # a Sum makes one node for each entry of its bias, and the others make one


class Network:
    """`blocks` maps the number of each block's first node to the block, in order."""

    def __init__(self, content: Json) -> None:
        fields(
            content, "format version inputs outputs input_names output_names box confined origin knots layers"
        )
        require(
            same([content["format"], content["version"]], ["polyverify-model", 1]),
            "a model's format is unknown",
        )
        self.inputs = self.nodes = integer(content["inputs"], 1, MAX_NODES)
        self.blocks: dict[int, Block] = {}
        knots = reals(content["knots"], None)
        for layer in content["layers"]:
            for block in _read_layer(layer, knots, self.nodes):
                self.blocks[self.nodes] = block
                self.nodes += len(block.bias) if isinstance(block, Sum) else 1
            require(self.nodes <= MAX_NODES, "a model has too many nodes")
        self.outputs: list[int] = indices(content["outputs"], self.nodes).tolist()
        require(len(self.outputs) > 0 and type(content["confined"]) is bool, "a model is malformed")
        self.confinement = box(content["box"], self.inputs) if content["confined"] else None

    def require_domain(self, domain: Interval) -> None:
        """A confined model has no value outside its own box."""
        require(len(domain.lo) == self.inputs, "the box does not fit the model")
        if (own := self.confinement) is not None:
            require((own.lo <= domain.lo) & (domain.hi <= own.hi), "the box is larger than the model's own")

    def values(self, points: Floats) -> list[Interval]:
        """Enclose every node at points of shape (n, inputs)."""
        values = [Interval(column) for column in points.T]
        for block in self.blocks.values():
            if isinstance(block, Sum):
                total = Interval(*np.tile(block.bias, (2, len(points), 1)))
                for term in block.terms:
                    part = total[:, term.targets] + term.values(values[term.source])
                    total.lo[:, term.targets], total.hi[:, term.targets] = part.lo, part.hi
                values += [total[:, node] for node in range(len(block.bias))]
            elif isinstance(block, View):
                values.append(mapped(values[block.base], block.a, block.b))
            else:
                value = trace(block.steps, values.__getitem__, INTERVALS)[-1]
                values.append(Interval(*(np.broadcast_to(end, len(points)) for end in (value.lo, value.hi))))
        return values

    def __call__(self, points: Floats) -> Interval:
        """Enclose the outputs: shape (outputs, n)."""
        values = self.values(points)
        return Interval.stack(values[node] for node in self.outputs)


def _read_layer(layer: Json, knots: Floats, nodes: int) -> list[Block]:
    match layer["kind"]:
        case "sum":
            width = integer(fields(layer, "kind width terms", "bias")["width"], 1, MAX_NODES)
            terms = (read_term(term, knots, nodes, width) for term in layer["terms"])
            bias = reals(layer["bias"], width) if "bias" in layer else np.zeros(width)
            return [Sum(tuple(term for term in terms if len(term.targets)), bias)]
        case "affine":
            return [View(node, a, b) for node, a, b in _maps(layer, "scale", "bias", nodes)]
        case "standardise":
            return [
                View(node, 1 / std, -mean / std) for node, mean, std in _maps(layer, "mean", "std", nodes)
            ]
        case "product":
            return [
                _product(indices(group, nodes).tolist()) for group in fields(layer, "kind groups")["groups"]
            ]
        case "formula":
            return [Closed(read_steps(fields(layer, "kind steps")["steps"], nodes))]
    raise Rejected("a kind of layer is unknown")


def _maps(layer: Json, first: str, second: str, nodes: int) -> list[tuple[int, Fraction, Fraction]]:
    sources = indices(fields(layer, f"kind sources {first} {second}")["sources"], nodes).tolist()
    x, y = (map(Fraction, reals(layer[key], len(sources)).tolist()) for key in (first, second))
    return list(zip(sources, x, y, strict=True))


def _product(factors: list[int]) -> Closed:
    steps = [Step("input", (), factors[0])]
    for factor in factors[1:]:
        steps += [Step("input", (), factor), Step("mul", (len(steps) - 1, len(steps)))]
    return Closed(tuple(steps), tuple(factors))


def count_reals(content: object) -> int:
    """How many reals a JSON value holds. A model's size is this count without its top-level box."""
    if isinstance(content, dict):
        content = list(content.values())
    return sum(map(count_reals, content)) if isinstance(content, list) else isinstance(content, float)
