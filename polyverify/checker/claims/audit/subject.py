"""One gate with its region, and what is known about their signs on cells and at points."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, bracket
from polyverify.checker.arithmetic.transcendental import ends_hull
from polyverify.checker.claims.audit.circuits import Signs
from polyverify.checker.claims.audit.identities import Identities
from polyverify.checker.claims.audit.limits import CALL
from polyverify.checker.claims.audit.survey import Survey, strict_signs
from polyverify.checker.network.formula import Step
from polyverify.checker.network.strict_json import Json, as_written, point_in, require
from polyverify.checker.proof.tree import Kind, ProofTree

MAX_AXES = 8
_BATCH_VALUES = 1 << 22  # tuned: values and slopes held at once
_NEAR = 2.0**-20  # a finding lies within this share of each side of the box from its point
Point = list[Fraction]


def decimals(values: Any) -> Point:
    """Like a literal, an end of the box or a coordinate means its shortest decimal form."""
    return [Fraction(repr(float(value))) for value in values]


def exact(text: Any) -> Fraction:
    """A rational number that is written "p/q"."""
    numerator, denominator = text.split("/")
    return Fraction(int(numerator), int(denominator))


def around(*points: Point) -> Interval:
    """One cell that holds the points."""
    ends = np.array([[bracket(value) for value in point] for point in points])
    return Interval(ends[:, :, 0].min(axis=0)[:, None], ends[:, :, 1].max(axis=0)[:, None])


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
    """What is audited: the formula R of a region and the formula G of a gate, on a box.

    `region` and `gate` are the places of R and G in `terms`, and `roots` are the circuits for their signs.
    Cells and points have only the `axes` that the formulas read. `ends` are the box's ends along these,
    exactly as they are printed, and `box` is one cell that holds them.
    """

    def __init__(self, identities: Identities, box: Interval) -> None:
        self.identities = identities
        self.terms, self.algebra, self.circuits = identities.terms, identities.algebra, identities.circuits
        self.work = self.terms.work
        self.full_box = box
        self.axes = identities.axes
        require(1 <= len(self.axes) <= MAX_AXES, f"a gate must read from 1 to {MAX_AXES} inputs")
        require(box.lo[self.axes] < box.hi[self.axes], "the box is flat")
        self.ends = decimals(box.lo[self.axes]), decimals(box.hi[self.axes])
        self.box = as_written(box[self.axes, None])
        self.widths: Floats = self.box.hi - self.box.lo

        self.region, self.gate = identities.formulas
        self.roots = identities.circuit(self.region), identities.circuit(self.gate)
        self.outlines = self.terms.outline(self.region), self.terms.outline(self.gate)
        # The sign of each atom's weight in a sum that is never positive, and whether that is always negative.
        self.exclusions: list[tuple[dict[int, int], bool]] = []
        for place, step in enumerate(list(self.terms.steps)):
            if step.operation == "guard" and self._is_nonnegative(step.operands[0]):
                self.terms.clipped.add(place)
        steps = self.terms.needed([*identities.formulas, *self.circuits.atoms(self.roots)])
        self.cell_cost = len(steps) * (1 + len(self.axes))
        self.batch = max(4, min(8192, _BATCH_VALUES // self.cell_cost))

    def _is_nonnegative(self, place: int) -> bool:
        """Whether a step is proved to be at least 0 on the box."""
        if self.terms.values([place], self.box).lo >= 0:
            return True
        if str(self.algebra.polynomial(place)) in self.identities.nonnegative:
            return True
        survey = Survey(self, [self.identities.circuit(place)], self.box)
        return bool(survey.always(lambda sign: sign >= 0, inside=True)[0])

    def leaves(self, content: Json, box: Interval | None = None) -> Iterator[tuple[Ints, Interval]]:
        """The leaves of a tree over the box, or over another one, in batches: their numbers and their cells."""
        tree = ProofTree(content, (self.box if box is None else box)[:, 0])
        self.work.spend(len(tree.kinds) * self.cell_cost)  # in advance, so that too much is refused at once
        places = np.flatnonzero(tree.kinds == Kind.LEAF)
        for batch in tree.walk(self.batch):
            require(batch.kind == Kind.LEAF, "an audit's trees have only splits and plain leaves")
            yield np.searchsorted(places, batch.nodes), batch.boxes

    def exclude(self, weighted: Sequence[int], witness: Sequence[int]) -> None:
        """Check and record that Σ w·a is never positive, for steps w, a, w, a, ... with constants w."""
        total, least = self.identities.floor(*witness)
        signs: dict[int, int] = {}
        for weight, atom in zip(weighted[::2], weighted[1::2], strict=True):
            value = self.terms.constant(weight) or 0
            require(value != 0 and atom not in signs, "an exclusion is malformed")
            signs[atom] = 1 if value > 0 else -1
            total += self.algebra.known(weight) * self.algebra.known(atom)
        require(bool(signs) and total.is_zero() and least >= 0, "an exclusion is not proved")
        self.exclusions.append((signs, least > 0))

    def _side(self, atom: int) -> int:
        """1 or -1 for a linear atom that is never of the other sign on the box; else 0."""
        p = self.algebra.polynomial(atom)
        if not self.algebra.in_inputs(p) or p.total_degree() != 1:
            return 0
        self.work.spend(CALL << len(self.axes))
        corners = map(list, product(*zip(*self.ends, strict=True)))
        values: list[Any] = [self.algebra.value(p, corner, self.box) for corner in corners]
        return int(min(values) >= 0) - int(max(values) <= 0)

    def table(self, atoms: Sequence[int], inside: bool = False) -> tuple[dict[int, Signs], int]:
        """Every pattern of these atoms' signs that is not excluded, and their count. `inside`: in the box."""
        rows = np.array(list(product((-1, 0, 1), repeat=len(atoms))), dtype=np.int8)
        signs, possible = dict(zip(atoms, rows.T, strict=True)), np.ones(len(rows), dtype=bool)
        self.work.spend((1 + len(self.exclusions)) * (CALL + 10 * len(rows)))
        for weights, strict in self.exclusions:
            if weights.keys() <= signs.keys():
                summands = np.array([signs[atom] * weight for atom, weight in weights.items()])
                possible &= (summands < 0).any(axis=0) | (not strict) & (summands == 0).all(axis=0)
        for atom in atoms if inside else ():
            possible &= signs[atom] * self._side(atom) >= 0
        return {atom: column[possible] for atom, column in signs.items()}, int(possible.sum())

    def defined(self, cells: Interval, gate: bool = True) -> Bools:
        """Where R, and if asked G, are defined and continuous."""
        return np.asarray(self.terms.values(self.outlines[: 1 + gate], cells).defined.all(axis=0))

    def atom_signs(self, point: Point) -> dict[int, float]:
        """The sign at a point of each atom of R and G, where 0 is exact and NaN is unknown."""
        atoms, cell = self.circuits.atoms(self.roots), around(point)
        values = self.terms.values(atoms, cell)
        signs = dict(zip(atoms, map(float, strict_signs(values)[:, 0]), strict=True))
        for atom, size in zip(atoms, values.magnitude[:, 0], strict=True):
            if not signs[atom] and size != 0:
                exact = self.algebra.value(self.algebra.polynomial(atom), point, cell)
                signs[atom] = math.nan if exact is None else float((exact > 0) - (exact < 0))
        return signs

    def signs_at(self, point: Point) -> tuple[int, int]:
        """The signs of R and G at a point; 0 if zero, unknown or undefined."""
        known = {atom: np.nan_to_num(sign) for atom, sign in self.atom_signs(point).items()}
        values, defined = self.circuits.evaluate(self.roots, known, 1), self.defined(around(point))[0]
        return int(values[self.roots[0]][0] * defined), int(values[self.roots[1]][0] * defined)

    def read_point(self, values: Any) -> Point:
        """The coordinates that the formulas read, of a point of the box, exactly as they are printed."""
        return decimals(point_in(values, self.full_box)[self.axes])

    def is_near(self, cell: Interval, point: Point) -> bool:
        """Whether all of a cell is close enough to a point for that to stand for it in a finding."""
        centre = around(point)
        return bool(((cell - centre).magnitude <= _NEAR * self.widths + 2.0**-44 * centre.magnitude).all())

    def contains(self, point: Point) -> bool:
        return all(lo <= x <= hi for x, lo, hi in zip(point, *self.ends, strict=True))
