"""Growing a proof tree, and writing it as a certificate holds it (docs/certificates/trees.md)."""

import base64
import zlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from polyverify.arrays import Floats, Ints, Json
from polyverify.checker.proof.tree import ARRAYS, CHILD_COUNTS, Kind, ProofTree, joined


def pack(kinds: Any, **arrays: Any) -> Json:
    """A tree from its nodes' kinds in level order, and those of its `ARRAYS` that have rows."""
    typed = {"kinds": np.asarray(kinds).astype("u1")}
    typed |= {
        name: np.asarray(rows).astype(ARRAYS[name][0]) for name, rows in arrays.items() if np.size(rows)
    }
    return {name: base64.b64encode(zlib.compress(rows.tobytes(), 3)).decode() for name, rows in typed.items()}


SINGLE_LEAF = pack([Kind.LEAF])


def leaf_boxes(tree: ProofTree, kind: int) -> Floats:
    """The boxes of a tree's leaves of one kind, in level order: shape (n, inputs, 2)."""
    batches = [batch for batch in tree.walk(1 << 16) if batch.kind == kind]
    boxes = joined([tree.box[:, None][:, :0], *(batch.boxes for batch in batches)])
    nodes = np.concatenate([[], *(batch.nodes for batch in batches)])
    return np.stack([boxes.lo.T, boxes.hi.T], axis=2)[np.argsort(nodes)]


class TreeBuilder:
    """Nodes are numbered as they are made, from the root's 0. A node is a leaf until it is given children."""

    def __init__(self) -> None:
        self.size = 1
        self._leaf_kinds: list[tuple[Ints, Ints | int]] = []
        self._bounds: list[tuple[Ints, Floats]] = []
        self._steps: list[tuple[int, Ints, Ints, Floats | None]] = []  # kind, parents, children, dropped
        self._rows: dict[str, list[tuple[Ints, Any]]] = defaultdict(list)

    def mark(
        self, nodes: Ints, kinds: Ints | int = Kind.LEAF, uppers: Floats | None = None, **rows: Any
    ) -> None:
        """Say what some nodes are as leaves, which upper bounds (n, k) they then prove, and their `ARRAYS` rows."""
        self._leaf_kinds.append((nodes, kinds))
        if uppers is not None:
            self._bounds.append((nodes, uppers))
        for name, array in rows.items():
            self._rows[name].append((nodes, array))

    def branch(self, nodes: Ints, kind: Kind, dropped: Floats | None = None, **rows: Any) -> Ints:
        """Give nodes their children: all the first ones, then any second ones.

        `dropped` has upper bounds on the part of each box that its children leave out.
        """
        children = self.size + np.arange(CHILD_COUNTS[kind] * len(nodes))
        self.size += len(children)
        self._steps.append((kind, nodes, children.reshape(CHILD_COUNTS[kind], -1).T, dropped))
        for name, array in rows.items():
            self._rows[name].append((nodes, array))
        return children

    def _shape(self, leaves: Any = None) -> tuple[Ints, Ints]:
        """The nodes in level order and every node's kind, with the subtrees below `leaves` cut off."""
        kinds, children = np.full(self.size, Kind.LEAF), np.zeros((self.size, 2), dtype=np.int64)
        for nodes, marked in self._leaf_kinds:
            kinds[nodes] = marked
        for kind, parents, below, _ in self._steps:
            children[parents] = below
            kinds[parents if leaves is None else parents[~leaves[parents]]] = kind
        levels = [np.zeros(1, dtype=np.int64)]
        while len(level := levels[-1]):
            levels.append(children[level][CHILD_COUNTS[kinds[level], None] > np.arange(2)])
        return np.concatenate(levels), kinds

    def _packed(self, order: Ints, kinds: Ints) -> Json:
        """The nodes of `order` with their rows of each array, as a certificate holds them."""
        arrays = {}
        for name, parts in self._rows.items():
            nodes, rows = (np.concatenate(array) for array in zip(*parts, strict=True))
            places = np.zeros(self.size, dtype=np.int64)
            places[nodes] = np.arange(len(nodes))
            arrays[name] = rows[places[order[np.isin(kinds[order], ARRAYS[name][1])]]]
        return pack(kinds[order], **arrays)

    def level_order(self) -> Ints:
        """The nodes in the order in which `whole` lists them."""
        return self._shape()[0]

    def whole(self) -> Json:
        """The tree with every node, as a certificate holds it."""
        return self._packed(*self._shape())

    def pruned(self, excess: Callable[[Floats], Floats]) -> tuple[Json, Floats, int]:
        """The smallest tree with the least `excess` of its bounds; those bounds; and the nodes to be checked."""
        uppers, dropped = np.full((2, self.size, self._bounds[0][1].shape[1]), [[[np.inf]], [[-np.inf]]])
        for nodes, proved in self._bounds:
            uppers[nodes] = proved
        as_leaf = excess(uppers)
        reached = as_leaf.copy()
        for _, parents, children, left_out in reversed(self._steps):
            below = reached[children].max(axis=1)
            if left_out is not None:
                dropped[parents], below = left_out, np.maximum(below, excess(left_out))
            reached[parents] = np.minimum(as_leaf[parents], below)
        order, kinds = self._shape(as_leaf <= reached[0])
        counts = CHILD_COUNTS[kinds[order]]
        bounds = np.where(counts[:, None] == 0, uppers[order], dropped[order]).max(axis=0)
        return self._packed(order, kinds), bounds, int((counts < 2).sum())
