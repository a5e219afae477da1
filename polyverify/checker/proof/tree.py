"""Split trees: boxes that cover the domain by construction (proofs/trees.md)."""

import base64
import zlib
from collections.abc import Callable, Iterator

import numpy as np

from polyverify.checker.arithmetic.interval import Floats, Interval, Ints
from polyverify.checker.network.strict_json import Json, fields, require

LEAF, FACE, SPLIT = 0, 1, 2  # the code SPLIT + i halves side i
MAX_TREE_NODES = 1 << 25
MAX_TREE_DEPTH = 4096
_BATCH_VALUES = 1 << 20


def _unpack(text: str, dtype: str) -> Ints:
    stream = zlib.decompressobj()
    try:
        data = stream.decompress(base64.b64decode(text, validate=True), 2 * MAX_TREE_NODES)
    except zlib.error:
        data = b""
    require(stream.eof, "a tree is damaged or too large")
    return np.frombuffer(data, dtype).astype(np.int64)


def batch_size(nodes: int) -> int:
    """Tuned: boxes per pass through a program with this many nodes."""
    return max(1, min(4096, _BATCH_VALUES // (4 * nodes)))


def halves(boxes: Interval, sides: Ints) -> tuple[Interval, Interval]:
    """Cut boxes of shape (inputs, count), each across its own side. The halves share the cut."""
    cut = np.arange(len(boxes.lo))[:, None] == sides
    middle: Floats = np.clip(0.5 * boxes.lo + 0.5 * boxes.hi, boxes.lo, boxes.hi)
    return Interval(boxes.lo, np.where(cut, middle, boxes.hi)), Interval(
        np.where(cut, middle, boxes.lo), boxes.hi
    )


def face(boxes: Interval, directions: Ints) -> Interval:
    """Keep the upper end of the sides with direction 1, and the lower end of those with -1."""
    return Interval(
        np.where(directions > 0, boxes.hi, boxes.lo), np.where(directions < 0, boxes.lo, boxes.hi)
    )


def joined(parts: list[Interval]) -> Interval:
    return Interval(np.hstack([part.lo for part in parts]), np.hstack([part.hi for part in parts]))


def leaves(
    tree: Json, box: Interval, batch: int, slopes: Callable[[Interval], Interval] | None = None
) -> Iterator[Interval]:
    """Batches of boxes that cover `box` or, with faces, hold the supremum of the function that has `slopes`."""
    codes = _unpack(fields(tree, "codes faces")["codes"], "<u2")
    faces = _unpack(tree["faces"], "i1").reshape(-1, len(box.lo))
    children = np.minimum(codes, 2)
    first_child, face_number = 1 + np.cumsum(children) - children, np.cumsum(codes == FACE) - 1
    require(len(codes) == 1 + children.sum(), "the tree has a hole, or nodes that nothing leads to")
    require((first_child > np.arange(len(codes))) & (codes < SPLIT + len(box.lo)), "the tree is malformed")
    require(len(faces) == (codes == FACE).sum(), "the tree's faces are miscounted")

    stack, found = [(np.zeros(1, dtype=np.int64), box[:, None], 0)], []
    while stack:
        nodes, boxes, depth = stack.pop()
        require(depth <= MAX_TREE_DEPTH, "the tree is too deep")
        code = codes[nodes]
        found.append(boxes[:, code == LEAF])
        splits, shrinks = code >= SPLIT, code == FACE
        parts = list(halves(boxes[:, splits], code[splits] - SPLIT))
        if shrinks.any():
            require(slopes is not None, "this claim allows no faces")
            assert slopes is not None
            directions, slope = faces[face_number[nodes[shrinks]]].T, slopes(boxes[:, shrinks])
            monotone = np.where(directions > 0, slope.lo >= 0, slope.hi <= 0) | (directions == 0)
            require(monotone, "a box is shrunk along a side on which the function is not proved monotone")
            parts.append(face(boxes[:, shrinks], directions))
        left = first_child[nodes]
        nodes, boxes = np.concatenate([left[splits], left[splits] + 1, left[shrinks]]), joined(parts)
        stack += [
            (nodes[i : i + batch], boxes[:, i : i + batch], depth + 1) for i in range(0, len(nodes), batch)
        ]
        if not stack or len(found) > 256 or sum(part.lo.shape[1] for part in found) >= batch:
            boxes, found = joined(found), []
            yield from (boxes[:, i : i + batch] for i in range(0, boxes.lo.shape[1], batch))
