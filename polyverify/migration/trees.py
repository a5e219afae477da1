"""Split trees of format version 1, which only halved boxes or moved to their faces.

The present arithmetic differs from that format's in its last digits, so a leaf that only just met its bound
may now miss it. Such leaves are halved further, and if that does not help the tables are made finer.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from polyverify.arrays import Bools, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.bounds.lowering import MAX_RESOLUTION
from polyverify.checker.network.strict_json import Rejected, require
from polyverify.checker.proof.tree import MAX_TREE_NODES, Kind, ProofTree, unpack
from polyverify.progress import NEVER, Timer
from polyverify.search.branch_and_bound import Branches
from polyverify.search.cover import Cover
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
    old = ProofTree(content, box)
    tree, places = _copied(old)
    failing = []
    for batch in old.walk(size):
        if batch.kind == Kind.FACE and is_monotone is not None:
            good = is_monotone(batch.boxes, old.rows("faces", batch.nodes).T)
        else:
            require(batch.kind == Kind.LEAF, "this claim allows no faces")
            good = holds(batch.boxes)
        failing.append(Branches.of(places[batch.nodes[~good]], batch.boxes[:, ~good]))
    start = Branches.join(failing)
    if not start.count:
        return content
    cover = Cover(box[:, None], lambda x: {"open": ~holds(x)}, size, Timer(NEVER), start=(tree, start))
    cover.facts["open"][:] = True  # a face that is not proved must give way to a split, even if its box holds
    cover.refine(lambda: cover.facts["open"], start.count + len(old.kinds) + _MORE_LEAVES)
    require(~cover.facts["open"], "a bound does not hold on a box of the tree")
    return tree.whole()


def _copied(old: ProofTree) -> tuple[TreeBuilder, Ints]:
    """A tree of halvings and faces as one that can grow, and the number that each old node has in it."""
    tree = TreeBuilder()
    halved, faced = (np.flatnonzero(old.kinds == kind) for kind in (Kind.HALVE, Kind.FACE))
    # The builder numbers nodes as it makes them: the root, all lower halves, all upper halves, all faces.
    lower = old.first_child[halved]
    places = np.argsort(np.concatenate([[0], lower, lower + 1, old.first_child[faced]]))
    tree.branch(places[halved], Kind.HALVE, variables=old.rows("variables", halved)[:, 0])
    tree.branch(places[faced], Kind.FACE, faces=old.rows("faces", faced))
    return tree, places


def on_fine_enough_tables(choices: Json, attempt: Callable[[Json], _Proof]) -> _Proof:
    """What `attempt` gives for the certificate's own choices, or else for finer tables. It raises Rejected."""
    try:
        return attempt(choices)
    except Rejected:
        for factor in (2, 4, 16):
            with suppress(Rejected):
                return attempt(choices | {"resolution": min(factor * choices["resolution"], MAX_RESOLUTION)})
        raise
