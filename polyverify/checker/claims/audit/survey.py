"""What interval arithmetic shows about the signs of some circuits on a batch of cells."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Interval, Ints
from polyverify.checker.claims.audit.circuits import Signs

if TYPE_CHECKING:
    from polyverify.checker.claims.audit.gate import Gate

MAX_TABLE_ATOMS = 8


def strict_signs(values: Interval) -> Signs:
    """1 where an interval is positive, -1 where it is negative, and 0 where its sign is unknown."""
    return np.asarray((values.lo > 0).astype(np.int8) - (values.hi < 0), dtype=np.int8)


class Survey:
    """The circuits `roots` on some cells. It says nothing about points where their formulas are undefined.

    `atoms` encloses each atom, in the row that `rows` gives. `signs` has each node's sign, or 0 if unknown.
    An atom is `live` on a cell if its sign is unknown there and may still change that of a root.
    """

    def __init__(self, gate: "Gate", roots: Sequence[int], cells: Interval) -> None:
        self.gate, self.roots, self.cells = gate, roots, cells
        self.count = cells.lo.shape[1]
        self.rows = {atom: row for row, atom in enumerate(gate.circuits.atoms(roots))}
        self.atoms = gate.terms.enclose(list(self.rows), cells)
        states = dict(zip(self.rows, strict_signs(self.atoms.values), strict=True))
        self.signs = gate.circuits.evaluate(roots, states, self.count)
        self._live = gate.circuits.live(roots, self.signs)
        live_atoms = [self._live[gate.circuits.atom(atom)] for atom in self.rows]
        self.live: Bools = np.array(live_atoms, dtype=bool).reshape(len(self.rows), self.count)

    @cached_property
    def groups(self) -> dict[tuple[int, ...], Ints]:
        """The numbers of the cells, grouped by the smaller circuits that the roots reduce to on them."""
        circuits = self.gate.circuits
        nodes = np.array(list(self._live))
        live = np.array(list(self._live.values()))
        # Cells reduce alike if they agree on the roots and on the operands of the live nodes.
        marks = [self.signs[root] for root in self.roots]
        for node in nodes[live.any(axis=1)].tolist():
            kind, a, b = circuits.nodes[node]
            if kind in ("and", "times"):
                marks.append(self._live[node] * (5 + 3 * self.signs[a] + self.signs[b]))
        found: dict[tuple[int, ...], list[Ints]] = {}
        for cells in alike(np.array(marks, dtype=np.int8)):
            local = circuits.restricted(self.roots, nodes[live[:, cells[0]]].tolist(), self.signs, cells[0])
            found.setdefault(local, []).append(cells)
        return {local: np.concatenate(parts) for local, parts in found.items()}

    def always(self, test: Callable[..., Any], inside: bool = False, generic: bool = False) -> Bools:
        """Where the circuits' signs pass a test for all possible signs of the atoms.

        `inside` asks this only of points in the box.
        `generic` asks it only on a dense set: it leaves out the atoms' zeros, where those are thin.
        """
        gate = self.gate
        passed = np.zeros(self.count, dtype=bool)
        for local, cells in self.groups.items():
            atoms = gate.circuits.atoms(local)
            if len(local) == 2 and local[0] == local[1]:
                passed[cells] = all(test(sign, sign) for sign in (-1, 0, 1))
            elif len(atoms) <= MAX_TABLE_ATOMS:
                signs, count = gate.table(atoms, inside)
                values = gate.circuits.evaluate(local, signs, count)
                fine = test(*(values[root] for root in local))
                passed[cells] = fine.all()
                if generic and all(np.any([fine, *(signs[atom] == 0 for atom in atoms)], axis=0)):
                    passed[cells] |= np.all([self._thin(atom, cells) for atom in atoms], axis=0)
        return passed

    def _thin(self, atom: int, cells: Ints) -> Bools:
        """Where an atom's zeros fill no open set: it is a polynomial, or strictly monotone along an axis."""
        algebra = self.gate.algebra
        monotone = (self.atoms.slopes[self.rows[atom]].mignitude[:, cells] > 0).any(axis=0)
        return np.asarray(monotone | algebra.in_inputs(algebra.polynomial(atom)))


def alike(marks: Signs) -> Iterator[Ints]:
    """The numbers of the columns, in groups of equal columns."""
    keys = np.ascontiguousarray(marks.T).view(f"V{len(marks)}").ravel()
    order = np.argsort(keys, kind="stable")
    if len(keys):
        yield from np.split(order, 1 + np.flatnonzero(keys[order][1:] != keys[order][:-1]))
