"""Split trees of format version 1, which only halved boxes or moved to their faces.

The present arithmetic differs from that format's in its last digits, so a leaf that only just met its bound
may now miss it. Such leaves are halved further, and if that does not help the tables are made finer.
"""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from polyverify.arrays import Bools, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.network.strict_json import Rejected, require
from polyverify.checker.proof.tree import (
    MAX_TREE_NODES,
    Kind,
    NodeBatch,
    ProofTree,
    halves,
    joined,
    regrouped,
    unpack,
)
from polyverify.search.trees import TreeBuilder, pack

_MORE_LEAVES = 4096  # and as many again as the tree had
_Proof = TypeVar("_Proof")


def with_new_trees(content: Any) -> Any:
    """Any part of a proof, with each tree in it written in the present form."""
    if isinstance(content, list):
        return list(map(with_new_trees, content))
    if not isinstance(content, dict):
        return content
    if content.keys() != {"codes", "faces"}:
        return {key: with_new_trees(value) for key, value in content.items()}
    codes = unpack(content["codes"], "<u2", 2 * MAX_TREE_NODES)  # from 2 on, a code halves side code - 2
    faces = unpack(content["faces"], "i1", 16 * MAX_TREE_NODES)
    return pack(np.minimum(codes, Kind.HALVE), variables=codes[codes >= 2] - 2, faces=faces)


def refined(
    content: Json,
    box: Interval,
    size: int,
    holds: Callable[[Interval], Bools],
    is_monotone: Callable[[Interval, Ints], Bools] | None = None,
) -> Json:
    """The tree, with more splits wherever a leaf does not hold or a face is not proved. `size` is a batch's."""
    old, new = ProofTree(content, box), TreeBuilder()
    places = np.zeros(len(old.kinds), dtype=np.int64)  # of each old node in the new tree, or -1
    places[1:], failing = -1, []
    stack = [NodeBatch(0, np.zeros(1, dtype=np.int64), box[:, None])]
    while stack:
        level = stack.pop()
        below = []
        for kind in map(Kind, np.unique(old.kinds[level.nodes])):
            own = old.kinds[level.nodes] == kind
            batch = NodeBatch(kind, level.nodes[own], level.boxes[:, own])
            if kind == Kind.HALVE:
                good = np.ones(len(batch.nodes), dtype=bool)
            elif kind == Kind.FACE and is_monotone is not None:
                good = is_monotone(batch.boxes, old.rows("faces", batch.nodes).T)
            else:
                require(kind == Kind.LEAF, "this claim allows no faces")
                good = holds(batch.boxes)
            failing.append(NodeBatch(kind, places[batch.nodes[~good]], batch.boxes[:, ~good]))
            if kind != Kind.LEAF and good.any():
                below.append(
                    _copy_children(old, new, places, NodeBatch(kind, batch.nodes[good], batch.boxes[:, good]))
                )
        stack += regrouped(below, size)
    _halve_until(new, list(regrouped(failing, size)), box, holds, size, _MORE_LEAVES + len(old.kinds))
    return new.whole()


def _copy_children(old: ProofTree, new: TreeBuilder, places: Ints, batch: NodeBatch) -> NodeBatch:
    name = "faces" if batch.kind == Kind.FACE else "variables"
    rows = old.rows(name, batch.nodes)
    boxes = old.children(batch)
    children = np.concatenate([old.first_child[batch.nodes] + place for place in range(len(boxes))])
    places[children] = new.branch(places[batch.nodes], Kind(batch.kind), **{name: rows})
    return NodeBatch(0, children, joined(boxes))


def _halve_until(
    tree: TreeBuilder,
    failing: list[NodeBatch],
    box: Interval,
    holds: Callable[[Interval], Bools],
    size: int,
    most: int,
) -> None:
    widths, first = np.where(box.hi > box.lo, box.hi - box.lo, np.inf)[:, None], tree.size
    while failing:
        batch = failing.pop()
        lo, hi = batch.boxes.lo, batch.boxes.hi
        shares = np.where(hi - lo > 1e-15 * np.abs(lo), (hi - lo) / widths, 0)
        require(
            tree.size - first < most and (shares.max(axis=0) > 1e-9).all(),
            "a bound does not hold on a box of the tree",
        )
        sides = shares.argmax(axis=0)
        nodes, boxes = (
            tree.branch(batch.nodes, Kind.HALVE, variables=sides[:, None]),
            joined(list(halves(batch.boxes, sides))),
        )
        good = holds(boxes)
        failing += regrouped([NodeBatch(0, nodes[~good], boxes[:, ~good])], size)


def _finer(choices: Json) -> Iterator[Json]:
    for factor in (2, 4, 16):
        yield choices | {"resolution": min(factor * choices["resolution"], MAX_RESOLUTION)}


def on_fine_enough_tables(choices: Json, attempt: Callable[[Json], _Proof]) -> _Proof:
    """What `attempt` gives for the certificate's own choices, or else for finer tables. It raises Rejected."""
    try:
        return attempt(choices)
    except Rejected as refusal:
        for finer in _finer(choices):
            try:
                return attempt(finer)
            except Rejected:
                continue
        raise refusal from None
