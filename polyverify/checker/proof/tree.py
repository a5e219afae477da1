"""Proof trees: boxes that cover a domain by construction (proofs/trees.md, docs/certificates/trees.md).

A box has an interval for each *variable*. The variables are the inputs, and for the Lagrangian rule also the
hidden nodes. A tree says only which boxes there are; what must hold on each is for the claim to check.
"""

import base64
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.network.strict_json import Json, fields, require

MAX_TREE_NODES = 1 << 23
MAX_TREE_DEPTH = 4096
MAX_ARRAY_BYTES = 1 << 28
_MAX_WAITING_SIDES = 1 << 24  # of the boxes that a walk holds at once


class Kind(IntEnum):
    """What a node of a tree is. A claim may give its leaves further kinds, from `MARKED` on."""

    LEAF = 0  # the claim's own enclosures settle the box
    FACE = 1  # one child: a face of the box, on which a monotone function is greatest
    HALVE = 2  # two children, which meet at the middle of one variable's interval
    SPLIT = 3  # two children, which meet at a stated point
    CONTRACT = 4  # one child: a smaller box, outside which the multipliers prove the bound
    LAGRANGIAN = 5  # the multipliers prove the bound
    EMPTY = 6  # the multipliers prove that no point of the domain lies in the box
    MARKED = 7


CHILD_COUNTS = np.array([0, 1, 2, 2, 1, *[0] * 251], dtype=np.int32)
# Each array of a tree, with its type and the kinds of node that have a row in it.
ARRAYS = {
    "variables": ("<u4", (Kind.HALVE, Kind.SPLIT)),
    "points": ("<f8", (Kind.SPLIT,)),
    "faces": ("i1", (Kind.FACE,)),
    "steps": ("u1", (Kind.CONTRACT,)),
    "multipliers": ("<f4", (Kind.CONTRACT, Kind.LAGRANGIAN, Kind.EMPTY)),
}


def unpack(text: str, dtype: str, most_bytes: int) -> Any:
    """An array from base64 of zlib's format."""
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(base64.b64decode(text, validate=True), min(most_bytes, MAX_ARRAY_BYTES) + 1)
    except zlib.error:
        data = b""
    require(stream.eof, "a tree is damaged, or past the limit of its size")
    return np.frombuffer(data, dtype)


def batch_size(nodes: int) -> int:
    """Tuned: how many boxes to take at once through intervals for this many nodes."""
    return max(1, min(4096, (1 << 18) // nodes))


def halves(boxes: Interval, variables: Ints, points: Floats | None = None) -> tuple[Interval, Interval]:
    """Cut boxes of shape (variables, n), each across its own variable, by default in the middle."""
    chosen = np.arange(len(boxes.lo))[:, None] == variables
    cut = np.clip(0.5 * boxes.lo + 0.5 * boxes.hi if points is None else points, boxes.lo, boxes.hi)
    lower = Interval(boxes.lo, np.where(chosen, cut, boxes.hi))
    return lower, Interval(np.where(chosen, cut, boxes.lo), boxes.hi)


def face(boxes: Interval, directions: Ints) -> Interval:
    """Keep the upper end of the sides with direction 1, and the lower end of those with -1."""
    lo = np.where(directions > 0, boxes.hi, boxes.lo)
    return Interval(lo, np.where(directions < 0, boxes.lo, boxes.hi))


def contracted(boxes: Interval, steps: Ints) -> Interval:
    """Move the lower ends up by steps[0] 256ths of their intervals, and the upper ends down by steps[1]."""
    lo = boxes.lo + (boxes.hi - boxes.lo) * (steps[0] / 256)
    hi = boxes.hi + (boxes.lo - boxes.hi) * (steps[1] / 256)
    return Interval(np.clip(lo, boxes.lo, boxes.hi), np.clip(hi, boxes.lo, boxes.hi))


def joined(parts: list[Interval]) -> Interval:
    """Batches of boxes, each of shape (variables, n), as one batch."""
    return Interval.concatenate(parts, axis=1)


@dataclass(frozen=True)
class NodeBatch:
    """Some `nodes` of one `kind`, by their places in the tree, with their boxes of shape (variables, n)."""

    kind: int
    nodes: Ints
    boxes: Interval


class ProofTree:
    """The nodes are listed level by level. `multipliers` is how many of those a Lagrangian node has."""

    def __init__(
        self, content: Json, box: Interval, multipliers: int = 0, most_nodes: int = MAX_TREE_NODES
    ) -> None:
        fields(content, "kinds", " ".join(ARRAYS))
        self.box, self.kinds = box, unpack(content["kinds"], "u1", most_nodes)
        children = CHILD_COUNTS[self.kinds]
        self.first_child = 1 + np.cumsum(children, dtype=np.int32) - children
        require(len(self.kinds) == 1 + children.sum(), "the tree has a hole, or nodes that nothing leads to")
        require(self.first_child > np.arange(len(self.kinds), dtype=np.int32), "the tree is malformed")

        widths = {"faces": len(box.lo), "steps": 2 * len(box.lo), "multipliers": multipliers}
        self._arrays, self._owners = {}, {}
        for name, (dtype, kinds) in ARRAYS.items():
            self._owners[name] = np.flatnonzero(np.isin(self.kinds, kinds))
            shape = len(self._owners[name]), widths.get(name, 1)
            size = shape[0] * shape[1]
            flat = np.zeros(0)
            if name in content:
                flat = unpack(content[name], dtype, size * np.dtype(dtype).itemsize)
            is_whole = len(flat) == size and np.isfinite(flat).all()
            require(is_whole, f"the tree's {name} are miscounted or not finite")
            self._arrays[name] = flat.reshape(shape)
        require(self._arrays["variables"] < len(box.lo), "the tree splits a variable that does not exist")

    def rows(self, name: str, nodes: Ints) -> Any:
        """The rows of one of the `ARRAYS` that belong to these nodes."""
        return self._arrays[name][np.searchsorted(self._owners[name], nodes)]

    def children(self, batch: NodeBatch) -> list[Interval]:
        """The boxes of the nodes' first children and, if they have two, of their second."""
        nodes, boxes = batch.nodes, batch.boxes
        match batch.kind:
            case Kind.FACE:
                return [face(boxes, self.rows("faces", nodes).T)]
            case Kind.CONTRACT:
                return [contracted(boxes, self.rows("steps", nodes).T.reshape(2, -1, len(nodes)))]
            case Kind.HALVE | Kind.SPLIT:
                points = self.rows("points", nodes)[:, 0] if batch.kind == Kind.SPLIT else None
                return list(halves(boxes, self.rows("variables", nodes)[:, 0], points))
        return []

    def walk(self, size: int) -> Iterator[NodeBatch]:
        """Every node that is no split, in batches of at most `size`. Depth first, so that memory stays small."""
        stack = [(np.zeros(1, dtype=np.int64), self.box[:, None], 0)]
        found: dict[int, list[NodeBatch]] = defaultdict(list)
        while stack:
            nodes, boxes, depth = stack.pop()
            require(depth <= MAX_TREE_DEPTH, "the tree is too deep")
            child_nodes, child_boxes = [], []
            for kind in np.unique(self.kinds[nodes]).tolist():
                of_kind = self.kinds[nodes] == kind
                batch = NodeBatch(kind, nodes[of_kind], boxes[:, of_kind])
                for place, child in enumerate(self.children(batch)):
                    child_nodes.append(self.first_child[batch.nodes] + place)
                    child_boxes.append(child)
                if kind not in (Kind.HALVE, Kind.SPLIT):
                    found[kind].append(batch)
            if child_nodes:
                nodes, boxes = np.concatenate(child_nodes), joined(child_boxes)
                for start in range(0, len(nodes), size):
                    stack.append((nodes[start : start + size], boxes[:, start : start + size], depth + 1))
                waiting_sides = len(stack) * min(size, len(nodes)) * len(boxes.lo)
                require(waiting_sides <= _MAX_WAITING_SIDES, "the tree is too large")
            for kind in list(found):
                waiting = sum(len(batch.nodes) for batch in found[kind])
                if not stack or len(found[kind]) > 256 or waiting >= size:
                    yield from regrouped(found.pop(kind), size)


def regrouped(batches: list[NodeBatch], size: int) -> Iterator[NodeBatch]:
    """The same nodes in batches of at most `size`, which take the first one's kind."""
    if not batches:
        return
    nodes = np.concatenate([batch.nodes for batch in batches])
    boxes = joined([batch.boxes for batch in batches])
    for start in range(0, len(nodes), size):
        yield NodeBatch(batches[0].kind, nodes[start : start + size], boxes[:, start : start + size])


def leaves(tree: Json, box: Interval, size: int) -> Iterator[Interval]:
    """Batches of boxes that cover `box`, from a tree that has only splits and plain leaves."""
    for batch in ProofTree(tree, box).walk(size):
        require(batch.kind == Kind.LEAF, "the tree uses a rule that this claim does not allow")
        yield batch.boxes
