"""Limits on the time and memory that checking an audit may take (docs/certificates/audit.md)."""

import base64
import zlib

from polyverify.checker.network.strict_json import Json, Rejected, require

MAX_WORK = 1 << 35
MAX_NODES_OF_A_TREE = 1 << 21
MAX_SHARED_STEPS = 1 << 19
CALL = 1000  # what one pass over an array costs in units of work, however short the array is


class Work:
    """Counts the work on one bundle. A unit is about one interval addition or product on one cell."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self.spent = 0

    def spend(self, units: int) -> None:
        self.spent += units
        if self.spent > self.limit:
            raise Rejected(f"the audit is past the limit of {self.limit} units of work")


def node_count(tree: Json) -> int:
    """The size of a split tree. One that is past the limit is rejected before it is unpacked."""
    most = 2 * MAX_NODES_OF_A_TREE  # a node takes two bytes
    try:
        codes, faces = (
            zlib.decompressobj().decompress(base64.b64decode(tree[key]), most + 1)
            for key in ("codes", "faces")
        )
    except zlib.error as error:
        raise Rejected("a tree is damaged") from error
    require(len(codes) <= most, f"a tree is past the limit of {MAX_NODES_OF_A_TREE} nodes")
    require(not faces, "this claim allows no faces")
    return len(codes) // 2
