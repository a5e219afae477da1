"""One gate with its region, and what is known about their signs on cells and at points."""

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from polyverify.checker.arithmetic.interval import Bools, Floats, Interval, Ints, bracket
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


class RationalPoint(tuple[Fraction, ...]):
    """A point with exact coordinates."""

    @staticmethod
    def of(floats: Iterable[float]) -> "RationalPoint":
        """The point that floats stand for. Like a literal in a formula, each means its shortest decimal."""
        return RationalPoint(Fraction(repr(float(value))) for value in floats)

    @property
    def cell(self) -> Interval:
        """The narrowest cell that holds the point, with shape (axes, 1)."""
        ends = np.array([bracket(value) for value in self])
        return Interval(ends[:, :1], ends[:, 1:])


def read_fraction(text: Any) -> Fraction:
    """A rational number that is written "p/q"."""
    numerator, denominator = text.split("/")
    return Fraction(int(numerator), int(denominator))


def is_gate(steps: Sequence[Step]) -> bool:
    """Whether a formula is a sigmoid or a step of another one."""
    return steps[-1].operation == "call" and steps[-1].parameter in ("sigmoid", "step")


def split_gate(steps: Sequence[Step]) -> tuple[Fraction | None, Sequence[Step]]:
    """κ and the steps of G, from the steps of σ(κG). A hard gate, step(G), has None for κ."""
    require(is_gate(steps), "a gate is neither a sigmoid nor a step")
    (inner,) = steps[-1].operands
    if steps[-1].parameter == "step":
        return None, steps[: inner + 1]
    if steps[inner].operation == "mul":
        for factor, rest in (steps[inner].operands, steps[inner].operands[::-1]):
            if steps[factor].operation == "const" and steps[factor].parameter > 0:
                return steps[factor].parameter, steps[: rest + 1]
    return Fraction(1), steps[: inner + 1]


class Gate:
    """What is audited: the formula R of a region and the formula G of its gate, on a box.

    `region` and `formula` are the places of R and G in `terms`, and `roots` are the circuits for their signs.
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
        self.ends = RationalPoint.of(box.lo[self.axes]), RationalPoint.of(box.hi[self.axes])
        self.box = as_written(box[self.axes, None])
        self.widths: Floats = self.box.hi - self.box.lo

        self.region, self.formula = identities.formulas
        self.roots = identities.circuit(self.region), identities.circuit(self.formula)
        self.outlines = self.terms.outline(self.region), self.terms.outline(self.formula)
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

    def batches(self, numbers: Ints) -> list[Ints]:
        """The numbers of some cells or points, in parts that are small enough to enclose at once."""
        return [numbers[start : start + self.batch] for start in range(0, len(numbers), self.batch)]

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

    def _sign_on_box(self, atom: int) -> int:
        """1 or -1 for a linear atom that is never of the other sign on the box; else 0."""
        p = self.algebra.polynomial(atom)
        if not self.algebra.in_inputs(p) or p.total_degree() != 1:
            return 0
        self.work.spend(CALL << len(self.axes))
        corners = product(*zip(*self.ends, strict=True))
        values: list[Any] = [self.algebra.value(p, corner, self.box) for corner in corners]
        return int(min(values) >= 0) - int(max(values) <= 0)

    def table(self, atoms: Sequence[int], inside: bool = False) -> tuple[dict[int, Signs], int]:
        """The truth table of some atoms: every pattern of their signs that is not excluded, and how many there are.

        With `inside`, the patterns that occur only beyond the box may be left out too.
        """
        rows = np.array(list(product((-1, 0, 1), repeat=len(atoms))), dtype=np.int8)
        signs = dict(zip(atoms, rows.T, strict=True))
        possible = np.ones(len(rows), dtype=bool)
        self.work.spend((1 + len(self.exclusions)) * (CALL + 10 * len(rows)))
        for weights, strict in self.exclusions:
            if weights.keys() <= signs.keys():
                summands = np.array([signs[atom] * weight for atom, weight in weights.items()])
                possible &= (summands < 0).any(axis=0) | (not strict) & (summands == 0).all(axis=0)
        if inside:
            for atom in atoms:
                possible &= signs[atom] * self._sign_on_box(atom) >= 0
        return {atom: column[possible] for atom, column in signs.items()}, int(possible.sum())

    def defined(self, cells: Interval) -> Bools:
        """Where R and G are both defined and continuous."""
        return np.asarray(self.terms.values(self.outlines, cells).defined.all(axis=0))

    def margins(self, cells: Interval) -> Floats:
        """An upper bound on |R| and |G| on each cell; inf where one may be undefined."""
        values = self.terms.enclose(sorted({self.region, self.formula}), cells).values
        return np.asarray(values.or_entire().magnitude.max(axis=0))

    def height(self, point: RationalPoint, side: int) -> float:
        """A lower bound on side·G at a point, or NaN."""
        value = self.terms.values([self.formula], point.cell)
        return float((value if side > 0 else -value).lo.item())

    def atom_signs(self, point: RationalPoint) -> dict[int, float]:
        """The sign at a point of each atom of R and G, where 0 is exact and NaN is unknown."""
        atoms = self.circuits.atoms(self.roots)
        cell = point.cell
        values = self.terms.values(atoms, cell)
        signs = dict(zip(atoms, map(float, strict_signs(values)[:, 0]), strict=True))
        for atom, size in zip(atoms, values.magnitude[:, 0], strict=True):
            if not signs[atom] and size != 0:
                exact = self.algebra.value(self.algebra.polynomial(atom), point, cell)
                signs[atom] = math.nan if exact is None else float((exact > 0) - (exact < 0))
        return signs

    def signs_at(self, point: RationalPoint) -> tuple[int, int]:
        """The signs of R and G at a point; 0 if zero, unknown or undefined."""
        if not self.defined(point.cell)[0]:
            return 0, 0
        known = {atom: np.nan_to_num(sign) for atom, sign in self.atom_signs(point).items()}
        values = self.circuits.evaluate(self.roots, known, 1)
        return int(values[self.roots[0]][0]), int(values[self.roots[1]][0])

    def read_point(self, values: Any) -> RationalPoint:
        """The coordinates that the formulas read, of a point of the box, exactly as they are printed."""
        return RationalPoint.of(point_in(values, self.full_box)[self.axes])

    def neighbourhood(self, point: RationalPoint, radius: float) -> Interval:
        """The cell around a point that extends by this share of each side of the box."""
        extent = (Interval(radius) * self.widths).hi
        return point.cell + Interval(-extent, extent)

    def is_near(self, cell: Interval, point: RationalPoint) -> bool:
        """Whether all of a cell is close enough to a point for that to stand for it in a finding."""
        centre = point.cell
        return bool(((cell - centre).magnitude <= _NEAR * self.widths + 2.0**-44 * centre.magnitude).all())

    def contains(self, point: Iterable[Fraction]) -> bool:
        """Whether a point lies in the box, whose ends mean their decimals."""
        return all(lo <= x <= hi for x, lo, hi in zip(point, *self.ends, strict=True))
