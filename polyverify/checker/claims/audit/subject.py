"""One gate with its region, and what is known about their signs on cells and at points."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, bracket
from polyverify.checker.arithmetic.transcendental import ends_hull
from polyverify.checker.claims.audit.algebra import Algebra, Polynomial, rational
from polyverify.checker.claims.audit.circuits import Signs
from polyverify.checker.claims.audit.exclusions import Exclusion, ceiling
from polyverify.checker.claims.audit.recognition import Recogniser
from polyverify.checker.claims.audit.terms import Enclosure, Terms
from polyverify.checker.network.formula import Step
from polyverify.checker.network.strict_json import require

MAX_AXES = 8
MAX_TABLE_ATOMS = 8
Point = list[Fraction]


def decimals(values: Any) -> Point:
    """Like a literal, an end of the box or a coordinate means its shortest decimal form."""
    return [Fraction(repr(float(value))) for value in values]


def around(*points: Point) -> Interval:
    """One cell that holds the points."""
    ends = np.array([[bracket(value) for value in point] for point in points])
    return Interval(ends[:, :, 0].min(axis=0)[:, None], ends[:, :, 1].max(axis=0)[:, None])


def strict_signs(values: Interval) -> Signs:
    """0 where the sign is unknown."""
    return np.asarray((values.lo > 0).astype(np.int8) - (values.hi < 0), dtype=np.int8)


def split_gate(steps: Sequence[Step]) -> tuple[Fraction | None, Sequence[Step]] | None:
    """κ and the steps of G, if these are the steps of σ(κG) or, with no κ, of step(G)."""
    if steps[-1].operation != "call" or steps[-1].parameter not in ("sigmoid", "step"):
        return None
    (inner,) = steps[-1].operands
    if steps[-1].parameter == "step":
        return None, steps[: inner + 1]
    if steps[inner].operation == "mul":
        for factor, rest in (steps[inner].operands, steps[inner].operands[::-1]):
            if steps[factor].operation == "const" and steps[factor].parameter > 0:
                return steps[factor].parameter, steps[: rest + 1]
    return Fraction(1), steps[: inner + 1]


def threshold(kappa: Fraction, tolerance: float) -> Interval:
    """The gate is more than the tolerance from 0 and from 1 exactly where |G| is below this."""
    odds = Interval.exact(1 / decimals([tolerance])[0] - 1)
    return ends_hull("log", odds) / Interval.exact(kappa)


class Subject:
    """`gate` and `region` are the places of G and R. Cells have only the `axes` that these read."""

    def __init__(self, region: Sequence[Step], gate: Sequence[Step], box: Interval) -> None:
        self.region_steps, self.full_box = region, box
        self.axes = sorted({step.parameter for step in (*region, *gate) if step.operation == "input"})
        require(1 <= len(self.axes) <= MAX_AXES, f"a gate must read from 1 to {MAX_AXES} inputs")
        self.ends = decimals(box.lo[self.axes]), decimals(box.hi[self.axes])
        require(box.lo[self.axes] < box.hi[self.axes], "the box is flat")
        self.box = around(*self.ends)
        self.widths: Floats = self.box.hi - self.box.lo
        self.terms = Terms()
        self.region, self.gate = (self.terms.include(steps, self.axes) for steps in (region, gate))
        guards = [place for place, step in enumerate(self.terms.steps) if step.operation == "guard"]
        self.algebra = Algebra(self.terms, len(self.axes))
        self._recogniser = Recogniser(self.algebra)
        self.circuit, self.circuits, self.atoms = (
            self._recogniser.circuit,
            self._recogniser.circuits,
            self._recogniser.atoms,
        )
        self.roots = self.circuit(self.region), self.circuit(self.gate)
        self.outlines = self.terms.outline(self.region), self.terms.outline(self.gate)
        self.exclusions: list[Exclusion] = []
        for guard in guards:
            if self._is_nonnegative(self.terms.steps[guard].operands[0]):
                self.terms.clipped.add(guard)

    def _is_nonnegative(self, place: int) -> bool:
        if self.terms.values([place], self.box).lo >= 0:
            return True
        if (p := self.algebra.polynomial(place)) is not None and (
            str(p) in self.algebra.nonnegative or ceiling(self.algebra, -p) <= 0
        ):
            return True
        return bool(
            Survey(self, [self.circuit(place)], self.box).always(lambda sign: sign >= 0, inside=True)[0]
        )

    @cached_property
    def batch(self) -> int:
        """Tuned: cells per pass."""
        return max(64, min(8192, (1 << 22) // (len(self.terms.steps) * (1 + len(self.axes)))))

    def combination(self, weights: Mapping[int, Fraction]) -> Polynomial:
        terms = (rational(weight) * self.atoms[atom].polynomial for atom, weight in weights.items())
        return sum(terms, start=self.algebra.ring.constant(0))

    def exclude(self, weights: Mapping[int, Fraction]) -> bool:
        """Record an exclusion if it is true."""
        most = ceiling(self.algebra, self.combination(weights))
        if true := bool(weights) and all(weights.values()) and most <= 0:
            self.exclusions.append(Exclusion(weights, most < 0))
        return true

    def _side(self, atom: int) -> int:
        """1 or -1 for a linear atom that is never of the other sign on the box; else 0."""
        p = self.atoms[atom].polynomial
        if not self.algebra.in_inputs(p) or p.total_degree() != 1:
            return 0
        corners = map(list, product(*zip(*self.ends, strict=True)))
        values: list[Any] = [self.algebra.value(p, corner, self.box) for corner in corners]
        return int(min(values) >= 0) - int(max(values) <= 0)

    def table(self, atoms: Sequence[int], inside: bool = False) -> tuple[dict[int, Signs], int]:
        """Every pattern of these atoms' signs that is not excluded, and their count. `inside`: in the box."""
        rows = np.array(list(product((-1, 0, 1), repeat=len(atoms))), dtype=np.int8)
        signs, possible = dict(zip(atoms, rows.T, strict=True)), np.ones(len(rows), dtype=bool)
        for exclusion in self.exclusions:
            if exclusion.weights.keys() <= signs.keys():
                possible &= ~exclusion.forbids(signs)
        for atom in atoms if inside else ():
            possible &= signs[atom] * self._side(atom) >= 0
        return {atom: column[possible] for atom, column in signs.items()}, int(possible.sum())

    def enclose(self, atoms: Sequence[int], cells: Interval) -> Enclosure:
        found = self.terms.enclose([self.atoms[atom].place for atom in atoms], cells)
        kept = np.array([self.atoms[atom].sign > 0 for atom in atoms], dtype=bool)[:, None]
        values, middle = (part.where(kept, -part) for part in (found.values, found.middle))
        return Enclosure(values, found.slopes.where(kept[:, None], -found.slopes), middle)

    def defined(self, cells: Interval, gate: bool = True) -> Bools:
        """Where R, and if asked G, are defined and continuous."""
        return np.asarray(self.terms.values(self.outlines[: 1 + gate], cells).defined.all(axis=0))

    def atom_signs(self, point: Point) -> dict[int, float]:
        """The sign at a point of each atom of R and G, where 0 is exact and NaN is unknown."""
        atoms, signs = self.circuits.atoms(self.roots), {}
        values = self.terms.values([self.atoms[atom].place for atom in atoms], around(point))
        for atom, sign, size in zip(atoms, strict_signs(values)[:, 0], values.magnitude[:, 0], strict=True):
            signs[atom] = float(sign * self.atoms[atom].sign) if sign or size == 0 else math.nan
            if math.isnan(signs[atom]):
                exact = self.algebra.value(self.atoms[atom].polynomial, point, around(point))
                signs[atom] = math.nan if exact is None else float((exact > 0) - (exact < 0))
        return signs

    def signs_at(self, point: Point) -> tuple[int, int]:
        """The signs of R and G at a point; 0 if zero, unknown or undefined."""
        known = {atom: np.nan_to_num(sign) for atom, sign in self.atom_signs(point).items()}
        values, defined = self.circuits.evaluate(self.roots, known, 1), self.defined(around(point))[0]
        return int(values[self.roots[0]][0] * defined), int(values[self.roots[1]][0] * defined)

    def contains(self, point: Point) -> bool:
        return all(lo <= x <= hi for x, lo, hi in zip(point, *self.ends, strict=True))


class Survey:
    """Some circuits on some cells. It says nothing about points where their formulas are undefined."""

    def __init__(self, subject: Subject, roots: Sequence[int], cells: Interval) -> None:
        self.subject, self.roots, self.cells, self.count = subject, roots, cells, cells.lo.shape[1]
        self.rows = {atom: row for row, atom in enumerate(subject.circuits.atoms(roots))}
        self.atoms = subject.enclose(list(self.rows), cells)
        states = dict(zip(self.rows, strict_signs(self.atoms.values), strict=True))
        self.signs = subject.circuits.evaluate(roots, states, self.count)
        self._live = subject.circuits.live(roots, self.signs)
        live_atoms = [self._live[subject.circuits.atom(atom)] for atom in self.rows]
        self.live: Bools = np.array(live_atoms, dtype=bool).reshape(len(self.rows), self.count)

    @cached_property
    def groups(self) -> dict[tuple[int, ...], Ints]:
        """The cells, by what the circuits come to on them."""
        circuits, nodes, live = (
            self.subject.circuits,
            np.array(list(self._live)),
            np.array([*self._live.values()]),
        )
        # What decides that: the roots, and the operands of live nodes.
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

        `generic` asks this only on a dense set: it leaves out the atoms' zeros, where those are thin.
        """
        subject, passed = self.subject, np.zeros(self.count, dtype=bool)
        for local, cells in self.groups.items():
            atoms = subject.circuits.atoms(local)
            if len(local) == 2 and local[0] == local[1]:
                passed[cells] = all(test(sign, sign) for sign in (-1, 0, 1))
            elif len(atoms) <= MAX_TABLE_ATOMS:
                signs, count = subject.table(atoms, inside)
                values = subject.circuits.evaluate(local, signs, count)
                fine = test(*(values[root] for root in local))
                passed[cells] = fine.all()
                if generic and all(np.any([fine, *(signs[atom] == 0 for atom in atoms)], axis=0)):
                    passed[cells] |= np.all([self._thin(atom, cells) for atom in atoms], axis=0)
        return passed

    def _thin(self, atom: int, cells: Ints) -> Bools:
        """Where an atom's zeros fill no open set: it is a polynomial, or strictly monotone along an axis."""
        monotone = (self.atoms.slopes[self.rows[atom]].mignitude[:, cells] > 0).any(axis=0)
        return np.asarray(monotone | self.subject.algebra.in_inputs(self.subject.atoms[atom].polynomial))


def alike(marks: Signs) -> Iterator[Ints]:
    """The numbers of the columns, in groups of equal columns."""
    keys = np.ascontiguousarray(marks.T).view(f"V{len(marks)}").ravel()
    order = np.argsort(keys, kind="stable")
    yield from np.split(order, 1 + np.flatnonzero(keys[order][1:] != keys[order][:-1])) if len(keys) else ()
