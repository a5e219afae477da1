"""The sign of a formula as a circuit over the signs of atoms (proofs/signs.md)."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyverify.checker.claims.audit.limits import CALL, Work

Signs = NDArray[np.int8]
TRUE = 1


class Circuits:
    """A circuit is the number of a node, negated for its negation. An atom is known by its step's place.

    "and" is the minimum of two signs and "times" their product. If 0 stands for an unknown sign, a result
    other than 0 holds whatever the unknown signs are.
    """

    def __init__(self, work: Work) -> None:
        self.work = work
        self.nodes: list[tuple[str, int, int]] = [("const", 0, 0), ("const", 1, 0)]
        self._numbers: dict[tuple[str, int, int], int] = {}

    def _node(self, kind: str, a: int, b: int) -> int:
        """The number of a node, which is appended unless an equal one is there."""
        if self._numbers.setdefault((kind, a, b), len(self.nodes)) == len(self.nodes):
            self.nodes.append((kind, a, b))
        return self._numbers[kind, a, b]

    def atom(self, place: int) -> int:
        """The circuit for the sign of the step at this place."""
        return self._node("atom", place, 0)

    def both(self, a: int, b: int) -> int:
        """The circuit for the minimum of two signs, with constants folded."""
        if -TRUE in (a, b):
            return -TRUE
        if TRUE in (a, b) or a == b:
            return b if a == TRUE else a
        return self._node("and", min(a, b), max(a, b))

    def times(self, a: int, b: int) -> int:
        """The circuit for the product of two signs, with constants folded."""
        if min(abs(a), abs(b)) <= TRUE:
            return a * b
        return (1 if a * b > 0 else -1) * self._node("times", min(abs(a), abs(b)), max(abs(a), abs(b)))

    def under(self, roots: Iterable[int]) -> list[int]:
        """The nodes that these circuits use, each after its operands."""
        seen = {abs(root) for root in roots}
        pending = list(seen)
        while pending:
            kind, a, b = self.nodes[pending.pop()]
            fresh = {abs(a), abs(b)} - seen if kind in ("and", "times") else set()
            seen |= fresh
            pending += fresh
        self.work.spend(len(seen) * CALL // 10)
        return sorted(seen)

    def atoms(self, roots: Iterable[int]) -> list[int]:
        """The places of the atoms that these circuits use."""
        return [self.nodes[node][1] for node in self.under(roots) if self.nodes[node][0] == "atom"]

    def evaluate(self, roots: Iterable[int], signs: Mapping[int, Any], count: int) -> dict[int, Signs]:
        """The sign of every node and of its negation, from `count` signs of each atom."""
        values: dict[int, Signs] = {}
        nodes = self.under(roots)
        self.work.spend(len(nodes) * count // 10)
        for node in nodes:
            kind, a, b = self.nodes[node]
            if kind in ("and", "times"):
                value = np.minimum(values[a], values[b]) if kind == "and" else values[a] * values[b]
            else:
                value = np.full(count, a if kind == "const" else signs[a], dtype=np.int8)
            values[-node], values[node] = -value, value
        return values

    def live(self, roots: Iterable[int], values: Mapping[int, Signs]) -> dict[int, Any]:
        """Where each node can still change a root: its sign is unknown, and so are all on some path to the root."""
        live = {node: np.zeros(len(values[node]), dtype=bool) for node in self.under(roots)}
        for root in roots:
            live[abs(root)] = values[root] == 0
        for node in reversed(live):
            kind, a, b = self.nodes[node]
            if kind in ("and", "times"):
                for operand in (abs(a), abs(b)):
                    live[operand] = live[operand] | live[node] & (values[operand] == 0)
        return live

    def restricted(
        self, roots: Iterable[int], live: list[int], values: Mapping[int, Signs], cell: int
    ) -> tuple[int, ...]:
        """The circuits on one cell, with every node that is not `live` replaced by its known sign."""
        self.work.spend(len(live) * CALL // 10)
        new: dict[int, int] = {}

        def operand(node: int) -> int:
            return new[node] if node in new else int(values[node][cell])

        for node in live:
            kind, a, b = self.nodes[node]
            join = {"and": self.both, "times": self.times}.get(kind)
            new[node] = join(operand(a), operand(b)) if join else node
            new[-node] = -new[node]
        return tuple(map(operand, roots))

    def polarities(self, root: int) -> dict[int, int] | None:
        """For each atom, 1 if the circuit rises with it and -1 if it falls.

        It is None if the circuit has a product or a constant, or uses a node both plain and negated.
        """
        reached = {root}
        found = {}
        for node in reversed(self.under([root])):
            kind, a, b = self.nodes[node]
            sign = 1 if node in reached else -1
            if kind in ("const", "times") or -sign * node in reached:
                return None
            if kind == "atom":
                found[a] = sign
            else:
                reached |= {sign * a, sign * b}
        return found
