"""Exact relations between atoms, which settle what no splitting can: tangencies, thin gaps, common points."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, pairwise
from typing import Any, TypeVar

import numpy as np
from flint import fmpq_mat, fmpq_poly

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.algebra import Polynomial, fraction, rational
from polyverify.checker.claims.audit.gate import Gate, RationalPoint
from polyverify.checker.claims.audit.survey import Survey
from polyverify.gates.covers import budget, cover_for, smear
from polyverify.gates.polynomials import StepWriter, quadratic_form
from polyverify.progress import Timer
from polyverify.search.cover import CellFacts

_MOST_ATOMS = 6
_MOST_VARIABLES = 4
_GROUPS = 12  # tuned: patterns of atoms looked at in one go
_Survey = TypeVar("_Survey", bound=Survey)


def _solution(rows: list[list[Any]], free: Sequence[Fraction]) -> RationalPoint | None:
    """An exact x with rows @ (x, 1) = 0, whose free coordinates are taken from `free`, or None if there is none."""
    x = list(free)
    size = len(free)
    for row in fmpq_mat(rows).rref()[0].tolist():
        pivot = next((i for i, entry in enumerate(row) if entry != 0), None)
        if pivot == size:
            return None
        if pivot is not None:
            x[pivot] = -fraction(row[size]) - sum(fraction(row[i]) * free[i] for i in range(pivot + 1, size))
    return RationalPoint(x)


def _cancelling(polynomials: Sequence[Polynomial], chosen: Callable[[Any], bool]) -> list[Fraction] | None:
    """Weights, the last of them 1, under which the chosen monomials cancel."""
    monomials = {monomial for p in polynomials for monomial in p.monoms() if chosen(monomial)}
    rows = [[p[m] for p in polynomials] for m in monomials]
    weights = _solution(rows, [Fraction(1)] * (len(polynomials) - 1))
    return None if weights is None else [*weights, Fraction(1)]


def _determinant(matrix: list[list[Any]]) -> Any:
    """By Laplace's expansion, since the matrices are small and FLINT has none with polynomial entries."""
    if not matrix:
        return 1
    minors = ([row[:i] + row[i + 1 :] for row in matrix[1:]] for i in range(len(matrix)))
    return sum((-1) ** i * matrix[0][i] * _determinant(minor) for i, minor in enumerate(minors))


def _pencil(a: Polynomial, b: Polynomial) -> Iterator[Fraction]:
    """Each t for which t*a + b may be semidefinite: at or between the roots of its principal minors."""
    variables = np.flatnonzero(np.maximum(a.degrees(), b.degrees()) > 0).tolist()
    if max(a.total_degree(), b.total_degree()) != 2 or len(variables) > _MOST_VARIABLES:
        return
    rows = zip(quadratic_form(b, variables), quadratic_form(a, variables), strict=True)
    matrix = [[fmpq_poly(list(map(rational, pair))) for pair in zip(*row, strict=True)] for row in rows]
    for size in (len(matrix), len(matrix) - 1):
        for kept in combinations(range(len(matrix)), size):
            minor = _determinant([[matrix[i][j] for j in kept] for i in kept])
            if minor.degree() > 0:
                yield from (fraction(root) for root, _ in minor.roots())
                near = sorted(float(root.real.mid()) for root, _ in minor.complex_roots())
                yield from (Fraction(0.5 * x + 0.5 * y) for x, y in pairwise(near) if np.isfinite(x + y))


class Relations:
    """Adds exclusions to a gate, as stubborn cells suggest them. `listed` has their steps for the proof."""

    def __init__(self, gate: Gate) -> None:
        self.gate = gate
        self.listed: list[tuple[list[int], list[int]]] = []
        self._sums: list[tuple[set[int], Polynomial]] = []  # the atoms and the weighted sum of each exclusion
        self._tried: set[tuple[int, ...]] = set()

    def learn(self, survey: Survey) -> None:
        """Look for exclusions among the atoms that matter together on most cells."""
        gate = self.gate
        groups = sorted(survey.groups.items(), key=lambda group: -len(group[1]))
        for local, _ in groups[:_GROUPS]:
            atoms = sorted(a for a in gate.circuits.atoms(local) if gate.algebra.polynomial(a) is not None)
            if len(atoms) > _MOST_ATOMS:
                continue
            for size in range(1, len(gate.axes) + 2):
                for subset in combinations(atoms, size):
                    if subset not in self._tried:
                        self._tried.add(subset)
                        self._relate(subset)

    def _relate(self, atoms: tuple[int, ...]) -> None:
        """Try the weights under which the atoms' terms cancel, and those that make two quadratics definite."""
        polynomials = [self.gate.algebra.known(atom) for atom in atoms]
        leads = [fraction(p.leading_coefficient()) for p in polynomials]
        if not all(leads):
            return
        monics = [p / p.leading_coefficient() for p in polynomials]
        inputs = len(self.gate.axes)
        guesses: list[list[Fraction] | None] = [[Fraction(1)]]
        if len(atoms) > 1:
            linear = _cancelling(monics, lambda monomial: sum(monomial) == sum(monomial[:inputs]) == 1)
            guesses = [_cancelling(monics, any), linear]
        if len(atoms) == 2:
            guesses += [[t, Fraction(1)] for t in _pencil(*monics)]
        for guess in dict.fromkeys(tuple(guess) for guess in guesses if guess and all(guess)):
            for side in (1, -1):
                self.exclude({a: side * w / lead for a, w, lead in zip(atoms, guess, leads, strict=True)})

    def exclude(self, weights: Mapping[int, Fraction]) -> None:
        """Record that the weighted sum of some atoms is never positive, if that can be proved."""
        writer = StepWriter(self.gate.identities)
        total = sum(rational(weight) * self.gate.algebra.known(atom) for atom, weight in weights.items())
        if witness := writer.nonnegativity_witness(-total):
            weighted = [
                place for atom, weight in weights.items() for place in (writer.constant(weight), atom)
            ]
            self.gate.exclude(weighted, witness)
            self.listed.append((weighted, witness))
            self._sums.append((set(weights), total))

    def meeting_point(self, atoms: Sequence[int], near: Floats) -> RationalPoint | None:
        """An exact point on the linear ones of these atoms, at which their exclusions are tight."""
        gate = self.gate
        inputs = len(near)
        equations = [gate.algebra.polynomial(atom) for atom in atoms]
        for members, total in self._sums:
            if members <= set(atoms):
                equations += [total.derivative(axis) for axis in range(inputs)]
        linear = [p for p in equations if gate.algebra.in_inputs(p) and p.total_degree() == 1]
        ring = gate.algebra.ring
        monomials = [ring.gen(axis).monomial(0) for axis in range(inputs)] + [(0,) * ring.nvars()]
        return _solution([[p[m] for m in monomials] for p in linear], RationalPoint.of(near))

    def prove(
        self,
        survey_of: Callable[[Interval], _Survey],
        holds: Callable[[_Survey], Bools],
        fails: Callable[[_Survey], bool],
        timer: Timer,
    ) -> Json | None:
        """A tree on whose leaves a test `holds`, or None if it `fails` somewhere or the search gives up.

        Exclusions are learnt on the way, from the cells that stay open.
        """
        gate = self.gate
        refuted = False

        def judge(cells: Interval) -> CellFacts:
            nonlocal refuted
            survey = survey_of(cells)
            refuted = refuted or fails(survey)
            return {"open": ~holds(survey), "weights": smear(survey)}

        def still_open() -> Bools:
            stuck = (cover.facts["open"] & (cover.facts["axis"] < 0)).any()
            return np.asarray(cover.facts["open"] & (not refuted and not stuck))

        def learn_now_and_then(chosen: Ints) -> None:
            if cover.rounds % 4 == 3:
                self.learn(survey_of(cover.cells[:, chosen[: gate.batch]]))

        cover = cover_for(gate, judge, timer)
        cover.refine(still_open, budget(gate, 20_000), before_cut=learn_now_and_then)
        return None if cover.facts["open"].any() else cover.tree.whole()
