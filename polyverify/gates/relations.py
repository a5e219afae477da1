"""Exact relations between atoms, which settle what no splitting can: tangencies, thin gaps, common points."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, pairwise
from typing import Any

import numpy as np
from flint import fmpq_mat, fmpq_poly

from polyverify.arrays import Bools, Floats, Ints, Json
from polyverify.checker.arithmetic.interval import Interval
from polyverify.checker.claims.audit.algebra import Polynomial, fraction, rational
from polyverify.checker.claims.audit.subject import Point, Subject, decimals
from polyverify.checker.claims.audit.survey import Survey
from polyverify.gates.covers import Cover, Judgement, budget, smear
from polyverify.gates.polynomials import constant, nonnegativity_witness, quadratic_form
from polyverify.gates.timer import Timer

_MOST_ATOMS = 6
_MOST_VARIABLES = 4
_GROUPS = 12  # tuned: patterns of atoms looked at in one go


def _solution(rows: list[list[Any]], free: Sequence[Fraction]) -> Point | None:
    """An x with rows @ (x, 1) = 0, whose free coordinates are taken from `free`."""
    x, size = list(free), len(free)
    for row in fmpq_mat(rows).rref()[0].tolist() if rows else ():
        pivot = next((i for i, entry in enumerate(row) if entry != 0), None)
        if pivot == size:
            return None
        if pivot is not None:
            x[pivot] = -fraction(row[size]) - sum(fraction(row[i]) * free[i] for i in range(pivot + 1, size))
    return x


def _cancelling(polynomials: Sequence[Polynomial], chosen: Callable[[Any], bool]) -> Point | None:
    """Weights, the last of them 1, under which the chosen monomials cancel."""
    monomials = {monomial for p in polynomials for monomial in p.monoms() if chosen(monomial)}
    weights = _solution(
        [[p[m] for p in polynomials] for m in monomials], [Fraction(1)] * (len(polynomials) - 1)
    )
    return None if weights is None else [*weights, Fraction(1)]


def _determinant(matrix: list[list[Any]]) -> Any:
    minors = ([row[:i] + row[i + 1 :] for row in matrix[1:]] for i in range(len(matrix)))
    return (
        sum((-1) ** i * matrix[0][i] * _determinant(minor) for i, minor in enumerate(minors)) if matrix else 1
    )


def _pencil(a: Polynomial, b: Polynomial) -> Iterator[Fraction]:
    """Each t for which t*a + b may be semidefinite: at or between the roots of its principal minors."""
    variables = [
        i for i, degrees in enumerate(zip(a.degrees(), b.degrees(), strict=True)) if max(degrees) > 0
    ]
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
    """Adds exclusions to a subject, as stubborn cells suggest them. `listed` has their steps for the proof."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.listed: list[tuple[list[int], list[int]]] = []
        self._sums: list[tuple[set[int], Polynomial]] = []  # the atoms and the weighted sum of each exclusion
        self._tried: set[tuple[int, ...]] = set()

    def learn(self, survey: Survey) -> None:
        """Look for exclusions among the atoms that matter together on most cells."""
        subject = self.subject
        groups = sorted(survey.groups.items(), key=lambda group: -len(group[1]))
        for local, _ in groups[:_GROUPS]:
            atoms = sorted(
                a for a in subject.circuits.atoms(local) if subject.algebra.polynomial(a) is not None
            )
            if len(atoms) > _MOST_ATOMS:
                continue
            for size in range(1, len(subject.axes) + 2):
                for subset in combinations(atoms, size):
                    if subset not in self._tried:
                        self._tried.add(subset)
                        self._relate(subset)

    def _relate(self, atoms: tuple[int, ...]) -> None:
        """Try the weights under which the atoms' terms cancel, and those that make two quadratics definite."""
        polynomials = [self.subject.algebra.known(atom) for atom in atoms]
        leads = [fraction(p.leading_coefficient()) for p in polynomials]
        if not all(leads):
            return
        monics = [p / p.leading_coefficient() for p in polynomials]
        inputs = len(self.subject.axes)
        guesses: list[Point | None] = [[Fraction(1)]]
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
        algebra = self.subject.algebra
        total = sum(rational(weight) * algebra.known(atom) for atom, weight in weights.items())
        if witness := nonnegativity_witness(self.subject.identities, -total):
            weighted = [
                place for atom, weight in weights.items() for place in (constant(algebra, weight), atom)
            ]
            self.subject.exclude(weighted, witness)
            self.listed.append((weighted, witness))
            self._sums.append((set(weights), total))

    def meeting_point(self, atoms: Sequence[int], near: Floats) -> Point | None:
        """An exact point on the linear ones of these atoms, at which their exclusions are tight."""
        subject, inputs = self.subject, len(near)
        equations = [subject.algebra.polynomial(atom) for atom in atoms]
        for members, total in self._sums:
            if members <= set(atoms):
                equations += [total.derivative(axis) for axis in range(inputs)]
        linear = [p for p in equations if subject.algebra.in_inputs(p) and p.total_degree() == 1]
        ring = subject.algebra.ring
        monomials = [ring.gen(axis).monomial(0) for axis in range(inputs)] + [(0,) * ring.nvars()]
        return _solution([[p[m] for m in monomials] for p in linear], decimals(near))

    def prove(
        self,
        roots: Sequence[int],
        holds: Callable[[Survey], Bools],
        fails: Callable[[Survey], bool],
        timer: Timer,
    ) -> Json | None:
        """A tree on whose leaves a test of some circuits holds, unless a counterexample turns up."""
        subject = self.subject
        refuted = False

        def judge(cells: Interval) -> Judgement:
            nonlocal refuted
            survey = Survey(subject, roots, cells)
            refuted = refuted or fails(survey)
            return {"open": ~holds(survey), "weights": smear(survey)}

        def still_open() -> Bools:
            stuck = (cover.facts["open"] & (cover.facts["axis"] < 0)).any()
            return np.asarray(cover.facts["open"] & (not refuted and not stuck))

        def learn_now_and_then(chosen: Ints) -> None:
            if cover.rounds % 4 == 3:
                self.learn(Survey(subject, roots, cover.cells[:, chosen[: subject.batch]]))

        cover = Cover(subject, judge, timer)
        cover.refine(still_open, budget(subject, 20_000), before_cut=learn_now_and_then)
        return None if cover.facts["open"].any() else cover.tree()
